import csv
import io
import random

import pandas as pd
import pyarrow as pa
import pytest

from beam_nb.export.predictions.escape import as_csv, as_text

PIECES = ["a", "1", " ", "=", "+", "-", "@", "＝", '"', ",", ";", "\t", "\n", "\r", "\x1b", "\u202e", "é"]


@pytest.mark.parametrize("seed", range(100))
def test_a_field_does_not_depend_on_the_other_cells(seed):
    """Searches are skipped for a column without certain bytes. A column with every piece skips none."""
    rng = random.Random(seed)
    pieces = rng.sample(PIECES, 2)
    cells = ["".join(rng.choices(pieces, k=rng.randrange(4))) for _ in range(20)]
    fields = as_csv(pa.array(cells)).to_pylist()
    assert fields == as_csv(pa.array(cells + PIECES)).to_pylist()[: len(cells)]
    assert fields[5:] == as_csv(pa.array(cells)[5:]).to_pylist()


@pytest.mark.parametrize("cell", ["a,b", 'say "a"', "a;b", "a\tb", "a\r\nb", "a-b", "-5", "a@b", "é", ""])
def test_a_harmless_cell_reads_back_unchanged(cell):
    [field] = as_csv(pa.array([cell])).to_pylist()
    assert list(csv.reader(io.StringIO(f"{field},end\n", newline=""))) == [[cell, "end"]]


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_a_duration_is_written_alike_in_every_unit(unit):
    durations = pa.array([90_000, 1_500, -2_000, 0, None], pa.duration("ms")).cast(pa.duration(unit))
    fields = as_csv(durations).to_pylist()
    assert fields == ["PT90S", "PT1.5S", "PT-2S", "PT0S", ""]
    assert list(map(pd.Timedelta, fields[:2])) == durations[:2].to_pylist()
    assert as_text(pa.ListArray.from_arrays([0, 1], durations)).to_pylist() == ['["PT90S"]']
