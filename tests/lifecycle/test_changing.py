"""merge, update and forget."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from random_rows import COLUMNS, rows_of
from support import assert_same_counts, fit

import beam_nb
from beam_nb.errors import InputError
from beam_nb.families import FAMILIES
from beam_nb.model.file import read, to_bytes


@pytest.mark.parametrize("form", ["mixed", "weighted", "libsvm", *FAMILIES])
@pytest.mark.parametrize(("seed", "plain"), [(seed, seed % 2 == 0) for seed in range(12)])
def test_merging_and_forgetting_are_retraining(write, form, seed, plain):
    rng = np.random.default_rng(seed)
    a, b = (rows_of(rng, rng.integers(2, 30), form) for _ in range(2))
    head, options = "" if form == "libsvm" else "label,text,kind,flag,x,n,m,w\n", {}
    if form != "libsvm":
        family = form if form in FAMILIES else None
        columns = tuple((name, family if family and name in "xnm" else own) for name, own in COLUMNS)
        options = (
            {"columns": columns, "weight": "w"} if form == "weighted" else {"columns": (*columns, ("w", "ignore"))}
        )
    both = fit(write("both", head + a + b), plain=plain, **options)
    first, second = (fit(write(name, head + rows), like=both, block_bytes=200) for name, rows in (("a", a), ("b", b)))
    assert_same_counts(first.merge(second), both)
    assert_same_counts(both.forget(second), first)
    assert_same_counts(second.merge(first).forget(first).merge(first), both)
    rows = [{"text": "w1 w2", "kind": "k1", "flag": 1, "x": 0.5, "n": 1, "m": 2, "features": {1: 2, 7: 1}}]
    rest = both.forget(second)
    if plain:
        np.testing.assert_allclose(rest.predict_proba(rows), first.predict_proba(rows), atol=1e-9)
    for changed in (rest, first.merge(second)):
        stored = read(io.BytesIO(to_bytes(changed)), "m.nb")
        assert stored.schema.fitted != plain
        assert stored.predict_proba(rows).sum() == pytest.approx(1)
        np.testing.assert_allclose(stored.predict_proba(rows), changed.predict_proba(rows), atol=1e-9)


def test_coarse_histograms_merge_exactly(write):
    rng = np.random.default_rng(0)
    a, b = ("".join(f"{'pq'[n % 2]},{rng.normal(n % 2, scale)!r}\n" for n in range(9000)) for scale in (1, 50))
    both, first, second = (
        fit(write(name, rows), target="1", block_bytes=50_000) for name, rows in (("ab", a + b), ("a", a), ("b", b))
    )
    assert both.totals.histograms.shifts[0] > 0
    assert_same_counts(first.merge(second), both)
    assert_same_counts(both.forget(second), first, exact_buckets=False)


@pytest.mark.parametrize(("outlier", "refused"), [(1e9, False), (1e30, True)])
def test_forgetting_a_huge_value(write, outlier, refused):
    model = fit(write("a.csv", f"label,x / a,1.1 / a,2.2 / a,3.3 / a,{outlier}"))
    if refused:
        with pytest.raises(InputError, match="Retrain"):
            model.forget([{"label": "a", "x": outlier}])
    else:
        assert model.forget([{"label": "a", "x": outlier}]).to_arrow()["variance"][0].as_py() == pytest.approx(
            2.42 / 3, rel=1e-9
        )


def test_errors_add_up_over_several_forgettings(write):
    model = fit(write("a.svm", "a 1:0.1 / a 1:1e4 / a 1:1e9")).forget([{"label": "a", "features": {1: 1e9}}])
    with pytest.raises(InputError, match="Retrain"):
        model.forget([{"label": "a", "features": {1: 1e4}}])


@pytest.fixture
def days(nb, write):
    write("mon.csv", "label,text,n / ham,see you at lunch,1.5 / spam,win cash right now,7 / ham,lunch is at noon,2")
    write("tue.csv", "n,text,label / 3,my passphrase is xyzzy,secret / 4,see you at noon,ham")
    nb.ok("train", "mon.csv", "--model", "m.nb")
    return Path("m.nb")


def test_update_and_forget_may_be_retried(nb, days):
    before = beam_nb.load(days)
    assert nb.json("update", "tue.csv", "--model", days)["classes"] == {"ham": 3, "secret": 1, "spam": 1}
    updated = days.read_bytes()
    assert b"xyzzy" in updated
    for file in ("tue.csv", "mon.csv"):
        assert "added already" in nb.ok("update", file, "--model", days).err
    assert days.read_bytes() == updated
    nb.ok("forget", "tue.csv", "--model", days)
    assert "forgotten already" in nb.ok("forget", "tue.csv", "--model", days).err
    assert_same_counts(beam_nb.load(days), before)
    assert not any(word in days.read_bytes() for word in (b"xyzzy", b"passphrase", b"secret"))
    assert nb.json("update", "mon.csv", "--model", days, "--again", "--output", "twice.nb")["rows"]["used"] == 6
    assert nb.json("update", "tue.csv", "--model", days)["rows"]["used"] == 5


@pytest.mark.parametrize(
    "row", ["ham,see you at dinner,1.5", "eggs,see you at lunch,1.5", "ham,see you at lunch,1.75", "spam,win cash,7"]
)
def test_rows_that_were_never_there_cannot_be_forgotten(nb, write, days, row):
    before = days.read_bytes()
    assert "not trained on" in nb.error("forget", write("b.csv", f"label,text,n / {row}"), "--model", days)
    assert days.read_bytes() == before


def test_merge(nb, days):
    nb.ok("train", "tue.csv", "--model", "tue.nb")
    nb.ok("train", "mon.csv", "tue.csv", "--model", "both.nb")
    nb.ok("merge", days, "tue.nb", "--output", "sum.nb")
    assert_same_counts(beam_nb.load("sum.nb"), beam_nb.load("both.nb"))
    assert "added already" in nb.ok("merge", "tue.nb", "sum.nb", "--output", "sum.nb").err
    assert nb.json("merge", "tue.nb", "sum.nb", "--output", "sum.nb", "--again")["rows"]["used"] == 7
    for flags, words in (
        (["--ngrams", "2"], "--ngrams is 1 against 2"),
        (["--column", "n=ignore"], "only the first has 'n'"),
        (["--plain"], "One model is fitted and the other is plain"),
    ):
        nb.ok("train", "tue.csv", "--model", "other.nb", *flags)
        assert words in nb.error("merge", days, "other.nb", "--output", "no.nb")
    assert "--plain" in nb.error("merge", days, "tue.nb", "--alpha", "2", "--output", "no.nb")


def test_updates_at_once_all_count(write, days):
    files = [write(f"{n}.csv", f"label,text,n / ham,note number n{n} here,{n}") for n in range(4)]
    script = (
        "import time, beam_nb.model.file as f; write = f.to_bytes;"
        "f.to_bytes = lambda model: time.sleep(0.3) or write(model);"  # so that they do overlap
        "from beam_nb.cli.main import main; main()"
    )
    running = [subprocess.Popen([sys.executable, "-c", script, "update", file, "--model", days]) for file in files]
    assert [process.wait() for process in running] == [0] * 4
    assert beam_nb.load(days).class_counts["ham"] == 6


def test_a_repeat_in_python_warns(days):
    row = [{"label": "ham", "text": "hello", "n": 1}]
    model = beam_nb.load(days).update(row)
    with pytest.warns(UserWarning, match="already"):
        assert model.update(row) is model
    assert model.update(row, again=True).class_counts["ham"] == 4


def test_labels_in_another_case_can_be_folded_into_a_model(nb, write, days):
    path = write("b.csv", "label,text,n / HAM,see you there,2")
    assert "--case fold" in nb.error("update", path, "--model", days)
    assert nb.json("update", path, "--model", days, "--case", "fold")["classes"] == {"ham": 3, "spam": 1}
    nb.ok("train", path, "--like", days, "--case", "keep", "--model", "kept.nb")
    assert "fold against keep" in nb.error("merge", days, "kept.nb", "--output", "no.nb")


def test_a_forgotten_class_takes_its_share_of_the_prior_along(nb, days):
    nb.ok("update", "tue.csv", "--model", days, "--prior", "ham=0.2,spam=0.6,secret=0.2")
    nb.ok("forget", "tue.csv", "--model", days)
    assert np.exp(nb.json("inspect", days, "--parameters")["pi"]) == pytest.approx([0.25, 0.75])
    assert b"secret" not in days.read_bytes()
