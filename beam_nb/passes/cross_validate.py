"""The two passes of cross-validation: sum each class of each fold, then score each row by the other folds."""

import pickle
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from beam_nb import limits
from beam_nb.counts.totals import Totals
from beam_nb.errors import InputError
from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.fit import Fit
from beam_nb.learn.folds import FoldTotals
from beam_nb.learn.sample.sampler import Sampler, sample_of
from beam_nb.learn.text_variants import by_itself
from beam_nb.learn.training import first_fits
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.lifecycle.history import History
from beam_nb.lifecycle.spelling_warnings import training_warnings
from beam_nb.lifecycle.state import ModelState, check_settings
from beam_nb.passes.count import SAMPLE, ClassCounter, audited_totals
from beam_nb.passes.folds import FoldModels, Plan, Trial, TrialScorer
from beam_nb.passes.protocol import Handover, Result
from beam_nb.read.files.audit import Ledger, Receipt, lost, row_counts
from beam_nb.read.files.scan import Consumer, Used
from beam_nb.schema import Schema
from beam_nb.score.decision import Decision

_SAMPLE_OF_ALL = " sample of all"  # the key of the sample that `train` would take, by class alone
_FITS_AT_ONCE = 2  # each may take some hundreds of megabytes
_SCORER_BYTES_PER_FIT_BYTE = 4


@dataclass(eq=False)
class FoldSums(Handover):
    """What the first pass hands to the second."""

    totals: Totals  # by class and fold
    fits: dict[str | None, list[Fit]]  # by the fold that is left out: without trees, and then with any
    rows: dict[str, int]
    history: History
    models: FoldModels | None = field(default=None, repr=False)  # built once in each process

    def __getstate__(self) -> dict[str, Any]:
        """A Dask worker may be asked for these sums after it has built its models, which cannot travel."""
        return vars(self) | {"models": None}


class _FoldCounter:
    """Sums and samples by class and fold. A fitted model of all rows gets a sample of its own.

    Copies of a row that lie in several folds take several places in the sample by fold, so that holds fewer rows.
    """

    def __init__(self, plan: Plan, schema: Schema, threads: int) -> None:
        self._plan = plan
        self._schema = schema
        self._counter = ClassCounter(schema, threads)
        self._samplers: list[Sampler] = []

    def consumer(self) -> Consumer:
        count = self._counter.consumer()
        sampler = Sampler(self._schema) if self._schema.fitted and self._plan.makes_model else None
        self._samplers += [sampler] if sampler else []
        return lambda batches, receipt: count(self._sampled(batches, sampler), receipt)

    def _sampled(self, batches: Iterator[Used], sampler: Sampler | None) -> Iterator[Used]:
        for batch, used, locate in batches:
            if sampler:
                sampler.add(batch, used)
            yield Used(batch, used, locate)

    def sums(self) -> Iterator[tuple[str, Any]]:
        yield from self._counter.sums()
        if sample := sample_of(self._samplers):
            yield _SAMPLE_OF_ALL, sample


def _check_size(needed: int) -> None:
    if needed > limits.FOLD_MODELS_BYTES:
        raise InputError(
            f"The models of all the folds would take {needed / 2**30:.0f} GB, and the limit is "
            f"{limits.FOLD_MODELS_BYTES >> 30} GB. Use fewer folds, or a sample of the rows. "
            "With --plain, texts and vectors need no model for each fold."
        )


@dataclass(frozen=True)
class CountFolds:
    """Sums each class of each fold, refuses what the second pass could not do, and fits the folds' weights."""

    plan: Plan
    least_rows: int
    purpose: str = "cv"
    samples = (SAMPLE, _SAMPLE_OF_ALL)

    def start(self, schema: Schema, model: None, threads: int) -> _FoldCounter:
        return _FoldCounter(self.plan, schema, threads)

    def finish(self, sums: Mapping[str, Any], ledger: Ledger, schema: Schema, model: None) -> Result:
        plan = self.plan
        summed = audited_totals({key: own for key, own in sums.items() if key != _SAMPLE_OF_ALL}, ledger, schema)
        totals = FoldTotals(plan.held_whole(summed), plan.in_order)
        if len(totals.folds) < 2 or totals.rows < self.least_rows:
            raise InputError(
                "Cross-validation needs two folds or more, and a row for each. Check --folds or --fold-column."
            )
        whole = totals.without(None)
        of_all_rows = CountedRows(plan.schema, whole, {}, History())
        check_settings(of_all_rows, plan.candidates[0].settings)
        if plan.goal:
            plan.goal.among(totals.class_counts, schema.several_labels)  # refuses an unknown class before the fits
        of_categories = np.isin(whole.tokens.features, plan.schema.features_of("category"))
        cells = len(whole.entries) + len(whole.tokens)
        cells += (len(plan.groups()) - 1) * int((whole.entries_per_token[of_categories] + np.int64(1)).sum())
        needed = 16 * cells * len(totals.tested)
        _check_size(needed)
        fits = self._fits(totals, sums, needed) if schema.fitted else {}
        handed = FoldSums(summed, fits, row_counts(ledger.rows), History(ledger.files))
        return Result({}, handed, training_warnings(of_all_rows))

    def _fits(self, totals: FoldTotals, sums: Mapping[str, Any], needed: int) -> dict[str | None, list[Fit]]:
        """Fit without each fold in turn, and on all rows. The first fit shows whether there is room for the rest."""
        if self.plan.makes_model and _SAMPLE_OF_ALL not in sums:
            raise lost("the sample did not arrive")
        fit_without = partial(self._fit, totals, sums)
        first = fit_without(totals.tested[0])
        _check_size(needed + _SCORER_BYTES_PER_FIT_BYTE * len(pickle.dumps(first)) * len(totals.tested))
        rest = [*totals.tested[1:], *([None] if self.plan.makes_model else [])]
        with ThreadPoolExecutor(_FITS_AT_ONCE) as pool:
            return {totals.tested[0]: first, **dict(zip(rest, pool.map(fit_without, rest), strict=True))}

    def _fit(self, totals: FoldTotals, sums: Mapping[str, Any], fold: str | None) -> list[Fit]:
        schema, min_count = self.plan.schema, self.plan.candidates[0].settings.min_count
        sample = (
            sums[_SAMPLE_OF_ALL] if fold is None else totals.sample_without(sums[SAMPLE], fold, len(schema.features))
        )
        return first_fits(CountTables(schema, totals.without(fold), min_count), sample)[0]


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
    """Tries every candidate on every fold. The best wins, and of equals the first."""

    plan: Plan
    model_class: type[ModelState]  # the class of the resulting model
    purpose: str = "cv"

    def start(self, schema: Schema, model: FoldSums, threads: int) -> _Trying:
        model.models = model.models or FoldModels(model.totals, model.fits, self.plan, threads, model.rows)
        return _Trying(model.models)

    def finish(self, sums: Mapping[str, Trial], ledger: Ledger, schema: Schema, model: FoldSums) -> Result:
        plan = self.plan
        trials = [sums[name] for name in sorted(sums, key=int)]
        folds = FoldTotals(model.totals, plan.in_order)
        rows = ledger.rows["used"] - (folds.rows - folds.tested_rows)
        if [trial.evaluation.rows for trial in trials] != [rows] * len(plan.candidates):
            raise lost(f"the rows scored are not the {rows:,} that were to be tested")
        best = max(range(len(trials)), key=lambda number: self._merit(trials[number])) if len(trials) > 1 else 0
        best = best if plan.winner is None else plan.winner
        advice = {"recommended": plan.candidates[best].to_json(plan.schema)} if len(trials) > 1 else {}
        if plan.candidates[best].boosted and not plan.candidates[0].boosted:  # some commands refuse trees, so ask first
            best = 0
        winner, trial = plan.candidates[best], trials[best]
        temperature = trial.calibration.temperature()
        report = trial.evaluation.located(ledger.first_lines).to_json(self._decision(trial), plan.detail, temperature)
        report |= advice | {"winner": best}
        by_fold = [trial.folds.figures(fold, schema.several_labels) for fold in folds.tested]
        report["folds"] = [figures.get("precision_at_1", figures["accuracy"]) for figures in by_fold]
        report["fold_scores"] = by_fold
        if plan.goal:
            report["found"] = plan.goal.among(folds.class_counts, schema.several_labels).threshold(trial.rankings[0])
        if len(trials) > 1:
            report["settings"] = winner.to_json(plan.schema)
            report["trials"] = [
                candidate.to_json(plan.schema) | self._figures(one)
                for candidate, one in zip(plan.candidates, trials, strict=True)
            ]
        if plan.calibrates(winner):
            report["temperature"] = temperature
        if not plan.makes_model:
            return Result(report)
        own_schema, totals = by_itself(plan.schema, schema, folds.without(None), winner)
        settings = replace(winner.settings, temperature=temperature)
        fit = model.fits[None][winner.boosted] if winner.fitted else None
        all_rows = CountedRows(own_schema, totals.narrow(), model.rows, model.history)
        return Result(report, self.model_class(all_rows, settings, fit))

    def _decision(self, trial: Trial) -> Decision:
        return self.plan.candidates[0].settings.decision.among(trial.evaluation.labels, self.plan.schema.several_labels)

    def _merit(self, trial: Trial) -> tuple[float, float]:
        """Without costs, fitted models go by log loss. It is rounded, since its last bits depend on the runner."""
        figures = self._figures(trial)
        loss = round(figures["log_loss"], 9) if self.plan.schema.fitted else 0
        return -round(figures.get("cost", 0 if self.plan.schema.fitted else -figures["accuracy"]), 9), -loss

    def _figures(self, trial: Trial) -> dict[str, float]:
        scores = trial.evaluation
        priced = scores.priced(self._decision(trial).to_json())
        figures = {"accuracy": scores.correct / scores.rows, "log_loss": scores.loss / scores.rows}
        return figures | ({"cost": priced["cost"]} if "cost" in priced else {})
