"""ORC. Each stripe belongs to one block."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, BinaryIO

from beam_nb.frames.frame import Frame
from beam_nb.sources.files.formats.typed import SAMPLE_ROWS, TypedFile, TypedFormat, native

_MOST_READINGS = 512  # of a stripe, for one column at a time


class _OrcFile(TypedFile):
    title = "ORC"
    most_sampled_parts = 2  # since a stripe can only be decoded whole

    def read_description(self, file: BinaryIO) -> None:
        from pyarrow import orc

        from beam_nb.frames.arrow_batches import declared_kinds

        opened = orc.ORCFile(native(file))
        self.n_rows, self.n_parts, self.kinds = opened.nrows, opened.nstripes, declared_kinds(opened.schema)
        self._names = opened.schema.names

    def read(
        self, file: BinaryIO, parts: Sequence[int], columns: list[str], most: int, is_sample: bool
    ) -> Iterator[Frame]:
        from pyarrow import orc

        from beam_nb.frames.arrow_batches import frames_of_columns

        opened, line, names = orc.ORCFile(native(file)), 0, self.outer_names(self._names, columns)
        is_long = self.n_rows > SAMPLE_ROWS * self.n_parts and len(names) <= _MOST_READINGS

        def decoded(stripe: int, some: list[str]) -> Iterator[tuple[str, Any]]:
            batch = opened.read_stripe(stripe, some)
            batch.validate(full=True)
            return zip(batch.schema.names, batch.columns, strict=True)

        for stripe in parts:
            sets = [[name] for name in names] if is_long else [names]
            first = list(decoded(stripe, sets[0]))
            arrays = chain(first, chain.from_iterable(decoded(stripe, some) for some in sets[1:]))
            yield from frames_of_columns(arrays, n_rows := len(first[0][1]), most, line)
            line += n_rows


class Orc(TypedFormat):
    name, file_class = "orc", _OrcFile
