"""Pipeline 1 on files: parse and sum, CombinePerKey by class, audit, and the model as a side output."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter, TaggedOutput

from beam_nb.model.settings import Settings
from beam_nb.read.receipts import Ledger, Listing, Receipt, audit
from beam_nb.stats.statistics import Statistics
from beam_nb.transforms.combine import CLASS_STATISTICS, CombineByClass
from beam_nb.transforms.outcome import outcome_of
from beam_nb.transforms.tasks import Tasks
from beam_nb.work.inputs import Input
from beam_nb.work.summing import audited_model, sum_blocks


def _sum(task: Any, source: Input) -> Iterator[Any]:
    receipts, statistics = sum_blocks(source, task)
    yield from (TaggedOutput("receipts", receipt) for receipt in receipts)
    yield from statistics


def _assemble(
    _: Any,
    source: Input,
    settings: Settings,
    listings: Iterable[Listing],
    receipts: Iterable[Receipt],
    classes: Iterable[tuple[str, Statistics]],
) -> Iterator[Any]:
    models = []

    def finish() -> tuple[Ledger, dict[str, Any]]:
        ledger = audit(listings, receipts)
        models.append(audited_model(classes, ledger, source.schema, settings))
        return ledger, models[0].summary()

    yield outcome_of(finish)
    yield from (TaggedOutput("model", model) for model in models)


class TrainFiles(beam.PTransform):
    """Gives `.outcome`, and unless that is a failure, `.model`."""

    def __init__(self, source: Input, settings: Settings) -> None:
        super().__init__()
        self._source, self._settings = source, settings

    def expand(self, start: Any) -> Any:
        tasks, listing = start | Tasks(self._source)
        summed = tasks | "Parse and sum" >> beam.FlatMap(_sum, self._source).with_outputs("receipts", main="statistics")
        summed.statistics.element_type = CLASS_STATISTICS
        classes = summed.statistics | CombineByClass(self._source.fanout)
        sides = AsIter(listing), AsIter(summed.receipts), AsIter(classes)
        assemble = beam.FlatMap(_assemble, self._source, self._settings, *sides).with_outputs("model", main="outcome")
        return start | "Once" >> beam.Impulse() | "Audit and assemble" >> assemble
