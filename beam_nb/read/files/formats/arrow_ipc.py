"""Arrow IPC, which is also called Feather. Each batch of a file belongs to one block, and a stream is one part."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

from beam_nb.read.files.formats.typed import TypedFile, TypedFormat, native
from beam_nb.read.frames.frame import Frame

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


class _IpcFile(TypedFile):
    title = "Arrow"

    def read_description(self, file: BinaryIO) -> None:
        from pyarrow import ipc

        from beam_nb.read.frames.arrow_batches import declared_kinds

        self._is_stream = file.read(6) != b"ARROW1"
        if self._is_stream and (file.seek(self.size - 8), file.read()) != (self.size - 8, _END_OF_STREAM):
            raise OSError("the stream has no mark of its end.")
        file.seek(0)
        opened = (ipc.open_stream if self._is_stream else ipc.open_file)(native(file))
        self.kinds, self._names = declared_kinds(opened.schema), opened.schema.names
        self.n_parts = 1 if self._is_stream else opened.num_record_batches
        self.n_rows = self.size // (8 * max(len(self.kinds), 1))

    def read(
        self, file: BinaryIO, parts: Sequence[int], columns: list[str], most: int, is_sample: bool
    ) -> Iterator[Frame]:
        from pyarrow import ipc

        from beam_nb.read.frames.arrow_batches import frames_of_batch

        wanted, line = set(self.outer_names(self._names, columns)), 0
        fields = [number for number, name in enumerate(self._names) if name in wanted]
        options = ipc.IpcReadOptions(included_fields=fields, use_threads=False)
        file.seek(0)
        if self._is_stream:
            batches = ipc.open_stream(native(file), options=options) if parts else ()
        else:
            batches = map(ipc.open_file(native(file), options=options).get_batch, parts) if parts else ()
        for batch in batches:
            batch.validate(full=True)
            yield from frames_of_batch(batch, most, line)
            line += batch.num_rows


class ArrowIpc(TypedFormat):
    name, file_class = "arrow", _IpcFile
