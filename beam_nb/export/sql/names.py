"""Finds names that a database allows, for the columns that a query reads and for those of the probabilities."""

import unicodedata
from collections.abc import Callable, Iterable
from functools import partial

from beam_nb.errors import quoted, warn
from beam_nb.score.model import AdditiveModel

_MAX_NAME_BYTES = {"postgres": 63, "bigquery": 300}  # PostgreSQL would cut a longer name without an error
_MAX_BIGQUERY_NAME_CHARACTERS = 300
_BIGQUERY_SIGNS = " &%=+:'<>#|"
_BIGQUERY_UNICODE_CATEGORIES = ("L", "N", "M", "Pc", "Pd")  # letters, numbers, marks, connectors and dashes
_BIGQUERY_RESERVED_PREFIXES = (
    "_TABLE_",
    "_FILE_",
    "_PARTITION",
    "_ROW_TIMESTAMP",
    "__ROOT__",
    "_COLIDENTIFIER",
    "_CHANGE_SEQUENCE_NUMBER",
    "_CHANGE_TYPE",
    "_CHANGE_TIMESTAMP",
)
_MAX_NAMES_IN_WARNING = 6


def _is_allowed(character: str, dialect: str) -> bool:
    """Tell whether a name may have this character. None may have a control character, so a query is safe to print."""
    category = unicodedata.category(character)
    if dialect == "bigquery":
        return character in _BIGQUERY_SIGNS or category.startswith(_BIGQUERY_UNICODE_CATEGORIES)
    return category != "Cc"


def _result_name(dialect: str, name: str, suffix: str) -> str:
    """Return the name with the suffix, changed so that a column of the query's result can have it."""
    encoded = "".join(character if _is_allowed(character, dialect) else "_" for character in name).encode()
    if dialect in _MAX_NAME_BYTES:
        encoded = encoded[: _MAX_NAME_BYTES[dialect] - len(suffix)]
    return encoded.decode(errors="ignore") + suffix


def _bigquery_table_name(name: str, suffix: str) -> str:
    """Return the name with the suffix, changed only where a BigQuery table cannot have such a column."""
    name = "".join(
        character if _is_allowed(character, "bigquery") or unicodedata.category(character) == "Zs" else "_"
        for character in name
    )
    if not name or name.upper().startswith(_BIGQUERY_RESERVED_PREFIXES):
        name = "c" + name
    return name[: _MAX_BIGQUERY_NAME_CHARACTERS - len(suffix)] + suffix


def _comparison_key(name: str, dialect: str) -> str:
    """Return what the database compares of a quoted name. DuckDB ignores the case of ASCII letters alone."""
    return {"postgres": name, "duckdb": name.encode().lower().decode(), "bigquery": name.lower()}[dialect]


def _rename(
    names: Iterable[str], reserved: Iterable[str], dialect: str, make_legal: Callable[[str, str], str]
) -> dict[str, str]:
    """Return a new name for each that is illegal, or that clashes with an earlier name or a reserved one."""
    taken = {_comparison_key(name, dialect) for name in reserved}

    # Names that need no change are taken first, so that a changed name never displaces one of them.
    to_change = []
    for name in names:
        if make_legal(name, "") == name and _comparison_key(name, dialect) not in taken:
            taken.add(_comparison_key(name, dialect))
        else:
            to_change.append(name)

    new_names = {}
    for name in to_change:
        new_name = make_legal(name, "")
        number = 1
        while _comparison_key(new_name, dialect) in taken:
            number += 1
            new_name = make_legal(name, f"_{number}")
        taken.add(_comparison_key(new_name, dialect))
        new_names[name] = new_name
    return new_names


def _renamed_inputs(model: AdditiveModel, dialect: str) -> dict[str, str]:
    """Map each training column whose name the database's tables cannot have to the name that is expected instead."""
    if dialect != "bigquery":
        return {}
    return _rename([column.name for column in model.schema.inputs], (), dialect, _bigquery_table_name)


def renamed_columns(model: AdditiveModel, dialect: str) -> dict[str, str]:
    """Map each column that the query reads under another name than the training file's to that name."""
    renamed = _renamed_inputs(model, dialect)
    return {column.name: renamed[column.name] for column in model.schema.feature_inputs if column.name in renamed}


def warn_of_renamed(renamed: dict[str, str]) -> None:
    if not renamed:
        return
    examples = list(renamed.items())[:_MAX_NAMES_IN_WARNING]
    shown = ", ".join(f"{quoted(old)} from {quoted(new, 300)}" for old, new in examples)
    warn(
        f"A BigQuery table cannot have the name of every training column. So the query reads {shown}. Give the "
        "table these names; bq load --column_name_character_map=V2 replaces forbidden signs. --json lists every "
        "change as renamed_columns."
    )


def probability_columns(model: AdditiveModel, dialect: str) -> list[str]:
    """Return a column name for each class, which is p_LABEL if that is legal and free, and warn of any other."""
    label_of_name = {f"p_{label}": label for label in model.labels}
    renamed_inputs = _renamed_inputs(model, dialect)
    input_names = [renamed_inputs.get(column.name, column.name) for column in model.schema.inputs]
    renamed = _rename(label_of_name, input_names, dialect, partial(_result_name, dialect))
    if renamed:
        examples = list(renamed.items())[:_MAX_NAMES_IN_WARNING]
        shown = ", ".join(f"{quoted(label_of_name[old])} is in {quoted(new, 300)}" for old, new in examples)
        warn(
            f"In {dialect}, the usual name of a class's column is not allowed, or is that of another column. So the "
            f"probability of {shown}. --json lists the column of every class."
        )
    return [renamed.get(name, name) for name in label_of_name]
