"""The evaluation pass: labelled rows and a model to accuracy and its kin."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from beam_nb.additive.model import AdditiveModel
from beam_nb.errors import InputError, InputWarning, RunError, counted, quoted_list
from beam_nb.features.label_sets import unsplit_labels
from beam_nb.lifecycle.counts import check_case
from beam_nb.lifecycle.history import History
from beam_nb.lifecycle.unseen import UnseenCounter, UnseenValues
from beam_nb.metrics.evaluation import Evaluation
from beam_nb.metrics.judging import Judge, judge_for
from beam_nb.metrics.label_evaluation import LabelEvaluation
from beam_nb.model.model import Model
from beam_nb.options import Options
from beam_nb.passes.protocol import Result, total_of
from beam_nb.report.charts import charted
from beam_nb.schema import Schema
from beam_nb.sources.files.audit import Ledger, Receipt, lost, no_usable_rows
from beam_nb.sources.files.scan import Consumer, Used

_TRAINED_ON = (
    "The model was trained on a file that it is tested on here, so the scores flatter it. "
    "Test on other rows, or with train --holdout 0.2 or cv."
)
_RARE_LABELS = 0.01  # among hundreds of tags, any new rows bring a few new ones


def prepare_model(model: Model, schema: Schema) -> None:
    """Check that the rows were sampled for this model, and build its tables before the threads ask for them."""
    if model.schema.features != schema.features:
        raise RunError("The model file was replaced while the job was starting. Run it again.")
    model.additive.session()


class _Scoring:
    def __init__(self, schema: Schema, model: AdditiveModel, detail: bool) -> None:
        self._model = model
        self._fold_case = schema.case == "fold"
        self._curves = charted(model.class_counts) if detail else None
        self._judges: list[Judge] = []
        self._unseen: list[UnseenValues] = []

    def consumer(self) -> Consumer:
        model = self._model
        session, counter = model.session(), UnseenCounter(model)
        self._judges.append(judge := judge_for(model.link, model.labels, self._curves, self._fold_case))
        self._unseen.append(unseen := UnseenValues())

        def consume(batches: Iterator[Used], receipt: Receipt) -> None:
            for batch, used, locate in batches:
                counter.count(batch, used, unseen)
                for scores in session.scores(batch, used):
                    judge.add(batch, scores, locate)

        return consume

    def sums(self) -> Iterable[tuple[str, Any]]:
        if self._judges:
            yield "scores", total_of([judge.evaluation() for judge in self._judges])
        yield "unseen", UnseenValues.total(self._unseen)


def _unknown_labels(evaluation: Evaluation | LabelEvaluation, target: str | None) -> list[InputWarning]:
    """Warn of rows that the model cannot get right, since it lacks their class. Refuse them if they are all."""
    support, known = evaluation.support(), set(evaluation.labels)
    unknown = {label: rows for label, rows in support.most_common() if label not in known}
    if support and len(unknown) == len(support):
        raise InputError(
            f"The model knows none of the labels of these rows.\n  the rows have: {quoted_list(sorted(support))}\n"
            f"  the model has: {quoted_list(evaluation.labels)}\nMap one spelling to the other with --relabel OLD=NEW."
        )
    if isinstance(evaluation, LabelEvaluation) and sum(unknown.values()) < _RARE_LABELS * support.total():
        return []
    if isinstance(evaluation, LabelEvaluation) and (unsplit := unsplit_labels(unknown, known)):
        return [InputWarning(unsplit, target)]
    message = (
        f"The model has no class {quoted_list(unknown, 3)}, so it is wrong on {counted(sum(unknown.values()), 'row')}. "
        "If that is another spelling of a class, give --relabel OLD=NEW."
    )
    return [InputWarning(message, target)] if unknown else []


@dataclass(frozen=True)
class EvaluatePass:
    """Scores a model. `detail` gathers the curves and mistakes of a report."""

    deciding: Options  # whose costs and threshold replace the model's
    detail: bool = False
    held_out: bool = False  # the rows come from the training input, so what is new in them is no mistake
    purpose: str = "evaluate"

    def start(self, schema: Schema, model: Model, threads: int) -> _Scoring:
        prepare_model(model, schema)
        return _Scoring(schema, model.additive.deciding(model.settings.decision.updated(self.deciding)), self.detail)

    def finish(self, sums: Mapping[str, Any], ledger: Ledger, schema: Schema, model: Model) -> Result:
        evaluation = sums.get("scores", Evaluation())
        if evaluation.rows != ledger.rows["used"]:
            raise lost(f"{evaluation.rows:,} rows were scored of the {ledger.rows['used']:,} that were read")
        if not evaluation.rows:
            raise no_usable_rows(ledger.rows, schema.named("target"))
        check_case([*evaluation.labels, *sorted(evaluation.support())], schema.case)
        report = evaluation.located(ledger.first_lines).to_json(self.detail)
        report |= evaluation.priced(
            model.with_decision(model.settings.decision.updated(self.deciding)).settings.decision.to_json()
        )
        if self.held_out:
            return Result(report)
        warnings = sums["unseen"].warnings(model) if "unseen" in sums else []
        if model.history.overlaps(History(ledger.files)):
            warnings.append(InputWarning(_TRAINED_ON))
        return Result(report, warnings=[*warnings, *_unknown_labels(evaluation, schema.named("target"))])
