"""A whole learner in one module. It learns whether the first number column is odd, which quantile bins cannot see."""

from dataclasses import dataclass

import numpy as np

from beam_nb.learn.fit import Forgotten, Part
from beam_nb.learn.learner import BlendPrior, Learner, Proposal
from beam_nb.score.term import Contributions, Term, TermScorer, difference


def parities(numbers):
    return np.nan_to_num(numbers[:, 0]).astype(int) % 2


def count(sample, rows):
    """Count some sampled rows by class and parity."""
    counts = np.zeros((sample.tables.n_classes, 2))
    np.add.at(counts, (sample.labels[rows], parities(sample.raw.numbers)[rows]), sample.row_weights[rows])
    return counts


def log_likelihoods(counts):
    return np.log((counts + 1) / (counts + 1).sum(axis=1, keepdims=True))


class ParityScorer(TermScorer):
    def __init__(self, terms, index):
        [self._term] = terms

    def add(self, rows, out):
        out += self._term.scores.T[parities(rows.batch.numbers.table(rows.positions))]

    def contributions(self, rows, best, against):
        cells = parities(rows.batch.numbers.table(rows.positions))
        log_odds = difference(lambda classes: self._term.scores[classes, cells], best, against)

        def describe(entries, schema):
            return ["parity"] * len(entries), [("even", "odd")[cell] for cell in cells[entries]]

        yield Contributions(np.arange(len(cells)), log_odds, describe, self._term.features.copy)


@dataclass(frozen=True, eq=False, kw_only=True)
class ParityTerm(Term):
    scorer = ParityScorer

    scores: np.ndarray  # (n_classes, 2)

    def evidence(self, schema, rows_per_weight):
        return iter(())


@dataclass(frozen=True, eq=False)
class ParityPart(Part):
    counts: np.ndarray  # (n_classes, 2)
    factor: float

    def terms(self, tables):
        scores = self.factor * log_likelihoods(self.counts)
        yield ParityTerm(features=[tables.schema.numbers[0]], form="parity", scores=scores)

    def arrays(self):
        return {"parity_counts": self.counts, "parity_factor": np.array([self.factor])}

    def remapped(self, remapping):
        return ParityPart(remapping.by_class(self.counts.T, 0).T, self.factor)

    def updated(self, update):
        return ParityPart(self.counts + count(update.sample, update.sample.all_rows), self.factor)

    def merged(self, other, share, tables):
        other = other or ParityPart(0 * self.counts, 0)
        return ParityPart(self.counts + other.counts, (1 - share) * self.factor + share * other.factor)

    def without_rows(self, forgetting):
        if forgetting.sample is None:
            return Forgotten(None, "Without the rows themselves, their parities cannot be taken out.")
        counts = np.maximum(self.counts - count(forgetting.sample, forgetting.sample.all_rows), 0)
        return Forgotten(ParityPart(counts, self.factor).remapped(forgetting.remapping))


class ParityLearner(Learner):
    def applies_to(self, tables):
        return bool(tables.schema.numbers) and not tables.schema.several_labels

    def propose(self, data):
        sample = data.sample
        is_validation = data.is_validation(sample)
        scores = log_likelihoods(count(sample, ~is_validation)).T[parities(sample.raw.numbers)[is_validation]]
        return Proposal(
            rows=np.flatnonzero(is_validation),
            scores=scores,
            usual_factor=1.0,
            prior=BlendPrior(base_factor=1.0, factor_penalty=3.0, offset_penalty=1.0),
            add_to=lambda fit, factor: fit.plus(ParityPart(count(sample, sample.all_rows), factor)),
        )

    def read(self, arrays, tables):
        if "parity_counts" in arrays:
            return ParityPart(arrays["parity_counts"], arrays["parity_factor"].item())
        return None
