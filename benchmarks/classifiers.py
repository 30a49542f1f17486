"""The classifiers of the accuracy benchmark. Each trains on one CSV file and is scored on another."""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from beam_nb.judge.evaluation import MIN_PROBABILITY
from beam_nb.threads import cores
from benchmarks.public_sets import read_split

# The peers get single Chinese characters, punctuation and one-letter words as tokens, which all help them.
TOKEN = r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+|[^\w\s]"


@dataclass(frozen=True)
class Score:
    rows: int  # tested
    accuracy: float
    log_loss: float
    seconds: float  # to read the training file and train


@dataclass(frozen=True)
class Classifier:
    title: str
    kinds: tuple[str, ...]  # of the sets that it takes
    module: str  # that must be installed
    run: Callable[[Path, Path], Score]


def _score(probabilities: np.ndarray, classes: Sequence[str], labels: np.ndarray, seconds: float) -> Score:
    own = labels[:, None] == np.asarray(classes, str)
    right = own[np.arange(len(labels)), probabilities.argmax(axis=1)]
    losses = -np.log(np.maximum((probabilities * own).sum(axis=1), MIN_PROBABILITY))
    return Score(len(labels), float(right.mean()), float(losses.mean()), seconds)


def _command(*arguments: str | Path) -> str:
    command = [sys.executable, "-m", "beam_nb", *map(str, arguments), "--quiet"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def _beam_nb(flags: Sequence[str], train: Path, test: Path) -> Score:
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.nb")
        start = time.perf_counter()
        _command("train", train, "--target", "y", "--model", model, *flags)
        seconds = time.perf_counter() - start
        result = json.loads(_command("evaluate", test, "--model", model, "--json"))
    return Score(result["rows"], result["accuracy"], result["log_loss"], seconds)


def _estimator(estimator: Any, train: Path, test: Path, prepare: Callable[[Any], Any] = lambda frame: frame) -> Score:
    start = time.perf_counter()
    features, labels = read_split(train)
    estimator.fit(prepare(features), labels)
    seconds = time.perf_counter() - start
    features, labels = read_split(test)
    return _score(estimator.predict_proba(prepare(features)), estimator.classes_, labels, seconds)


def _logistic(train: Path, test: Path) -> Score:
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    return _estimator(make_pipeline(columns, LogisticRegression(max_iter=1000)), train, test)


def _categorised(frame: Any) -> Any:
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))


def _lightgbm(train: Path, test: Path) -> Score:
    from lightgbm import LGBMClassifier

    return _estimator(LGBMClassifier(n_jobs=1, verbose=-1), train, test, _categorised)


def _stopped_lightgbm(train: Path, test: Path) -> Score:
    """Up to 2,000 rounds, stopped on every tenth row whose class the other rows have."""
    from lightgbm import LGBMClassifier, early_stopping

    start = time.perf_counter()
    features, labels = read_split(train)
    features, is_held = _categorised(features), np.arange(len(labels)) % 10 == 0
    is_held &= np.isin(labels, labels[~is_held])
    model = LGBMClassifier(
        n_estimators=2000, learning_rate=0.05, reg_lambda=1, colsample_bytree=0.8, n_jobs=cores(), verbose=-1
    )
    classes, numbers = np.unique(labels, return_inverse=True)
    held = {"eval_X": features[is_held], "eval_y": numbers[is_held]}
    model.fit(features[~is_held], numbers[~is_held], **held, callbacks=[early_stopping(50, verbose=False)])
    seconds = time.perf_counter() - start
    features, labels = read_split(test)
    probabilities = np.asarray(model.predict_proba(_categorised(features)))
    return _score(probabilities, classes[model.classes_], labels, seconds)


def _catboost(train: Path, test: Path) -> Score:
    from catboost import CatBoostClassifier

    names = list(read_split(train)[0].select_dtypes(exclude="number"))
    model = CatBoostClassifier(cat_features=names, verbose=False, allow_writing_files=False)
    return _estimator(model, train, test, lambda frame: frame.fillna(dict.fromkeys(names, "")))


def _svm(train: Path, test: Path) -> Score:
    """Its log loss is that of a softmax of its margins, which are no probabilities."""
    start = time.perf_counter()
    features, labels = read_split(train)
    vectoriser = TfidfVectorizer(token_pattern=TOKEN, ngram_range=(1, 2), sublinear_tf=True)
    model = make_pipeline(vectoriser, LinearSVC(C=0.5)).fit(features.text, labels)
    seconds = time.perf_counter() - start
    features, labels = read_split(test)
    margins = model.decision_function(features.text)
    margins = np.column_stack([-margins, margins]) if margins.ndim == 1 else margins
    return _score(softmax(margins, axis=1), model.classes_, labels, seconds)


def _tfidf(train: Path, test: Path) -> Score:
    vectoriser = TfidfVectorizer(token_pattern=TOKEN, ngram_range=(1, 2), sublinear_tf=True)
    pipeline = make_pipeline(vectoriser, LogisticRegression(C=10, max_iter=1000))
    return _estimator(pipeline, train, test, lambda frame: frame.text)


def _fasttext(train: Path, test: Path) -> Score:
    import fasttext

    def spaced(frame: Any) -> list[str]:
        return [" ".join(re.findall(TOKEN, text.lower())) for text in frame.text]

    start = time.perf_counter()
    features, labels = read_split(train)
    lines = [f"__label__{label} {text}\n" for label, text in zip(labels, spaced(features), strict=True)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.txt")
        # fastText learns in the order of the file, and several of the sets are sorted by label.
        path.write_text("".join(lines[at] for at in np.random.default_rng(0).permutation(len(lines))), "utf-8")
        model = fasttext.train_supervised(str(path), epoch=25, lr=0.5, wordNgrams=2, thread=1, verbose=0)
    seconds = time.perf_counter() - start
    features, labels = read_split(test)
    # Under NumPy 2, model.predict fails for one text and repeats the top probability for a list of them.
    ranked = [model.f.predict(f"{text}\n", -1, 0.0, "strict") for text in spaced(features)]
    answers = [{name: probability for probability, name in row} for row in ranked]
    probabilities = np.array([[answer.get(name, 0) for name in model.labels] for answer in answers], float)
    classes = [name.removeprefix("__label__") for name in model.labels]
    return _score(probabilities / probabilities.sum(axis=1, keepdims=True), classes, labels, seconds)


CLASSIFIERS = {
    "beam-nb": Classifier("beam-nb", ("Table", "Text"), "beam_nb", partial(_beam_nb, [])),
    "boost": Classifier("beam-nb, `--boost`", ("Table",), "beam_nb", partial(_beam_nb, ["--boost"])),
    "plain": Classifier("beam-nb, `--alpha 1`", ("Table", "Text"), "beam_nb", partial(_beam_nb, ["--alpha", "1"])),
    "logistic": Classifier("Logistic regression", ("Table",), "sklearn", _logistic),
    "lightgbm": Classifier("LightGBM", ("Table",), "lightgbm", _lightgbm),
    "stopped": Classifier("LightGBM, stopped early", ("Table",), "lightgbm", _stopped_lightgbm),
    "catboost": Classifier("CatBoost", ("Table",), "catboost", _catboost),
    "svm": Classifier("TF-IDF linear SVM", ("Text",), "sklearn", _svm),
    "tfidf": Classifier("TF-IDF logistic regression", ("Text",), "sklearn", _tfidf),
    "fasttext": Classifier("fastText", ("Text",), "fasttext", _fasttext),
}
