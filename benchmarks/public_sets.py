"""Reads the public data sets of the accuracy benchmark, and splits them into training and test rows.

Each set becomes a frame whose label is `y`. A set of texts has one other column, `text`.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

FOLDS = 5
SMALL_ROWS = 2000  # one fold of a smaller set is too few rows to judge by
# A set is one frame, or its authors' own training and test frames.
Parts = list[pd.DataFrame]


def _table(path: Path, target: str | int, **options: Any) -> pd.DataFrame:
    """Read a table whose label has this name, or this place if there is no header."""
    header = 0 if isinstance(target, str) else None
    frame = pd.read_csv(path, header=header, na_values=["?", ""], keep_default_na=False, **options)
    labels = frame.pop(target).astype(str)
    return (frame.add_prefix("x") if header is None else frame).assign(y=labels)


def _lines(path: Path, encoding: str) -> list[str]:
    # Not splitlines(), which also breaks at the byte 0x85 inside some of the sentences.
    return [line.strip() for line in path.read_bytes().decode(encoding).split("\n") if line.strip()]


def _labelled_lines(path: Path, separator: str, encoding: str) -> pd.DataFrame:
    return pd.DataFrame([line.split(separator, 1) for line in _lines(path, encoding)], columns=["y", "text"])


def _adult(data: Path) -> Parts:
    train = _table(data / "adult/adult.data", 14, skipinitialspace=True)
    test = _table(data / "adult/adult.test", 14, skipinitialspace=True, skiprows=1)
    return [train, test.assign(y=test.y.str.rstrip("."))]


def _telco(data: Path) -> Parts:
    return [_table(data / "telco/Telco-Customer-Churn.csv", "Churn", skipinitialspace=True).drop(columns="customerID")]


def _digits(data: Path) -> Parts:
    pixels, labels = load_digits(return_X_y=True)
    return [pd.DataFrame(pixels.astype(int)).add_prefix("x").assign(y=labels.astype(str))]


def _sentences(name: str, labels: tuple[str, str], encoding: str, data: Path) -> Parts:
    rows = [(label, line) for label in labels for line in _lines(data / f"sentences/{name}.{label}", encoding)]
    return [pd.DataFrame(rows, columns=["y", "text"])]


TABLES: dict[str, Callable[[Path], Parts]] = {
    "adult": _adult,
    "telco": _telco,
    "spambase": lambda data: [_table(data / "spambase/spambase.data", 57)],
    "mushroom": lambda data: [_table(data / "mushroom/agaricus-lepiota.data", 0)],
    "votes": lambda data: [_table(data / "votes/house-votes-84.data", 0)],
    "wine": lambda data: [_table(data / "wine/winequality-red.csv", "quality", sep=";")],
    "digits": _digits,
}
TEXTS: dict[str, Callable[[Path], Parts]] = {
    "rt-polarity": partial(_sentences, "rt-polarity", ("pos", "neg"), "utf-8"),
    "custrev": partial(_sentences, "custrev", ("pos", "neg"), "latin-1"),
    "subj": partial(_sentences, "subj", ("subjective", "objective"), "latin-1"),
    "mpqa": partial(_sentences, "mpqa", ("pos", "neg"), "latin-1"),
    "sms": lambda data: [_labelled_lines(data / "sms/SMSSpamCollection", "\t", "utf-8")],
    "trec": lambda data: [_labelled_lines(data / f"trec/TREC.{p}.all", " ", "latin-1") for p in ("train", "test")],
    "waimai": lambda data: [_table(data / "waimai/waimai_10k.csv", "label").rename(columns={"review": "text"})],
}


def _suite(name: str, data: Path) -> Parts:
    paths = (data / f"suite/{name}.{part}.csv.gz" for part in ("train", "test"))
    return [pd.read_csv(path, keep_default_na=False, na_values=[""], dtype={"y": str}) for path in paths]


_SUITE = (
    "vehicle cmc churn phoneme page-blocks satimage coil2000 magic houses krkopt diamonds connect-4 insteval flights"
)
SUITE = {name: partial(_suite, name) for name in _SUITE.split()}
LARGE_TEXTS = {name: partial(_suite, name) for name in ("banking", "debian")}
SETS = TABLES | SUITE | TEXTS | LARGE_TEXTS


def _splits(parts: Parts) -> Iterator[Parts]:
    if len(parts) == 2:
        yield parts
        return
    (frame,) = parts
    for fold in range(FOLDS if len(frame) < SMALL_ROWS else 1):
        tested = np.arange(len(frame)) % FOLDS == fold
        yield [frame[~tested], frame[tested]]


def write_splits(name: str, data: Path, folder: Path) -> list[tuple[Path, Path]]:
    """Write a set's splits as NAME.FOLD.train.csv and NAME.FOLD.test.csv, and return those pairs of paths."""
    paths = []
    for fold, (train, test) in enumerate(_splits(SETS[name](data))):
        pair = folder / f"{name}.{fold}.train.csv", folder / f"{name}.{fold}.test.csv"
        for frame, path in zip((train, test), pair, strict=True):
            frame.to_csv(path, index=False)
        paths.append(pair)
    return paths


def read_split(path: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """Read a written file back, as its features and its labels."""
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""], dtype={"y": str, "text": str})
    return frame.drop(columns="y"), frame.y.to_numpy(str)
