"""A task's blocks as Arrow batches, for pipelines of one's own."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_nb.features.batch import Batch
from beam_nb.schema import Schema, name_key
from beam_nb.sources.files.audit import Receipt
from beam_nb.sources.files.blocks import Block
from beam_nb.sources.files.scan import Scanner
from beam_nb.sources.files.source import FileSource


def _record_batch(batch: Batch, schema: Schema) -> pa.RecordBatch:
    """Number columns as doubles, and the others as the file has them."""
    found = {name_key(name): (source, index) for name, source, index in batch.frame.columns()}
    columns, slot = {}, 0
    for column in schema.columns:
        if column.kind == "number":
            values = pa.array(
                np.array(batch.numbers[:, slot : slot + (column.width or 1)]).reshape(-1), from_pandas=True
            )
            columns[column.name] = pa.FixedSizeListArray.from_arrays(values, column.width) if column.width else values
            slot += column.width or 1
        elif place := found.get(name_key(column.name)):
            array = place[0].arrow(place[1])
            columns[column.name] = pc.utf8_trim_whitespace(array) if pa.types.is_string(array.type) else array
    return pa.record_batch(columns)


def read_blocks(source: FileSource, blocks: Sequence[Block]) -> Iterator[pa.RecordBatch | Receipt]:
    scanner = Scanner(source)
    for block in blocks:
        receipt = Receipt(block.key)
        yield from (
            _record_batch(batch, source.schema).filter(used)
            for batch, used, _ in scanner.batches(block, receipt)
            if used.any()
        )
        yield receipt
        if receipt.failed:
            return
