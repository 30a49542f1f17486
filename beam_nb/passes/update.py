"""The pass of an update: counts the rows that are to be added to a model, and warns if they have drifted."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from beam_nb.learn.settings import Settings
from beam_nb.lifecycle.state import ModelState
from beam_nb.passes.count import ClassCounter, CountPass
from beam_nb.passes.drift import CELLS, SCORES, DriftCounter, update_warnings
from beam_nb.passes.protocol import Result, SumsByName
from beam_nb.read.files.audit import Ledger
from beam_nb.read.files.scan import Consumer
from beam_nb.schema import Schema


class _UpdateAccumulator:
    """Gives each batch to a drift counter, on its way to being summed by class."""

    def __init__(self, class_counter: ClassCounter, model: ModelState) -> None:
        self._class_counter = class_counter
        self._baseline = model.drift_baseline
        self._drift_counters: list[DriftCounter] = []

    def consumer(self) -> Consumer:
        count = self._class_counter.consumer()
        drift_counter = DriftCounter(self._baseline)
        self._drift_counters.append(drift_counter)
        return lambda batches, receipt: count(drift_counter.watch(batches), receipt)

    def sums(self) -> Iterator[tuple[str, Any]]:
        yield from self._class_counter.sums()
        yield from SumsByName.total([counter.sums for counter in self._drift_counters]).items()


@dataclass(frozen=True)
class UpdatePass:
    """Counts the rows into a CountsHandover. The side input is the model as it was when the update began."""

    purpose: str = "train"

    def start(self, schema: Schema, model: ModelState, threads: int) -> _UpdateAccumulator:
        model.additive.session()  # This builds the tables before the threads ask for them.
        return _UpdateAccumulator(ClassCounter(schema, threads), model)

    def finish(self, sums: Mapping[str, Any], ledger: Ledger, schema: Schema, model: ModelState) -> Result:
        class_sums = {name: part for name, part in sums.items() if name not in (CELLS, SCORES)}
        counted = CountPass(Settings(), counts_only=True).finish(class_sums, ledger, schema, None)
        return counted._replace(warnings=update_warnings(model, sums))
