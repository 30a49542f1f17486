"""Finds how many columns a LIBSVM file has, for the families that take each id as a column."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from beam_nb import limits
from beam_nb.errors import InputError
from beam_nb.lifecycle.state import ModelState
from beam_nb.read.files.source import FileSource


def _replace_libsvm_columns(source: FileSource, **changes: Any) -> FileSource:
    columns = tuple(replace(column, **changes) if column.pairs else column for column in source.schema.columns)
    return source.with_schema(replace(source.schema, columns=columns))


def with_width(source: FileSource, train: Callable[[FileSource], ModelState]) -> FileSource:
    """Return a source that knows its largest id, if it needs to. The id is found by training a sparse model."""
    if not source.needs_width:
        return source
    sparse_source = _replace_libsvm_columns(source, kind="sparse", family="bernoulli")
    width = train(replace(sparse_source, purpose="train", split=None)).index.id_range.stop
    if width > limits.MAX_COLUMNS + 1:
        raise InputError(
            f"This family takes each id as a column, and there are {width - 1:,}: the limit is {limits.MAX_COLUMNS:,}. "
            "Use --family multinomial, bernoulli or complement."
        )
    return _replace_libsvm_columns(source, width=width)
