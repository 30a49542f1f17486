"""The second pass of cross-validation: tries every candidate on every fold, and reports the best."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.lifecycle.state import ModelState, rows_have_labels
from beam_nb.passes.cv.candidates import Candidate
from beam_nb.passes.cv.fold_totals import FoldTotals
from beam_nb.passes.cv.plan import CvPlan, FoldSums
from beam_nb.passes.cv.scoring import CompiledFolds
from beam_nb.passes.cv.trials import Trial, TrialRunner
from beam_nb.passes.protocol import Result
from beam_nb.read.files.audit import Ledger, lost_work_error
from beam_nb.read.files.scan import Consumer
from beam_nb.schema import Schema
from beam_nb.score.decision import Decision

# Metrics are rounded before they are compared, since their last bits depend on the order in which a runner adds.
_COMPARED_DECIMALS = 9


class _TrialAccumulator:
    """Sums one task's trials. Their keys are the candidates' positions."""

    def __init__(self, compiled: CompiledFolds, rows_have_labels: bool) -> None:
        self._compiled = compiled
        self._rows_have_labels = rows_have_labels
        self._runners: list[TrialRunner] = []

    def consumer(self) -> Consumer:
        runner = TrialRunner(self._compiled, self._rows_have_labels)
        self._runners.append(runner)
        return runner.consume

    def sums(self) -> Iterator[tuple[str, Trial]]:
        trials_by_thread = [runner.trials() for runner in self._runners]
        for candidate, parts in enumerate(zip(*trials_by_thread, strict=True)):
            yield str(candidate), Trial.total(parts)


@dataclass(frozen=True)
class ScoreFolds:
    """Reports the winner's out-of-fold metrics and, if the plan needs it, gives the winner trained on all rows.

    The side input, `model`, is the FoldSums of the counting pass.
    """

    plan: CvPlan
    model_class: type[ModelState]  # the class of the final model
    purpose: str = "cv"

    def start(self, schema: Schema, model: FoldSums, threads: int) -> _TrialAccumulator:
        if model.models is None:
            model.models = CompiledFolds(self.plan, model, threads)
        return _TrialAccumulator(model.models, rows_have_labels(model.rows))

    def finish(self, sums: Mapping[str, Trial], ledger: Ledger, schema: Schema, model: FoldSums) -> Result:
        plan = self.plan
        trials = [sums[key] for key in sorted(sums, key=int)]
        totals = FoldTotals(model.totals, plan.in_order)
        n_tested = ledger.rows["used"] - (totals.n_rows - totals.n_tested_rows)
        if [trial.evaluation.rows for trial in trials] != [n_tested] * len(plan.candidates):
            raise lost_work_error(f"the rows scored are not the {n_tested:,} that were to be tested")

        best = self._best(trials)
        # Some commands refuse a model with trees, so trees are only recommended unless the user asked for them.
        adds_trees = plan.candidates[best].boosted and not plan.candidates[0].boosted
        winner = 0 if adds_trees else best
        temperature = trials[winner].calibration.temperature()
        report = self._report(trials, best, winner, temperature, totals, ledger)
        if not plan.needs_final_model:
            return Result(report)
        return Result(report, self._final_model(plan.candidates[winner], temperature, totals, model))

    def _best(self, trials: Sequence[Trial]) -> int:
        """Return the position of the best candidate. Of equally good ones, the first is best."""
        if self.plan.winner is not None:
            return self.plan.winner
        if len(trials) == 1:
            return 0
        return max(range(len(trials)), key=lambda position: self._merit(trials[position]))

    def _merit(self, trial: Trial) -> tuple[float, ...]:
        """Rank fitted models by cost, if there are costs, and then by log loss; plain ones by cost or else accuracy."""
        metrics = self._metrics(trial)
        if self.plan.schema.fitted:
            merits = [-metrics.get("cost", 0), -metrics["log_loss"]]
        else:
            merits = [-metrics["cost"] if "cost" in metrics else metrics["accuracy"]]
        return tuple(round(merit, _COMPARED_DECIMALS) for merit in merits)

    def _decision(self, trial: Trial) -> Decision:
        return self.plan.candidates[0].settings.decision.among(trial.evaluation.labels, self.plan.schema.several_labels)

    def _metrics(self, trial: Trial) -> dict[str, float]:
        evaluation = trial.evaluation
        metrics = {"accuracy": evaluation.correct / evaluation.rows, "log_loss": evaluation.loss / evaluation.rows}
        priced = evaluation.add_costs(self._decision(trial).to_json())
        if "cost" in priced:
            metrics["cost"] = priced["cost"]
        return metrics

    def _report(
        self, trials: Sequence[Trial], best: int, winner: int, temperature: float, totals: FoldTotals, ledger: Ledger
    ) -> dict[str, Any]:
        """Return what `cv --json` prints, plus "winner" and a goal's threshold, "found", for the launcher."""
        plan = self.plan
        several_labels = plan.schema.several_labels
        is_tuned = len(trials) > 1
        trial = trials[winner]
        evaluation = trial.evaluation.with_file_lines(ledger.first_lines)
        report: dict[str, Any] = evaluation.to_json(self._decision(trial), plan.detail, temperature)
        if is_tuned:
            report["recommended"] = plan.candidates[best].to_json(plan.schema)
        report["winner"] = winner
        fold_scores = [trial.by_fold.figures(fold, several_labels) for fold in totals.tested_folds]
        report["folds"] = [scores.get("precision_at_1", scores["accuracy"]) for scores in fold_scores]
        report["fold_scores"] = fold_scores
        if plan.goal:
            assert trial.ranking is not None
            report |= plan.goal.among(totals.class_counts, several_labels).reach(trial.ranking)
        if is_tuned:
            report["settings"] = plan.candidates[winner].to_json(plan.schema)
            report["trials"] = [
                candidate.to_json(plan.schema) | self._metrics(candidate_trial)
                for candidate, candidate_trial in zip(plan.candidates, trials, strict=True)
            ]
        if plan.calibrates:
            report["temperature"] = temperature
        return report

    def _final_model(self, winner: Candidate, temperature: float, totals: FoldTotals, sums: FoldSums) -> ModelState:
        """Return the winner, trained on all rows."""
        winner_totals = self.plan.totals_for(winner, totals.training_totals(None)).narrow()
        all_rows = CountedRows(winner.configure(self.plan.schema), winner_totals, sums.rows, sums.history)
        fit = sums.fits[None][winner.boosted] if winner.fitted else None
        return self.model_class(all_rows, replace(winner.settings, temperature=temperature), fit)
