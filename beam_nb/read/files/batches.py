"""A task's blocks as Arrow batches, for pipelines of one's own."""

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


def _own_date_styles(source: FileSource) -> dict[str, DateStyle]:
    """Return how to read the date columns whose order the model may not know: it comes from a flag or the sample."""
    expected, schema = source.survey.expected.schema, source.schema
    return {
        schema.key(column.name): DateStyle.of(column, schema)
        for column in schema.columns
        if expected and schema.uses_day_of(column) and (source.options.date_order or column not in expected.columns)
    }


def _record_batch(batch: Batch, schema: Schema, date_styles: Mapping[str, DateStyle]) -> pa.RecordBatch:
    """Give number columns as doubles, those that have a style as timestamps, and the others as the file has them."""
    key = NameKeys((column.name for column in schema.columns), (name for name, _, _ in batch.frame.columns()))
    numbers, slot = {}, 0
    for column in (column for column in schema.columns if column.kind == "number"):
        width = column.width or 1
        if not column.pairs:
            values = pa.array(batch.numbers.table(None, slot, slot + width).reshape(-1), from_pandas=True)
            numbers[key(column.name)] = pa.FixedSizeListArray.from_arrays(values, width) if column.width else values
        slot += width
    columns = {}
    for name, source, index in batch.frame.columns():
        array = numbers[key(name)] if key(name) in numbers else source.arrow(index)
        if style := date_styles.get(key(name)):
            dates = source.dates(index, style)
            array = pa.array(dates.moments, pa.timestamp("us"), mask=~dates.having(DAY))
        columns[name] = pc.utf8_trim_whitespace(array) if pa.types.is_string(array.type) else array
    return pa.record_batch(columns)


def read_batches(task: Task, keeps_bad_rows: bool) -> Iterator[pa.RecordBatch | BadRow | Receipt]:
    """Yield each block's batches, then its bad rows if they are to be kept, and then its receipt."""
    bad_rows: list[BadRow] = []
    scanner = Scanner(task.source, bad_rows if keeps_bad_rows else None) if task.blocks else None
    date_styles = _own_date_styles(task.source)
    for block in task.blocks:
        assert scanner is not None
        receipt = Receipt(block.key)
        for batch, used, _ in scanner.batches(block, receipt):
            if used.any():
                yield _record_batch(batch, task.source.schema, date_styles).filter(used)
        yield from bad_rows
        bad_rows.clear()
        yield receipt
        if receipt.failed:
            return
