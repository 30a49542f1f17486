"""Pipeline 1 on files: parse and sum, CombinePerKey by class, audit, and the model as a side output."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter, TaggedOutput

from beam_nb.model.model import Model
from beam_nb.passes.count import audited_totals, sum_blocks
from beam_nb.sources.files.audit import Ledger, Listing, Receipt, audit
from beam_nb.sources.files.source import FileSource
from beam_nb.stats.statistics import Statistics
from beam_nb.stats.totals import Totals
from beam_nb.transforms.combine import CLASS_STATISTICS, CombineByClass
from beam_nb.transforms.outcome import outcome_of
from beam_nb.transforms.tasks import Tasks


def _sum(task: Any, source: FileSource) -> Iterator[Any]:
    receipts, statistics = sum_blocks(source, task)
    yield from (TaggedOutput("receipts", receipt) for receipt in receipts)
    yield from statistics


def _assemble(
    _: Any,
    make: Any,
    listings: Iterable[Listing],
    receipts: Iterable[Receipt],
    classes: Iterable[tuple[str, Statistics]],
) -> Iterator[Any]:
    models = []

    def finish() -> tuple[Ledger, dict[str, Any]]:
        ledger = audit(listings, receipts)
        model, result = make(audited_totals(classes, ledger), ledger)
        models.append(model)
        return ledger, result

    yield outcome_of(finish)
    yield from (TaggedOutput("model", model) for model in models)


class TrainFiles(beam.PTransform):
    """Gives `.outcome`, and unless that is a failure, `.model`. `make` gives the model and the result."""

    def __init__(self, source: FileSource, make: Callable[[Totals, Ledger], tuple[Model, dict[str, Any]]]) -> None:
        super().__init__()
        self._source, self._make = source, make

    def expand(self, start: Any) -> Any:
        tasks, listing = start | Tasks(self._source)
        summed = tasks | "Parse and sum" >> beam.FlatMap(_sum, self._source).with_outputs("receipts", main="statistics")
        summed.statistics.element_type = CLASS_STATISTICS
        classes = summed.statistics | CombineByClass(self._source.fanout)
        sides = AsIter(listing), AsIter(summed.receipts), AsIter(classes)
        assemble = beam.FlatMap(_assemble, self._make, *sides).with_outputs("model", main="outcome")
        made = start | "Once" >> beam.Impulse() | "Audit and assemble" >> assemble
        made.model.element_type = Model
        return made
