"""Writes each row's prediction by the model that has not seen its fold."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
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
from beam_nb.learn.folds import FoldTotals
from beam_nb.learn.text_variants import by_itself
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.lifecycle.state import ModelState
from beam_nb.passes.cross_validate import FoldSums
from beam_nb.passes.folds import Plan
from beam_nb.passes.protocol import Result
from beam_nb.read.features.batch import Batch
from beam_nb.read.files.audit import Ledger, Receipt
from beam_nb.read.files.part_files import PartFile
from beam_nb.read.files.scan import Consumer, Used
from beam_nb.schema import Schema
from beam_nb.score.model import AdditiveModel

_FOLDS_AT_ONCE = 64  # whose models are kept


def _in_order(parts: Sequence[Any], order: np.ndarray) -> Any:
    """Join one column of several folds."""
    if isinstance(parts[0], list):
        cells = list(chain(*parts))
        return [cells[row] for row in order.tolist()]
    return pa.concat_arrays(
        [part.dictionary_decode() if pa.types.is_dictionary(part.type) else part for part in parts]
    ).take(order)


def _joined(parts: Sequence[Columns], order: np.ndarray, shape: Columns) -> Columns:
    """Return the columns that `shape` has. A class that a fold's model lacks has a probability of 0 there."""

    def of_class(name: str, label: str) -> list[Any]:
        return [part[name].get(label, pa.array(np.zeros(len(part["prediction"])))) for part in parts]

    return {
        name: {label: _in_order(of_class(name, label), order) for label in column}
        if isinstance(column, dict)
        else _in_order([part[name] for part in parts], order)
        for name, column in shape.items()
    }


class _Writing:
    def __init__(self, the_pass: "PredictFolds", sums: FoldSums) -> None:
        self._pass, self._sums = the_pass, sums
        self._totals = FoldTotals(sums.totals, the_pass.plan.in_order)
        self._model_without = lru_cache(_FOLDS_AT_ONCE)(self._compiled)

    def _compiled(self, fold: str) -> AdditiveModel:
        plan = self._pass.plan
        winner = plan.candidates[plan.winner or 0]
        schema, totals = by_itself(plan.schema, plan.wide, self._totals.without(fold), winner)
        settings = replace(winner.settings, decision=self._pass.output.decision).without(
            set(self._totals.labels) - set(totals.labels)
        )
        fit = self._sums.fits[fold][winner.boosted] if winner.fitted else None
        return ModelState(CountedRows(schema, totals, self._sums.rows, self._sums.history), settings, fit).additive

    def consumer(self) -> Consumer:
        output, labels, tested = self._pass.output, list(self._totals.labels), set(self._totals.tested)

        @lru_cache(_FOLDS_AT_ONCE)
        def answerer(fold: str) -> Answerer:
            model = self._model_without(fold)
            focus = output.focus if output.focus in model.labels else None
            return Answerer(
                model,
                replace(output, decision=model.decision, focus=focus, proba=output.proba or focus != output.focus),
            )

        def answers(batch: Batch, used: np.ndarray) -> Iterator[Columns]:
            assert batch.folds is not None
            folds = [fold for fold in np.unique(batch.folds[used]).tolist() if batch.fold_names[fold] in tested]
            marks = [used & (batch.folds == fold) for fold in folds]
            parts = [
                columns
                for fold, wanted in zip(folds, marks, strict=True)
                for columns in answerer(batch.fold_names[fold]).answers(batch, wanted)
            ]
            if parts:
                order = np.argsort(np.concatenate(list(map(np.flatnonzero, marks))))
                yield _joined(parts, order, predictions.no_rows())

        predictions = Predictions(output, labels)

        def consume(batches: Iterator[Used], receipt: Receipt) -> None:
            with PartFile(self._pass.folder, receipt.key) as part, writing(predictions, part.file, whole=False) as sink:
                for batch, used, _ in batches:
                    for columns in answers(batch, used):
                        sink.write(columns)

        return consume

    def sums(self) -> Iterable[tuple[str, Any]]:
        return ()


@dataclass(frozen=True)
class PredictFolds:
    """Writes what `output` asks for into `folder`, by the plan's winner. The rows are read by the winner's schema."""

    plan: Plan
    output: Output
    folder: str
    purpose: str = "cv"

    def start(self, schema: Schema, model: FoldSums, threads: int) -> _Writing:
        return _Writing(self, model)

    def finish(self, sums: Mapping[str, Any], ledger: Ledger, schema: Schema, model: FoldSums) -> Result:
        return Result({})
