"""Reads a task's blocks as Arrow record batches, for users' own pipelines."""

from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from beam_nb.read.features.batch import Batch
from beam_nb.read.files.audit import BadRow, Receipt
from beam_nb.read.files.scan import Scanner
from beam_nb.read.files.source import FileSource, Task
from beam_nb.read.frames._dates import DAY
from beam_nb.read.frames.dates import DateStyle
from beam_nb.schema import NameKeys, Schema


def _input_date_styles(source: FileSource) -> dict[str, DateStyle]:
    """Return the style of each date column whose order comes from a flag or the preview, unknown to the model."""
    schema = source.schema
    model_schema = source.survey.expected.schema
    if not model_schema:
        return {}
    return {
        schema.key(column.name): DateStyle.of(column, schema)
        for column in schema.columns
        if schema.uses_day_of(column) and (source.options.date_order or column not in model_schema.columns)
    }


def _number_arrays(batch: Batch, schema: Schema, normalise: NameKeys) -> dict[str, pa.Array]:
    """Return each number column as doubles, or as lists of doubles if it has a width. LIBSVM pairs are left out."""
    arrays = {}
    slot = 0
    for column in schema.columns:
        if column.kind != "number":
            continue
        width = column.width or 1
        if not column.pairs:
            values = pa.array(batch.numbers.table(None, slot, slot + width).reshape(-1), from_pandas=True)
            arrays[normalise(column.name)] = (
                pa.FixedSizeListArray.from_arrays(values, width) if column.width else values
            )
        slot += width
    return arrays


def _to_record_batch(batch: Batch, schema: Schema, date_styles: Mapping[str, DateStyle]) -> pa.RecordBatch:
    """Convert a batch. Numbers become doubles, dates in `date_styles` timestamps, and the rest stay as they are."""
    normalise = NameKeys((column.name for column in schema.columns), (name for name, _, _ in batch.frame.columns()))
    numbers = _number_arrays(batch, schema, normalise)
    columns = {}
    for name, source, index in batch.frame.columns():
        key = normalise(name)
        array = numbers[key] if key in numbers else source.arrow(index)
        if style := date_styles.get(key):
            dates = source.dates(index, style)
            array = pa.array(dates.moments, pa.timestamp("us"), mask=~dates.having(DAY))
        columns[name] = pc.utf8_trim_whitespace(array) if pa.types.is_string(array.type) else array
    return pa.record_batch(columns)


def read_batches(task: Task, keeps_bad_rows: bool) -> Iterator[pa.RecordBatch | BadRow | Receipt]:
    """Yield each block's batches, then its bad rows if they are to be kept, and then its receipt."""
    if not task.blocks:
        return
    bad_rows: list[BadRow] = []
    scanner = Scanner(task.source, bad_rows if keeps_bad_rows else None)
    date_styles = _input_date_styles(task.source)
    for block in task.blocks:
        receipt = Receipt(block.key)
        for batch, is_used, _ in scanner.batches(block, receipt):
            if is_used.any():
                yield _to_record_batch(batch, task.source.schema, date_styles).filter(is_used)
        yield from bad_rows
        bad_rows.clear()
        yield receipt
        if receipt.failed:
            return
