"""Replays the manual's daily job over three weeks. It is here, and not among the quick tests, for its many commands."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from customers import customers, saved
from engines import run
from support import ROOT

import beam_nb

pytestmark = pytest.mark.usefixtures("in_own_folder")
[JOB] = re.findall(r"^daily\(\) \(.*?^\)$", (ROOT / "docs/daily.md").read_text(), re.DOTALL | re.MULTILINE)
FAULTS = {
    10: lambda rows: rows.assign(age=rows.age * 12),
    15: lambda rows: rows.assign(label="stay"),
    18: lambda rows: rows.drop(columns="plan"),
}
MISSED_DAYS = (12, 13, 15)
RERUN_DAYS = (10, 17)


def rows_of(day):
    return customers(300 + day, day)


def run_job():
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(["sh", "-c", f"{JOB}\ndaily"], env=os.environ | {"PATH": path}).returncode


def assert_model_is_of(days):
    model = beam_nb.load("scoring.nb")
    assert model.class_counts == pd.concat(map(rows_of, days)).label.value_counts().to_dict()
    assert model.settings.decision.thresholds == (("leave", 0.3),)


def test_three_weeks_with_broken_days_missed_days_and_reruns():
    for folder in ("new", "days", "aside"):
        Path(folder).mkdir()
    good_days = list(range(1, 8))
    for day in good_days:
        saved(rows_of(day), f"days/{day:02}.csv")
    saved(customers(1000, 99), "check.csv")
    run("train", "days", "--threshold=leave=0.3", "--model=scoring.nb")

    has_fault = False
    for day in range(8, 22):
        saved(FAULTS.get(day, lambda rows: rows)(rows_of(day)), f"new/{day:02}.csv")
        has_fault |= day in FAULTS
        good_days += [] if day in FAULTS else [day]
        if day in MISSED_DAYS:
            continue
        assert run_job() == (3 if has_fault else 0)
        has_fault = False
        assert_model_is_of(good_days[-7:])
        if day in RERUN_DAYS:
            assert run_job() == 0
            assert_model_is_of(good_days[-7:])
    assert sorted(Path("aside").glob("*.csv")) == [Path(f"aside/{day}.csv") for day in FAULTS]

    # A file that was let in by hand, and spoils the model, is stopped by the comparison.
    spoilt = customers(9000, 98)
    saved(spoilt.assign(label=spoilt.label.sample(frac=1, random_state=0).to_numpy()), "days/22.csv")
    assert run_job() == 3
    assert_model_is_of(good_days[-7:])
