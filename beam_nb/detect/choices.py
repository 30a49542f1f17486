"""What is known of the input before a file is looked at."""

from dataclasses import dataclass

from beam_nb.schema import ALWAYS_MISSING, MISSING_NUMBERS, Dialect, Schema, Words


@dataclass(frozen=True)
class Choices:
    """What the user has said, which detection then need not find."""

    dialect: Dialect = Dialect()
    target: str | None = None
    family: str = "auto"
    columns: tuple[tuple[str, str], ...] = ()  # name, and a family, "text" or "ignore"
    weight: str | None = None
    fold: str | None = None
    words: Words | None = None  # None unless a flag speaks of text
    case: str | None = None
    relabel: tuple[tuple[str, str], ...] = ()
    missing: tuple[str, ...] | None = None
    unlabelled: bool = False  # no column is the target, whatever its name
    keep: tuple[str, ...] = ()
    labels: frozenset[str] = frozenset()  # the model's

    @property
    def missing_numbers(self) -> tuple[str, ...]:
        return ALWAYS_MISSING + MISSING_NUMBERS if self.missing is None else self.missing

    @property
    def names(self) -> list[str]:
        """The columns that the flags speak of."""
        return [name for name in (self.target, self.weight, self.fold, *(name for name, _ in self.columns)) if name]


@dataclass(frozen=True)
class Expected:
    choices: Choices
    schema: Schema | None = None  # the model's, or what an earlier file showed
    labelled: bool = True  # otherwise the file may lack the target
    decimal: str | None = None  # for a file whose numbers read either way
    learning: bool = False  # the rows are to be trained on
    detected: bool = False  # the schema comes from this input's own sample, and not from a model

    def name_of(self, kind: str, otherwise: str) -> str:
        """For formats that do not name their columns."""
        columns = self.schema.columns if self.schema else ()
        return next((column.name for column in columns if kind in (column.kind, "sparse" * column.pairs)), otherwise)
