"""Names the columns that a query reads, and those of the probabilities, as far as a database allows."""

import unicodedata
from collections.abc import Callable, Iterable
from itertools import count

from beam_nb.errors import quoted, warn
from beam_nb.score.model import AdditiveModel

_MOST_BYTES = {"postgres": 63, "bigquery": 300}  # PostgreSQL would cut a longer name without an error
_BIGQUERY_SIGNS = " &%=+:'<>#|"
_BIGQUERY_CATEGORIES = ("L", "N", "M", "Pc", "Pd")  # letters, numbers, marks, connectors and dashes
_BIGQUERY_CHARACTERS = 300
_BIGQUERY_RESERVED = (  # as the start of a name
    *("_TABLE_", "_FILE_", "_PARTITION", "_ROW_TIMESTAMP", "__ROOT__", "_COLIDENTIFIER"),
    *("_CHANGE_SEQUENCE_NUMBER", "_CHANGE_TYPE", "_CHANGE_TIMESTAMP"),
)
_MOST_SHOWN = 6


def _is_allowed(character: str, dialect: str) -> bool:
    """Control characters are allowed nowhere, so that the query is safe to print."""
    category = unicodedata.category(character)
    if dialect == "bigquery":
        return character in _BIGQUERY_SIGNS or category.startswith(_BIGQUERY_CATEGORIES)
    return category != "Cc"


def _legal(name: str, dialect: str, suffix: str = "") -> str:
    encoded = "".join(character if _is_allowed(character, dialect) else "_" for character in name).encode()
    room = _MOST_BYTES[dialect] - len(suffix) if dialect in _MOST_BYTES else None
    return encoded[:room].decode(errors="ignore") + suffix


def _loaded(name: str, dialect: str, suffix: str = "") -> str:
    """Return a name that a BigQuery table can have. Unlike `_legal`, it changes only what BigQuery must refuse."""
    name = "".join(own if _is_allowed(own, dialect) or unicodedata.category(own) == "Zs" else "_" for own in name)
    prefix = "c" if not name or name.upper().startswith(_BIGQUERY_RESERVED) else ""
    return (prefix + name)[: _BIGQUERY_CHARACTERS - len(suffix)] + suffix


def _key(name: str, dialect: str) -> str:
    """Return what the database compares of a quoted name. DuckDB ignores the case of ASCII letters alone."""
    return {"postgres": name, "duckdb": name.encode().lower().decode(), "bigquery": name.lower()}[dialect]


def _changes(
    wanted: Iterable[str], others: Iterable[str], dialect: str, legal: Callable[[str, str, str], str]
) -> dict[str, str]:
    """Return a new name for each of `wanted` that is not legal, or is that of an earlier one or of one of `others`."""
    taken = {_key(name, dialect) for name in others}

    def claim(name: str) -> bool:
        is_free = _key(name, dialect) not in taken
        taken.add(_key(name, dialect))
        return is_free

    # Names that need no change go first, so that a changed name never takes the place of one.
    changed = [name for name in wanted if not (legal(name, dialect, "") == name and claim(name))]
    return {
        name: next(filter(claim, (legal(name, dialect, f"_{number}" if number > 1 else "") for number in count(1))))
        for name in changed
    }


def _table_changes(model: AdditiveModel, dialect: str) -> dict[str, str]:
    names = [column.name for column in model.schema.inputs]
    return _changes(names, (), dialect, _loaded) if dialect == "bigquery" else {}


def renamed_columns(model: AdditiveModel, dialect: str) -> dict[str, str]:
    """Map each column that the query reads under another name than the training file's to that name."""
    changes = _table_changes(model, dialect)
    return {column.name: changes[column.name] for column in model.schema.feature_inputs if column.name in changes}


def warn_of_renamed(renamed: dict[str, str]) -> None:
    if pairs := list(renamed.items())[:_MOST_SHOWN]:
        shown = ", ".join(f"{quoted(old)} from {quoted(new, 300)}" for old, new in pairs)
        warn(
            f"A BigQuery table cannot have the name of every training column. So the query reads {shown}. Give the "
            "table these names; bq load --column_name_character_map=V2 replaces forbidden signs. --json lists every "
            "change as renamed_columns."
        )


def probability_columns(model: AdditiveModel, dialect: str) -> list[str]:
    """Return a name for each class that differs from the others and from the training columns, and warn of changes."""
    wanted = {f"p_{label}": label for label in model.labels}
    renamed = _table_changes(model, dialect)
    changes = _changes(wanted, (renamed.get(own.name, own.name) for own in model.schema.inputs), dialect, _legal)
    if pairs := list(changes.items())[:_MOST_SHOWN]:
        shown = ", ".join(f"{quoted(wanted[old])} is in {quoted(new, 300)}" for old, new in pairs)
        warn(
            f"In {dialect}, the usual name of a class's column is not allowed, or is that of another column. So the "
            f"probability of {shown}. --json lists the column of every class."
        )
    return [changes.get(name, name) for name in wanted]
