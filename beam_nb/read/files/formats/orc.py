"""ORC. Its parts are stripes, and each stripe belongs to one block."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, BinaryIO

from beam_nb.read.files.formats.typed import (
    MAX_COLUMNS_DECODED_SINGLY,
    MAX_SHORT_TABLE_ROWS,
    TypedFile,
    TypedFormat,
    as_arrow_file,
)
from beam_nb.read.frames.frame import Frame


def _restore_spark_timestamps(field: Any) -> Any:
    """Return a field with its true type. Spark stores a timestamp without a zone as an integer, marked in metadata."""
    import pyarrow as pa

    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(map(_restore_spark_timestamps, field.type)))
    is_timestamp = (field.metadata or {}).get(
        b"spark.sql.catalyst.type"
    ) == b"timestamp_ntz" and field.type == pa.int64()
    return field.with_type(pa.timestamp("us")) if is_timestamp else field


class _OrcFile(TypedFile):
    title = "ORC"
    max_preview_parts = 2  # A stripe can only be decoded whole.

    def read_metadata(self, file: BinaryIO) -> None:
        import pyarrow as pa
        from pyarrow import orc

        from beam_nb.read.frames.arrow_batches import declared_kinds

        reader = orc.ORCFile(as_arrow_file(file))
        schema = pa.schema(map(_restore_spark_timestamps, reader.schema))
        self.n_rows = reader.nrows
        self.n_parts = reader.nstripes
        self.kinds = declared_kinds(schema)

    def _decode(self, reader: Any, stripe: int, fields: list[str]) -> Iterator[tuple[str, Any]]:
        batch = reader.read_stripe(stripe, fields)
        batch.validate(full=True)
        for field, array in zip(batch.schema, batch.columns, strict=True):
            true_type = _restore_spark_timestamps(field).type
            yield field.name, array if true_type == field.type else array.view(true_type)

    def read(
        self, file: BinaryIO, parts: Sequence[int], columns: list[str], max_rows: int, is_preview: bool
    ) -> Iterator[Frame]:
        from pyarrow import orc

        from beam_nb.read.frames.arrow_batches import frames_of_columns

        reader = orc.ORCFile(as_arrow_file(file))
        # ORC selects nested fields by their dotted names. Without any column, the rows could not be counted.
        fields = columns or list(self.kinds)[:1]
        singly = self.n_rows > MAX_SHORT_TABLE_ROWS * self.n_parts and len(fields) <= MAX_COLUMNS_DECODED_SINGLY
        field_sets = [[field] for field in fields] if singly else [fields]
        line = 0
        for stripe in parts:
            # The first arrays show how many rows the stripe has. The others are decoded on demand.
            first_arrays = list(self._decode(reader, stripe, field_sets[0]))
            other_arrays = chain.from_iterable(self._decode(reader, stripe, names) for names in field_sets[1:])
            n_rows = len(first_arrays[0][1])
            yield from frames_of_columns(chain(first_arrays, other_arrays), n_rows, max_rows, line)
            line += n_rows


class Orc(TypedFormat):
    name = "orc"
    file_class = _OrcFile
