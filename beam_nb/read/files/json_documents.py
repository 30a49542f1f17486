"""Converts a table in one JSON document to JSON Lines: an array of objects, or pandas' object of columns."""

import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from beam_nb import limits
from beam_nb.errors import InputError

_RECOGNITION_BYTES = 1 << 16
_ARRAY = re.compile(r'\s*\[\s*(\{\s*["}]|\]\s*$)')
_NESTED_OBJECT = re.compile(r'\s*\{\s*"(\\.|[^"\\])*"\s*:\s*\{')
_NEXT_OBJECT = re.compile(r"\}\s*[\r\n]\s*\{")
_NEXT_CHARACTER = re.compile(r"\s*(\S?)\s*")
_ROW_NUMBER = re.compile(r"-?\d+")
_BREAKS_TO_SPACES = str.maketrans("\r\n", "  ")
# By encoding. These let text in a code page pass through unchanged, for its encoding to be detected later.
_ERROR_HANDLERS = {"utf-8": "surrogateescape", "utf-8-sig": "surrogateescape"}


def _read_document(stream: BinaryIO) -> tuple[str, str]:
    """Return a whole document's text and its encoding."""
    data = bytearray()
    while chunk := stream.read(4 << 20):
        data += chunk
        if len(data) > limits.MAX_JSON_DOCUMENT_BYTES:
            raise InputError(
                f"the JSON document is larger than the limit of {limits.MAX_JSON_DOCUMENT_BYTES >> 20} MB. "
                "JSON Lines has no limit: `jq -c '.[]'` turns an array into it."
            )
    encoding = json.detect_encoding(data)
    return data.decode(encoding, _ERROR_HANDLERS.get(encoding, "replace")), encoding


def _next_character(text: str, position: int) -> tuple[str, int]:
    """Return the next character that is not blank, or "" at the end, and the position of the one after it."""
    match = _NEXT_CHARACTER.match(text, position)
    assert match
    return match[1], match.end()


def _array_items(text: str) -> Iterator[str]:
    """Yield the items of one or more arrays exactly as they are written, so that 1.10 stays 1.10."""
    decoder = json.JSONDecoder(strict=False, parse_int=str)
    character, position = _next_character(text, 0)
    while character == "[":
        if text.startswith("]", position):
            character, position = _next_character(text, position)
        while character in ("[", ","):
            _, end = decoder.raw_decode(text, position)
            yield text[position:end].translate(_BREAKS_TO_SPACES)
            character, position = _next_character(text, end)
        if character != "]":
            raise json.JSONDecodeError("Expecting ',' or ']'", text, position)
        character, position = _next_character(text, position)
    if character:
        raise json.JSONDecodeError("Extra data", text, position)


def _parse_columns(text: str) -> dict[str, dict[str, Any]]:
    """Parse an object of objects that all have the same keys. Return {} for anything else."""
    try:
        columns = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return {}
    first_column = next(iter(columns.values()))
    have_same_keys = all(
        isinstance(column, dict) and column.keys() == first_column.keys() for column in columns.values()
    )
    return columns if have_same_keys else {}


def is_table_document(stream: BinaryIO, labelled: bool) -> bool:
    """Tell whether a stream is a table in one document, rather than JSON Lines, which may also be a single object."""
    data = stream.read(_RECOGNITION_BYTES)
    head = data.decode(json.detect_encoding(data), "replace")
    if _ARRAY.match(head):
        return True
    if not _NESTED_OBJECT.match(head) or _NEXT_OBJECT.search(head):
        return False
    data += stream.read(limits.MAX_ROW_BYTES)
    text = data.decode(json.detect_encoding(data), "replace")
    columns = _parse_columns(text)
    index = list(next(iter(columns.values()), ()))  # pandas keys each column by the rows' index.
    if index and all(map(_ROW_NUMBER.fullmatch, index)):
        return True
    if labelled and len(columns) > 1 and len(index) > 1:
        raise InputError(
            "this is one JSON object of objects, and does not show which keys are rows and which are columns. "
            'In pandas, write it with to_json(orient="records").'
        )
    return False


def _json_rows(text: str) -> Iterator[str]:
    if _ARRAY.match(text):
        yield from _array_items(text)
        return
    columns = _parse_columns(text)
    for row in next(iter(columns.values()), ()):
        yield json.dumps({name: column[row] for name, column in columns.items()})


def as_json_lines(stream: BinaryIO) -> bytes:
    """Return a document's rows, one to a line, in the encoding that the document had."""
    text, encoding = _read_document(stream)
    try:
        lines = "".join(f"{row}\n" for row in _json_rows(text))
    except json.JSONDecodeError as error:
        raise InputError(
            f"line {error.lineno}: the JSON array is cut off or damaged at character {error.colno}: {error.msg}."
        ) from error
    except RecursionError as error:
        raise InputError(f"the JSON is nested more than {limits.MAX_JSON_DEPTH} deep, which is the limit.") from error
    return lines.encode(encoding, _ERROR_HANDLERS.get(encoding, "replace"))
