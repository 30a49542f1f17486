"""Scores batches. A Scorer is read-only; each thread scores through a Session of its own."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from beam_nb.families import FIT_NUMBERS, FIT_TERMS
from beam_nb.families._score import BinTable, NumberTable, TermTable, decide
from beam_nb.families.binned import fit_bins
from beam_nb.families.weights import Smoothing
from beam_nb.features.batch import Batch, TermMap
from beam_nb.model.index import TermIndex
from beam_nb.model.parts import BinPart, NumberPart, Part, TermPart

RULED_OUT = -1e305  # the score of a class that cannot be
_SCORE_CELLS = 1 << 18  # rows times classes scored at once


class Scores(NamedTuple):
    rows: np.ndarray  # which of the batch's
    best: np.ndarray
    probabilities: np.ndarray
    ranks: np.ndarray  # the finite scores that the probabilities come from
    joint: np.ndarray  # log P(class) + log P(row | class), -inf where alpha = 0 rules a class out


def slices(wanted: np.ndarray, classes: int) -> Iterator[np.ndarray]:
    """The rows marked `wanted`, a few at a time, so that many classes cost little memory."""
    chosen, step = np.flatnonzero(wanted).astype(np.int32), max(1, _SCORE_CELLS // classes)
    return (chosen[first : first + step] for first in range(0, len(chosen), step))


def uses_prior(parts: Sequence[Part]) -> bool:
    return not parts or any(part.family != "complement" for part in parts)


def preference_of(log_prior: np.ndarray) -> np.ndarray:
    """The order in which classes win ties."""
    return np.argsort(-log_prior, kind="stable").astype(np.int32)


class Tables:
    """The parts of a model under one smoothing, as the kernels take them."""

    def __init__(self, parts: Sequence[Part], log: Smoothing, start: np.ndarray) -> None:
        self.start, self.numbers, self.terms = start.copy(), [], None
        self.absent: dict[int, np.ndarray] = {}  # by feature: the score of a row that has none of its terms
        for part in (part for part in parts if isinstance(part, NumberPart)):
            form, *tables = FIT_NUMBERS[part.family](part.moments, log)
            self.numbers.append(NumberTable(form, part.slots, *tables))
        if binned := [part for part in parts if isinstance(part, BinPart) and len(part.bins.cuts)]:
            cuts, logs = [part.bins.cuts for part in binned], [fit_bins(part.bins, log) for part in binned]
            self.numbers.append(BinTable([part.slot for part in binned], cuts, logs))
        if counted := [part for part in parts if isinstance(part, TermPart)]:
            fits = [FIT_TERMS[part.family](part.sums, log) for part in counted]
            sizes = [len(part.sums.listed) for part in counted]
            self.absent = {
                part.feature: np.asarray(fit.constant)
                for part, fit in zip(counted, fits, strict=True)
                if np.ndim(fit.constant)
            }
            self.start += sum(self.absent.values())
            self.terms = TermTable(
                np.append(0, np.cumsum(np.concatenate([part.sums.listed for part in counted]))),
                np.concatenate([part.sums.classes for part in counted], dtype=np.int32, casting="unsafe"),
                np.concatenate([fit.deltas for fit in fits]) if len(fits) > 1 else fits[0].deltas,
                np.repeat(np.arange(len(fits), dtype=np.int32), sizes),
                np.concatenate([np.zeros(size) + fit.common for size, fit in zip(sizes, fits, strict=True)]),
                np.stack([fit.base for fit in fits]),
            )

    def scores(self, batch: Batch, known: np.ndarray, rows: np.ndarray) -> np.ndarray:
        out = np.empty((len(rows), len(self.start)))
        out[:] = self.start
        for table in self.numbers:
            table.add(batch.numbers, rows, out)
        if self.terms:
            for bag in batch.bags:
                self.terms.add(*bag, known, rows, out)
        return out


class Scorer:
    """Every row's scores begin at `start`: the log prior, or zeros."""

    def __init__(self, parts: Sequence[Part], start: np.ndarray, alpha: float) -> None:
        self.tables = Tables(parts, Smoothing(alpha), start)
        self.vanishing = None if alpha else Tables(parts, Smoothing(0, vanishing=True), 0 * start)

    def ranks_and_joint(self, batch: Batch, known: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        joint = self.tables.scores(batch, known, rows)
        if not self.vanishing:
            return joint, joint
        orders = self.vanishing.scores(batch, known, rows)
        top = orders.max(axis=1, keepdims=True)
        ranks = np.where(orders >= top - 1e-12 * np.maximum(np.abs(top), 1), joint, RULED_OUT)
        return ranks, np.where(np.abs(orders) < 1e-12, joint, np.copysign(np.inf, orders))


class Session:
    def __init__(self, scorer: Scorer, index: TermIndex, log_prior: np.ndarray, temperature: float) -> None:
        self._scorer, self.terms = scorer, TermMap(index.find)
        self._preference, self._temperature = preference_of(log_prior), temperature

    def scores(self, batch: Batch, wanted: np.ndarray) -> Iterator[Scores]:
        known = self.terms.of(batch.vocabulary)
        for rows in slices(wanted, len(self._preference)):
            ranks, joint = self._scorer.ranks_and_joint(batch, known, rows)
            best, probabilities = decide(ranks, self._preference, self._temperature)
            yield Scores(rows, best, probabilities, ranks, joint)
