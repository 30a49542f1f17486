"""scikit-learn's 10-fold cross_val_score, from the file.

Text is vectorised once for all folds. That is the quick way, though it lets test words into the vocabulary.
"""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import MultinomialNB

from benchmarks.peers import serve


def _score(vectors: Any, labels: Any, model: Path) -> None:
    np.save(model / "folds.npy", cross_val_score(MultinomialNB(), vectors, labels, cv=10))


def dense(file: str, model: Path) -> None:
    import pyarrow.csv

    table = pyarrow.csv.read_csv(file, pyarrow.csv.ReadOptions(autogenerate_column_names=True))
    cells = np.empty((table.num_rows, table.num_columns), np.float32, order="F")
    for number, column in enumerate(table.columns):
        cells[:, number] = column
    del table
    _score(np.ascontiguousarray(cells[:, 1:]), cells[:, 0].astype(int), model)


def text(file: str, model: Path) -> None:
    from sklearn.feature_extraction.text import CountVectorizer

    with open(file) as lines:
        labels, documents = zip(*(line.split("\t") for line in lines), strict=True)
    _score(CountVectorizer(analyzer=str.split).fit_transform(documents), np.array(labels, dtype=int), model)


if __name__ == "__main__":
    serve(dense=dense, text=text)
