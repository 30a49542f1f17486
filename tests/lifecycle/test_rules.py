"""The rules of update, merge and forget hold through the command, Model and the estimator's model."""

import json
import warnings
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from support import assert_same_counts

import beam_nb
from beam_nb import InputError


def rows_of(seed, n_rows=120, labels=("no", "yes")):
    rng = np.random.default_rng(seed)
    classes = rng.integers(2, size=n_rows)
    flags = (classes ^ (rng.random(n_rows) < 0.1)).tolist()
    return [
        {"x": round(rng.normal(), 3), "flag": flag, "plan": str(rng.choice(["p", "q"])), "label": labels[number]}
        for number, flag in zip(classes, flags, strict=True)
    ]


class Command:
    """Each method gives the new model and what the user was told."""

    def __init__(self, nb):
        self._nb, self._names, self._files = nb, map("{}.nb".format, count()), {}

    def _file(self, rows):
        if (text := "".join(json.dumps(row) + "\n" for row in rows)) not in self._files:
            self._files[text] = Path(f"{len(self._files)}.jsonl")
            self._files[text].write_text(text)
        return self._files[text]

    def _saved(self, model):
        model.save(name := next(self._names))
        return name

    def _run(self, *arguments, **flags):
        switches = [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}") for name, value in flags.items()
        ]
        result = self._nb(*arguments, *switches, "--output", "out.nb")
        if result.status:
            raise InputError(result.err)
        return beam_nb.load("out.nb"), result.err

    def train(self, rows):
        self._nb.ok("train", self._file(rows), "--model", "trained.nb")
        return beam_nb.load("trained.nb")

    def change(self, verb, model, rows, **flags):
        if verb == "merge":
            return self._run(verb, self._saved(model), self._saved(rows), **flags)
        return self._run(verb, self._file(rows), "--model", self._saved(model), **flags)


class Python(Command):
    def change(self, verb, model, rows, **flags):
        with warnings.catch_warnings(record=True) as told:
            warnings.simplefilter("always")
            return getattr(model, verb)(rows, **flags), " ".join(str(warning.message) for warning in told)


class Estimator(Python):
    def train(self, rows):
        frame = pd.DataFrame(rows)
        return beam_nb.NaiveBayesClassifier().fit(frame.drop(columns="label"), frame["label"]).model_


@pytest.fixture(params=[Command, Python, Estimator])
def by(request, nb):
    return request.param(nb)


def test_rows_are_added_once_unless_asked_for_again(by):
    once, _ = by.change("update", by.train(rows_of(0)), rows_of(1))
    assert_same_counts(once, by.train(rows_of(0) + rows_of(1)))
    same, told = by.change("update", once, rows_of(1))
    assert (same.row_count, "already" in told) == (240, True)
    assert by.change("update", once, rows_of(1), again=True)[0].row_count == 360


def test_labels_that_are_all_new_are_refused_unless_they_are_new_classes(by):
    model, misspelt = by.train(rows_of(0)), rows_of(1, labels="NY")
    with pytest.raises(InputError, match="knows none of these labels"):
        by.change("update", model, misspelt)
    assert by.change("update", model, misspelt, new_classes=True)[0].labels == ["N", "Y", "no", "yes"]


def test_unseen_values_are_warned_of(by):
    model, rows = by.train(rows_of(0)), [row | {"plan": "z"} for row in rows_of(1)]
    assert "never saw" in by.change("update", model, rows)[1]
    with pytest.warns(UserWarning, match="never saw"):
        model.classify(rows)


def test_models_are_merged_once_and_never_if_they_overlap(by):
    first, second, third = (by.train(rows_of(seed)) for seed in range(3))
    both, _ = by.change("merge", first, second)
    same, told = by.change("merge", both, second)
    assert (both.row_count, same.row_count, "already" in told) == (240, 240, True)
    with pytest.raises(InputError, match="added to both"):
        by.change("merge", both, by.change("merge", second, third)[0])


def test_a_request_to_forget_is_served_once_and_never_for_rows_that_were_not_added(by):
    model, rows = by.train(rows_of(0)), rows_of(0)
    rest, _ = by.change("forget", model, rows[:20], batch="first")
    assert_same_counts(rest, by.train(rows[20:]), exact_buckets=False)
    same, told = by.change("forget", rest, rows[20:30], batch="first")
    assert (same.row_count, "already" in told) == (100, True)
    with pytest.raises(InputError):
        by.change("forget", model, [rows[0] | {"plan": "z"}])


def test_forgetting_the_one_row_with_a_third_value_keeps_the_columns_weights(by):
    odd, test = rows_of(0)[0] | {"flag": 2}, rows_of(1, 500)
    model = by.train([*rows_of(2, 400), odd])
    rest, _ = by.change("forget", model, [odd])
    updated, _ = by.change("update", rest, rows_of(3, 40))
    before, *after = (
        log_loss([row["label"] for row in test], one.predict_proba(test)) for one in (model, rest, updated)
    )
    assert after == pytest.approx([before] * 2, abs=0.02)
