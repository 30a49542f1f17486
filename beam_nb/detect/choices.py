"""What the user has said of the input, which detection then need not find."""

from dataclasses import dataclass

from beam_nb.schema import ALWAYS_MISSING, MISSING_NUMBERS, Dialect


@dataclass(frozen=True)
class Choices:
    dialect: Dialect = Dialect()
    target: str | None = None
    family: str = "auto"
    columns: tuple[tuple[str, str], ...] = ()  # name, and a family, "text" or "ignore"
    weight: str | None = None
    case: str | None = None
    relabel: tuple[tuple[str, str], ...] = ()
    missing: tuple[str, ...] | None = None

    @property
    def missing_numbers(self) -> tuple[str, ...]:
        return ALWAYS_MISSING + MISSING_NUMBERS if self.missing is None else self.missing

    @property
    def names(self) -> list[str]:
        """The columns that the flags speak of."""
        return [name for name in (self.target, self.weight, *(name for name, _ in self.columns)) if name]
