"""A table in one JSON document, as JSON Lines: an array of objects, or the object of columns that pandas writes."""

import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from beam_nb import limits
from beam_nb.errors import InputError

_HEAD_BYTES = 1 << 16
_ARRAY = re.compile(r'\s*\[\s*(\{\s*["}]|\]\s*$)')
_NESTED_OBJECT = re.compile(r'\s*\{\s*"(\\.|[^"\\])*"\s*:\s*\{')
_NEXT_OBJECT = re.compile(r"\}\s*[\r\n]\s*\{")
_MARK = re.compile(r"\s*(\S?)\s*")
_ROW_NUMBER = re.compile(r"-?\d+")
_ONE_LINE = str.maketrans("\r\n", "  ")
_UNDECODABLE = {"utf-8": "surrogateescape", "utf-8-sig": "surrogateescape"}  # so that a code page passes through


def _read(stream: BinaryIO) -> tuple[str, str]:
    """Read a whole document, and give its text and its encoding."""
    whole = bytearray()
    while more := stream.read(4 << 20):
        whole += more
        if len(whole) > limits.JSON_DOCUMENT_BYTES:
            raise InputError(
                f"the JSON document is larger than the limit of {limits.JSON_DOCUMENT_BYTES >> 20} MB. "
                "JSON Lines has no limit: `jq -c '.[]'` turns an array into it."
            )
    encoding = json.detect_encoding(whole)
    return whole.decode(encoding, _UNDECODABLE.get(encoding, "replace")), encoding


def _mark_at(text: str, position: int) -> tuple[str, int]:
    """Give the next character that is not blank, and where whatever follows it starts."""
    mark = _MARK.match(text, position)
    assert mark
    return mark[1], mark.end()


def _items(text: str) -> Iterator[str]:
    """Yield the items of one array after another, as they are written, so that 1.10 stays 1.10."""
    decoder = json.JSONDecoder(strict=False, parse_int=str)
    mark, position = _mark_at(text, 0)
    while mark == "[":
        if text.startswith("]", position):
            mark, position = _mark_at(text, position)
        while mark in ("[", ","):
            _, end = decoder.raw_decode(text, position)
            yield text[position:end].translate(_ONE_LINE)
            mark, position = _mark_at(text, end)
        if mark != "]":
            raise json.JSONDecodeError("Expecting ',' or ']'", text, position)
        mark, position = _mark_at(text, position)
    if mark:
        raise json.JSONDecodeError("Extra data", text, position)


def _columns(text: str) -> dict[str, dict[str, Any]]:
    """Parse an object of objects that all have the same keys. Anything else has no columns."""
    try:
        columns = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return {}
    first = next(iter(columns.values()))
    alike = all(isinstance(column, dict) and column.keys() == first.keys() for column in columns.values())
    return columns if alike else {}


def is_table_document(stream: BinaryIO, labelled: bool) -> bool:
    """Tell a whole table from JSON Lines, of which a file may hold a single row."""
    data = stream.read(_HEAD_BYTES)
    head = data.decode(json.detect_encoding(data), "replace")
    if _ARRAY.match(head):
        return True
    if not _NESTED_OBJECT.match(head) or _NEXT_OBJECT.search(head):
        return False
    data += stream.read(limits.ROW_BYTES)
    text = data.decode(json.detect_encoding(data), "replace")
    columns = _columns(text)
    index = list(next(iter(columns.values()), ()))
    if index and all(map(_ROW_NUMBER.fullmatch, index)):
        return True
    if labelled and len(columns) > 1 and len(index) > 1:
        raise InputError(
            "this is one JSON object of objects, and does not show which keys are rows and which are columns. "
            'In pandas, write it with to_json(orient="records").'
        )
    return False


def _rows(text: str) -> Iterator[str]:
    if _ARRAY.match(text):
        yield from _items(text)
        return
    columns = _columns(text)
    for row in next(iter(columns.values()), ()):
        yield json.dumps({name: column[row] for name, column in columns.items()})


def as_json_lines(stream: BinaryIO) -> bytes:
    """Write a document's rows one to a line, in the encoding that it had."""
    text, encoding = _read(stream)
    try:
        lines = "".join(f"{row}\n" for row in _rows(text))
    except json.JSONDecodeError as error:
        raise InputError(
            f"line {error.lineno}: the JSON array is cut off or damaged at character {error.colno}: {error.msg}."
        ) from error
    except RecursionError as error:
        raise InputError(f"the JSON is nested more than {limits.JSON_DEPTH} deep, which is the limit.") from error
    return lines.encode(encoding, _UNDECODABLE.get(encoding, "replace"))
