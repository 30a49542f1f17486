"""Pass two of cross-validation: each row is scored by the models that have not seen its fold."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from beam_nb.counts.totals import Totals
from beam_nb.judge.calibration import Calibration
from beam_nb.judge.goals import Goal
from beam_nb.judge.judging import judge_for
from beam_nb.judge.ranking import Ranking
from beam_nb.judge.report.charts import charted
from beam_nb.judge.segments import Segmenter, Segments
from beam_nb.learn.compiling import compile_fitted
from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.fit import Fit
from beam_nb.learn.folds import FoldTotals
from beam_nb.learn.plain.compiling import Factor, number_factors, preference_of, smoothed, token_term, uses_prior
from beam_nb.learn.sums import Smoothing
from beam_nb.learn.text_variants import ways_of, widened, with_ways
from beam_nb.learn.tokens import counted_tokens
from beam_nb.learn.tuning import Candidate
from beam_nb.lifecycle.state import rows_have_labels
from beam_nb.passes.fold_terms import FoldTables, FoldTerms, FoldTermScorer, Formula
from beam_nb.passes.protocol import total_of
from beam_nb.read.features.batch import Batch, TokenMap
from beam_nb.read.frames.place import Locate
from beam_nb.schema import Schema
from beam_nb.score.index import SharedTokens, TokenIndex
from beam_nb.score.links import Link, Sigmoid, Softmax
from beam_nb.score.scoring import RULED_OUT, Scorer, ranked, slices
from beam_nb.score.term import BatchRows

_GROUPS_AT_ONCE = 32  # with more, fewer rows are scored at once
_CALIBRATION_ROWS = 40_000  # far more than one number needs


@dataclass(frozen=True)
class Plan:
    schema: Schema  # without the twins of text columns that pass one summed
    candidates: Sequence[Candidate]  # all fitted if the schema is, and else all plain
    keep: bool  # whether the winner is written
    detail: bool = False  # for a report
    in_order: bool = False  # the folds are periods, each tested on those before it
    goal: Goal | None = None  # that the winner's threshold is to reach
    winner: int | None = None  # among the candidates, if an earlier pass has chosen it

    @property
    def makes_model(self) -> bool:
        return self.keep or self.detail

    @cached_property
    def wide(self) -> Schema:
        return widened(self.schema, self.candidates)

    def calibrates(self, candidate: Candidate) -> bool:
        """A threshold that is found on the folds' probabilities would not hold for others."""
        return self.keep and not candidate.fitted and not self.goal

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

    evaluation: Any  # an Evaluation, or a LabelEvaluation
    folds: Segments
    calibration: Calibration
    rankings: list[Ranking]  # for a goal: one, or none before any row

    @classmethod
    def total(cls, parts: Sequence["Trial"]) -> "Trial":
        rankings = [ranking for part in parts for ranking in part.rankings]
        sums = (total_of([getattr(part, name) for part in parts]) for name in ("evaluation", "folds", "calibration"))
        return cls(*sums, [Ranking.total(rankings)] if rankings else [])  # type: ignore[call-arg]


class _Group(NamedTuple):
    """One fold's model for a group of candidates, without its intercept. A plain one leaves out texts and vectors."""

    scorer: Scorer
    vanishing: Scorer | None
    tokens: TokenIndex


class _Fold(NamedTuple):
    classes: np.ndarray  # those that the other folds have
    groups: list[_Group]
    intercepts: np.ndarray  # candidate by class
    terms: FoldTables


class FoldModels:
    def __init__(
        self,
        summed: Totals,
        fits: Mapping[str | None, Sequence[Fit]],
        plan: Plan,
        threads: int,
        rows: Mapping[str, int],
    ) -> None:
        self.plan = plan
        self.rows_have_labels = rows_have_labels(rows)
        self.groups = plan.groups()
        self.totals = totals = FoldTotals(plan.held_whole(summed), plan.in_order)
        self.formulas = [self._formulas(group) for group in self.groups]
        every = dict.fromkeys(formula for both in self.formulas for part in both for formula in part)
        min_count = plan.candidates[0].settings.min_count
        self.terms = FoldTerms(plan.wide, summed, totals.fold_numbers, every, min_count, len(totals.labels))
        self._fits = fits
        self._shared = SharedTokens()
        with ThreadPoolExecutor(threads) as pool:
            self.folds = list(pool.map(self._fold, totals.tested))
        self.terms.runs.clear()  # which only the making of the folds' tables needed

    def _formulas(self, group: Candidate) -> tuple[list[Formula], list[Formula]]:
        """Return those of a plain group's texts and vectors; and those of the part that vanishes if alpha is 0."""
        schema, alpha = self.plan.schema, group.settings.alpha
        ways = {} if group.fitted else ways_of(schema, self.plan.wide, group)
        finite = [
            Formula(way, group.column(schema.features[feature].column).family, Smoothing(alpha))
            for feature, way in ways.items()
        ]
        return finite, [] if alpha else [formula._replace(log=Smoothing(0, vanishing=True)) for formula in finite]

    def _fold(self, name: str) -> _Fold:
        totals, labels, plan = self.totals.without(name), self.totals.labels, self.plan
        weight_of = dict(zip(totals.labels, totals.rows.weight.tolist(), strict=True))
        classes = np.array([number for number, label in enumerate(labels) if label in weight_of], int)
        weights, zeros = np.array([weight_of.get(label, 1e-300) for label in labels]), np.zeros(len(classes))
        intercepts = np.array([candidate.settings.log_prior(labels, weights) for candidate in plan.candidates])
        categories = list(counted_tokens(plan.schema, totals, 1, ("category",))) if not plan.schema.fitted else []
        of_categories = TokenIndex(plan.wide, [counted.tokens for counted in categories], self._shared).built()
        numbers: dict[object, list[Factor]] = {}
        groups = []
        for (group, members), (formulas, _) in zip(self.groups.items(), self.formulas, strict=True):
            if group.fitted:
                settings = plan.candidates[0].settings.without(set(labels) - set(totals.labels))
                basis = CountTables(plan.schema, totals, settings.min_count)
                model = compile_fitted(basis, self._fits[name][group.boosted], settings, self.rows_have_labels)
                index = TokenIndex(plan.wide, model.index.tokens.values(), self._shared).built()
                groups.append(_Group(Scorer(zeros, model.terms, index), None, index))
                intercepts[members[0], classes] = model.intercept
                continue
            if (key := (group.family, group.settings.numbers)) not in numbers:
                schema = replace(plan.schema, columns=tuple(map(group.column, plan.schema.columns)), fitted=False)
                numbers[key] = number_factors(schema, totals, group.settings.numbers)
            factors: list[Factor] = [
                *numbers[key],
                *(partial(token_term, plan.schema, counted) for counted in categories),
            ]
            terms, vanishing = smoothed(factors, group.settings.alpha)
            of_vanishing = None if group.settings.alpha else Scorer(zeros, vanishing, of_categories)
            groups.append(_Group(Scorer(zeros, terms, of_categories), of_vanishing, of_categories))
            if not uses_prior([*(term.form for term in terms), *(formula.family for formula in formulas)]):
                intercepts[members] = 0
        return _Fold(
            classes, groups, intercepts, self.terms.tables(self.totals.classes_without(name), totals.rows.weight)
        )

    def link(self, intercepts: np.ndarray) -> Link:
        """Return a candidate's link, given its intercepts as fold by class."""
        preference = preference_of(intercepts.mean(axis=0))
        return Sigmoid(preference, self.rows_have_labels) if self.plan.schema.several_labels else Softmax(preference)


class TrialScorer:
    """Scores rows by the models of the other folds. Only one thread may use it."""

    def __init__(self, models: FoldModels) -> None:
        self._models, labels, candidates = models, models.totals.labels, models.plan.candidates
        indexes = {index for fold in models.folds for _, _, index in fold.groups if index.tokens}
        self._maps = {index: TokenMap(index.find) for index in indexes}
        self._terms = FoldTermScorer(models.terms)
        self._fold_of = {name: number for number, name in enumerate(models.totals.tested)}
        self._intercepts = np.stack([fold.intercepts for fold in models.folds], axis=1)  # candidate, fold, class
        links = list(map(models.link, self._intercepts))
        decision = candidates[0].settings.decision.among(labels, models.plan.schema.several_labels)
        self._deciders = [link.decider(decision, labels) for link in links]
        curves = charted(models.totals.class_counts) if models.plan.detail else None
        self._judges = [judge_for(link, labels, curves) for link in links]
        self._folds = [Segmenter() for _ in candidates]
        self._goal = models.plan.goal and models.plan.goal.among(
            models.totals.class_counts, models.plan.schema.several_labels
        )
        self._rankings: list[list[Ranking]] = [[] for _ in candidates]
        self._calibrations = [Calibration()] * len(candidates)
        self._samples: list[list[tuple[np.ndarray, Any]]] = [[] for _ in candidates]
        self._stride, self._position = -(-models.totals.tested_rows // _CALIBRATION_ROWS), 0

    def start_block(self) -> None:
        self._position = 0

    def _ranks(self, batch: Batch, rows: np.ndarray, fold: _Fold, group: int) -> np.ndarray:
        (scorer, of_vanishing, index), (finite, vanishing) = fold.groups[group], self._models.formulas[group]
        some = BatchRows(batch, self._maps[index].of(batch.vocabulary) if index.tokens else np.zeros(0, np.int32), rows)
        self._terms.add(finite, joint := scorer.scores(some))
        if not of_vanishing:
            return joint
        self._terms.add(vanishing, orders := of_vanishing.scores(some))
        return ranked(joint, orders)[0]

    def _likelihoods(self, batch: Batch, rows: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return the scores as group by row by class. `rows` are sorted by fold, and fold f's end at ends[f]."""
        out = np.full((len(self._models.groups), len(rows), len(self._models.totals.labels)), RULED_OUT)
        for number in np.flatnonzero(np.diff(ends, prepend=0)).tolist():
            fold, part = self._models.folds[number], slice(ends[number - 1] if number else 0, ends[number])
            classes = fold.classes if len(fold.classes) < out.shape[2] else slice(None)
            self._terms.turn_to(fold.terms, rows[part])
            for group, scores in enumerate(out):
                scores[part, classes] = self._ranks(batch, rows[part], fold, group)
        return out

    def add(self, batch: Batch, used: np.ndarray, locate: Locate) -> None:
        assert batch.folds is not None
        plan = self._models.plan
        fold_of = np.array([self._fold_of.get(name, -1) for name in batch.fold_names], np.int32)
        if plan.in_order:
            used = used & (fold_of[batch.folds] >= 0)
        self._terms.start_batch(batch)
        for rows in slices(
            used, len(self._models.totals.labels) * -(-len(self._models.groups) // _GROUPS_AT_ONCE), batch.numbers.width
        ):
            sampled = (np.arange(len(rows)) + self._position) % self._stride == 0
            self._position += len(rows)
            order = np.argsort(fold_of[batch.folds[rows]], kind="stable")
            rows, sampled = rows[order], sampled[order]
            folds = fold_of[batch.folds[rows]]
            sizes = np.bincount(folds, minlength=len(self._fold_of))
            by_group = self._likelihoods(batch, rows, np.cumsum(sizes))
            for likelihoods, members in zip(by_group, self._models.groups.values(), strict=True):
                for number in members:
                    scores = likelihoods + np.repeat(self._intercepts[number], sizes, axis=0)
                    decided = self._deciders[number](rows, scores, scores)
                    verdict = self._judges[number].add(batch, decided, locate)
                    self._folds[number].add(self._models.totals.tested, folds, decided, verdict)
                    if self._goal:
                        ranking = self._goal.ranking(self._models.totals.labels, batch, decided, verdict)
                        self._rankings[number] = [Ranking.total([*self._rankings[number], ranking])]
                    if (classes := verdict.true_classes) is not None and plan.calibrates(plan.candidates[number]):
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
        evaluations, folds = (judge.evaluation() for judge in self._judges), map(Segmenter.segments, self._folds)
        return list(map(Trial, evaluations, folds, self._calibrations, self._rankings))
