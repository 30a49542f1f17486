"""The accuracy benchmark, on a set that needs no files."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_digits

from benchmarks.accuracy import main
from benchmarks.classifiers import CLASSIFIERS
from benchmarks.public_sets import read_split, write_splits


def test_a_small_set_is_tested_on_every_fifth_row_five_times(tmp_path):
    pixels, labels = load_digits(return_X_y=True)
    splits = write_splits("digits", tmp_path, tmp_path)
    assert len(splits) == 5
    for fold, (train, test) in enumerate(splits):
        np.testing.assert_array_equal(read_split(test)[0], pixels[fold::5])
        np.testing.assert_array_equal(read_split(train)[1].astype(int), np.delete(labels, np.s_[fold::5]))


def test_a_missing_peer_is_skipped_with_a_note(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(CLASSIFIERS, "lightgbm", replace(CLASSIFIERS["lightgbm"], module="not_installed"))
    main(["--data", str(tmp_path), "--sets", "digits", "--tools", "logistic", "lightgbm"])
    out, err = capsys.readouterr()
    assert "LightGBM is skipped" in err
    assert "| Table | Logistic regression |\n" in out
    assert float(out.split("| digits | ")[1].split()[0]) == pytest.approx(96.8, abs=0.3)
