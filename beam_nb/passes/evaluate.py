"""Pass two: a task's blocks to an evaluation, or to parts that hold predictions."""

from collections.abc import Iterator, Sequence

from beam_nb.errors import InputError, InputWarning, RunError, counted, quoted_list
from beam_nb.metrics.evaluation import Evaluation
from beam_nb.metrics.evaluator import Evaluator
from beam_nb.model.model import Model, check_case
from beam_nb.model.unseen import UnseenCounter, UnseenValues
from beam_nb.report.charts import charted
from beam_nb.sources.files.audit import Ledger, Receipt, lost, no_usable_rows
from beam_nb.sources.files.blocks import Block
from beam_nb.sources.files.part_files import PartFile
from beam_nb.sources.files.scan import Consumer, Used, scan
from beam_nb.sources.files.source import FileSource
from beam_nb.write.output import Output


def _prepare(model: Model, source: FileSource) -> None:
    if model.schema.features != source.schema.features:
        raise RunError("The model file was replaced while the job was starting. Run it again.")
    model.session()  # builds the tables once, before the threads ask for them


def evaluate_blocks(source: FileSource, blocks: Sequence[Block], model: Model) -> tuple[list[Receipt], Evaluation]:
    _prepare(model, source)
    evaluators = []

    def new_consumer() -> Consumer:
        curves = charted(model.class_counts) if source.detail else None
        evaluators.append(evaluator := Evaluator(model.totals.labels, source.schema.case == "fold", curves))
        session, unseen = model.session(), UnseenCounter(model)

        def consume(batches: Iterator[Used], receipt: Receipt) -> None:
            receipt.unseen = UnseenValues()
            for batch, used, locate in batches:
                assert batch.labels is not None
                unseen.count(batch, used, receipt.unseen)
                for rows, best, probabilities, ranks, _ in session.scores(batch, used):
                    scores = ranks if model.settings.temperature == 1 else ranks / model.settings.temperature
                    evaluator.add(batch.label_names, batch.labels[rows], best, probabilities, scores)
                    evaluator.note_mistakes(rows, locate)

        return consume

    receipts = scan(source, blocks, new_consumer)
    return receipts, Evaluation.total([evaluator.evaluation() for evaluator in evaluators])


def check_evaluation(evaluation: Evaluation, ledger: Ledger, source: FileSource) -> None:
    if evaluation.rows != ledger.rows["used"]:
        raise lost(f"{evaluation.rows:,} rows were scored of the {ledger.rows['used']:,} that were read")
    if not evaluation.rows:
        raise no_usable_rows(ledger.rows)
    found = sorted(evaluation.support())
    check_case([*evaluation.labels, *found], source.schema.case)
    if set(found).isdisjoint(evaluation.labels) and not source.split:
        raise InputError(
            f"The model knows none of the labels in {quoted_list(source.patterns)}.\n"
            f"  the file has:  {quoted_list(found)}\n  the model has: {quoted_list(evaluation.labels)}\n"
            "Map one spelling to the other with --relabel OLD=NEW."
        )


def unknown_labels(evaluation: Evaluation, target: str | None) -> list[InputWarning]:
    """Warn of rows that the model cannot get right, since it lacks their class."""
    unknown = {label: rows for label, rows in evaluation.support().most_common() if label not in evaluation.labels}
    message = (
        f"The model has no class {quoted_list(unknown, 3)}, so it is wrong on {counted(sum(unknown.values()), 'row')}. "
        "If that is another spelling of a class, give --relabel OLD=NEW."
    )
    return [InputWarning(message, target)] if unknown else []


def predict_blocks(
    source: FileSource, blocks: Sequence[Block], model: Model, output: Output, folder: str
) -> list[Receipt]:
    # Here, because Arrow's compute module takes a tenth of a second to import.
    from beam_nb.passes.predict import Answerer
    from beam_nb.write.sinks import sink_for

    _prepare(model, source)

    def new_consumer() -> Consumer:
        answerer, unseen = Answerer(model, output), UnseenCounter(model)

        def consume(batches: Iterator[Used], receipt: Receipt) -> None:
            with PartFile(folder, receipt.key) as part:
                sink = sink_for(answerer.predictions, part.file, header=output.parts)
                receipt.unseen = UnseenValues()
                for batch, used, _ in batches:
                    unseen.count(batch, used, receipt.unseen)
                    for columns in answerer.answers(batch, used):
                        sink.write(columns)
                sink.close()

        return consume

    return scan(source, blocks, new_consumer)
