"""A Parquet file is known by its footer and by the columns that the model reads."""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_nb.read.files import identity
from beam_nb.read.files.formats.base import BinaryFormat
from beam_nb.read.files.formats.parquet import Parquet

TRAIN = "train", "a.parquet", "--column=unused=ignore", "--model=m.nb"


@pytest.fixture(autouse=True)
def files(nb):
    """Two files whose footers are equal, since one has the other's values in another order."""
    random = np.random.default_rng(0)
    columns = {"unused": [random.bytes(200).hex() for _ in range(2000)], "label": ["a", "b"] * 1000}
    x = random.normal(size=2000)
    for name, values in (("a", x), ("b", x.reshape(2, -1)[:, ::-1].ravel())):
        table = pa.table(columns | {"x": values})
        pq.write_table(table, f"{name}.parquet", compression="none", use_dictionary=False, row_group_size=1000)
    assert pq.read_metadata("a.parquet").equals(pq.read_metadata("b.parquet"))
    shutil.copy("a.parquet", "copy.parquet")


def test_unused_columns_are_not_read(nb, monkeypatch):
    sizes, real = [], identity.byte_sum
    monkeypatch.setattr(identity, "byte_sum", lambda data, offset: sizes.append(len(data)) or real(data, offset))
    nb.ok(*TRAIN)
    assert 16_000 < sum(sizes) - identity.HEAD_BYTES < 40_000


@pytest.mark.parametrize("by_all_bytes", [False, True], ids=["today", "as format 2 did"])
def test_a_copy_is_known_and_a_look_alike_is_not(nb, monkeypatch, by_all_bytes):
    with monkeypatch.context() as patch:
        if by_all_bytes:
            patch.setattr(Parquet, "identifying_ranges", BinaryFormat.identifying_ranges)
        nb.ok(*TRAIN)
    steps = [("update", "copy", 2000), ("update", "b", 4000), ("forget", "copy", 2000), ("update", "a", 4000)]
    for command, name, rows in steps:
        assert nb.json(command, f"{name}.parquet", "--model=m.nb")["rows"]["used"] == rows
