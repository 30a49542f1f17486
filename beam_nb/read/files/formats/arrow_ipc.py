"""Arrow IPC, also called Feather. A file's parts are its record batches, whereas a stream is a single part."""

from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from beam_nb.errors import InputError
from beam_nb.read.files.formats.typed import TypedFile, TypedFormat, as_arrow_file
from beam_nb.read.frames.frame import Frame

_ALIGNMENT = 8  # Every message of a stream is padded to a multiple of this many bytes.
_MAX_SLICE_ROWS = 1 << 16  # A longer batch is converted in slices, each as long as the batches that Feather writes.


def _stream_batches(file: BinaryIO, size: int, options: Any) -> Iterator[Any]:
    """Yield a stream's batches. The mark of its end is optional, but nothing may follow that mark."""
    from pyarrow import ipc

    source = as_arrow_file(file)
    yield from ipc.open_stream(source, options=options)
    if source.tell() < size:
        raise InputError(
            f"the Arrow stream ends at byte {source.tell():,}, before the file does. Give each stream a file."
        )


class _IpcFile(TypedFile):
    title = "Arrow"

    def read_metadata(self, file: BinaryIO) -> None:
        from pyarrow import ipc

        from beam_nb.read.frames.arrow_batches import declared_kinds

        self._is_stream = file.read(6) != b"ARROW1"
        if self._is_stream and self.size % _ALIGNMENT:
            raise OSError("the stream ends within a message.")
        file.seek(0)
        open_reader = ipc.open_stream if self._is_stream else ipc.open_file
        reader = open_reader(as_arrow_file(file))
        self.kinds = declared_kinds(reader.schema)
        self._fields = reader.schema.names
        self.n_parts = 1 if self._is_stream else reader.num_record_batches
        self.n_rows = self.size // (8 * max(len(self.kinds), 1))  # an estimate, at 8 bytes a cell

    def read(
        self, file: BinaryIO, parts: Sequence[int], columns: list[str], max_rows: int, is_preview: bool
    ) -> Iterator[Frame]:
        from pyarrow import ipc

        from beam_nb.read.frames.arrow_batches import frames_of_batch

        if not parts:
            return
        needed_fields = set(self.fields_holding(self._fields, columns))
        indexes = [index for index, field in enumerate(self._fields) if field in needed_fields]
        options = ipc.IpcReadOptions(included_fields=indexes, use_threads=False)
        file.seek(0)
        if self._is_stream:
            batches = _stream_batches(file, self.size, options)
        else:
            batches = map(ipc.open_file(as_arrow_file(file), options=options).get_batch, parts)
        line = 0
        for batch in batches:
            batch.validate(full=True)
            for first_row in range(0, batch.num_rows, _MAX_SLICE_ROWS):
                yield from frames_of_batch(batch.slice(first_row, _MAX_SLICE_ROWS), max_rows, line + first_row)
            line += batch.num_rows


class ArrowIpc(TypedFormat):
    name = "arrow"
    file_class = _IpcFile
