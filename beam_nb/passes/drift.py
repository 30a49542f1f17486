"""The drift pass: compares new rows, which need no labels, with those that a model was trained on.

The counting and the tests are in judge/drift/.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_nb.errors import InputError, InputWarning
from beam_nb.judge.drift.baseline import DriftBaseline
from beam_nb.judge.drift.columns import AlarmRule, compare_columns
from beam_nb.judge.drift.counter import DRIFT_STRIDE, WARNING_STRIDE, CellCounter
from beam_nb.judge.drift.labels import ScoreCounter, ScoreSums, compare_labels
from beam_nb.judge.drift.sums import CellSums
from beam_nb.judge.drift.warning import cell_warnings, describe_labels
from beam_nb.lifecycle.state import ModelState
from beam_nb.passes.evaluate import prepare_model
from beam_nb.passes.protocol import Result, SumsByName
from beam_nb.read.features.batch import Batch
from beam_nb.read.files.audit import Ledger, Receipt, lost_work_error
from beam_nb.read.files.scan import Consumer, UsedBatch
from beam_nb.schema import Schema

# The keys of the sums. In an update, the other keys are labels, which are trimmed and so cannot collide with these.
CELLS = " cells"
SCORES = " scores"
_MIN_LARGE_BYTES = 128 << 20


def is_large_input(n_bytes: int | None) -> bool:
    """Tell whether an input is so large that a sample of its rows will do. One of unknown size counts as large."""
    return n_bytes is None or n_bytes >= _MIN_LARGE_BYTES


class DriftCounter:
    """Sums the cells and the scores of one thread's rows. By default it inspects as few rows as a warning needs."""

    def __init__(
        self, baseline: DriftBaseline, stride: float = WARNING_STRIDE, finds_all_repeats: bool = False
    ) -> None:
        self._cell_counter = CellCounter(baseline, stride, finds_all_repeats)
        self._score_counter = ScoreCounter(baseline)
        self.sums = SumsByName(
            {CELLS: CellSums.zeros(baseline.layout), SCORES: ScoreSums.zeros(len(baseline.model.labels))}
        )

    def add(self, batch: Batch, used: np.ndarray) -> None:
        inspected = self._cell_counter.add(batch, used, self.sums[CELLS])
        self._score_counter.add(batch, inspected, self.sums[SCORES])

    def watch(self, batches: Iterator[UsedBatch]) -> Iterator[UsedBatch]:
        """Add the batches of one block, and pass them on."""
        self._cell_counter.restart()
        for batch, used, locate in batches:
            self.add(batch, used)
            yield UsedBatch(batch, used, locate)

    def consume(self, batches: Iterator[UsedBatch], receipt: Receipt) -> None:
        for _ in self.watch(batches):
            pass


def update_warnings(model: ModelState, sums: Mapping[str, Any]) -> list[InputWarning]:
    """Warn of what has drifted in the rows that are to be added to a model, given the sums of a DriftCounter."""
    warnings = cell_warnings(model.drift_baseline, sums[CELLS])
    labels = compare_labels(model.drift_baseline, sums[SCORES], sums[CELLS], has_broken_column=bool(warnings))
    # New classes are what an update is for, and a model of one class has no expectations to speak of.
    is_mostly_new = 2 * sums[SCORES].unknown_labels.total() >= sums[SCORES].n_labelled
    if labels["drifted"] and len(model.labels) > 1 and not is_mostly_new:
        warnings.append(InputWarning(describe_labels(labels), model.schema.name_of_role("target")))
    return warnings


class _DriftAccumulator:
    """Gives each thread of a task its own counter, and adds up their sums."""

    def __init__(self, baseline: DriftBaseline, stride: float) -> None:
        self._baseline = baseline
        self._stride = stride
        self._counters: list[DriftCounter] = []

    def consumer(self) -> Consumer:
        counter = DriftCounter(self._baseline, self._stride, finds_all_repeats=True)
        self._counters.append(counter)
        return counter.consume

    def sums(self) -> Iterable[tuple[str, Any]]:
        return SumsByName.total([counter.sums for counter in self._counters]).items()


@dataclass(frozen=True)
class DriftPass:
    """Compares rows with those that a model was trained on, and gives the dict of `drift --json`."""

    rule: AlarmRule = AlarmRule()  # noqa: RUF009
    is_large: bool = False  # See is_large_input.
    detail: bool = False  # adds the charts of a report
    purpose: str = "predict"

    def start(self, schema: Schema, model: ModelState, threads: int) -> _DriftAccumulator:
        prepare_model(model, schema)
        return _DriftAccumulator(model.drift_baseline, DRIFT_STRIDE if self.is_large else 1)

    def finish(self, sums: Mapping[str, Any], ledger: Ledger, schema: Schema, model: ModelState) -> Result:
        n_rows = ledger.rows["used"]
        if not n_rows:
            raise InputError("There are no rows to compare with the model's. Check that the input is complete.")
        if CELLS not in sums or sums[CELLS].n_rows != n_rows:
            raise lost_work_error(f"the rows compared are not the {n_rows:,} that were read")
        baseline = model.drift_baseline
        scores: ScoreSums = sums[SCORES]
        columns = compare_columns(baseline, sums[CELLS], self.rule, with_charts=self.detail)
        report = {
            "rows": n_rows,
            "drifted": any(column["drifted"] for column in columns),
            "columns": columns,
            "expected": dict(zip(model.labels, (scores.probabilities / scores.n_rows).tolist(), strict=True)),
            "expected_in_training": dict(zip(model.labels, baseline.class_shares.tolist(), strict=True)),
            "expected_accuracy": scores.expected_correct / scores.n_rows,
            "several_labels": schema.several_labels,
        }
        if scores.n_labelled and not self.rule.ignores_labels(schema):
            labels = compare_labels(baseline, scores, sums[CELLS], has_broken_column=bool(report["drifted"]))
            report["labels"] = labels | {"problem": describe_labels(labels) if labels["drifted"] else None}
            report["drifted"] = report["drifted"] or labels["drifted"]
        return Result(report)
