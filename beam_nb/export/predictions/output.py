"""The settings that say which columns `predict` writes, and in which format."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from beam_nb.errors import InputError, quoted, quoted_list
from beam_nb.schema import NameKeys, Schema, name_key
from beam_nb.score.decision import Decision
from beam_nb.score.focus import focus_of


@dataclass(frozen=True)
class Output:
    """The format and the columns of a file of predictions."""

    format: str = "csv"  # or jsonl, parquet or xlsx
    proba: bool = False  # whether to write every class's probability
    joint: bool = False  # whether to write every class's joint log-likelihood
    keep: tuple[str, ...] = ()  # the input's columns to copy, under the input's names for them
    labelled: bool = False  # whether the input has the target column
    explain: int = 0  # how many features to list in an explanation
    top: int = 0  # how many of the likeliest labels to list
    decision: Decision = Decision()  # noqa: RUF009
    # Of two classes, the one whose probability is always written and which the explanations' signs refer to.
    focus: str | None = None
    several_labels: bool = False  # whether a row may have several labels
    numbers: frozenset[str] = frozenset()  # the name keys of the kept columns whose text a workbook shows as numbers
    units: tuple[str, ...] = ()  # the units that may stand beside those numbers
    parts: bool = False  # whether each block's predictions are a complete file by themselves

    @property
    def for_people(self) -> bool:
        """Whether lists and explanations are written as words. The other formats hold them as lists and records."""
        return self.format in ("csv", "xlsx")

    def of(self, schema: Schema, class_counts: Mapping[str, int], decision: Decision) -> "Output":
        """Return these settings, completed with those that depend on the model."""
        has_focus = self.for_people and not schema.several_labels
        focus = focus_of(class_counts, decision) if has_focus else None
        return replace(self, decision=decision, several_labels=schema.several_labels, focus=focus)

    @staticmethod
    def kept(requested: tuple[str, ...], input_names: tuple[str, ...], schema: Schema) -> tuple[str, ...]:
        """Return the columns to copy, in the input's order: the id columns, and those that --keep requested."""
        key = NameKeys(input_names)
        input_keys = set(map(key, input_names))
        for name in requested:
            if key(name) not in input_keys and name != "all":
                raise InputError(
                    f"--keep: there is no column {quoted(name)}. The columns are {quoted_list(input_names, 20)}."
                )
        kept_keys = input_keys if "all" in requested else set(map(key, requested))
        kept_keys |= {key(column.name) for column in schema.columns if column.kind == "id"}
        target = schema.name_of_role("target") or ""
        if name_key(target) == "label":  # the output's own column of that name already holds it
            kept_keys.discard(key(target))
        return tuple(name for name in input_names if key(name) in kept_keys)
