"""A schema from what a program declares, for rows that cannot be sampled."""

import typing
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from beam_nb.errors import InputError, quoted
from beam_nb.options import Options
from beam_nb.schema import COUNTING_FAMILIES, FAMILIES, Column, Schema, name_key, text_column

# A family, "text", "vector", "ignore", or a family and the length of the column's lists.
Declaration = str | tuple[str, int]


def declaration_of(name: str, kind: Any) -> str:
    """For the type of a field in a Beam schema."""
    arguments = [
        argument for argument in typing.get_args(kind) or getattr(kind, "union_types", ()) if argument is not type(None)
    ]
    origin = typing.get_origin(kind)
    if kind is Any or repr(kind) == "Any":
        raise InputError(
            f'The type of field {quoted(name)} is not known. Name the columns: columns={{"age": "gaussian"}}.'
        )
    if hasattr(kind, "inner_type") or (isinstance(origin, type) and issubclass(origin, Sequence)):
        item = declaration_of(name, getattr(kind, "inner_type", None) or arguments[0])
        return {"auto": "vector", "categorical": "text"}.get(item, "ignore")
    if len(arguments) == 1:  # optional
        return declaration_of(name, arguments[0])
    if kind in (str, bool, np.bool_):
        return "categorical"
    return "auto" if isinstance(kind, type) and issubclass(kind, int | float | np.number) else "ignore"


def _column(name: str, declared: Declaration, options: Options, alone: bool) -> Column:
    family = options.family
    declared, width = (declared, 0) if isinstance(declared, str) else declared
    if declared == "ignore":
        return Column(name, "ignored", note="as asked")
    if declared == "text":
        return text_column(name, family, options.words)
    if declared == "vector" or (declared in COUNTING_FAMILIES and alone and not width):
        # A lone multinomial column can only be a vector: one number by itself would say nothing.
        family = (
            declared if declared != "vector" else family if family in ("bernoulli", "complement") else "multinomial"
        )
        return Column(name, "sparse", family, pairs=True)
    if declared not in ("auto", *FAMILIES):
        raise InputError(
            f"columns: {quoted(str(declared))} is not one of auto, {', '.join(FAMILIES)}, text, vector or ignore."
        )
    family = family if declared == "auto" else declared
    return Column(name, "category" if family == "categorical" else "number", family, width)


def declared_schema(columns: Mapping[str, Declaration], options: Options) -> Schema:
    roles = {
        name_key(name): Column(name, role)
        for role, name in (("target", options.target), ("weight", options.weight))
        if name
    }
    features = {name: declared for name, declared in columns.items() if name_key(name) not in roles}
    counting = sum(declared in COUNTING_FAMILIES for declared in features.values())
    schema = Schema(
        (
            *roles.values(),
            *(_column(name, declared, options, counting == 1) for name, declared in features.items()),
        ),
        case=options.case,
        relabel=options.relabel,
    )
    if not schema.features:
        raise InputError("There is no column to learn from.")
    return schema if options.missing is None else schema.with_missing(options.missing)
