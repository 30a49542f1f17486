"""The layouts of the line formats other than delimited text and ARFF."""

import re
from dataclasses import replace

import numpy as np

from beam_nb import limits
from beam_nb.errors import InputError, quoted, warn
from beam_nb.schema import FEATURE_KINDS, name_key
from beam_nb.sources.files._split import Splitter
from beam_nb.sources.files.formats import fasttext
from beam_nb.sources.files.formats._json import REASONS, Flattener
from beam_nb.sources.files.formats.json_lines import is_under
from beam_nb.sources.files.layout import Layout
from beam_nb.sources.files.rows import split_text
from beam_nb.sources.files.sampling.expected import Expected
from beam_nb.sources.files.sampling.grid import count_lines

_LABEL_ENDS = ",;|"
_PREFIX = fasttext.PREFIX.decode()


def libsvm_layout(text: bytes, layout: Layout, expected: Expected) -> Layout:
    label, features = expected.name_of("target", "label"), expected.name_of("sparse", "features")
    lines = [line for line in text[: 1 << 16].splitlines()[:20] if line.strip() and not line.startswith(b"#")]
    if not expected.labelled and all(b":" in line.split(None, 1)[0] for line in lines):
        return replace(layout, names=(features,), kinds=("sparse",))
    return replace(layout, names=(label, features), kinds=("target", "sparse"))


def _label_end(text: bytes, expected: Expected) -> str | None:
    """Return the mark that stands between label and text, as in `__label__x,some text`, if there is one."""
    lines = [line.decode(errors="replace").split() for line in text.splitlines()[:: 1 + count_lines(text) // 2000]]
    labels = [words[0].removeprefix(_PREFIX) for words in lines if words]
    mark = max(_LABEL_ENDS, key=lambda mark: sum(mark in label for label in labels))
    heads = {label.partition(mark)[0] for label in labels}
    tails = [label.partition(mark)[2].lower() for label in labels if mark in label]
    if not tails or len(tails) < 0.9 * len(labels):
        return None
    trained = expected.schema.dialect if expected.schema else None
    if trained and trained.format == "fasttext" and trained.separator == mark:
        return mark
    if not expected.labels.isdisjoint(labels):
        return None  # the model has them whole
    # What follows the mark is text if it is like the other words, or hardly repeats. In `Paris,FR` it is neither.
    vocabulary = {word.lower() for words in lines for word in words[1:]}
    wordy = sum(tail in vocabulary or not tail or tail.startswith(('"', _PREFIX)) for tail in tails)
    if 2 * wordy > len(tails) or len(set(tails)) > min(len(tails) // 2, 20 * len(heads)):
        return mark
    if not trained:
        warn(
            f"Labels such as {quoted(labels[0])} are read whole. "
            f"If the text starts after the {quoted(mark)}, give --separator {quoted(mark)}; if not, --separator space.",
            "label",
        )
    return None


def fasttext_layout(text: bytes, layout: Layout, expected: Expected) -> Layout:
    names = expected.name_of("target", "label"), expected.name_of("text", "text")
    dialect = replace(layout.dialect, separator=layout.dialect.separator or _label_end(text, expected))
    return replace(layout, dialect=dialect, names=names, kinds=("target", "text"))


def plain_layout(text: bytes, layout: Layout, expected: Expected) -> Layout:
    return replace(layout, names=(expected.name_of("text", "text"),), kinds=("text",))


def _empty_parents(keys: list[str], flattener: Flattener) -> set[str]:
    """Return the keys that are no columns of their own, as `"a": null` is not beside `"a": {"b": 1}`."""
    parents = {key[: dot.start()] for key in keys for dot in re.finditer(r"\.", key)}
    empty = np.array([key in parents for key in keys], np.uint8)
    while empty.any() and (filled := flattener.first_filled(empty)).max() >= 0:
        empty[filled[filled >= 0]] = 0
    return {key for key, mark in zip(keys, empty, strict=True) if mark}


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
    names = {name_key(key): key for key in reversed(keys)}
    ignored = [name for name, family in expected.options.columns if family == "ignore"]
    unread = _empty_parents(keys, flattener)
    named = {name_key(name) for name in expected.options.names}
    # An ignored object is one column, however many keys it has, apart from those that flags name.
    columns = [
        key if name_key(key) in named else next((name for name in ignored if is_under(key, [name])), key)
        for key in keys
        if key not in unread
    ]
    found = list({name_key(column): names.get(name_key(column), column) for column in columns}.values())
    if len(found) > limits.COLUMNS:
        raise InputError(f"the objects have more than {limits.COLUMNS:,} keys, which is the limit.")
    if expected.schema:
        # A key that the sample lacks is missing cells if training had gaps there too, or if there are few rows.
        few = rows.cells.rows < 20 and any(
            name_key(c.name) in names for c in expected.schema.columns if c.kind in FEATURE_KINDS
        )
        absent = [column for column in expected.schema.columns if name_key(column.name) not in names]
        found += [column.name for column in absent if column.kind in FEATURE_KINDS and (column.gaps or few)]
        ignored += [column.name for column in absent if column.kind in ("ignored", "id")]
        found += [column.name for column in absent if column.kind == "target" and column.gaps and expected.detected]
    strict = expected.detected and expected.learning
    return replace(layout, names=tuple(found) or ("",), strict=strict, ignored_keys=tuple(ignored))
