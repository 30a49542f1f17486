"""The file of bad rows."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import BinaryIO

import pyarrow as pa

from beam_nb.export.predictions.escape import as_csv, json_text
from beam_nb.read import storage
from beam_nb.read.files.audit import BadRow
from beam_nb.read.frames.texts import joined

FIELDS = ("file", "line", "reason", "row")


def bad_rows(part: str, first_line: int) -> Iterator[tuple[str, int, str, str]]:
    """From the part that a block left, whose lines count from the block's start."""
    with storage.open_file(part) as file:
        for bad in (BadRow(*json.loads(line)) for line in file):
            yield bad.path.encode(errors="backslashreplace").decode(), first_line + bad.line, bad.reason, bad.text


def write_rejects(rows: Iterable[tuple[str, int, str, str]], file: BinaryIO, as_json: bool) -> None:
    if as_json:
        file.writelines(f"{json_text(dict(zip(FIELDS, row, strict=True)))}\n".encode() for row in rows)
        return
    file.write(f"{','.join(FIELDS)}\n".encode())
    rest = iter(rows)
    while some := list(islice(rest, 10_000)):
        pieces = [piece for column in zip(*some, strict=True) for piece in (",", as_csv(pa.array(column)))]
        file.write("".join(joined(*pieces[1:], "\n").to_pylist()).encode())
