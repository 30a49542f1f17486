"""Names each class's column of probabilities as `predict --proba` does, as far as a database allows."""

import unicodedata
from itertools import count

from beam_nb.errors import quoted, warn
from beam_nb.model.model import Model

_MOST_BYTES = {"postgres": 63, "bigquery": 300}  # PostgreSQL would cut a longer name without an error
_BIGQUERY_SIGNS = " &%=+:'<>#|"
_BIGQUERY_CATEGORIES = ("L", "N", "M", "Pc", "Pd")  # letters, numbers, marks, connectors and dashes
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


def _key(name: str, dialect: str) -> str:
    """Return what the database compares of a quoted name. DuckDB ignores the case of ASCII letters alone."""
    return {"postgres": name, "duckdb": name.encode().lower().decode(), "bigquery": name.lower()}[dialect]


def probability_columns(model: Model, dialect: str) -> list[str]:
    """Return a name for each class that differs from the others and from the training columns, and warn of changes."""
    labels = model.labels
    wanted = {label: f"p_{label}" for label in labels}
    taken = {_key(column.name, dialect) for column in model.schema.inputs}
    names: dict[str, str] = {}

    def claim(label: str, name: str) -> bool:
        if is_free := _key(name, dialect) not in taken:
            taken.add(_key(name, dialect))
            names[label] = name
        return is_free

    # Names that need no change go first, so that a changed name never takes the place of one.
    changed = [label for label, name in wanted.items() if not (_legal(name, dialect) == name and claim(label, name))]
    for label in changed:
        for number in count(1):
            if claim(label, _legal(wanted[label], dialect, f"_{number}" if number > 1 else "")):
                break
    if changed:
        shown = ", ".join(f"{quoted(label)} is in {quoted(names[label], 300)}" for label in changed[:_MOST_SHOWN])
        warn(
            f"In {dialect}, the usual name of a class's column is not allowed, or is that of another column. So the "
            f"probability of {shown}. --json lists the column of every class."
        )
    return [names[label] for label in labels]
