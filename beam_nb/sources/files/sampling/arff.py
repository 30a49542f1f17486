"""The layout of an ARFF file, from its attributes and the sampled rows."""

import re
from dataclasses import replace

from beam_nb.errors import InputError, quoted
from beam_nb.schema import name_key
from beam_nb.sources.files.formats.arff import QUOTED, WEIGHT, split_weight
from beam_nb.sources.files.layout import Layout
from beam_nb.sources.files.sampling.expected import Expected

_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'((?:\\.|[^'])*)'|"((?:\\.|[^"])*)"|([^\s{]+))\s*(\{|\w+)""", re.IGNORECASE)
_FIRST_VALUE = re.compile(rb"\s*(" + QUOTED + rb"|[^\s,}]+)")
_KINDS = {"{": "category", "numeric": "number", "real": "number", "integer": "number", "date": "dates", "string": ""}


def _attribute(line: str, number: int, position: int) -> tuple[str, str, bytes]:
    """Return an attribute's name, its kind, and the value that it has in a sparse row that omits it."""
    found = _ATTRIBUTE.match(line)
    if not found or found[4].lower() not in _KINDS:
        raise InputError(f"line {number}: {quoted(line)} is not a numeric, nominal, string or date attribute.")
    name = re.sub(r"\\(.)", r"\1", found[1] or found[2] or found[3] or f"c{position}")
    kind = _KINDS[found[4].lower()]
    if kind == "category" and (first := _FIRST_VALUE.match(line[found.end() :].encode())):
        return name, kind, first[1]
    return name, kind, b"0" if kind == "number" else b"?"


def _has_weight_column(rows: list[bytes], expected: Expected) -> bool:
    asked = expected.options.weight or expected.name_of("weight", "")
    if asked or (expected.schema and expected.schema.features):
        return name_key(asked) == WEIGHT
    return any(b"}" in row and split_weight(row)[1] for row in rows)


def arff_layout(text: bytes, layout: Layout, expected: Expected) -> Layout:
    lines = text.splitlines(keepends=True)
    attributes: list[tuple[str, str, bytes]] = []
    for skipped, raw in enumerate(lines, 1):
        line = raw.decode(errors="replace").strip()
        if line.lower().startswith("@data") and attributes:
            break
        if line.lower().startswith("@attribute"):
            attributes.append(_attribute(line, skipped, len(attributes) + 1))
    else:
        raise InputError("there is no @data line after the attributes.")
    names, kinds, omitted = zip(*attributes, strict=True)
    keys = [name_key(name) for name in names]
    target = name_key(expected.options.target or expected.name_of("target", names[-1]))
    if keys.count(target) > 1:
        raise InputError(f"two attributes are called {quoted(target)}, so either could be the --target. Rename one.")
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
        strict=expected.learning,
    )
