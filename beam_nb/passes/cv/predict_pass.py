"""The optional third pass of cross-validation: writes each row's prediction by the model that has not seen its fold."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from beam_nb.export.predictions.answering import Answerer
from beam_nb.export.predictions.output import Output
from beam_nb.export.predictions.predictions import Columns, Predictions
from beam_nb.export.predictions.sinks import writing
from beam_nb.passes.cv.fold_totals import FoldTotals
from beam_nb.passes.cv.models import FoldCompiler
from beam_nb.passes.cv.plan import CvPlan, FoldSums
from beam_nb.passes.protocol import Result
from beam_nb.read.features.batch import Batch
from beam_nb.read.files.audit import Ledger, Receipt
from beam_nb.read.files.part_files import PartFile
from beam_nb.read.files.scan import Consumer, UsedBatch
from beam_nb.schema import Schema
from beam_nb.score.model import AdditiveModel

# With more folds than this, models are compiled again when needed, to bound their memory.
_MAX_CACHED_FOLDS = 64


def _merge_column(parts: Sequence[Any], order: np.ndarray) -> Any:
    """Concatenate several folds' parts of one column, which are lists or Arrow arrays, and reorder the rows."""
    if isinstance(parts[0], list):
        cells = list(chain(*parts))
        return [cells[row] for row in order.tolist()]
    arrays = [part.dictionary_decode() if pa.types.is_dictionary(part.type) else part for part in parts]
    return pa.concat_arrays(arrays).take(order)


def _merge_folds(parts: Sequence[Columns], order: np.ndarray, template: Columns) -> Columns:
    """Merge the folds' predictions into the columns that `template` has.

    If a fold's model lacks a class, that fold's rows get a probability of 0 for it.
    """

    def parts_of_class(name: str, label: str) -> list[Any]:
        return [part[name].get(label, pa.array(np.zeros(len(part["prediction"])))) for part in parts]

    merged: Columns = {}
    for name, column in template.items():
        if isinstance(column, dict):  # It has one array for each class.
            merged[name] = {label: _merge_column(parts_of_class(name, label), order) for label in column}
        else:
            merged[name] = _merge_column([part[name] for part in parts], order)
    return merged


class _OutOfFoldWriter:
    """Writes one task's predictions, as a file for each block."""

    def __init__(self, plan: CvPlan, sums: FoldSums, output: Output, folder: str) -> None:
        self._plan = plan
        self._sums = sums
        self._output = output
        self._folder = folder
        self._winner = plan.candidates[plan.winner or 0]
        self._totals = FoldTotals(plan.totals_for(self._winner, sums.totals), plan.in_order)
        self._tested_folds = set(self._totals.tested_folds)
        self._model_for = lru_cache(_MAX_CACHED_FOLDS)(self._compile)

    def _compile(self, fold: str) -> AdditiveModel:
        compiler = FoldCompiler(self._plan, self._sums, self._totals, fold)
        return compiler.compile(self._winner).deciding(self._output.decision.without(compiler.absent_labels))

    def _new_answerer(self, fold: str) -> Answerer:
        model = self._model_for(fold)
        output = replace(self._output, decision=model.decision)
        if output.focus is not None and output.focus not in model.labels:
            # The model lacks the class of interest. Asking for all probabilities lets `_merge_folds` fill in its 0.
            output = replace(output, focus=None, proba=True)
        return Answerer(model, output)

    def _predict(
        self, batch: Batch, used: np.ndarray, answerer_for: Callable[[str], Answerer], template: Columns
    ) -> Columns | None:
        """Return the predictions of the tested rows in their input order, or None if there are no such rows."""
        assert batch.folds is not None
        parts: list[Columns] = []
        rows_by_fold = []
        for fold in np.unique(batch.folds[used]).tolist():
            if batch.fold_names[fold] in self._tested_folds:
                in_fold = used & (batch.folds == fold)
                parts += answerer_for(batch.fold_names[fold]).answers(batch, in_fold)
                rows_by_fold.append(np.flatnonzero(in_fold))
        if not parts:
            return None
        return _merge_folds(parts, np.argsort(np.concatenate(rows_by_fold)), template)

    def consumer(self) -> Consumer:
        answerer_for = lru_cache(_MAX_CACHED_FOLDS)(self._new_answerer)  # Threads share models, but not answerers.
        predictions = Predictions(self._output, list(self._totals.labels))

        def consume(batches: Iterator[UsedBatch], receipt: Receipt) -> None:
            with PartFile(self._folder, receipt.key) as part, writing(predictions, part.file, whole=False) as sink:
                for batch, used, _ in batches:
                    if columns := self._predict(batch, used, answerer_for, predictions.no_rows()):
                        sink.write(columns)

        return consume

    def sums(self) -> Iterable[tuple[str, Any]]:
        return ()


@dataclass(frozen=True)
class PredictFolds:
    """Writes the winner's predictions into `folder`. The rows must be read by the winner's schema."""

    plan: CvPlan
    output: Output
    folder: str
    purpose: str = "cv"

    def start(self, schema: Schema, model: FoldSums, threads: int) -> _OutOfFoldWriter:
        return _OutOfFoldWriter(self.plan, model, self.output, self.folder)

    def finish(self, sums: Mapping[str, Any], ledger: Ledger, schema: Schema, model: FoldSums) -> Result:
        return Result({})
