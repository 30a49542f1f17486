"""Pass two of cross-validation: each row is scored by the models that have not seen its fold."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from beam_nb.families import family_named
from beam_nb.families.factor import Factor
from beam_nb.families.fitting import number_factors, term_factors
from beam_nb.families.weights import Smoothing
from beam_nb.features.batch import Batch, TermMap
from beam_nb.fitted.fit import Fit
from beam_nb.metrics.calibration import Calibration
from beam_nb.metrics.evaluation import Evaluation
from beam_nb.metrics.evaluator import Evaluator, Locate
from beam_nb.model.decision import Decider, Decision
from beam_nb.model.folds import FoldTotals
from beam_nb.model.history import History
from beam_nb.model.index import SharedTerms, TermIndex
from beam_nb.model.scorer import RULED_OUT, Scorer, preference_of, ranked, slices, uses_prior
from beam_nb.model.state import ModelState
from beam_nb.model.tuning import Candidate
from beam_nb.model.twins import ways_of, widened, with_ways
from beam_nb.passes.fold_terms import FoldTables, FoldTerms, Formula, TermScorer
from beam_nb.report.charts import charted
from beam_nb.schema import Schema
from beam_nb.stats.totals import Totals

_GROUPS_AT_ONCE = 32  # with more, fewer rows are scored at once
_CALIBRATION_ROWS = 40_000  # far more than one number needs


@dataclass(frozen=True)
class Plan:
    schema: Schema  # without the twins of text columns that pass one summed
    candidates: Sequence[Candidate]  # only the first may be fitted, and is if the schema is
    keep: bool  # whether the winner is written
    detail: bool = False  # for a report
    in_order: bool = False  # the folds are periods, each tested on those before it

    @property
    def makes_model(self) -> bool:
        return self.keep or self.detail

    @cached_property
    def wide(self) -> Schema:
        return widened(self.schema, self.candidates)

    def calibrates(self, candidate: Candidate) -> bool:
        return self.keep and not candidate.fitted

    def first_model(self, totals: Totals, absent: Collection[str] = (), fit: Fit | None = None) -> ModelState:
        """Return the first candidate's model of some totals without twins, which lack the `absent` classes."""
        settings = replace(self.candidates[0].settings.without(absent), decision=Decision())
        return ModelState(self.schema, totals, settings, {}, History(), fit)

    def held_whole(self, summed: Totals) -> Totals:
        """Return what each fold needs a whole model of. That is no twin, and without a fit no text or vector."""
        many = () if self.schema.fitted else self.schema.features_of("text", "sparse")
        return with_ways(self.schema, summed, dict.fromkeys(many))

    def groups(self) -> dict[Candidate, list[int]]:
        """Candidates that differ only in the prior share their scorers."""
        groups: dict[Candidate, list[int]] = {}
        for number, candidate in enumerate(self.candidates):
            groups.setdefault(replace(candidate, settings=replace(candidate.settings, prior="uniform")), []).append(
                number
            )
        return groups


@dataclass(frozen=True, eq=False)
class Trial:
    """One candidate's results, as sums."""

    evaluation: Evaluation
    folds: np.ndarray  # for each fold: its rows, and how many were right
    calibration: Calibration

    @classmethod
    def total(cls, parts: Sequence["Trial"]) -> "Trial":
        evaluations, folds, calibrations = zip(*((p.evaluation, p.folds, p.calibration) for p in parts), strict=True)
        return cls(Evaluation.total(evaluations), np.sum(folds, axis=0), Calibration.total(calibrations))


class _Fold(NamedTuple):
    classes: np.ndarray  # those that the other folds have
    scorers: list[tuple[Scorer, TermIndex | None]]  # for each group of candidates; a plain one's leave out its `terms`
    log_priors: np.ndarray  # for each candidate, over all classes; a fitted one's include its offsets
    terms: FoldTables


class FoldModels:
    def __init__(self, summed: Totals, fits: Mapping[str | None, Fit], plan: Plan, threads: int) -> None:
        self.plan = plan
        self.groups = plan.groups()
        self.totals = totals = FoldTotals(plan.held_whole(summed), plan.in_order)
        self.formulas = [self._formulas(group) for group in self.groups]
        every = dict.fromkeys(formula for both in self.formulas for own in both for formula in own)
        min_count = plan.candidates[0].settings.min_count
        self.terms = FoldTerms(plan.wide, summed, totals.fold_numbers, every, min_count, len(totals.labels))
        self._fits = fits
        self._shared = SharedTerms()
        with ThreadPoolExecutor(threads) as pool:
            self.folds = list(pool.map(self._fold, totals.tested))
        self.terms.built()

    def _formulas(self, group: Candidate) -> tuple[list[Formula], list[Formula]]:
        """Return those of a plain group's texts and vectors; and those of the part that vanishes if alpha is 0."""
        schema, alpha = self.plan.schema, group.settings.alpha
        ways = {} if group.fitted else ways_of(schema, self.plan.wide, group)
        finite = [
            Formula(way, family_named(group.column(schema.features[feature].column).family), Smoothing(alpha))
            for feature, way in ways.items()
        ]
        return finite, [] if alpha else [formula._replace(log=Smoothing(0, vanishing=True)) for formula in finite]

    def _fold(self, name: str) -> _Fold:
        totals, labels, plan = self.totals.without(name), self.totals.labels, self.plan
        number_of = {label: number for number, label in enumerate(labels)}
        classes, weights = np.array([number_of[label] for label in totals.labels]), np.full(len(labels), 1e-300)
        weights[classes] = totals.rows.weight
        log_priors = np.array([candidate.settings.log_prior(labels, weights) for candidate in plan.candidates])
        numbers: dict[object, list[Factor]] = {}
        any_plain = not all(group.fitted for group in self.groups)
        categories = [own for own in term_factors(plan.schema, totals, 1) if own.one_hot] if any_plain else []
        of_categories = TermIndex(plan.wide, categories, self._shared) if categories else None
        scorers: list[tuple[Scorer, TermIndex | None]] = []
        for (group, members), (formulas, _) in zip(self.groups.items(), self.formulas, strict=True):
            if group.fitted:
                model = plan.first_model(totals, set(labels) - set(totals.labels), self._fits[name])
                index = TermIndex(plan.wide, list(model.basis.counted.values()), self._shared)
                scorers.append((Scorer(model.scored, np.zeros(len(classes)), model.settings.alpha), index))
                log_priors[members[0], classes] = model.start
                continue
            if (key := (group.family, group.settings.numbers)) not in numbers:
                schema = replace(plan.schema, columns=tuple(map(group.column, plan.schema.columns)), fitted=False)
                numbers[key] = number_factors(schema, totals, group.settings.numbers)
            factors = [*numbers[key], *categories]
            scorers.append((Scorer(factors, np.zeros(len(classes)), group.settings.alpha), of_categories))
            log_priors[members] *= uses_prior([*(own.family for own in factors), *(own.family for own in formulas)])
        tables = FoldTables(self.terms, self.totals.classes_without(name), totals.rows.weight)
        return _Fold(classes, scorers, log_priors, tables)


class TrialScorer:
    """Scores rows by the models of the other folds. Only one thread may use it."""

    def __init__(self, models: FoldModels) -> None:
        self._models, labels, count = models, models.totals.labels, len(models.plan.candidates)
        self._maps = {index: TermMap(index.find) for fold in models.folds for _, index in fold.scorers if index}
        self._terms = TermScorer(models.terms)
        self._fold_of = {name: number for number, name in enumerate(models.totals.tested)}
        self._log_priors = np.stack([fold.log_priors for fold in models.folds], axis=1)  # candidate, fold, class
        self._deciders = [
            Decider(candidate.settings.decision, labels, preference_of(log_prior.mean(axis=0)), 1.0)
            for candidate, log_prior in zip(models.plan.candidates, self._log_priors, strict=True)
        ]
        self._evaluators = [
            Evaluator(labels, curves=charted(models.totals.class_counts) if models.plan.detail else None)
            for _ in range(count)
        ]
        self._folds = np.zeros((count, 2, len(models.folds)), np.int64)
        self._calibrations = [Calibration()] * count
        self._samples: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in range(count)]
        self._stride, self._position = -(-models.totals.tested_rows // _CALIBRATION_ROWS), 0

    def start_block(self) -> None:
        self._position = 0

    def _ranks(self, batch: Batch, rows: np.ndarray, fold: _Fold, group: int) -> np.ndarray:
        (scorer, index), (finite, vanishing) = fold.scorers[group], self._models.formulas[group]
        known = self._maps[index].of(batch.vocabulary) if index else np.zeros(0, np.int32)
        self._terms.add(finite, joint := scorer.tables.scores(batch, known, rows))
        if not scorer.vanishing:
            return joint
        self._terms.add(vanishing, orders := scorer.vanishing.scores(batch, known, rows))
        return ranked(joint, orders)[0]

    def _likelihoods(self, batch: Batch, rows: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return the scores as group by row by class. `rows` are sorted by fold, and fold f's end at ends[f]."""
        out = np.full((len(self._models.groups), len(rows), len(self._models.totals.labels)), RULED_OUT)
        for number in np.flatnonzero(np.diff(ends, prepend=0)).tolist():
            fold, own = self._models.folds[number], slice(ends[number - 1] if number else 0, ends[number])
            classes = fold.classes if len(fold.classes) < out.shape[2] else slice(None)
            self._terms.turn_to(fold.terms, rows[own])
            for group, scores in enumerate(out):
                scores[own, classes] = self._ranks(batch, rows[own], fold, group)
        return out

    def add(self, batch: Batch, used: np.ndarray, locate: Locate) -> None:
        assert batch.labels is not None
        assert batch.folds is not None
        plan = self._models.plan
        fold_of = np.array([self._fold_of.get(name, -1) for name in batch.fold_names], np.int32)
        if plan.in_order:
            used = used & (fold_of[batch.folds] >= 0)
        self._terms.start_batch(batch)
        for rows in slices(used, len(self._models.totals.labels) * -(-len(self._models.groups) // _GROUPS_AT_ONCE)):
            sampled = (np.arange(len(rows)) + self._position) % self._stride == 0
            self._position += len(rows)
            order = np.argsort(fold_of[batch.folds[rows]], kind="stable")
            rows, sampled = rows[order], sampled[order]
            folds, truth = fold_of[batch.folds[rows]], batch.labels[rows]
            sizes = np.bincount(folds, minlength=len(self._fold_of))
            by_group = self._likelihoods(batch, rows, np.cumsum(sizes))
            for likelihoods, members in zip(by_group, self._models.groups.values(), strict=True):
                for number in members:
                    scores = likelihoods + np.repeat(self._log_priors[number], sizes, axis=0)
                    best, probabilities = self._deciders[number].decided(scores)
                    classes = self._evaluators[number].add(batch.label_names, truth, best, probabilities, scores)
                    self._evaluators[number].note_mistakes(rows, locate)
                    self._folds[number] += (
                        sizes,
                        np.bincount(folds[(best == classes) & (best >= 0)], minlength=len(sizes)),
                    )
                    if plan.calibrates(plan.candidates[number]):
                        self._samples[number].append((scores[sampled], classes[sampled]))
            if sum(scores.size for scores, _ in self._samples[-1]) > 1 << 16:
                self._calibrate()

    def _calibrate(self) -> None:
        for number, samples in enumerate(self._samples):
            if samples:
                calibration = Calibration.of(*map(np.concatenate, zip(*samples, strict=True)))
                self._calibrations[number] = Calibration.total([self._calibrations[number], calibration])
                samples.clear()

    def trials(self) -> list[Trial]:
        self._calibrate()
        return list(
            map(Trial, (evaluator.evaluation() for evaluator in self._evaluators), self._folds, self._calibrations)
        )
