"""Works out one file's layout from its sample."""

import codecs
import re
from dataclasses import replace
from typing import NamedTuple

from beam_nb import storage
from beam_nb.detect.choices import Choices
from beam_nb.detect.grid import count_lines
from beam_nb.detect.sample import SAMPLE_BYTES, Sample, sample_of
from beam_nb.detect.table import head_lines, table_layout
from beam_nb.errors import InputError, printable
from beam_nb.read.formats import FORMATS
from beam_nb.read.frame import Frame
from beam_nb.read.layout import File, Layout
from beam_nb.read.rows import split_text
from beam_nb.schema import Schema

_PAIR = re.compile(rb"(\d+|qid):[-+.\w]+")


class Sighting(NamedTuple):
    layout: Layout
    frame: Frame  # the sampled rows
    whole: bool


def _is_libsvm(lines: list[bytes]) -> bool:
    rows = [line.partition(b"#")[0].split(None, 12)[1:12] for line in lines]
    pairs = [bool(_PAIR.fullmatch(word)) for row in rows for word in row]
    return 2 * sum(pairs) > len(pairs)


def _libsvm_layout(lines: list[bytes], layout: Layout, schema: Schema | None, labelled: bool) -> Layout:
    label, features = "label", "features"
    if schema:
        label = schema.named("target") or label
        features = next((column.name for column in schema.columns if column.pairs), features)
    if not labelled and all(b":" in line.split(None, 1)[0] for line in lines if not line.startswith(b"#")):
        return replace(layout, names=(features,), kinds=("sparse",))
    return replace(layout, names=(label, features), kinds=("target", "sparse"))


def text_layout(sample: Sample, choices: Choices, schema: Schema | None, labelled: bool) -> Layout | None:
    """None if the text is blank. Unless `labelled`, the file may lack the target."""
    text = sample.text.removeprefix(codecs.BOM_UTF8)
    lines = head_lines(text)
    if not lines:
        return None
    form = choices.dialect.format
    if not form:
        sparse = schema is not None and schema.dialect.format == "libsvm" and b"," not in lines[0].partition(b"#")[0]
        form = "libsvm" if sparse or _is_libsvm(lines) else "csv"
    dialect = replace(choices.dialect, format=form, encoding=sample.encoding)
    layout = Layout(dialect, (), sample.compression, start=len(sample.text) - len(text))
    if form == "libsvm":
        return _libsvm_layout(lines, layout, schema, labelled)
    if form == "mllib":
        choices = replace(choices, dialect=replace(choices.dialect, separator=",", decimal="."))
        layout = replace(layout, kinds=("target", "list"))
    return table_layout(text, layout, choices, schema, labelled)


def sight(
    file: File, choices: Choices, schema: Schema | None, labelled: bool, budget: int = SAMPLE_BYTES
) -> Sighting | None:
    """None if the file is blank."""
    try:
        with storage.open_file(file.path) as opened:
            sample = sample_of(opened, file.size, choices.dialect.encoding, budget)
        layout = text_layout(sample, choices, schema, labelled)
    except InputError as error:
        raise located(error, file.path) from error
    if layout is None:
        return None
    form, text = FORMATS[str(layout.dialect.format)](layout), sample.text[layout.start :]
    splitter = form.splitter(min(count_lines(text), 100 + 2 * len(text) // len(layout.names)))
    rows = split_text(text, splitter, layout.skipped)
    return Sighting(layout, form.frame(rows._replace(last=len(rows.lines) > 0)), sample.whole)


def located(error: InputError, path: str) -> InputError:
    """The error, with the file that it is about in front."""
    return error if str(error).startswith(printable(path)) else InputError(f"{printable(path)}: {error}")
