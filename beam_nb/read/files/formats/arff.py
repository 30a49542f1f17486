"""Weka's ARFF. Sparse and weighted rows are rewritten as dense ones, and then split."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beam_nb.errors import InputError, quoted
from beam_nb.read.files._split import Splitter
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats.delimited import Delimited
from beam_nb.read.files.formats.java_dates import PatternedColumns, strptime_format
from beam_nb.read.files.layout import Layout
from beam_nb.read.files.rows import SplitRows, split_text
from beam_nb.read.frames.frame import Frame, Source
from beam_nb.schema import name_key

_WEIGHT_COLUMN = "instance_weight"  # It holds the row weight, which is written as {3} at the end of a row.
_QUOTED = rb"'(?:\\.|[^'\\])*'" + rb'|"(?:\\.|[^"\\])*"'
_BEFORE_COMMENT = re.compile(rb"(?:(?<![^\s,{])(?:" + _QUOTED + rb")|[^%\r\n])*")
_TRAILING_WEIGHT = re.compile(rb"[,\s]\s*\{\s*([^\s{},'\"]+)\s*\}$")
_SPARSE_PAIR = re.compile(rb"[\s,]*(\d{1,9})\s+(" + _QUOTED + rb"|[^\s,'\"{}][^\s,{}]*)")
_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'((?:\\.|[^'])*)'|"((?:\\.|[^"])*)"|([^\s{]+))\s*(\{|\w+)""", re.IGNORECASE)
_DATE_PATTERN = re.compile(r"""\sdate\s+(?:(["'])(.+)\1|([^\s%]+))\s*(%.*)?$""", re.IGNORECASE)
_FIRST_VALUE = re.compile(rb"\s*(" + _QUOTED + rb"|[^\s,}]+)")
_KIND_BY_TYPE = {
    "{": "category",
    "numeric": "number",
    "real": "number",
    "integer": "number",
    "date": "dates",
    "string": "",
}


class _Attribute(NamedTuple):
    name: str
    kind: str
    omitted_value: bytes  # the value that it has in a sparse row that omits it
    date_format: str | None  # for strptime


def _split_weight(line: bytes) -> tuple[bytes, bytes | None]:
    """Return a row's values without any comment, and its row weight if it has one."""
    if b"%" in line or b"\n" in line.rstrip() or b"\r" in line.rstrip():
        before_comment = _BEFORE_COMMENT.match(line)
        assert before_comment  # The pattern also matches the empty string.
        line = before_comment[0]
    line = line.strip()
    if line.endswith(b"}"):
        end_of_values = len(line[: line.rfind(b"{")].rstrip(b" \t,"))
        if weight := _TRAILING_WEIGHT.search(line, end_of_values):
            return line[: weight.start()], weight[1]
    return line, None


def _parse_attribute(line: str, line_number: int, position: int) -> _Attribute:
    """Parse an @attribute line. `position` counts from 1, and names an attribute whose name is empty."""
    match = _ATTRIBUTE.match(line)
    if not match or match[4].lower() not in _KIND_BY_TYPE:
        raise InputError(f"line {line_number}: {quoted(line)} is not a numeric, nominal, string or date attribute.")
    single_quoted, double_quoted, unquoted, type_name = match.groups()
    name = re.sub(r"\\(.)", r"\1", single_quoted or double_quoted or unquoted or f"c{position}")
    kind = _KIND_BY_TYPE[type_name.lower()]
    omitted_value = b"0" if kind == "number" else b"?"
    if kind == "category" and (first_value := _FIRST_VALUE.match(line[match.end() :].encode())):
        omitted_value = first_value[1]
    pattern = _DATE_PATTERN.search(line)
    date_format = strptime_format(pattern[2] or pattern[3]) if pattern else None
    return _Attribute(name, kind, omitted_value, date_format)


def _parse_header(lines: list[bytes]) -> tuple[list[_Attribute], int]:
    """Return the attributes, and the number of lines up to and including @data."""
    attributes: list[_Attribute] = []
    for line_number, raw_line in enumerate(lines, 1):
        line = raw_line.decode(errors="replace").strip()
        if line.lower().startswith("@data") and attributes:
            return attributes, line_number
        if line.lower().startswith("@attribute"):
            attributes.append(_parse_attribute(line, line_number, len(attributes) + 1))
    raise InputError("there is no @data line after the attributes.")


def _has_weight_column(rows: list[bytes], expected: Expected) -> bool:
    """Tell whether row weights are read: as the flags or the model say, and otherwise if the preview has any."""
    weight_name = expected.options.weight or expected.name_of("weight", "")
    if weight_name or (expected.schema and expected.schema.features):
        return name_key(weight_name) == _WEIGHT_COLUMN
    return any(b"}" in row and _split_weight(row)[1] for row in rows)


def _uses_declared_pattern(name: str, expected: Expected) -> bool:
    """Tell whether a date attribute is read by its pattern.

    A model that learnt an order of day and month, or took the dates for text, goes on reading them as in training.
    """
    features = expected.schema.feature_inputs if expected.schema else ()
    same_name = [column for column in features if name_key(column.name) == name_key(name)]
    return all(column.kind == "date" and not column.date_order for column in same_name)


class Arff(Delimited):
    """Reads the rows after @data as delimited text, with the names and kinds that the attributes declare."""

    @classmethod
    def recognises(cls, text: bytes, head: list[bytes], expected: Expected) -> bool:
        return bool(re.match(rb"(\s*%.*)*\s*@relation\s", text[: 1 << 16], re.IGNORECASE))

    @classmethod
    def complete_layout(cls, text: bytes, layout: Layout, expected: Expected) -> Layout:
        lines = text.splitlines(keepends=True)
        attributes, n_header_lines = _parse_header(lines)
        names = [attribute.name for attribute in attributes]
        kinds = [attribute.kind for attribute in attributes]
        keys = [name_key(name) for name in names]
        target = name_key(expected.options.target or expected.name_of("target", names[-1]))
        if keys.count(target) > 1:
            raise InputError(
                f"two attributes are called {quoted(target)}, so either could be the --target. Rename one."
            )
        if expected.options.target is None:
            kinds[-1] = "target"

        rows = [row for row in map(bytes.strip, lines[n_header_lines:]) if row and not row.startswith(b"%")]
        is_sparse = any(row.startswith(b"{") for row in rows)
        separator = "," if is_sparse or not rows or b"," in _split_weight(rows[0])[0] else " "
        if _WEIGHT_COLUMN not in keys and _has_weight_column(rows, expected):
            names.append(_WEIGHT_COLUMN)
            kinds.append("weight")
        date_patterns = [
            (index, attribute.date_format)
            for index, attribute in enumerate(attributes)
            if attribute.date_format and _uses_declared_pattern(attribute.name, expected)
        ]
        return replace(
            layout,
            dialect=replace(layout.dialect, separator=separator, decimal="."),
            names=tuple(names),
            kinds=tuple(kinds),
            start=layout.start + sum(map(len, lines[:n_header_lines])),
            skipped=n_header_lines,
            sparse=is_sparse,
            omitted=tuple(attribute.omitted_value for attribute in attributes),
            date_patterns=tuple(date_patterns),
            strict=expected.learning,
        )

    def frame_with(self, rows: SplitRows, source: Source) -> Frame:
        patterns = dict(self.layout.date_patterns)
        return super().frame_with(rows, PatternedColumns(rows.cells, patterns) if patterns else source)

    def splitter(self, max_rows: int) -> Splitter:
        return Splitter(1, "", comment="%", max_rows=max_rows) if self.layout.sparse else self._dense_splitter(max_rows)

    def _dense_splitter(self, max_rows: int) -> Splitter:
        return Splitter(
            len(self.layout.names),
            self._separator or ",",
            quotes="'\"",
            comment="%",
            backslashes=True,
            max_rows=max_rows,
        )

    def _densify(self, row: bytes) -> bytes | None:
        """Return a sparse row with all its values, or None if it is malformed."""
        values = list(self.layout.omitted)
        position = 1  # after the opening brace
        while (pair := _SPARSE_PAIR.match(row, position)) and int(pair[1]) < len(values):
            values[int(pair[1])] = pair[2]
            position = pair.end()
        return self._separator.encode().join(values) if row[position:].strip(b" \t,") == b"}" else None

    def _rewrite_row(self, line: bytes) -> tuple[bytes, str | None]:
        """Return a row as one dense line, with any row weight as its last value, and the row's fault if it has one."""
        values, weight = _split_weight(line)
        fault = None
        if values.startswith(b"{"):
            if dense := self._densify(values):
                values = dense
            else:
                shown = quoted(values.decode(errors="replace"), 40)
                last = len(self.layout.omitted) - 1
                fault = f"{shown} is not a sparse row of `index value` pairs, with indexes from 0 to {last:,}."
        if "weight" in self.layout.kinds:
            values += self._separator.encode() + (weight or b"1")
        elif weight and self.layout.strict:
            fault = f"the row has an instance weight, which would be lost. Give --weight {_WEIGHT_COLUMN}."
        return (b"?" if fault else values).replace(b"\r", b"\\r").replace(b"\n", b"\\n"), fault

    def frame(self, rows: SplitRows) -> Frame:
        text = rows.cells.buffer[: rows.starts[-1]]
        needs_rewriting = self.layout.sparse or "weight" in self.layout.kinds or ord("{") in text[rows.starts[0] :]
        if not needs_rewriting:
            return super().frame(rows)
        if not rows.cells.rows:
            return super().frame(split_text(b"", self._dense_splitter(1)))
        lines = [bytes(text[rows.starts[row] : rows.starts[row + 1]]) for row in range(rows.cells.rows)]
        dense_lines, faults = zip(*map(self._rewrite_row, lines), strict=True)
        dense_rows = split_text(b"\n".join(dense_lines), self._dense_splitter(len(lines)))
        origins: np.ndarray = dense_rows.lines  # for each dense row, the index of the row that it was made from
        frame = super().frame(dense_rows._replace(lines=rows.lines[origins]))
        for row, origin in enumerate(origins.tolist()):
            if faults[origin]:
                frame.faults[row] = faults[origin]
        frame.original = lambda row: rows.text(origins[row])
        return frame
