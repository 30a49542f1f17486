"""Holds what a command does on an engine to what it does here."""

import json
import re

import numpy as np
import pytest
from engines import run
from support import assert_same_model

import beam_nb


def without_jobs(notes):
    """Leave out what only a cluster tells."""
    return re.sub(r"(?m)^[\w ]+( as \w+ job .*|: [\d,]+ of [\d,]+ tasks done.)\n", "", notes)


def assert_close(first, second):
    if isinstance(first, dict):
        assert first.keys() == second.keys()
        for key in first:
            assert_close(first[key], second[key])
    elif isinstance(first, list):
        for pair in zip(first, second, strict=True):
            assert_close(*pair)
    else:
        assert first == (pytest.approx(second, abs=1e-6) if isinstance(first, float) else second)


def assert_predicts_alike(rows):
    """The model that the engine trained gives the local one's probabilities."""
    here, there = (
        [
            list(json.loads(line)["probabilities"].values())
            for line in run("predict", rows, "--model", model, "--proba", "--json").stdout.splitlines()
        ]
        for model in ("here.nb", "there.nb")
    )
    assert here
    np.testing.assert_allclose(there, here, rtol=0, atol=1e-6)


def assert_trains_alike(engine, *arguments):
    here = run("train", *arguments, "--json", "--model", "here.nb")
    there = run("train", *arguments, "--json", "--model", "there.nb", *engine.flags)
    assert_same_model(beam_nb.load("here.nb"), beam_nb.load("there.nb"))
    assert json.loads(there.stdout)["fitted"] == ("--plain" not in arguments)
    assert_close(json.loads(here.stdout), json.loads(there.stdout))
    assert here.stderr == without_jobs(there.stderr)
    assert not list(engine.folder.glob("temp/*"))


def assert_parts_hold(folder, whole):
    success, *parts = sorted(folder.iterdir())
    header, *rows = whole.read_text().splitlines()
    assert success.name == "_SUCCESS"
    assert len(parts) > 10
    assert {part.read_text().partition("\n")[0] for part in parts} == {header}
    assert [row for part in parts for row in part.read_text().splitlines()[1:]] == rows
