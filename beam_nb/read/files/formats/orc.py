"""ORC. Each stripe belongs to one block."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, BinaryIO

from beam_nb.read.files.formats.typed import SAMPLE_ROWS, TypedFile, TypedFormat, native
from beam_nb.read.frames.frame import Frame

_MOST_READINGS = 512  # of a stripe, for one column at a time


def _as_spark_meant(field: Any) -> Any:
    """Spark writes a timestamp without a zone as a whole number, and says so beside it."""
    import pyarrow as pa

    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(map(_as_spark_meant, field.type)))
    is_time = (field.metadata or {}).get(b"spark.sql.catalyst.type") == b"timestamp_ntz" and field.type == pa.int64()
    return field.with_type(pa.timestamp("us")) if is_time else field


class _OrcFile(TypedFile):
    title = "ORC"
    most_sampled_parts = 2  # since a stripe can only be decoded whole

    def read_description(self, file: BinaryIO) -> None:
        import pyarrow as pa
        from pyarrow import orc

        from beam_nb.read.frames.arrow_batches import declared_kinds

        opened = orc.ORCFile(native(file))
        schema = pa.schema(map(_as_spark_meant, opened.schema))
        self.n_rows, self.n_parts, self.kinds = opened.nrows, opened.nstripes, declared_kinds(schema)
        self._names = schema.names
        self._retyped = {new.name: new.type for new, old in zip(schema, opened.schema, strict=True) if new != old}

    def read(
        self, file: BinaryIO, parts: Sequence[int], columns: list[str], most: int, is_sample: bool
    ) -> Iterator[Frame]:
        from pyarrow import orc

        from beam_nb.read.frames.arrow_batches import frames_of_columns

        opened, line, names = orc.ORCFile(native(file)), 0, self.outer_names(self._names, columns)
        is_long = self.n_rows > SAMPLE_ROWS * self.n_parts and len(names) <= _MOST_READINGS

        def decoded(stripe: int, some: list[str]) -> Iterator[tuple[str, Any]]:
            batch = opened.read_stripe(stripe, some)
            batch.validate(full=True)
            for name, array in zip(batch.schema.names, batch.columns, strict=True):
                yield name, array.view(self._retyped[name]) if name in self._retyped else array

        for stripe in parts:
            sets = [[name] for name in names] if is_long else [names]
            first = list(decoded(stripe, sets[0]))
            arrays = chain(first, chain.from_iterable(decoded(stripe, some) for some in sets[1:]))
            yield from frames_of_columns(arrays, n_rows := len(first[0][1]), most, line)
            line += n_rows


class Orc(TypedFormat):
    name, file_class = "orc", _OrcFile
