"""What `predict` is asked to write."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from beam_nb.errors import InputError, quoted, quoted_list
from beam_nb.schema import NameKeys, Schema, name_key
from beam_nb.score.decision import Decision
from beam_nb.score.focus import focus_of


@dataclass(frozen=True)
class Output:
    format: str = "csv"  # or jsonl, parquet or xlsx
    proba: bool = False
    joint: bool = False
    keep: tuple[str, ...] = ()  # columns of the input, as it names them
    labelled: bool = False  # the input has the target column
    explain: int = 0  # how many features to list
    top: int = 0  # how many of the likeliest labels to list
    decision: Decision = Decision()  # noqa: RUF009
    focus: str | None = None  # of two classes, the one that a column and the explanations' signs are always about
    several_labels: bool = False  # a row may have several
    numbers: frozenset[str] = frozenset()  # the keys of the columns whose text is to become a workbook's numbers
    units: tuple[str, ...] = ()  # what may stand beside those numbers
    parts: bool = False  # each block's predictions are to be a file by themselves

    @property
    def for_people(self) -> bool:
        """Whether a cell holds words, where the other formats have lists and records."""
        return self.format in ("csv", "xlsx")

    def of(self, schema: Schema, class_counts: Mapping[str, int], decision: Decision) -> "Output":
        """Complete this with what a model settles."""
        several = schema.several_labels
        focus = focus_of(class_counts, decision) if self.for_people and not several else None
        return replace(self, decision=decision, several_labels=several, focus=focus)

    @staticmethod
    def kept(wanted: tuple[str, ...], names: tuple[str, ...], schema: Schema) -> tuple[str, ...]:
        """The id columns and those asked for, in the input's order."""
        key = NameKeys(names)
        keys, present = set(map(key, wanted)), set(map(key, names))
        for name in wanted:
            if key(name) not in present and name != "all":
                raise InputError(
                    f"--keep: there is no column {quoted(name)}. The columns are {quoted_list(names, 20)}."
                )
        keys |= {key(column.name) for column in schema.columns if column.kind == "id"}
        target = schema.named("target") or ""
        repeated = key(target) if name_key(target) == "label" else None
        return tuple(name for name in names if ("all" in wanted or key(name) in keys) and key(name) != repeated)
