"""Writes the rows that could not be read to the file that --rejects names."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import BinaryIO

import pyarrow as pa

from beam_nb.export.predictions.escape import as_csv, json_text
from beam_nb.read import storage
from beam_nb.read.files.audit import BadRow
from beam_nb.read.frames.texts import concatenate_texts

_FIELD_NAMES = ("file", "line", "reason", "row")
_ROWS_PER_WRITE = 10_000


def bad_rows(part: str, first_line: int) -> Iterator[tuple[str, int, str, str]]:
    """Yield the fields of each bad row in one block's part file, whose line numbers count from `first_line`."""
    with storage.open_file(part) as file:
        for line in file:
            row = BadRow(*json.loads(line))
            path = row.path.encode(errors="backslashreplace").decode()  # a file's name need not be valid UTF-8
            yield path, first_line + row.line, row.reason, row.text


def write_rejects(rows: Iterable[tuple[str, int, str, str]], file: BinaryIO, as_json: bool) -> None:
    """Write the bad rows as JSON Lines or as CSV."""
    if as_json:
        file.writelines(f"{json_text(dict(zip(_FIELD_NAMES, row, strict=True)))}\n".encode() for row in rows)
        return
    file.write(f"{','.join(_FIELD_NAMES)}\n".encode())
    remaining = iter(rows)
    while chunk := list(islice(remaining, _ROWS_PER_WRITE)):
        path, line, reason, text = (as_csv(pa.array(column)) for column in zip(*chunk, strict=True))
        lines = concatenate_texts(path, ",", line, ",", reason, ",", text, "\n")
        file.write("".join(lines.to_pylist()).encode())
