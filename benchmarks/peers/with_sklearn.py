"""scikit-learn's estimators, each saved as one .npz of its fitted arrays.

A pickle would need scikit-learn in the environment that checks the result.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB

from benchmarks.peers import AMOUNTS, DENSE_FEATURES, FLOAT_FEATURES, KINDS, serve

TABLE_CLASSES = np.arange(10)


def dense(file: str, model: Path) -> None:
    fitted = _fit_in_blocks(MultinomialNB(), file, DENSE_FEATURES)
    _save_classes(model, fitted.classes_, fitted.class_count_)
    np.savez(model / "features.npz", column=DENSE_FEATURES, sum=fitted.feature_count_)


def floats(file: str, model: Path) -> None:
    fitted = _fit_in_blocks(GaussianNB(var_smoothing=0), file, FLOAT_FEATURES)
    _save_classes(model, fitted.classes_, fitted.class_count_)
    _save_gaussian(model / "features.npz", FLOAT_FEATURES, fitted)


def text(file: str, model: Path) -> None:
    from sklearn.feature_extraction.text import CountVectorizer

    with open(file) as lines:
        labels, documents = zip(*(line.split("\t") for line in lines), strict=True)
    vectorizer = CountVectorizer(analyzer=str.split)
    fitted = MultinomialNB().fit(vectorizer.fit_transform(documents), np.array(labels, dtype=int))
    _save_classes(model, fitted.classes_, fitted.class_count_)
    words = vectorizer.get_feature_names_out().astype(str)
    np.savez(model / "features.npz", column="c2", value=words, count=fitted.feature_count_)


def sparse(file: str, model: Path) -> None:
    from sklearn.datasets import load_svmlight_file

    vectors, labels = load_svmlight_file(file, zero_based=False)
    fitted = MultinomialNB().fit(vectors, labels.astype(int))
    _save_classes(model, fitted.classes_, fitted.class_count_)
    ids = np.arange(1, fitted.n_features_in_ + 1)
    np.savez(model / "features.npz", column="features", value=ids, sum=fitted.feature_count_)


def mixed(file: str, model: Path) -> None:
    """One estimator a column, since none of them takes missing cells."""
    options = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(["label", *KINDS], pa.dictionary(pa.int32(), pa.string())), strings_can_be_null=True
    )
    table = pyarrow.csv.read_csv(file, convert_options=options)
    labels = table["label"].combine_chunks()
    classes = labels.indices.to_numpy()
    _save_classes(model, labels.dictionary.to_pylist(), np.bincount(classes))
    for name in AMOUNTS + KINDS:
        cells = table[name].combine_chunks()
        present = classes[cells.is_valid().to_numpy(zero_copy_only=False)]
        path = model / f"features-{name}.npz"
        if name in AMOUNTS:
            _save_gaussian(path, [name], GaussianNB(var_smoothing=0).fit(_matrix(cells), present))
        else:
            fitted = CategoricalNB().fit(_matrix(cells.indices), present)
            np.savez(path, column=name, value=cells.dictionary.to_pylist(), count=fitted.category_count_[0])


def _matrix(cells: pa.Array) -> Any:
    return cells.drop_null().to_numpy().reshape(-1, 1)


def _fit_in_blocks(estimator: Any, file: str, features: list[str]) -> Any:
    """Memory stays flat this way: whole, the dense file would be 4 GB of doubles."""
    names = ["label", *features]
    for block in pyarrow.csv.open_csv(
        file,
        read_options=pyarrow.csv.ReadOptions(column_names=names, block_size=4 << 20),
        convert_options=pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float64())),
    ):
        cells = np.asarray(block.to_tensor(row_major=False))
        estimator.partial_fit(cells[:, 1:], cells[:, 0].astype(int), classes=TABLE_CLASSES)
    return estimator


def _save_classes(model: Path, labels: Any, rows: Any) -> None:
    np.savez(model / "classes.npz", label=labels, rows=rows)


def _save_gaussian(path: Path, columns: list[str], fitted: GaussianNB) -> None:
    count = fitted.class_count_[:, np.newaxis]
    np.savez(path, column=columns, count=count, sum=fitted.theta_ * count, variance=fitted.var_)


if __name__ == "__main__":
    serve(dense=dense, float=floats, text=text, sparse=sparse, mixed=mixed)
