"""Every Arrow type, in any nesting and layout, is read or left out by name."""

import ctypes
import datetime
import decimal
import json
import os
import random
import uuid

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import ipc, orc
from pyarrow import parquet as pq
from support import assert_same_model, fit

import beam_nb
from beam_nb.errors import InputError
from beam_nb.export.predictions.escape import as_csv, as_json
from beam_nb.read.frames.arrow_batches import declared_kinds, frames_of_batch
from beam_nb.read.frames.arrow_types import simplify, take_rows

pytestmark = pytest.mark.filterwarnings("ignore::beam_nb.errors.InputWarning")

N_ROWS = 24
N_SEEDS = int(os.environ.get("ARROW_SEEDS", "40"))
LABELS = pa.array(["a", "b"] * (N_ROWS // 2))
SIZES = pa.array([row % 5 + 0.5 for row in range(N_ROWS)])
UNITS = ("s", "ms", "us", "ns")
DECIMALS = (pa.decimal32(5, 2), pa.decimal64(12, 2), pa.decimal128(30, 2), pa.decimal256(70, 2))
LEAVES = [
    (pa.null(), [None]),
    (pa.bool_(), [True, False]),
    *((pa.type_for_alias(f"{sign}int{bits}"), [0, 1, 100]) for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *((kind, [-0.5, 3.0, float("nan")]) for kind in (pa.float16(), pa.float32(), pa.float64())),
    *((kind, [decimal.Decimal("1.25"), decimal.Decimal(-3)]) for kind in DECIMALS),
    *((kind, ["x", "", "Zürich-Oerlikon-Nord"]) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    *((kind, [b"ab", b"\xff\0"]) for kind in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(2))),
    (pa.date32(), [0, 19_000, 3_000_000]),
    (pa.date64(), [0, 86_400_000]),
    *((kind, [0, 80_000]) for kind in (pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns"))),
    *((pa.timestamp(unit, zone), [1, 3 * 10**11]) for unit in UNITS for zone in (None, "Europe/Paris")),
    *((pa.duration(unit), [1, -(10**15)]) for unit in UNITS),
    (pa.month_day_nano_interval(), [(1, 2, 3), (0, 0, 0)]),
    (pa.uuid(), [uuid.UUID(int=n * 7919**7).bytes for n in range(3)]),
    (pa.json_(), ['{"a": 1}', "2"]),
    (pa.bool8(), [0, 1]),
    (pa.fixed_shape_tensor(pa.float32(), [2]), [[1, 2], [3, 4]]),
    (pa.struct([]), [{}]),
]


def leaf_array(rng, n_rows, leaf):
    kind, values = leaf
    choices = [*values, None] if rng.random() < 0.6 else values
    chosen = [rng.choice(choices) for _ in range(n_rows)]
    if isinstance(kind, pa.BaseExtensionType):
        return kind.wrap_array(pa.array(chosen, kind.storage_type))
    return pa.array(chosen, kind)


def random_array(rng, n_rows, depth, leaf=None):
    """Return a slice of an array that nests up to `depth` layouts."""
    skipped = rng.choice([0, 0, 3])
    n = n_rows + skipped
    if not depth:
        return leaf_array(rng, n, leaf or rng.choice(LEAVES))[skipped:]

    def child(size):
        return random_array(rng, size, depth - 1, leaf)

    def integers(values, kind="int32"):
        return pa.array(list(values), kind)

    mask = pa.array([rng.random() < 0.2 for _ in range(n)], pa.bool_())
    longest = rng.choice([0, 2, 2])
    lengths = [rng.randint(0, longest) for _ in range(n)]
    offsets = np.cumsum([0, *lengths]).tolist()
    codes = integers((rng.choice([2, 5]) for _ in range(n)), "int8")
    run_ends = [*range(2, n, 2), n] if n else []
    layouts = [
        lambda: pa.ListArray.from_arrays(offsets, child(offsets[-1]), mask=mask),
        lambda: pa.LargeListArray.from_arrays(offsets, child(offsets[-1]), mask=mask),
        lambda: pa.ListViewArray.from_arrays(offsets[:-1][::-1], lengths[::-1], child(offsets[-1]), mask=mask),
        lambda: pa.LargeListViewArray.from_arrays(offsets[:-1], lengths, child(offsets[-1]), mask=mask),
        lambda: pa.FixedSizeListArray.from_arrays(child(2 * n), 2, mask=mask),
        lambda: pa.MapArray.from_arrays(offsets, integers(range(offsets[-1])), child(offsets[-1]), mask=mask),
        lambda: pa.StructArray.from_arrays([child(n), child(n)], ["p", "q"], mask=mask),
        lambda: pa.DictionaryArray.from_arrays(
            integers((rng.choice([0, 2, None]) for _ in range(n)), "int8"), child(3)
        ),
        lambda: pa.RunEndEncodedArray.from_arrays(integers(run_ends), child(len(run_ends))),
        lambda: pa.UnionArray.from_sparse(codes, [child(n), child(n)], type_codes=[2, 5]),
        lambda: pa.UnionArray.from_dense(codes, integers(range(n)), [child(n), child(n)], type_codes=[2, 5]),
        lambda: pa.opaque((storage := child(n)).type, "thing", "vendor").wrap_array(storage),
    ]
    return rng.choice(layouts)()[skipped:]


def batch_with(array):
    return pa.record_batch({"label": LABELS, "size": SIZES, "x": array})


def in_pieces(batch):
    return pa.Table.from_batches([batch[:0], batch[:7], batch[7:7], batch[7:]])


def write_ipc(table, path, new_writer=ipc.new_file):
    with new_writer(path, table.schema) as writer:
        for batch in table.to_batches():
            writer.write_batch(batch)
    if new_writer is ipc.new_file:  # PyArrow writes invalid files for some dictionaries of dictionaries or extensions.
        ipc.open_file(path).read_all().validate(full=True)


def write_orc(table, path):
    """Decode first, since ORC has no other layouts, and its writer aborts the process on some."""
    if "union" in str(table.schema):
        raise pa.ArrowNotImplementedError("Decoded, a union would be a column of text.")
    array = pa.concat_arrays([simplify(chunk) for chunk in table["x"].chunks])
    orc.write_table(pa.table(batch_with(array)), path)


def notes_of(model):
    return {column.name: column.note for column in model.schema.columns if column.kind == "ignored"}


def check_everywhere(array, folder):
    """Train from each format that can hold the array, and from memory, and copy the array to each kind of output."""
    batch = batch_with(array)
    table = in_pieces(batch)
    for write in (write_ipc, pq.write_table, write_orc):
        try:
            write(table, folder / "rows")
        except (pa.ArrowException, OSError):
            continue
        try:
            model = fit(folder / "rows", plain=True)
        except InputError as error:
            assert write is not write_ipc
            assert "cannot read the column 'x" in str(error)
            model = fit(folder / "rows", plain=True, columns=ignoring_x(batch))
        assert "size" in [feature.name for feature in model.schema.features]
        assert all(notes_of(model).values())
        if write is write_ipc:
            assert len(model.predict(table)) == N_ROWS
    features = table.drop_columns("label")
    assert len(beam_nb.NaiveBayesClassifier(plain=True).fit(features, LABELS.to_pylist()).predict(features)) == N_ROWS
    for rows, positions in ((table, [20, 0, 7]), (batch, [])):
        taken = take_rows(rows, np.array(positions, int))
        assert taken["size"].to_pylist() == [SIZES[position].as_py() for position in positions]
        assert list(declared_kinds(taken.schema)) == list(declared_kinds(rows.schema))
    for frame in frames_of_batch(batch, N_ROWS):
        for _, source, index in frame.columns():
            kept = source.as_given(index).take(np.arange(N_ROWS))
            assert len(as_csv(kept)) == len(list(map(json.loads, as_json(kept).to_pylist()))) == N_ROWS


def ignoring_x(batch):
    return tuple(
        (name, "ignore") for frame in frames_of_batch(batch, N_ROWS) for name, _, _ in frame.columns() if name[0] == "x"
    )


@pytest.mark.parametrize("leaf", LEAVES, ids=lambda leaf: str(leaf[0]))
def test_every_type(leaf, tmp_path):
    check_everywhere(random_array(random.Random(0), N_ROWS, 0, leaf), tmp_path)


@pytest.mark.parametrize("seed", range(N_SEEDS))
def test_random_nestings(seed, tmp_path):
    rng = random.Random(seed)
    check_everywhere(random_array(rng, N_ROWS, rng.choice([1, 1, 2, 3])), tmp_path)


def test_decoding_keeps_the_values():
    for seed in range(300):
        rng = random.Random(seed)
        array = random_array(rng, rng.choice([0, 9]), rng.choice([1, 2, 3]), (pa.string_view(), ["x", "y", "z"]))
        plain = simplify(array)
        plain.validate(full=True)
        if str(array.type).startswith(("sparse_union", "dense_union")) and str(array.type).count("union") == 1:
            assert plain.to_pylist() == [value if value is None else json.dumps(value) for value in array.to_pylist()]
        elif "union" not in str(array.type):
            assert plain.to_pylist() == array.to_pylist()


def imported_type(code):
    """Return a type that PyArrow can read but not build, by its code in Arrow's C interface."""
    schema = ctypes.create_string_buffer(72)
    pa.int32()._export_to_c(ctypes.addressof(schema))
    ctypes.memmove(schema, ctypes.byref(ctypes.c_char_p(code)), 8)
    return pa.DataType._import_from_c(ctypes.addressof(schema))


def test_unions_intervals_and_maps_are_left_out_by_their_names(tmp_path):
    numbers = pa.array(range(N_ROWS), pa.int32())
    columns = {
        "label": LABELS,
        "size": SIZES,
        "union": pa.UnionArray.from_sparse(pa.array([0, 1] * (N_ROWS // 2), pa.int8()), [numbers, LABELS]),
        "map": pa.array([{"a": 1}] * N_ROWS, pa.map_(pa.string(), pa.int8())),
        "span": pa.array([(1, 2, 3)] * N_ROWS, pa.month_day_nano_interval()),
        "months": numbers,
        "days": pa.array([[1]] * N_ROWS, pa.list_(pa.int64())),
    }
    types = {name: array.type for name, array in columns.items()}
    types |= {"months": imported_type(b"tiM"), "days": pa.list_(imported_type(b"tiD"))}
    batch = pa.RecordBatch.from_struct_array(pa.record_batch(columns).to_struct_array().view(pa.struct(types)))
    write_ipc(table := in_pieces(batch), tmp_path / "a.arrow")
    model = fit(tmp_path / "a.arrow")
    intervals = dict.fromkeys(["span", "months", "days"], "an interval")
    assert notes_of(model) == {"union": "a union", "map": "a map", **intervals}
    assert len(model.predict(table)) == N_ROWS
    assert declared_kinds(take_rows(batch, [3, 1]).schema)["union"] == "union"


def test_an_orc_time_beyond_arrow_is_named_and_can_be_ignored(tmp_path):
    never = pa.array([datetime.datetime(9999, 12, 31)] * N_ROWS, pa.timestamp("s"))
    record = pa.StructArray.from_arrays([SIZES, never], ["size", "until"])
    orc.write_table(pa.table({"label": LABELS, "plan": record}), tmp_path / "a.orc")
    with pytest.raises(InputError, match=r"cannot read the column 'plan.until' .* --column plan.until=ignore"):
        fit(tmp_path / "a.orc")
    model = fit(tmp_path / "a.orc", columns=(("plan.until", "ignore"),))
    assert [feature.name for feature in model.schema.features] == ["plan.size"]


def test_a_stream_needs_no_end_mark_but_must_be_whole_and_alone(tmp_path):
    write_ipc(in_pieces(batch_with(SIZES)), path := tmp_path / "a.arrows", ipc.new_stream)
    data = path.read_bytes()
    whole = fit(path)
    path.write_bytes(data[:-8])
    assert_same_model(fit(path), whole)
    for changed, message in ((data[:-4], "cut off"), (data[:-16], "cut off"), (data * 2, "before the file does")):
        path.write_bytes(changed)
        with pytest.raises(InputError, match=message):
            fit(path)


def test_a_long_batch_is_converted_in_slices(tmp_path, monkeypatch):
    write_ipc(pa.Table.from_batches([batch_with(SIZES)]), path := tmp_path / "a.arrow")
    whole = fit(path)
    monkeypatch.setattr("beam_nb.read.files.formats.arrow_ipc._MAX_SLICE_ROWS", 5)
    assert_same_model(fit(path), whole)
