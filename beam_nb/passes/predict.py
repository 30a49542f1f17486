"""The prediction pass: each block's predictions become a file in a folder, for the launcher to put in order."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from beam_nb.lifecycle.unseen import UnseenCounter, UnseenValues
from beam_nb.model.model import Model
from beam_nb.passes.evaluate import prepare_model
from beam_nb.passes.protocol import Result
from beam_nb.schema import Schema
from beam_nb.sources.files.audit import Ledger, Receipt
from beam_nb.sources.files.part_files import PartFile
from beam_nb.sources.files.scan import Consumer, Used
from beam_nb.write.answering import Answerer
from beam_nb.write.output import Output
from beam_nb.write.sinks import writing


class _Writing:
    def __init__(self, model: Model, output: Output, folder: str) -> None:
        self._model = model
        self._output = output
        self._folder = folder
        self._unseen: list[UnseenValues] = []

    def consumer(self) -> Consumer:
        answerer = Answerer(self._model.additive, self._output)
        counter = UnseenCounter(self._model.additive)
        self._unseen.append(unseen := UnseenValues())

        def consume(batches: Iterator[Used], receipt: Receipt) -> None:
            with (
                PartFile(self._folder, receipt.key) as part,
                writing(answerer.predictions, part.file, whole=self._output.parts) as sink,
            ):
                for batch, used, _ in batches:
                    counter.count(batch, used, unseen)
                    for columns in answerer.answers(batch, used):
                        sink.write(columns)

        return consume

    def sums(self) -> Iterable[tuple[str, Any]]:
        yield "unseen", UnseenValues.total(self._unseen)


@dataclass(frozen=True)
class PredictPass:
    """Writes what `output` asks for into `folder`."""

    output: Output
    folder: str
    purpose: str = "predict"

    def start(self, schema: Schema, model: Model, threads: int) -> _Writing:
        prepare_model(model, schema)
        return _Writing(model, self.output, self.folder)

    def finish(self, sums: Mapping[str, Any], ledger: Ledger, schema: Schema, model: Model) -> Result:
        return Result({}, warnings=sums["unseen"].warnings(model) if "unseen" in sums else [])
