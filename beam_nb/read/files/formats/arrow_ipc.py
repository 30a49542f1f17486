"""Arrow IPC, also called Feather. A file's parts are its record batches, whereas a stream is a single part."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

from beam_nb.read.files.formats.typed import TypedFile, TypedFormat, as_arrow_file
from beam_nb.read.frames.frame import Frame

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


class _IpcFile(TypedFile):
    title = "Arrow"

    def read_metadata(self, file: BinaryIO) -> None:
        from pyarrow import ipc

        from beam_nb.read.frames.arrow_batches import declared_kinds

        self._is_stream = file.read(6) != b"ARROW1"
        if self._is_stream:
            marker_start = self.size - len(_END_OF_STREAM)
            if file.seek(marker_start) != marker_start or file.read() != _END_OF_STREAM:
                raise OSError("the stream has no mark of its end.")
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
            batches = ipc.open_stream(as_arrow_file(file), options=options)
        else:
            batches = map(ipc.open_file(as_arrow_file(file), options=options).get_batch, parts)
        line = 0
        for batch in batches:
            batch.validate(full=True)
            yield from frames_of_batch(batch, max_rows, line)
            line += batch.num_rows


class ArrowIpc(TypedFormat):
    name = "arrow"
    file_class = _IpcFile
