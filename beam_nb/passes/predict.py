"""The prediction pass: writes each block's predictions to a part file, which the launcher then joins in order."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from beam_nb.export.predictions.answering import Answerer
from beam_nb.export.predictions.output import Output
from beam_nb.export.predictions.sinks import writing
from beam_nb.judge.drift.counter import WARNING_STRIDE, CellCounter
from beam_nb.judge.drift.sums import CellSums
from beam_nb.judge.drift.warning import cell_warnings
from beam_nb.lifecycle.state import ModelState
from beam_nb.passes.evaluate import prepare_model
from beam_nb.passes.protocol import Result
from beam_nb.read.files.audit import Ledger, Receipt
from beam_nb.read.files.part_files import PartFile
from beam_nb.read.files.scan import Consumer, UsedBatch
from beam_nb.schema import Schema


class _PredictionAccumulator:
    """Writes the part files of one task. All that it sums is the cells of its rows, for the warnings."""

    def __init__(self, model: ModelState, output: Output, folder: str) -> None:
        self._model = model
        self._output = output
        self._folder = folder
        self._baseline = model.drift_baseline
        self._cells_by_thread: list[CellSums] = []

    def consumer(self) -> Consumer:
        answerer = Answerer(self._model.additive, self._output)
        counter = CellCounter(self._baseline, WARNING_STRIDE)
        cells = CellSums.zeros(self._baseline.layout)
        self._cells_by_thread.append(cells)

        def consume(batches: Iterator[UsedBatch], receipt: Receipt) -> None:
            counter.restart()
            with (
                PartFile(self._folder, receipt.key) as part,
                writing(answerer.predictions, part.file, whole=self._output.parts) as sink,
            ):
                for batch, used, _ in batches:
                    counter.add(batch, used, cells)
                    for columns in answerer.answers(batch, used):
                        sink.write(columns)

        return consume

    def sums(self) -> Iterable[tuple[str, Any]]:
        if self._cells_by_thread:
            yield "cells", CellSums.total(self._cells_by_thread)


@dataclass(frozen=True)
class PredictPass:
    """Classifies rows, and writes the columns that `output` asks for into part files in `folder`."""

    output: Output
    folder: str
    purpose: str = "predict"

    def start(self, schema: Schema, model: ModelState, threads: int) -> _PredictionAccumulator:
        prepare_model(model, schema)
        return _PredictionAccumulator(model, self.output, self.folder)

    def finish(self, sums: Mapping[str, Any], ledger: Ledger, schema: Schema, model: ModelState) -> Result:
        return Result({}, warnings=cell_warnings(model.drift_baseline, sums["cells"]) if "cells" in sums else [])
