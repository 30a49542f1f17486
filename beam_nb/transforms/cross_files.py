"""The second pass of cross-validation, with the statistics by fold as a side input."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter, TaggedOutput
from apache_beam.utils.shared import Shared

from beam_nb.model.model import Model
from beam_nb.passes.cross_validate import FoldModels, Plan, Trial, conclusion, cross_blocks, winning_model
from beam_nb.sources.files.audit import Ledger, Listing, Receipt, audit
from beam_nb.sources.files.source import FileSource
from beam_nb.transforms.outcome import outcome_of
from beam_nb.transforms.tasks import Tasks


def _cross(task: Any, source: FileSource, plan: Plan, shared: Shared, summed: Iterable[Model]) -> Iterator[Any]:
    models = shared.acquire(lambda: FoldModels(next(iter(summed)).totals, plan, source.threads))
    receipts, trials = cross_blocks(source, task, models)
    yield from (TaggedOutput("receipts", receipt) for receipt in receipts)
    yield trials


def _add_trials(parts: Iterable[Any]) -> Any:
    return [Trial.total(same) for same in zip(*filter(None, parts), strict=True)]


def _conclude(
    trials: Any, plan: Plan, listings: Iterable[Listing], receipts: Iterable[Receipt], summed: Iterable[Model]
) -> Iterator[Any]:
    models = []

    def finish() -> tuple[Ledger, dict[str, Any]]:
        winner, result = conclusion(trials, ledger := audit(listings, receipts), plan)
        if plan.calibrate or plan.detail:
            models.append(winning_model(next(iter(summed)), plan, winner))
        return ledger, result

    yield outcome_of(finish)
    yield from (TaggedOutput("model", model) for model in models)


class CrossFiles(beam.PTransform):
    """Gives `.outcome`, and if the plan is to calibrate or to report, the winner as `.model`."""

    def __init__(self, source: FileSource, plan: Plan) -> None:
        super().__init__()
        self._source, self._plan = source, plan

    def expand(self, summed: beam.PCollection) -> Any:
        tasks, listing = summed.pipeline | Tasks(self._source)
        cross = beam.FlatMap(_cross, self._source, self._plan, Shared(), AsIter(summed))
        scored = tasks | "Parse and classify" >> cross.with_outputs("receipts", main="trials")
        total = scored.trials | "Combine scores" >> beam.CombineGlobally(_add_trials)
        conclude = beam.FlatMap(_conclude, self._plan, AsIter(listing), AsIter(scored.receipts), AsIter(summed))
        made = total | "Audit and conclude" >> conclude.with_outputs("model", main="outcome")
        made.model.element_type = Model
        return made
