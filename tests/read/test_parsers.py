"""Our splitter and number parser against Python's csv and float."""

import csv
import io
import math
from decimal import Decimal

import numpy as np
import pytest
from beam_nb.read.files._split import UNDECODABLE, Splitter
from beam_nb.read.frames._cells import Cells
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import fit

from beam_nb.errors import InputError
from beam_nb.read.files import rows as row_reading
from beam_nb.read.files.rows import RowReader, split_text
from beam_nb.read.frames.frame import NumberStyle


def parsed(texts, decimal="."):
    out, faults, first = np.empty((len(texts), 1)), np.zeros(len(texts), np.int32), np.zeros(1, np.int32)
    Cells.of([text.encode() for text in texts]).numbers(
        first, first, out, faults, *NumberStyle(decimal, ("NA",)).packed
    )
    return [None if fault else value for value, fault in zip(out[:, 0].tolist(), faults, strict=True)]


def test_numbers_are_correctly_rounded():
    rng = np.random.default_rng(0)
    values = np.concatenate(
        [rng.normal(size=20_000) * 10.0 ** rng.integers(-8, 9, 20_000), rng.integers(0, 2**62, 5_000).view(float)]
    )
    texts = [
        f"{value:{form}}" for value in values.tolist() for form in ("", ".3f", ".5f", ".17g", ".19g", ".3e", ".0f")
    ]
    halfway = [(Decimal(value) + Decimal(math.nextafter(value, math.inf))) / 2 for value in values[:3000].tolist()]
    texts += [f"{value:{form}}" for value in halfway for form in ("", ".18e")] + [str(2**53 + n) for n in range(9)]
    texts += ["1.", ".5", "-.5", "+3", "-0", "1e-400", "0." + "0" * 900 + "1e901", f"{2**53 + 1}.{'0' * 900}1"]
    assert parsed(texts) == [float(text) for text in texts]


@settings(max_examples=500)
@given(st.text("0123456789.-+e ", max_size=10).filter(str.strip))
def test_what_float_refuses_is_refused(text):
    assert parsed([text]) == [float_or_none(text)]


def float_or_none(text):
    try:
        return float(text) if text.strip() else math.nan
    except ValueError:
        return None


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("point", ".,")
def test_neighbouring_cells_are_read_as_float_reads_each(monkeypatch, portable, point):
    monkeypatch.setenv("BEAM_NB_PORTABLE", "1") if portable else monkeypatch.delenv("BEAM_NB_PORTABLE", raising=False)
    rng, width = np.random.default_rng(0), 11
    alphabets, sizes = ["0123456789", "0123456789.-", "0123456789" * 3 + ".-+e/:"], [(1, 2), (0, 4), (0, 12), (7, 11)]
    table = [
        ["".join(rng.choice(list(alphabets[row % 3]), rng.integers(*sizes[row % 4]))) for _ in range(width)]
        for row in range(6000)
    ]
    table += [[f"{value:.{row % 9}f}" for value in rng.normal(size=width) * 10.0 ** (row % 7)] for row in range(3000)]
    text = "".join(f"x;{';'.join(row)}\n" for row in table).replace(".", point)
    cells = split_text(text.encode(), Splitter(width + 1, ";", max_rows=len(table))).cells
    indexes = np.array([1, 2, 3, 4, 5, 6, 8, 9, 10, 11], np.int32)
    out, faults = np.empty((len(table), len(indexes))), np.zeros(len(table), np.int32)
    cells.numbers(indexes, np.arange(len(indexes), dtype=np.int32), out, faults, *NumberStyle(point, ()).packed)
    for row, values, fault in zip(table, out.tolist(), faults.tolist(), strict=True):
        expected = [float_or_none(row[index - 1]) for index in indexes]
        assert fault == (1 + indexes[expected.index(None)] if None in expected else 0), row
        assert list(map(repr, values)) == [repr(math.nan if value is None else value) for value in expected], row


def test_numbers_as_people_write_them():
    written = {"$1,200": 1200, "-$3.5": -3.5, "$-3.5": -3.5, "12%": 0.12, "(15.50)": -15.5, "1,234,567.5": 1234567.5}
    written |= {"−2": -2, "5 €": 5, "12,34,567": 1234567, "1'200": 1200, "\xa07 ": 7}
    written |= dict.fromkeys(
        ["1,2", "1,20", "1234,567", "0,500", "1.2.3", "12 kg", "0x10", "1_000", "$", "-", "NAN", "1 2"]
    )
    assert dict(zip(written, parsed(list(written)), strict=True)) == written
    assert parsed(["1.200,5", "1 200,5", "1\u202f200", "-0,25", "1.5"], ",") == [1200.5, 1200.5, 1200, -0.25, None]
    assert all(map(math.isnan, parsed(["", "  ", " na "])))


cells = st.text('ab ,"\\\n\r;é', max_size=6) | st.text("xy", min_size=60, max_size=140)


@settings(max_examples=300)
@given(
    table=st.integers(1, 4).flatmap(
        lambda width: st.lists(st.lists(cells, min_size=width, max_size=width), min_size=1)
    ),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    portable=st.booleans(),
)
@example(table=[['\\"\n'], ["a"]], ending="\n", separator=",", quoting=csv.QUOTE_MINIMAL, portable=False)
def test_splitter_reads_what_csv_writes(table, ending, separator, quoting, portable):
    lines = []
    for row in table:
        csv.writer(line := io.StringIO(), delimiter=separator, quoting=quoting).writerow(row)
        lines.append(line.getvalue()[:-2] + ending)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(row_reading, "CHUNK_BYTES", 16)
        patch.setattr(row_reading, "TAIL_BYTES", 3)
        if portable:
            patch.setenv("BEAM_NB_PORTABLE", "1")
        found = [
            (rows.lines[row], [rows.cells.get(row, i).decode() for i in range(rows.n_fields[row])])
            for rows in RowReader().rows(
                io.BytesIO("".join(lines).encode()), Splitter(len(table[0]), separator, '"', max_rows=3)
            )
            for row in range(rows.cells.rows)
        ]
    starts = np.cumsum([0] + [len(line.encode().splitlines()) for line in lines])
    kept = ["".join(row).strip() or (len(row) == 1 and '"' in line) for row, line in zip(table, lines, strict=True)]
    assert found == [(start, row) for start, row, keep in zip(starts, table, kept, strict=False) if keep]


@given(st.binary(max_size=6) | st.text(max_size=3).map(lambda text: text.encode()[:-1]), st.integers(0, 70))
def test_utf8_check_is_pythons(data, before):
    data = b"x" * (before + 1) + data.replace(b"\n", b"").replace(b"\r", b"")
    valid = data.decode(errors="ignore").encode() == data
    assert (split_text(data, Splitter(1, "", max_rows=1)).n_fields[0] != UNDECODABLE) == valid


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("block_bytes", [7, 1000, 1 << 20])
def test_line_numbers_hold_across_blocks(write, ending, block_bytes):
    lines = ["x,label", *(f"{n % 17}.5,{'ab'[n % 2]}" for n in range(300)), "", "1oops,a", "1,b", "2worse,b"]
    with pytest.raises(InputError, match="line 303: column x: '1oops'"):
        fit(write("a.csv", ending.join(lines).encode()), block_bytes=block_bytes)
