"""Turns out-of-fold scores into each candidate's metrics, as sums that can be merged across tasks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from beam_nb.judge.calibration import Calibration
from beam_nb.judge.evaluation import Evaluation
from beam_nb.judge.judging import judge_for
from beam_nb.judge.ranking import Ranking
from beam_nb.judge.report.charts import classes_to_chart
from beam_nb.judge.segments import Segmenter, Segments
from beam_nb.learn.plain.compiling import tie_break_order
from beam_nb.passes.cv.scoring import CompiledFolds, OutOfFoldSession
from beam_nb.passes.protocol import total_of
from beam_nb.read.features.batch import Batch
from beam_nb.read.files.audit import Receipt
from beam_nb.read.files.scan import UsedBatch
from beam_nb.read.frames.place import Locate
from beam_nb.score.links import Link, Sigmoid, Softmax
from beam_nb.score.scoring import row_chunks

# With more likelihoods than this, fewer rows are scored at once, to bound the memory of their scores.
_LIKELIHOODS_PER_FULL_SLICE = 32
# The temperature is fitted on about this many rows, which is far more than one parameter needs.
_CALIBRATION_ROWS = 40_000
# Scores for calibration are buffered up to this many, since trying all temperatures has a fixed cost per call.
_MAX_BUFFERED_SCORES = 1 << 16


@dataclass(frozen=True, eq=False)
class Trial:
    """One candidate's results, as sums."""

    evaluation: Evaluation
    by_fold: Segments
    calibration: Calibration
    ranking: Ranking | None  # for finding a goal's threshold; None without a goal, or without any row

    @classmethod
    def total(cls, parts: Sequence["Trial"]) -> "Trial":
        rankings = [part.ranking for part in parts if part.ranking is not None]
        return cls(
            total_of([part.evaluation for part in parts]),
            total_of([part.by_fold for part in parts]),
            total_of([part.calibration for part in parts]),
            Ranking.total(rankings) if rankings else None,
        )


class _TrialRecorder:
    """Accumulates one candidate's Trial."""

    def __init__(self, compiled: CompiledFolds, candidate: int, rows_have_labels: bool) -> None:
        plan = compiled.plan
        several_labels = plan.schema.several_labels
        self._totals = totals = compiled.totals
        self.intercepts = np.stack([fold.intercepts[candidate] for fold in compiled.folds])  # (n_folds, n_classes)
        # One link serves all folds, so that a slice of rows is decided at once. Ties go by the mean intercept.
        preference = tie_break_order(self.intercepts.mean(axis=0))
        link: Link = Sigmoid(preference, rows_have_labels) if several_labels else Softmax(preference)
        decision = plan.candidates[0].settings.decision.among(totals.labels, several_labels)
        self._decide = link.decider(decision, totals.labels)
        self._judge = judge_for(link, totals.labels, classes_to_chart(totals.class_counts) if plan.detail else None)
        self._segmenter = Segmenter([totals.class_counts[label] / totals.n_rows for label in totals.labels])
        self._goal = plan.goal and plan.goal.among(totals.class_counts, several_labels)
        self._ranking: Ranking | None = None
        self._calibrates = plan.calibrates
        self._calibration = Calibration()
        self._buffered_scores: list[np.ndarray] = []
        self._buffered_classes: list[np.ndarray] = []

    def add(
        self,
        batch: Batch,
        locate: Locate,
        rows: np.ndarray,
        folds: np.ndarray,
        scores: np.ndarray,
        for_calibration: np.ndarray,
    ) -> None:
        """Record scores of shape (n_rows, n_classes). `folds` and the mask `for_calibration` have shape (n_rows,)."""
        decided = self._decide(rows, scores, scores)
        verdict = self._judge.add(batch, decided, locate)
        self._segmenter.add(self._totals.tested_folds, folds, decided, verdict)
        if self._goal:
            ranking = self._goal.ranking(self._totals.labels, batch, decided, verdict)
            self._ranking = Ranking.total([ranking] if self._ranking is None else [self._ranking, ranking])
        if self._calibrates and verdict.true_classes is not None:
            self._buffered_scores.append(scores[for_calibration])
            self._buffered_classes.append(verdict.true_classes[for_calibration])
            if sum(buffered.size for buffered in self._buffered_scores) > _MAX_BUFFERED_SCORES:
                self._flush_calibration()

    def _flush_calibration(self) -> None:
        if self._buffered_scores:
            latest = Calibration.of(np.concatenate(self._buffered_scores), np.concatenate(self._buffered_classes))
            self._calibration = Calibration.total([self._calibration, latest])
            self._buffered_scores.clear()
            self._buffered_classes.clear()

    def trial(self) -> Trial:
        self._flush_calibration()
        return Trial(self._judge.evaluation(), self._segmenter.segments(), self._calibration, self._ranking)


class TrialRunner:
    """Scores batches under every candidate, and records the trials. Only one thread may use it."""

    def __init__(self, compiled: CompiledFolds, rows_have_labels: bool) -> None:
        self._plan = plan = compiled.plan
        totals = compiled.totals
        self._session = OutOfFoldSession(compiled)
        self._recorders = [_TrialRecorder(compiled, number, rows_have_labels) for number in range(len(plan.candidates))]
        self._fold_numbers = {fold: number for number, fold in enumerate(totals.tested_folds)}
        self._scores_per_row = len(totals.labels) * math.ceil(len(plan.likelihoods) / _LIKELIHOODS_PER_FULL_SLICE)
        self._calibration_stride = math.ceil(totals.n_tested_rows / _CALIBRATION_ROWS)
        self._rows_seen_in_block = 0

    def consume(self, batches: Iterator[UsedBatch], receipt: Receipt) -> None:
        # Counting from the start of each block makes the calibration rows independent of how threads share the blocks.
        self._rows_seen_in_block = 0
        for batch, used, locate in batches:
            self._add(batch, used, locate)

    def _add(self, batch: Batch, used: np.ndarray, locate: Locate) -> None:
        assert batch.folds is not None
        fold_numbers = np.array([self._fold_numbers.get(name, -1) for name in batch.fold_names], np.int32)
        if self._plan.in_order:  # The first period is not tested.
            used = used & (fold_numbers[batch.folds] >= 0)
        texts = self._session.split_texts(batch)
        for rows in row_chunks(used, self._scores_per_row, batch.numbers.width):
            for_calibration = (self._rows_seen_in_block + np.arange(len(rows))) % self._calibration_stride == 0
            self._rows_seen_in_block += len(rows)

            by_fold = np.argsort(fold_numbers[batch.folds[rows]], kind="stable")
            rows = rows[by_fold]
            for_calibration = for_calibration[by_fold]
            folds = fold_numbers[batch.folds[rows]]
            rows_per_fold = np.bincount(folds, minlength=len(self._fold_numbers))

            log_likelihoods = self._session.log_likelihoods(batch, texts, rows, rows_per_fold)
            for log_likelihood, candidates in zip(log_likelihoods, self._plan.likelihoods.values(), strict=True):
                for candidate in candidates:
                    recorder = self._recorders[candidate]
                    scores = log_likelihood + np.repeat(recorder.intercepts, rows_per_fold, axis=0)
                    recorder.add(batch, locate, rows, folds, scores, for_calibration)

    def trials(self) -> list[Trial]:
        return [recorder.trial() for recorder in self._recorders]
