"""Avro, ORC and Arrow files against the same table as Parquet."""

import decimal
import gzip
import pickle
import sqlite3
import uuid

import fastavro
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from customers import customers
from pyarrow import feather, ipc, orc
from pyarrow import parquet as pq
from support import assert_same_model, fit

from beam_nb.errors import InputError

_AVRO = {
    "double": "double",
    "string": "string",
    "timestamp[us]": {"type": "long", "logicalType": "local-timestamp-micros"},
}


def write_avro(table, path, codec="null"):
    fields = [{"name": field.name, "type": ["null", _AVRO[str(field.type)]]} for field in table.schema]
    with open(path, "wb") as file:
        fastavro.writer(file, {"type": "record", "name": "row", "fields": fields}, table.to_pylist(), codec, 2000)


def write_stream(table, path):
    with ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, 300)


WRITERS = {
    "avro": write_avro,
    "avro under snappy": lambda table, path: write_avro(table, path, "snappy"),
    "avro from polars": lambda table, path: pl.from_arrow(table).write_avro(path, "deflate", "row"),
    "orc": lambda table, path: orc.write_table(table, path, stripe_size=1 << 13, batch_size=128, compression="zlib"),
    "feather": lambda table, path: feather.write_feather(table, path, chunksize=200),
    "arrow from polars": lambda table, path: (
        pl.from_arrow(table).with_columns(pl.col("plan").cast(pl.Categorical)).write_ipc(path)
    ),
    "arrow stream": write_stream,
}


@pytest.fixture(scope="module")
def table():
    rows = customers(1500, text=True, dates=True)
    return pa.Table.from_pandas(rows.astype({"joined": "M8[us]", "called": "M8[us]"})).replace_schema_metadata()


@pytest.fixture(scope="module")
def of_parquet(table, tmp_path_factory):
    pq.write_table(table, path := tmp_path_factory.mktemp("typed") / "a.parquet")
    return fit(path)


@pytest.mark.parametrize("writer", WRITERS)
def test_the_same_model_however_the_file_is_split_and_none_if_it_is_cut(
    table, of_parquet, tmp_path, writer, monkeypatch
):
    monkeypatch.setattr("beam_nb.read.files.formats.avro._PART_BYTES", 5000)
    WRITERS[writer](table, path := str(tmp_path / "rows"))
    assert_same_model(of_parquet, fit(path, block_bytes=7001))
    data = (tmp_path / "rows").read_bytes()
    for size in (len(data) - 1, len(data) // 2, 40):
        (tmp_path / "cut").write_bytes(data[:size])
        with pytest.raises(InputError, match="cut off"):
            fit(tmp_path / "cut")


def test_avros_types(tmp_path):
    place = {
        "type": "record",
        "name": "place",
        "fields": [{"name": "town", "type": {"type": "enum", "name": "town", "symbols": ["x", "y"]}}],
    }
    types = {
        "label": "boolean",
        "id": {"type": "string", "logicalType": "uuid"},
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        "size": ["null", "int", "double"],
        "home": place,
        "work": ["null", "place"],
        "extra": {"type": "map", "values": "int"},
        "v": {"type": "array", "items": "float"},
    }
    rows = [
        {
            "label": n % 2 == 0,
            "id": uuid.UUID(int=n * 7919**7),
            "price": decimal.Decimal(n) / 4,
            "size": [None, n, n / 2][n % 3],
        }
        | {
            "home": {"town": "xy"[n % 2]},
            "work": {"town": "xy"[n % 5 % 2]} if n % 3 else None,
            "extra": {"a": n},
            "v": [n % 7, 0.5],
        }
        for n in range(200)
    ]
    with open(tmp_path / "a.avro", "wb") as file:
        fastavro.writer(
            file, {"type": "record", "name": "row", "fields": [{"name": n, "type": t} for n, t in types.items()]}, rows
        )
    pq.write_table(
        pa.Table.from_pylist([row | {"id": str(row["id"]), "extra": b""} for row in rows]), tmp_path / "a.parquet"
    )
    model = fit(tmp_path / "a.avro")
    assert [feature.name for feature in model.schema.features][:4] == ["price", "size", "home.town", "work.town"]
    assert_same_model(model, fit(tmp_path / "a.parquet"))


def test_other_binary_files_are_refused_as_what_they_are(tmp_path, table, write):
    with sqlite3.connect(tmp_path / "a.db") as database:
        database.execute("create table t (x, label)")
    np.save(tmp_path / "a.npy", np.eye(3))
    pq.write_table(table, tmp_path / "a.parquet")
    write("a.pkl", pickle.dumps([1, 2]))
    write("a.gz", gzip.compress((tmp_path / "a.parquet").read_bytes()))
    write("a.bin", np.random.default_rng(0).bytes(5000))
    names = {
        "a.db": "a SQLite database",
        "a.npy": "a NumPy array",
        "a.pkl": "pickle",
        "a.gz": "compressed Parquet",
        "a.bin": "binary",
    }
    for name, what in names.items():
        with pytest.raises(InputError, match=what):
            fit(tmp_path / name)
    assert fit(write("a.csv", "ORCID,label / 1,a / 2,b / 1,a")).labels == ["a", "b"]


def test_lists_of_polars_categories(tmp_path):
    rows = pl.DataFrame({"tags": [["a", "b"], None, [], ["c", None]] * 9, "label": [["x"], ["y"], ["x", "y"], []] * 9})
    rows.write_parquet(tmp_path / "a.parquet")
    rows.cast(pl.List(pl.Categorical)).write_ipc(tmp_path / "a.arrow")
    assert_same_model(fit(tmp_path / "a.arrow"), fit(tmp_path / "a.parquet"))


def test_sparks_times_without_a_zone_in_orc(tmp_path):
    table = pa.Table.from_pandas(customers(200, dates=True)[["joined", "label"]])
    times = table["joined"].cast(pa.timestamp("us")).combine_chunks()
    field = pa.field("seen", pa.int64(), metadata={"spark.sql.catalyst.type": "timestamp_ntz"})
    for own, write, name in ((field, orc.write_table, "a.orc"), (pa.field("seen", times.type), pq.write_table, "a.pq")):
        record = pa.StructArray.from_arrays([times.view(own.type)], fields=[own])
        write(table.set_column(0, own, times.view(own.type)).append_column("visit", record), tmp_path / name)
    assert fit(tmp_path / "a.orc").schema.columns == fit(tmp_path / "a.pq").schema.columns
    assert_same_model(fit(tmp_path / "a.orc"), fit(tmp_path / "a.pq"))


def test_a_type_that_arrow_lacks_is_not_called_a_cut(tmp_path):
    pl.DataFrame({"n": pl.Series([1, 2], dtype=pl.Int128), "label": ["a", "b"]}).write_ipc(tmp_path / "a.arrow")
    with pytest.raises(InputError, match="a type that must be cast"):
        fit(tmp_path / "a.arrow")
