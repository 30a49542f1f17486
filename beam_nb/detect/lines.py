"""The layouts of the line formats other than delimited text."""

import re
from dataclasses import replace

from beam_nb import limits
from beam_nb.detect.choices import Expected
from beam_nb.detect.grid import count_lines
from beam_nb.errors import InputError, quoted
from beam_nb.read._split import Splitter
from beam_nb.read.formats._json import REASONS, Flattener
from beam_nb.read.layout import Layout
from beam_nb.read.rows import split_text
from beam_nb.schema import FEATURE_KINDS, name_key

_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'((?:\\.|[^'])*)'|"((?:\\.|[^"])*)"|([^\s{]+))\s*(\{|\w+)""", re.IGNORECASE)
_ARFF_KINDS = {
    "{": "category",
    "numeric": "number",
    "real": "number",
    "integer": "number",
    "date": "dates",
    "string": "",
}


def libsvm_layout(text: bytes, layout: Layout, expected: Expected) -> Layout:
    label, features = expected.name_of("target", "label"), expected.name_of("sparse", "features")
    lines = [line for line in text[: 1 << 16].splitlines()[:20] if line.strip() and not line.startswith(b"#")]
    if not expected.labelled and all(b":" in line.split(None, 1)[0] for line in lines):
        return replace(layout, names=(features,), kinds=("sparse",))
    return replace(layout, names=(label, features), kinds=("target", "sparse"))


def fasttext_layout(text: bytes, layout: Layout, expected: Expected) -> Layout:
    names = expected.name_of("target", "label"), expected.name_of("text", "text")
    return replace(layout, names=names, kinds=("target", "text"))


def plain_layout(text: bytes, layout: Layout, expected: Expected) -> Layout:
    return replace(layout, names=(expected.name_of("text", "text"),), kinds=("text",))


def json_layout(text: bytes, layout: Layout, expected: Expected) -> Layout:
    if re.match(rb"\s*(\[|\{\s*[\r\n])", text):
        raise InputError(
            "this is one JSON document, not an object a line. `jq -c '.[]'` turns an array into JSON Lines."
        )
    rows, flattener = split_text(text, Splitter(1, "", most=count_lines(text))), Flattener()
    outcomes = flattener.parse(rows.cells)
    if outcomes.all():
        raise InputError(f"line {rows.lines[0] + 1}: {REASONS[outcomes[0]]}")
    keys = flattener.keys_since(0)
    # `"a": null` in one row beside `"a": {"b": 1}` in another is no column of its own.
    parents = {key[: dot.start()] for key in keys for dot in re.finditer(r"\.", key)}
    names = {name_key(key): key for key in reversed(keys)}
    found = [key for key in keys if names[name_key(key)] is key and key not in parents]
    if len(found) > limits.COLUMNS:
        raise InputError(f"the objects have more than {limits.COLUMNS:,} keys, which is the limit.")
    if expected.schema:
        # A key that the sample lacks is missing cells if training had gaps there too, or if there are few rows.
        few = rows.cells.rows < 20 and any(
            name_key(c.name) in names for c in expected.schema.columns if c.kind in FEATURE_KINDS
        )
        absent = [column for column in expected.schema.columns if name_key(column.name) not in names]
        found += [column.name for column in absent if column.kind in FEATURE_KINDS and (column.gaps or few)]
    return replace(layout, names=tuple(found) or ("",))


def arff_layout(text: bytes, layout: Layout, expected: Expected) -> Layout:
    names, kinds, start = list[str](), list[str](), 0
    for number, raw in enumerate(lines := text.splitlines(keepends=True), 1):
        line, start = raw.decode(errors="replace").strip(), start + len(raw)
        if line.lower().startswith("@data") and names:
            rows = [row for row in lines[number : number + 50] if row.strip() and not row.startswith(b"%")]
            dialect = replace(layout.dialect, separator="," if not rows or b"," in rows[0] else " ", decimal=".")
            if not any(name.casefold() == (expected.choices.target or "").casefold() for name in names[:-1]):
                kinds[-1] = "target" if expected.choices.target is None else kinds[-1]
            return replace(
                layout,
                dialect=dialect,
                names=tuple(names),
                kinds=tuple(kinds),
                start=layout.start + start,
                skipped=number,
            )
        if line.lower().startswith("@attribute"):
            found = _ATTRIBUTE.match(line)
            if not found or found[4].lower() not in _ARFF_KINDS:
                raise InputError(f"line {number}: {quoted(line)} is not a numeric, nominal, string or date attribute.")
            names.append(re.sub(r"\\(.)", r"\1", found[1] or found[2] or found[3] or f"c{len(names) + 1}"))
            kinds.append(_ARFF_KINDS[found[4].lower()])
    raise InputError("there is no @data line after the attributes.")
