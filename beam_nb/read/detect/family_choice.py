"""Gives a feature column its family, which may change its kind: under `categorical`, numbers are categories."""

from dataclasses import replace

from beam_nb.families import FOR_CATEGORIES, FOR_COUNTS, family_named
from beam_nb.read.detect.facts import ColumnFacts
from beam_nb.schema import Column, Words


def text_column(name: str, family: str, words: Words | None) -> Column:
    """Make a text column of this family, or of the default family if this one cannot take text."""
    if "text" not in family_named(family).kinds:
        family = FOR_COUNTS
    words = words or Words()
    if family_named(family).presence_only:
        words = replace(words, binary=True)
    return Column(name, "text", family, words=words)


def assign_family(column: Column, facts: ColumnFacts) -> Column:
    """Give a feature column the family that the user asks for, or the default for its kind.

    `--family` applies only to the columns that the family can take, while `--column NAME=FAMILY` forces the column to
    a kind that the family takes.
    """
    family = facts.family
    accepted_kinds = family_named(family).kinds
    is_forced = facts.flag not in (None, "auto", "text")
    if column.kind == "text" and (not is_forced or "text" in accepted_kinds):
        return text_column(column.name, family, facts.options.words)
    if "category" in accepted_kinds and (column.kind == "category" or "number" not in accepted_kinds):
        return replace(column, kind="category", family=family)
    if column.kind == "category" and not is_forced:
        return replace(column, family=FOR_CATEGORIES)
    if family == "auto":
        return column
    kind = "sparse" if column.pairs and "sparse" in accepted_kinds else "number"
    return replace(column, kind=kind, family=family)
