"""Arrow's typed numbers and dictionaries, which are read where they lie, against the same rows as CSV."""

import gzip
import subprocess
import sys
import threading
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from beam_nb.read.frames._typed import TYPES, Numbers
from pyarrow import feather, orc
from support import assert_same_counts, fit

from beam_nb.errors import InputError
from beam_nb.read.frames.arrow_batches import frames_of_batch
from beam_nb.read.frames.frame import NumberStyle


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_numbers_of_every_type_at_any_offset(monkeypatch, portable, seed):
    if portable:
        monkeypatch.setenv("BEAM_NB_PORTABLE", "1")
    rng, arrays = np.random.default_rng(seed), []
    for name in rng.choice([*TYPES, "int64", "int64"], 14):
        kind = np.dtype({"float": "float32"}.get(name, name))
        values = rng.integers(0, 100, 400).astype(kind)
        if rng.random() < 0.5:
            limits = (np.iinfo if kind.kind in "iu" else np.finfo)(kind)
            values[rng.integers(400, size=2)] = limits.min, limits.max
        arrays.append(pa.array(values, mask=rng.random(400) < rng.choice([0, 0.2])))
    batch = pa.record_batch(arrays, [f"c{n}" for n in range(14)]).slice(rng.integers(1, 20))
    expected = np.column_stack([array.cast("double", safe=False).to_numpy(zero_copy_only=False) for array in batch])
    indexes = np.arange(14, dtype=np.int32)
    slots = np.roll(indexes, seed)
    for frame in frames_of_batch(batch, 150):
        out, [source] = np.zeros((frame.rows, 14)), frame.sources
        numbers, lowest = Numbers(out), np.where(indexes % 2, 0, -np.inf)
        is_lent = source.lend(indexes, slots, numbers, lowest, 1e100)
        assert not list(source.numbers(indexes[~is_lent], slots[~is_lent], out, NumberStyle(".", ())))
        np.testing.assert_array_equal(numbers.table()[:, slots], expected[frame.lines])
        np.testing.assert_array_equal(numbers.table([3, 3, 5])[:, slots], expected[frame.lines[[3, 3, 5]]])
        assert is_lent.any()
        assert not ((expected < lowest) | (expected > 1e100))[:, is_lent].any()
        assert source.arrow(3).equals(batch[3].slice(frame.lines[0], frame.rows))


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize(("n_classes", "weight"), [(3, None), (3, "w"), (2000, None)])
def test_long_columns_are_summed_as_their_rows_are(tmp_path, monkeypatch, portable, n_classes, weight):
    if portable:
        monkeypatch.setenv("BEAM_NB_PORTABLE", "1")
    rng, rows = np.random.default_rng(0), 70_000
    columns = {
        "label": rng.integers(n_classes, size=rows),
        "small": rng.poisson(2, rows),
        "bytes": rng.integers(256, size=rows),
        "signed": rng.integers(-5000, 5000, rows),
        "offset": 1e9 + rng.normal(size=rows).round(3),
        "town": rng.choice(["a", "b", "c"], rows),
    }
    table = pa.table({name: pa.array(values, mask=rng.random(rows) < 0.03) for name, values in columns.items()})
    table = table.append_column("w", pa.array(rng.integers(1, 4, rows)))
    pq.write_table(table, tmp_path / "a.parquet")
    pyarrow.csv.write_csv(table, tmp_path / "a.csv")
    typed, text = (fit(tmp_path / name, plain=True, target="label", weight=weight) for name in ("a.parquet", "a.csv"))
    assert_same_counts(typed, text)


def test_dictionaries_that_change_and_have_values_that_no_row_has(tmp_path, monkeypatch):
    monkeypatch.setattr("beam_nb.read.files.formats.parquet._BATCH_BYTES", 300)
    rng = np.random.default_rng(0)
    places = pa.array(rng.integers(1, 3, 900), pa.int8())
    table = pa.table(
        {
            "label": pa.DictionaryArray.from_arrays(places, ["never", "a", "b"]),
            "town": pa.array([f"t{n // 200 + rng.integers(3)}" for n in range(900)], mask=rng.random(900) < 0.1),
            "code": pa.array(rng.integers(-2, 3, 900), mask=rng.random(900) < 0.1),
            "x": rng.normal(size=900).round(2),
        }
    )
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=250)
    pyarrow.csv.write_csv(table.set_column(0, "label", table["label"].cast("string")), tmp_path / "a.csv")
    typed, text = (
        fit(tmp_path / name, plain=True, columns=(("code", "categorical"),)) for name in ("a.parquet", "a.csv")
    )
    assert typed.labels == ["a", "b"]
    assert_same_counts(typed, text)
    assert typed.predict_proba(table).tolist() == typed.predict_proba(table.to_pylist()).tolist()


def test_a_negative_count_among_typed_columns(tmp_path):
    pq.write_table(pa.table({"label": [0, 1, 0], "x": [1, 2, 3], "y": [4, -5, 6]}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="row 2: column y: -5 is negative"):
        fit(tmp_path / "a.parquet", target="label", family="multinomial")


@pytest.mark.parametrize("damage", [None, "cut", "flip", "bad row"])
def test_gzip_inflated_by_another_thread(write, monkeypatch, damage):
    monkeypatch.setattr("beam_nb.read.files.containers._AHEAD_BYTES", 512)
    rng = np.random.default_rng(0)
    lines = [f"{'ab'[n % 2]},{rng.integers(999)}\n".encode() for n in range(20_000)]
    lines[9000] += b"a,b,c\n" * (damage == "bad row")
    data = bytearray(gzip.compress(b"label,x\n" + b"".join(lines[:15_000])) + gzip.compress(b"".join(lines[15_000:])))
    data[-6] ^= damage == "flip"
    path, threads = write("a.gz", bytes(data[: -500 if damage == "cut" else None])), threading.active_count()
    if damage:
        with pytest.raises(InputError, match="line 9003" if damage == "bad row" else "cut off or damaged"):
            fit(path, plain=True)
    else:
        assert_same_counts(fit(path, plain=True), fit(write("a.csv", b"label,x\n" + b"".join(lines)), plain=True))
    assert threading.active_count() == threads


def test_nanoseconds_inside_lists_and_maps_without_pandas(tmp_path):
    """The program does without pandas, which alone has a Python type for them."""
    moment, kind = 1_700_100_000_123_456_789, pa.timestamp("ns")
    nested = {
        "list": pa.array([[moment]] * 4, pa.list_(kind, 1)),
        "records": pa.array([[{"at": moment}]] * 4, pa.list_(pa.struct({"at": kind}))),
        "map": pa.array([[("at", moment)]] * 4, pa.map_(pa.string(), kind)),
    }
    pq.write_table(pa.table({"label": list("abab"), "x": [1, 9, 2, 8], **nested}), tmp_path / "a.parquet")
    for arguments in ("train a.parquet", "predict a.parquet --keep all --json"):
        command = [sys.executable, "-m", "beam_nb", *arguments.split(), "--model", "m.nb"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    assert done.stdout.count("2023-11-16 02:00:00.123456789") == 12


@pytest.mark.parametrize("write_table", [orc.write_table, feather.write_feather, pq.write_table])
def test_a_typed_file_in_a_zip_is_inflated_only_forwards(tmp_path, monkeypatch, write_table):
    """Each seek in a member would inflate it again from its start, which takes quadratic time."""
    write_table(pa.table({"label": ["a", "b"] * 50, "x": range(100, 0, -1), "c": ["p", "q"] * 50}), tmp_path / "rows")
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / "rows", "rows")
    targets = set()
    seek = zipfile.ZipExtFile.seek
    monkeypatch.setattr(zipfile.ZipExtFile, "seek", lambda file, *target: targets.add(target) or seek(file, *target))
    assert fit(tmp_path / "a.zip", plain=True).row_count == 100
    assert targets == {(0, 0)}
