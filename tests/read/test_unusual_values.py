"""Empty bzip2 streams, Parquet's intervals and infinite dates are read and kept as what they are."""

import bz2
import io
import json

import duckdb
import pyarrow as pa
import pytest
from pyarrow import parquet as pq

from beam_nb.cli.main import run
from beam_nb.errors import InputError
from beam_nb.export.predictions.cells import typed_cells
from beam_nb.export.predictions.escape import as_text
from beam_nb.read.files.containers import open_text
from beam_nb.read.frames.arrow import ArrowColumn
from beam_nb.read.frames.arrow_types import PARQUET_INTERVAL

FIRST = bz2.compress(b"a\n")
LAST = bz2.compress(b"b\n")


def test_an_empty_bzip2_stream_is_skipped():
    assert open_text(io.BytesIO(FIRST + bz2.compress(b"") + LAST), "bz2").read() == b"a\nb\n"


@pytest.mark.parametrize("last", [LAST[:1], LAST[:-1], b"X" + LAST[1:], LAST[:10] + b"X" + LAST[11:], bytes(40)])
def test_a_damaged_later_bzip2_stream_is_refused(last):
    with pytest.raises(InputError, match="cut off or damaged"):
        open_text(io.BytesIO(FIRST + last), "bz2").read()


def test_parquet_intervals_are_left_out_and_kept_as_json(tmp_path, capsys):
    data, model, output = (str(tmp_path / name) for name in ("a.parquet", "a.nb", "a.jsonl"))
    duckdb.sql(
        "select i % 2 as label, i % 3 as size, case when i > 0 then to_days(3) end as wait, [wait, null] as waits, "
        "{'n': i % 4, 'span': interval '1 month 2 seconds'} as trip from range(24) as numbers(i)"
    ).write_parquet(data)
    assert run(["train", data, "--target", "label", "--model", model]) == 0
    printed = capsys.readouterr()
    assert printed.out.count("left out: an interval") == 3
    assert "'wait' holds durations" in printed.err
    assert run(["predict", data, "--model", model, "--keep", "all", "--output", output]) == 0
    first, second, *_ = map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())
    assert first["wait"] is None
    assert (second["wait"], second["waits"]) == ("[0, 3, 0]", ["[0, 3, 0]", None])
    assert second["trip.span"] == "[1, 0, 2000000000]"

    stored = pq.read_table(data)["wait"].chunk(0)  # Stored models know the cells of these bytes.
    assert ArrowColumn(PARQUET_INTERVAL.wrap_array(stored)).arrow(0) == stored


@pytest.mark.parametrize(
    ("data_type", "ticks", "text"),
    [
        (pa.date32(), 2**31 - 1, "infinity"),
        (pa.date32(), 1 - 2**31, "-infinity"),
        (pa.date32(), 146_097 * 100, "41970-01-01"),
        (pa.timestamp("ms", "UTC"), 2**63 - 1, "infinity"),
        (pa.timestamp("us", "Europe/Paris"), -(2**63), "-infinity"),
        (pa.timestamp("s", "UTC"), 146_097 * 100 * 86_400, "41970-01-01 00:00:00Z"),
    ],
)
def test_far_dates_are_written_readably(data_type, ticks, text):
    dates = pa.array([ticks, 0, None], data_type)
    assert as_text(dates).to_pylist() == [text, dates[1:].cast("string")[0].as_py(), None]
    assert typed_cells(dates, "General")[0] == text
    assert as_text(pa.ListArray.from_arrays([0, 1], dates)).to_pylist() == [f'["{text}"]']
