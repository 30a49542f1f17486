"""Weka's ARFF. Sparse and weighted rows are rewritten as dense ones, and then split."""

import re
from dataclasses import replace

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

WEIGHT = "instance_weight"  # the column that holds the {3} at the end of a row
QUOTED = rb"'(?:\\.|[^'\\])*'" + rb'|"(?:\\.|[^"\\])*"'
_BEFORE_COMMENT = re.compile(rb"(?:(?<![^\s,{])(?:" + QUOTED + rb")|[^%\r\n])*")
_WEIGHT = re.compile(rb"[,\s]\s*\{\s*([^\s{},'\"]+)\s*\}$")
_PAIR = re.compile(rb"[\s,]*(\d{1,9})\s+(" + QUOTED + rb"|[^\s,'\"{}][^\s,{}]*)")
_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'((?:\\.|[^'])*)'|"((?:\\.|[^"])*)"|([^\s{]+))\s*(\{|\w+)""", re.IGNORECASE)
_DATE_PATTERN = re.compile(r"""\sdate\s+(?:(["'])(.+)\1|([^\s%]+))\s*(%.*)?$""", re.IGNORECASE)
_FIRST_VALUE = re.compile(rb"\s*(" + QUOTED + rb"|[^\s,}]+)")
_KINDS = {"{": "category", "numeric": "number", "real": "number", "integer": "number", "date": "dates", "string": ""}


def split_weight(line: bytes) -> tuple[bytes, bytes | None]:
    """Return a row's values without any comment, and its instance weight if it has one."""
    if b"%" in line or b"\n" in line.rstrip() or b"\r" in line.rstrip():
        line = match[0] if (match := _BEFORE_COMMENT.match(line)) else line
    line = line.strip()
    weight = _WEIGHT.search(line, len(line[: line.rfind(b"{")].rstrip(b" \t,"))) if line.endswith(b"}") else None
    return (line[: weight.start()], weight[1]) if weight else (line, None)


def _attribute(line: str, number: int, position: int) -> tuple[str, str, bytes]:
    """Return an attribute's name, its kind, and the value that it has in a sparse row that omits it."""
    match = _ATTRIBUTE.match(line)
    if not match or match[4].lower() not in _KINDS:
        raise InputError(f"line {number}: {quoted(line)} is not a numeric, nominal, string or date attribute.")
    name = re.sub(r"\\(.)", r"\1", match[1] or match[2] or match[3] or f"c{position}")
    kind = _KINDS[match[4].lower()]
    if kind == "category" and (first := _FIRST_VALUE.match(line[match.end() :].encode())):
        return name, kind, first[1]
    return name, kind, b"0" if kind == "number" else b"?"


def _has_weight_column(rows: list[bytes], expected: Expected) -> bool:
    asked = expected.options.weight or expected.name_of("weight", "")
    if asked or (expected.schema and expected.schema.features):
        return name_key(asked) == WEIGHT
    return any(b"}" in row and split_weight(row)[1] for row in rows)


def _goes_by_pattern(name: str, expected: Expected) -> bool:
    """A model that learnt an order of day and month, or took the dates for text, reads them as it did."""
    columns = expected.schema.feature_inputs if expected.schema else ()
    return not any(name_key(c.name) == name_key(name) and (c.kind != "date" or c.date_order) for c in columns)


class Arff(Delimited):
    @classmethod
    def recognises(cls, text: bytes, head: list[bytes], expected: Expected) -> bool:
        return bool(re.match(rb"(\s*%.*)*\s*@relation\s", text[: 1 << 16], re.IGNORECASE))

    @classmethod
    def complete_layout(cls, text: bytes, layout: Layout, expected: Expected) -> Layout:
        lines = text.splitlines(keepends=True)
        attributes: list[tuple[str, str, bytes]] = []
        date_patterns = []
        for skipped, raw in enumerate(lines, 1):
            line = raw.decode(errors="replace").strip()
            if line.lower().startswith("@data") and attributes:
                break
            if line.lower().startswith("@attribute"):
                if (declared := _DATE_PATTERN.search(line)) and (form := strptime_format(declared[2] or declared[3])):
                    date_patterns.append((len(attributes), form))
                attributes.append(_attribute(line, skipped, len(attributes) + 1))
        else:
            raise InputError("there is no @data line after the attributes.")
        names, kinds, omitted = zip(*attributes, strict=True)
        keys = [name_key(name) for name in names]
        target = name_key(expected.options.target or expected.name_of("target", names[-1]))
        if keys.count(target) > 1:
            raise InputError(
                f"two attributes are called {quoted(target)}, so either could be the --target. Rename one."
            )
        if expected.options.target is None:
            kinds = (*kinds[:-1], "target")
        rows = [row for row in map(bytes.strip, lines[skipped:]) if row and not row.startswith(b"%")]
        sparse = any(row.startswith(b"{") for row in rows)
        separator = "," if sparse or not rows or b"," in split_weight(rows[0])[0] else " "
        if WEIGHT not in keys and _has_weight_column(rows, expected):
            names, kinds = (*names, WEIGHT), (*kinds, "weight")
        return replace(
            layout,
            dialect=replace(layout.dialect, separator=separator, decimal="."),
            names=names,
            kinds=kinds,
            start=layout.start + sum(map(len, lines[:skipped])),
            skipped=skipped,
            sparse=sparse,
            omitted=omitted,
            date_patterns=tuple(pair for pair in date_patterns if _goes_by_pattern(names[pair[0]], expected)),
            strict=expected.learning,
        )

    def frame_with(self, rows: SplitRows, source: Source) -> Frame:
        patterns = dict(self.layout.date_patterns)
        return super().frame_with(rows, PatternedColumns(rows.cells, patterns) if patterns else source)

    def splitter(self, most: int) -> Splitter:
        return Splitter(1, "", comment="%", most=most) if self.layout.sparse else self._dense_splitter(most)

    def _dense_splitter(self, most: int) -> Splitter:
        return Splitter(len(self.layout.names), self._separator or ",", "'\"", "%", True, most=most)

    def _densified(self, row: bytes) -> bytes | None:
        """Return a sparse row with all its values, or None if it is malformed."""
        values, at = list(self.layout.omitted), 1
        while (pair := _PAIR.match(row, at)) and int(pair[1]) < len(values):
            values[int(pair[1])] = pair[2]
            at = pair.end()
        return self._separator.encode().join(values) if row[at:].strip(b" \t,") == b"}" else None

    def _rewritten(self, line: bytes) -> tuple[bytes, str | None]:
        """Return a row as a dense one with any weight as its last value, and its fault if it has one."""
        values, weight = split_weight(line)
        fault = None
        if values.startswith(b"{"):
            if dense := self._densified(values):
                values = dense
            else:
                shown, last = quoted(values.decode(errors="replace"), 40), len(self.layout.omitted) - 1
                fault = f"{shown} is not a sparse row of `index value` pairs, with indexes from 0 to {last:,}."
        if "weight" in self.layout.kinds:
            values += self._separator.encode() + (weight or b"1")
        elif weight and self.layout.strict:
            fault = f"the row has an instance weight, which would be lost. Give --weight {WEIGHT}."
        return (b"?" if fault else values).replace(b"\r", b"\\r").replace(b"\n", b"\\n"), fault

    def frame(self, rows: SplitRows) -> Frame:
        text = rows.cells.buffer[: rows.starts[-1]]
        plain = not (self.layout.sparse or "weight" in self.layout.kinds or ord("{") in text[rows.starts[0] :])
        if plain or not rows.cells.rows:
            return super().frame(rows if plain else split_text(b"", self._dense_splitter(1)))
        lines = [bytes(text[rows.starts[row] : rows.starts[row + 1]]) for row in range(rows.cells.rows)]
        rewritten, faults = zip(*map(self._rewritten, lines), strict=True)
        dense = split_text(b"\n".join(rewritten), self._dense_splitter(len(lines)))
        sources: np.ndarray = dense.lines  # for each dense row, the row that it was made from
        frame = super().frame(dense._replace(lines=rows.lines[sources]))
        frame.faults |= {row: fault for row, source in enumerate(sources.tolist()) if (fault := faults[source])}
        frame.original = lambda row: rows.text(sources[row])
        return frame
