"""Avro's rarer types and changing schemas, files of several compressed streams, and what lies beside data."""

import bz2
import decimal
import gzip
import io
import json
import lzma
import uuid
import zipfile

import fastavro
import pyarrow as pa
import pytest
from pyarrow import orc
from support import assert_same_model, fit

from beam_nb.errors import InputError, InputWarning
from beam_nb.options import Options
from beam_nb.read.files.containers import open_text
from beam_nb.read.files.listing import list_files
from beam_nb.read.files.preview.layouts import preview_file
from beam_nb.read.files.preview.survey import survey

COMPRESSORS = {
    "xz": lambda data: lzma.compress(data, preset=0),
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
}
LABEL = {"name": "label", "type": "string"}
CALLS = {"name": "calls", "type": "long"}
PLAN = {"name": "plan", "type": "string"}
ROWS = [{"calls": n % 17, "plan": "abc"[n % 3], "label": "xy"[n % 2]} for n in range(60)]


def record(*fields, name="row"):
    return {"type": "record", "name": name, "fields": list(fields)}


def write_avro(path, schema, rows, codec="null"):
    path.parent.mkdir(exist_ok=True)
    with open(path, "wb") as file:
        fastavro.writer(file, schema, rows, codec)
    return path


def cells(path, name):
    """Return a column's cells from the previews of the files at a path."""
    expected = survey([str(path)], Options(), "train").expected
    frames = [frame for file in list_files([str(path)]) for frame in preview_file(file, expected).frames]
    return [frame.find(name)[0].text(row, frame.find(name)[1]) for frame in frames for row in range(frame.rows)]


@pytest.mark.parametrize("codec", COMPRESSORS)
def test_every_stream_is_read_or_the_file_is_refused(codec):
    text = b"a,b\n" * 5000
    stream = COMPRESSORS[codec](text)

    def read(data):
        return open_text(io.BytesIO(data), codec).read()

    assert read(stream + stream) == text + text
    for padding in (bytes(4), bytes(200_000)):
        if codec in ("xz", "gzip"):  # The other formats have no padding.
            assert read(stream + padding + stream + padding) == text + text
        else:
            with pytest.raises(InputError, match="damaged"):
                read(stream + padding + stream)
    flipped = stream[:20] + bytes([stream[20] ^ 255]) + stream[21:]
    for second in (b"X" + stream[1:], b"\0" + stream[1:], flipped, stream[:-5], stream[:1], b"c,d\n" * 9):
        with pytest.raises(InputError, match="cut off or damaged"):
            read(stream + second)


@pytest.mark.parametrize("codec", ["deflate", "snappy", "zstandard", "bzip2", "xz", "lz4"])
def test_avros_codecs(tmp_path, codec):
    path = write_avro(tmp_path / "a.avro", record(CALLS, PLAN, LABEL), ROWS, codec)
    assert cells(path, "plan") == [row["plan"] for row in ROWS]


@pytest.mark.parametrize(
    ("avro_type", "value", "cell"),
    [
        ({"type": "bytes", "logicalType": "decimal", "precision": 77, "scale": 38}, decimal.Decimal(2), "2.000"),
        ({"type": "int", "logicalType": "date"}, -719164, "0000-12-30"),
        ({"type": "long", "logicalType": "timestamp-millis"}, -62135769600000, "0000-12-30"),
        ({"type": "string", "logicalType": "timestamp-millis"}, "soon", "soon"),
        ({"type": "fixed", "name": "u", "size": 16, "logicalType": "uuid"}, uuid.UUID(int=1).bytes, "00000000-0000"),
        (["string", {"type": "int", "logicalType": "date"}], 1, "1970-01-02"),
    ],
)
def test_values_that_python_or_arrow_cannot_hold(tmp_path, avro_type, value, cell):
    schema = record(CALLS, LABEL, {"name": "odd", "type": avro_type})
    path = write_avro(tmp_path / "a.avro", schema, [row | {"odd": value} for row in ROWS])
    assert cells(path, "odd")[0].startswith(cell)


def test_what_fastavro_would_not_write(tmp_path):
    plan = {"name": "plan", "type": {"type": "string", "logicalType": "later"}, "default": "no"}
    path = write_avro(tmp_path / "a.avro", record(CALLS, plan, LABEL), ROWS, "snappy")
    data = path.read_bytes()
    path.write_bytes(data.replace(b'"later"', b'"uuid" ').replace(b'"no"', b"1234"))
    assert cells(path, "plan")[:3] == ["a", "b", "c"]
    path.write_bytes(data.replace(b"snappy", b"brotli"))
    with pytest.raises(InputError, match="codec 'brotli' cannot be read"):
        fit(path)


def test_durations_and_maps_are_left_out(tmp_path):
    wait = {"name": "wait", "type": {"type": "fixed", "name": "d", "size": 12, "logicalType": "duration"}}
    extra = {"name": "extra", "type": {"type": "map", "values": "int"}}
    rows = [row | {"wait": bytes([n] * 12), "extra": {"a": n}} for n, row in enumerate(ROWS)]
    with pytest.warns(InputWarning, match="'wait' holds durations"):
        model = fit(write_avro(tmp_path / "a.avro", record(CALLS, wait, extra, LABEL), rows))
    assert [feature.name for feature in model.schema.features] == ["calls"]


def test_types_of_one_short_name_and_null_records(tmp_path):
    schema = record(
        {"name": "plan", "type": {"type": "enum", "name": "Kind", "namespace": "one", "symbols": list("abc")}},
        {"name": "b", "type": record(CALLS, name="two.Kind")},
        {"name": "c", "type": "one.Kind"},
        LABEL,
    )
    path = write_avro(tmp_path / "a.avro", ["null", schema], [None, *(row | {"b": row, "c": "b"} for row in ROWS)])
    assert cells(path, "c") == ["", *"b" * 60]


@pytest.mark.parametrize("order", ["12", "21"])
def test_added_and_renamed_fields_give_the_model_of_one_file(tmp_path, order):
    size = {"name": "size", "type": "double", "default": 1.5}
    tier = {"name": "tier", "type": "string", "aliases": ["plan"]}
    new_rows = [row | {"tier": row["plan"], "size": n / 7} for n, row in enumerate(ROWS)]
    write_avro(tmp_path / f"days/{order[0]}.avro", record(CALLS, PLAN, LABEL), ROWS)
    write_avro(tmp_path / f"days/{order[1]}.avro", record(CALLS, tier, LABEL, size), new_rows)
    whole = record(CALLS, PLAN if order == "12" else tier, LABEL, size)
    old_rows = [row | {"tier": row["plan"]} for row in ROWS]
    rows = old_rows + new_rows if order == "12" else new_rows + old_rows
    assert_same_model(fit(tmp_path / "days"), fit(write_avro(tmp_path / "all.avro", whole, rows)))


def test_a_model_reads_a_later_file_by_its_alias(tmp_path):
    old = write_avro(tmp_path / "1.avro", record(CALLS, PLAN, LABEL), ROWS)
    tier = {"name": "tier", "type": "string", "aliases": ["plan"]}
    new = write_avro(tmp_path / "2.avro", record(CALLS, tier, LABEL), [row | {"tier": "a"} for row in ROWS])
    schema = survey([str(old)], Options(), "train").schema
    assert survey([str(new)], Options(), "predict", schema).layouts[str(new)].names == ("calls", "plan", "label")


def test_nested_defaults_and_fields_without_one(tmp_path):
    town = {"name": "town", "type": "string", "default": "z"}
    home = {"name": "home", "type": record(CALLS, name="place")}
    new_home = {"name": "home", "type": record(CALLS, town, name="place")}
    work = {"name": "work", "type": ["null", "place"], "default": None}
    rows = [row | {"home": row | {"town": "t"}, "work": row | {"town": "t"}} for row in ROWS]
    write_avro(tmp_path / "1.avro", record(home, LABEL), rows)
    write_avro(tmp_path / "2.avro", record(new_home, work, PLAN, LABEL), rows)
    with pytest.warns(InputWarning, match="lack 'plan'"):
        assert [cells(tmp_path, name)[0] for name in ("home.town", "work.town", "plan")] == ["z", "", ""]
        assert fit(tmp_path, target="last").labels == ["x", "y"]


def test_a_default_has_the_type_of_its_field(tmp_path):
    tags = {"name": "tags", "type": {"type": "array", "items": "string"}, "default": ["new"]}
    old = write_avro(tmp_path / "1.avro", record(PLAN, LABEL), ROWS)
    write_avro(tmp_path / "2.avro", record(PLAN, LABEL, tags, CALLS | {"default": 3}), ROWS)
    expected = survey([str(tmp_path)], Options(), "train").expected
    [frame] = preview_file(next(list_files([str(old)])), expected).frames
    last_row = {name: source.arrow(index)[-1].as_py() for name, source, index in frame.columns()}
    assert last_row == {"plan": "c", "label": "y", "tags": ["new"], "calls": 3}


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(ROWS))


@pytest.mark.parametrize(
    ("data", "metadata"),
    [
        (["data-0.arrow"], ["cache-0123456789abcdef.arrow", "dataset_info.json", "state.json"]),
        (["train/a.arrow"], ["dataset_dict.json"]),
        (["part-0.avro"], ["README.md", "table.avsc"]),
        (["city.json", "metadata.json", "state.json"], []),
        (["README", "ham/1.txt", "spam/LICENSE"], []),
        (["base_20240101/a.csv", "delta_2020_2021/a.csv"], []),
    ],
)
def test_only_metadata_is_passed_over(tmp_path, data, metadata):
    touch(tmp_path / "d", *data, *metadata)
    with zipfile.ZipFile(tmp_path / "d.zip", "w") as archive:
        for name in data + metadata:
            archive.write(tmp_path / "d" / name, name)
    for root in (tmp_path / "d", tmp_path / "d.zip"):
        passed_over = []
        assert [file.path for file in list_files([str(root)], None, passed_over)] == [f"{root}/{n}" for n in data]
        assert passed_over == [f"{root}/{name}" for name in metadata]
    for name in metadata:
        assert len(list(list_files([str(tmp_path / "d" / name)]))) == 1


@pytest.mark.parametrize(
    "name",
    ["delta_0000001_0000001_0000/bucket_00000", "day=1/base_0000005_v0000009/000000_0", "base_12345678/bucket_00001"],
)
def test_hive_transactions_are_refused(tmp_path, name):
    touch(tmp_path, name)
    for path in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match=r"Hive table.*Export"):
            list(list_files([str(path)]))


def test_a_file_copied_out_of_a_hive_table_is_refused(tmp_path):
    event = dict.fromkeys(["operation", "originalTransaction", "bucket", "rowId", "currentTransaction"], 0)
    orc.write_table(pa.Table.from_pylist([event | {"row": row} for row in ROWS]), tmp_path / "a.orc")
    with pytest.raises(InputError, match="Hive table"):
        fit(tmp_path / "a.orc")
