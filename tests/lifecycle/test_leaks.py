"""Leaks through two columns or through being filled in, and honest tables that are merely easy to classify."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, load_wine
from support import ROOT

from beam_nb import InputWarning, NaiveBayesClassifier
from beam_nb.keywords import with_keywords

N_ROWS = 600
RANDOM = np.random.default_rng(0)
A, B, NOISE = RANDOM.normal(size=(3, N_ROWS))
COMMON, RARE, IS_EXCEPTION = RANDOM.random((3, N_ROWS)) < [[0.4], [0.06], [0.03]]
OF_THREE = RANDOM.integers(0, 3, N_ROWS)
DESKS = RANDOM.choice(list("wxyz"), N_ROWS)
DATES = pd.Timestamp("2020-01-01") + pd.to_timedelta(RANDOM.integers(0, 900, N_ROWS), "D")
PENGUINS = pd.read_csv(ROOT / "data/penguins.csv")

PAIR = "Together, columns 'a' and 'b'"
FILLED = "Whether column 'a' is filled"


def filled_where(is_filled, values):
    return pd.Series(values).where(is_filled ^ IS_EXCEPTION)


LEAKS = {
    "two counts": ({"a": COMMON * (1 + OF_THREE), "b": RARE * 2}, np.where(RARE, 2, COMMON), PAIR),
    "two amounts": ({"a": COMMON * np.exp(A), "b": RARE * np.exp(B)}, COMMON | RARE, PAIR),
    "two flags": ({"a": np.where(COMMON, "y", "n"), "b": np.where(RARE, "y", "n")}, COMMON | RARE, PAIR),
    "two thresholds": ({"a": A, "b": B}, (A > 0.3) | (B > 1.6), PAIR),
    "a filled category": ({"a": filled_where(COMMON, DESKS)}, COMMON, FILLED),
    "an empty number": ({"a": filled_where(~COMMON, A)}, COMMON, FILLED),
    "a filled date": ({"a": filled_where(COMMON, DATES)}, COMMON, FILLED),
    "filled for one of three": ({"a": filled_where(OF_THREE == 1, A)}, OF_THREE, "filled mostly for the class '1'"),
    "empty for one of three": ({"a": filled_where(OF_THREE != 1, A)}, OF_THREE, "empty mostly for the class '1'"),
}


def table_with(columns):
    return pd.DataFrame({"noise": NOISE, "road": np.resize(list("pqrst"), N_ROWS), **columns})


def fit_warnings(X, y):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        NaiveBayesClassifier().fit(X, y)
    return caught


@pytest.mark.parametrize("kind", LEAKS)
def test_the_estimator_warns_of_a_leak_as_the_command_does(nb, kind):
    columns, labels, expected = LEAKS[kind]
    table = table_with(columns)
    [warning] = fit_warnings(table, labels)
    assert expected in str(warning.message)
    assert (warning.category, warning.filename) == (InputWarning, __file__)
    table.assign(y=labels).to_csv("a.csv", index=False)
    [of_command] = nb.json("train", "a.csv", "--target=y", "--model=m.nb")["warnings"]
    assert of_command | {"message": with_keywords(of_command["message"])} == warning.message.to_json()


def test_the_estimator_warns_of_an_array_and_of_a_typo():
    with pytest.warns(InputWarning, match="Column 'c2' all but gives away"):
        NaiveBayesClassifier(plain=True).partial_fit(np.c_[NOISE, COMMON + A / 100], COMMON)
    with pytest.warns(InputWarning, match="rare value 'w.' looks like 'w'"):
        NaiveBayesClassifier().fit(table_with({"a": ["w.", *DESKS[1:]]}), COMMON)


HONEST = {
    "iris": lambda: load_iris(return_X_y=True),
    "wine": lambda: load_wine(return_X_y=True),
    "penguins": lambda: (PENGUINS.drop(columns="species"), PENGUINS.species),
    "two measurements part one species": lambda: (PENGUINS.drop(columns="species"), PENGUINS.species == "Gentoo"),
    "often missing in one class": lambda: (table_with({"a": np.where(COMMON | (B > 0.3), A, np.nan)}), COMMON),
    "a rule with noise": lambda: (table_with({"a": COMMON, "b": RARE}), (COMMON | RARE) ^ IS_EXCEPTION),
}


@pytest.mark.parametrize("kind", HONEST)
def test_an_easy_table_is_no_leak(kind):
    assert not fit_warnings(*HONEST[kind]())
