"""The two passes of cross-validation: sum each class of each fold, then score each row by the other folds."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from beam_nb import limits
from beam_nb.errors import InputError
from beam_nb.model.folds import FoldTotals
from beam_nb.model.history import History
from beam_nb.model.model import Model
from beam_nb.model.tuning import Candidate, by_itself
from beam_nb.passes.count import ClassCounter, audited_totals
from beam_nb.passes.folds import FoldModels, Plan, Trial, TrialScorer
from beam_nb.passes.protocol import Handover, Result
from beam_nb.report.doubts import doubts_about
from beam_nb.schema import Schema
from beam_nb.sources.files.audit import Ledger, Receipt, lost, row_counts
from beam_nb.sources.files.scan import Consumer, Used
from beam_nb.stats.statistics import Statistics
from beam_nb.stats.totals import Totals


@dataclass(eq=False)
class FoldSums(Handover):
    """What the first pass hands to the second."""

    totals: Totals  # by class and fold
    rows: dict[str, int]
    history: History
    models: FoldModels | None = field(default=None, repr=False)  # built once in each process


@dataclass(frozen=True)
class CountFolds:
    """Sums each class of each fold, and refuses what the second pass could not do."""

    plan: Plan
    least_rows: int
    purpose: str = "cv"

    def start(self, schema: Schema, model: None, threads: int) -> ClassCounter:
        return ClassCounter(schema, threads)

    def finish(self, sums: Mapping[str, Statistics], ledger: Ledger, schema: Schema, model: None) -> Result:
        plan = self.plan
        summed = audited_totals(sums, ledger, schema)
        totals = FoldTotals(summed)
        if len(totals.folds) < 2 or totals.rows < self.least_rows:
            raise InputError(
                "Cross-validation needs two folds or more, and a row for each. Check --folds or --fold-column."
            )
        whole = totals.without(None)
        of_all_rows = Model(plan.schema, whole, plan.candidates[0].settings, {}, History())
        ways = len({(candidate.ngrams, candidate.binary) for candidate in plan.candidates})
        needed = 16 * (len(whole.entries) + len(whole.terms)) * len(totals.folds) * len(plan.groups()) // ways
        if needed > limits.FOLD_MODELS_BYTES:
            raise InputError(
                f"The models of all the folds would take {needed / 2**30:.0f} GB, and the limit is "
                f"{limits.FOLD_MODELS_BYTES >> 30} GB. Use fewer folds, or a sample of the rows; "
                "with --tune, set some of --alpha, --family, --ngrams and --binary."
            )
        return Result({}, FoldSums(summed, row_counts(ledger.rows), History(ledger.files)), doubts_about(of_all_rows))


class _Trying:
    def __init__(self, models: FoldModels) -> None:
        self._models = models
        self._scorers: list[TrialScorer] = []

    def consumer(self) -> Consumer:
        self._scorers.append(scorer := TrialScorer(self._models))

        def consume(batches: Iterator[Used], receipt: Receipt) -> None:
            scorer.start_block()
            for batch, used, locate in batches:
                scorer.add(batch, used, locate)

        return consume

    def sums(self) -> Iterable[tuple[str, Trial]]:
        by_candidate = zip(*(scorer.trials() for scorer in self._scorers), strict=True)
        return ((str(number), Trial.total(trials)) for number, trials in enumerate(by_candidate))


@dataclass(frozen=True)
class ScoreFolds:
    """Tries every candidate on every fold. Of equals, the one nearest the defaults wins."""

    plan: Plan
    purpose: str = "cv"

    def start(self, schema: Schema, model: FoldSums, threads: int) -> _Trying:
        model.models = model.models or FoldModels(model.totals, self.plan, threads)
        return _Trying(model.models)

    def finish(self, sums: Mapping[str, Trial], ledger: Ledger, schema: Schema, model: FoldSums) -> Result:
        plan = self.plan
        trials = [sums[name] for name in sorted(sums, key=int)]
        if [trial.evaluation.rows for trial in trials] != [ledger.rows["used"]] * len(plan.candidates):
            raise lost(f"the rows scored are not the {ledger.rows['used']:,} that were read")
        winner, trial = max(zip(plan.candidates, trials, strict=True), key=lambda pair: pair[1].evaluation.correct)
        temperature = trial.calibration.temperature()
        report = trial.evaluation.located(ledger.first_lines).to_json(plan.detail, temperature)
        report["folds"] = (trial.folds[1] / trial.folds[0]).tolist()
        if len(trials) > 1:
            report["settings"] = winner.to_json(plan.schema)
            report["trials"] = list(map(self._trial_report, plan.candidates, trials))
        if plan.calibrate:
            report["temperature"] = temperature
        if not (plan.calibrate or plan.detail):
            return Result(report)
        own_schema, totals = by_itself(plan.schema, schema, FoldTotals(model.totals).without(None), winner)
        settings = replace(winner.settings, temperature=temperature)
        return Result(report, Model(own_schema, totals.narrow(), settings, model.rows, model.history))

    def _trial_report(self, candidate: Candidate, trial: Trial) -> dict[str, Any]:
        scores = trial.evaluation
        figures = {"accuracy": scores.correct / scores.rows, "log_loss": scores.loss / scores.rows}
        return candidate.to_json(self.plan.schema) | figures
