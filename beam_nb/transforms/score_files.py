"""Pipeline 2 on files: classify with the model as a side input, then combine the scores or keep the predictions."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter, TaggedOutput
from apache_beam.utils.shared import Shared

from beam_nb.metrics.evaluation import Evaluation
from beam_nb.model.model import Model
from beam_nb.model.unseen import UnseenValues
from beam_nb.passes.evaluate import check_evaluation, evaluate_blocks, predict_blocks, unknown_labels
from beam_nb.sources.files.audit import Ledger, Listing, Receipt, audit
from beam_nb.sources.files.source import FileSource
from beam_nb.transforms.combine import EvaluationCombineFn
from beam_nb.transforms.outcome import outcome_of
from beam_nb.transforms.tasks import Tasks
from beam_nb.write.output import Output


def _model(shared: Shared, models: Iterable[Model]) -> Model:
    """An iterable side input is fetched only when read, so reading it here fetches it once for each process."""
    return shared.acquire(lambda: next(iter(models)))


def _evaluate(task: Any, source: FileSource, shared: Shared, models: Iterable[Model]) -> Iterator[Any]:
    receipts, evaluation = evaluate_blocks(source, task, _model(shared, models))
    yield from (TaggedOutput("receipts", receipt) for receipt in receipts)
    yield evaluation


def _predict(
    task: Any, source: FileSource, output: Output, folder: str, shared: Shared, models: Iterable[Model]
) -> list[Receipt]:
    return predict_blocks(source, task, _model(shared, models), output, folder)


def _warnings(receipts: Iterable[Receipt], models: Iterable[Model]) -> dict[str, Any]:
    unseen = UnseenValues.total([receipt.unseen for receipt in receipts if receipt.unseen])
    return {"warnings": [warning.to_json() for warning in unseen.warnings(next(iter(models)))] if unseen.cells else []}


def _evaluated(
    evaluation: Evaluation,
    source: FileSource,
    listings: Iterable[Listing],
    receipts: Iterable[Receipt],
    models: Iterable[Model],
) -> dict[str, Any]:
    def finish() -> tuple[Ledger, dict[str, Any]]:
        ledger = audit(listings, receipts)
        check_evaluation(evaluation, ledger, source)
        result = evaluation.located(ledger.first_lines).to_json(source.detail)
        if not source.split:
            result |= _warnings(receipts, models)
            result["warnings"] += [w.to_json() for w in unknown_labels(evaluation, source.schema.named("target"))]
        return ledger, result

    return outcome_of(finish)


def _predicted(
    _: Any, listings: Iterable[Listing], receipts: Iterable[Receipt], models: Iterable[Model]
) -> dict[str, Any]:
    return outcome_of(lambda: (audit(listings, receipts), _warnings(receipts, models)))


class EvaluateFiles(beam.PTransform):
    """From a PCollection of one model to the outcome."""

    def __init__(self, source: FileSource) -> None:
        super().__init__()
        self._source = source

    def expand(self, model: beam.PCollection) -> beam.PCollection:
        tasks, listing = model.pipeline | Tasks(self._source)
        classify = beam.FlatMap(_evaluate, self._source, Shared(), AsIter(model)).with_outputs(
            "receipts", main="scores"
        )
        scored = tasks | "Parse and classify" >> classify
        total = scored.scores | "Combine scores" >> beam.CombineGlobally(EvaluationCombineFn())
        return total | "Audit" >> beam.Map(
            _evaluated, self._source, AsIter(listing), AsIter(scored.receipts), AsIter(model)
        )


class PredictFiles(beam.PTransform):
    """From a PCollection of one model to the outcome, leaving each block's predictions in `folder`."""

    def __init__(self, source: FileSource, output: Output, folder: str) -> None:
        super().__init__()
        self._source, self._output, self._folder = source, output, folder

    def expand(self, model: beam.PCollection) -> beam.PCollection:
        tasks, listing = model.pipeline | Tasks(self._source)
        classify = beam.FlatMap(_predict, self._source, self._output, self._folder, Shared(), AsIter(model))
        receipts = tasks | "Parse and classify" >> classify
        return (
            model.pipeline
            | "Once" >> beam.Impulse()
            | "Audit" >> beam.Map(_predicted, AsIter(listing), AsIter(receipts), AsIter(model))
        )
