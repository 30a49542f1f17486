"""The fitted regression as a part of a model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.encoded_sample import EncodedSample
from beam_nb.learn.fit import Forgetting, Forgotten, Part, Update
from beam_nb.learn.learner import StoredArrays
from beam_nb.learn.linear.regression import Examples, Regression, Scaling, fit_regression
from beam_nb.learn.remapping import Remapping
from beam_nb.learn.sample.selection import choose_rows
from beam_nb.score.kernels._score import LINEAR
from beam_nb.score.linear import Linear
from beam_nb.score.numeric import Formula
from beam_nb.score.term import Term

# These bound the time of one step of a fit, and its memory. Beyond them, fewer rows are used.
_MAX_PRODUCTS = 2_000_000_000  # rows times values times classes
_MAX_SCORES = 10_000_000  # rows times classes
_MIN_STAND_INS = 10  # for each earlier class, in an update


def rows_to_fit(sample: EncodedSample) -> np.ndarray:
    """Return the positions of as many sampled rows as the limits on time and memory allow."""
    n_classes = sample.tables.n_classes
    max_scores = min(_MAX_SCORES, _MAX_PRODUCTS // len(sample.tables.schema.embedded_slots))
    is_chosen, _ = choose_rows(sample.labels, np.ones(sample.n_rows, int), n_classes, max(max_scores // n_classes, 1))
    return np.flatnonzero(is_chosen)


def _prior(label_sizes: np.ndarray, total_size: float, several_labels: bool) -> np.ndarray:
    """Return the scores that give each label its share of the rows, of shape (n_labels, 1). Sizes are in rows."""
    counts = label_sizes[:, None] + 1
    return np.log(counts / (total_size + 2 - counts) if several_labels else counts)


def examples_of(sample: EncodedSample, scaling: Scaling, rows: np.ndarray) -> Examples:
    """Turn some sampled rows into the regression's scaled inputs, targets and row weights."""
    tables = sample.tables
    label_sizes = tables.class_sizes[tables.first_label :] / sample.unit
    return Examples(
        inputs=scaling.inputs(sample.raw.numbers, tables.schema.embedded_slots, rows),
        targets=np.ascontiguousarray(sample.truths(rows)[:, tables.first_label :].T, np.float32),
        row_weights=sample.row_weights[rows] / sample.unit,
        prior=_prior(label_sizes, tables.total_size / sample.unit, tables.schema.several_labels),
        several_labels=tables.schema.several_labels,
    )


class _Figures(NamedTuple):
    """The numbers of a part besides its arrays, in the order in which they are stored."""

    factor: float  # by which the regression's scores are multiplied
    penalty: float
    # Measured on rows that the regression was not fitted on:
    size: float  # the standard deviation of what the part adds to the log odds
    bits: float  # how much the embeddings tell of the class by themselves


@dataclass(frozen=True, eq=False)
class LinearPart(Part):
    """It adds factor * (weights @ values + offsets), where the values are as they are in the input.

    The means by which they were centred are not stored, since beside later counts they would reveal forgotten rows.
    """

    weights: np.ndarray  # (n_labels, n_values), as float32
    offsets: np.ndarray  # (n_labels,)
    figures: _Figures

    @classmethod
    def of(
        cls,
        regression: Regression,
        scaling: Scaling,
        penalty: float,
        factor: float,
        held_out: Examples,
        scores: np.ndarray,
    ) -> "LinearPart":
        """Measure a regression's effect and information. `scores` are those of `held_out`, times the factor."""
        prior = np.broadcast_to(held_out.prior, scores.shape)
        gain = held_out.loss(prior)[0] - held_out.loss(scores + prior)[0]
        bits = max(gain, 0) / held_out.row_weights.sum() / np.log(2)
        deviations = scores - scores.mean(axis=1, keepdims=True)
        variance = np.mean(deviations**2) if held_out.several_labels else 2 * deviations.var(axis=0, ddof=1).mean()
        return cls._unscaled(regression, scaling, _Figures(factor, penalty, float(variance**0.5), float(bits)))

    @classmethod
    def _unscaled(cls, regression: Regression, scaling: Scaling, figures: _Figures) -> "LinearPart":
        """Express a regression on scaled inputs in the units of the raw values."""
        weights = (regression.weights * scaling.factors).astype(np.float32)
        return cls(weights, regression.offsets - weights @ scaling.means, figures)

    def _regression(self, scaling: Scaling) -> Regression:
        """Undo `_unscaled`, for a scaling that may have changed since."""
        weights = np.divide(self.weights, scaling.factors, out=np.zeros(self.weights.shape), where=scaling.factors > 0)
        return Regression(weights, self.offsets + self.weights @ scaling.means)

    def scaled(self, factor: float) -> "LinearPart":
        figures = self.figures._replace(factor=factor * self.figures.factor, size=factor * self.figures.size)
        return replace(self, figures=figures)

    def terms(self, tables: CountTables) -> Iterator[Term]:
        slots = tables.schema.embedded_slots
        coefficients = self.figures.factor * self.weights.astype(float)
        # Each value that is present brings its share of the offsets, so a missing embedding adds nothing.
        scaling = Scaling.of(tables)
        offsets = self.figures.factor * self._regression(scaling).offsets
        constant = offsets[:, None] / len(slots) - coefficients * scaling.means
        yield Linear(
            features=[tables.schema.numbers[slot] for slot in slots],
            form="embedding",
            slots=slots,
            formula=Formula(LINEAR, coefficients, constant=constant),
            moments=tables.totals.moments[tables.first_label :, slots],
            size=self.figures.size,
            bits=self.figures.bits,
        )

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "linear_weights": self.weights,
            "linear_offsets": self.offsets,
            "linear_figures": np.array(self.figures),
        }

    @classmethod
    def read(cls, arrays: StoredArrays, tables: CountTables) -> "LinearPart":
        weights, offsets, figures = (arrays[f"linear_{name}"] for name in ("weights", "offsets", "figures"))
        shape = (tables.n_classes - tables.first_label, len(tables.schema.embedded_slots))
        if (weights.shape, offsets.shape, figures.shape) != (shape, shape[:1], (len(_Figures._fields),)):
            raise ValueError("its linear weights do not fit its counts")
        return cls(weights, offsets, _Figures(*figures.tolist()))

    def remapped(self, remapping: Remapping) -> "LinearPart":
        old = remapping.old
        new_features = remapping.features[[old.schema.numbers[slot] for slot in old.schema.embedded_slots]]
        table = np.vstack([self.weights.T[np.argsort(new_features)], self.offsets])  # (n_values + 1, n_labels)
        by_class = remapping.by_class(np.pad(table, ((0, 0), (old.first_label, 0))), 0)[:, old.first_label :]
        return replace(self, weights=by_class[:-1].T.astype(np.float32), offsets=by_class[-1])

    def updated(self, update: Update) -> "LinearPart":
        """Fit on the new rows and on stand-ins for the earlier ones, with the penalty centred on the old weights."""
        scaling = Scaling.of(update.remapping.new)
        old = self._regression(scaling)
        new_rows = examples_of(update.sample, scaling, rows_to_fit(update.sample))
        stand_ins = _stand_ins(new_rows, old, scaling, update)
        examples = new_rows._replace(
            inputs=np.vstack([new_rows.inputs, stand_ins.inputs]),
            targets=np.hstack([new_rows.targets, stand_ins.targets]),
            row_weights=np.append(new_rows.row_weights, stand_ins.row_weights),
        )
        # A few new rows give stand-ins that vary in few directions. In the others, a penalty does their work.
        n_values = new_rows.inputs.shape[1]
        uncovered_share = n_values / (n_values + len(new_rows.inputs))
        penalty = self.figures.penalty + uncovered_share * stand_ins.curvatures(stand_ins.targets)[:, None] / n_values
        return self._unscaled(fit_regression(examples, penalty, old, old), scaling, self.figures)

    def merged(self, other: "LinearPart | None", share: float, tables: CountTables) -> "LinearPart":
        """Average each label's scores over the models that know the label."""
        if other is None:
            return self
        figures = _Figures(*((1 - share) * np.array(self.figures) + share * np.array(other.figures)).tolist())
        knows_label = [part.weights.any(axis=1) for part in (self, other)]
        shares = np.array([[1 - share], [share]]) * knows_label  # (2, n_labels)
        shares /= np.maximum(shares.sum(axis=0), 1e-300)
        # Each part's own factor moves into its weights, and the merged factor moves out.
        ours, theirs = shares * np.array([[self.figures.factor], [other.figures.factor]]) / figures.factor
        weights = ours[:, None] * self.weights + theirs[:, None] * other.weights
        return LinearPart(weights.astype(np.float32), ours * self.offsets + theirs * other.offsets, figures)

    def without_rows(self, forgetting: Forgetting) -> "Forgotten[LinearPart]":
        return Forgotten(self.remapped(forgetting.remapping))


def _stand_ins(new_rows: Examples, old: Regression, scaling: Scaling, update: Update) -> Examples:
    """Synthesise rows that stand in for the earlier training rows, with the old regression's probabilities as targets.

    Each is an earlier class's mean, plus a new row's deviation from the mean of its own class.
    """
    unit = update.sample.unit
    earlier = update.remapping.old
    tables = update.remapping.new
    first = tables.first_label
    slots = tables.schema.embedded_slots
    class_means = scaling.inputs(tables.totals.moments.mean[first:], slots, np.arange(tables.n_classes - first))
    earlier_sizes = update.remapping.by_class(earlier.class_sizes, 0)[first:]
    earlier_labels = np.flatnonzero(earlier_sizes)

    n_each = max(_MIN_STAND_INS, len(new_rows.inputs) // len(earlier_labels))
    labels = np.repeat(earlier_labels, n_each)
    donors = np.random.default_rng(0).permutation(len(labels)) % len(new_rows.inputs)
    donor_labels = new_rows.targets.argmax(axis=0)[donors]
    inputs = class_means[labels] + new_rows.inputs[donors] - class_means[donor_labels]
    row_weights = earlier_sizes[labels] / earlier_sizes.sum() * earlier.total_size / unit / n_each
    # The new rows may be only a sample of the update, and the stand-ins must keep their proportion to them.
    row_weights *= new_rows.row_weights.sum() * unit / (tables.total_size - earlier.total_size)

    scores = old.scores(inputs) + _prior(earlier_sizes / unit, earlier.total_size / unit, new_rows.several_labels)
    scores[earlier_sizes == 0] = -1e3  # No earlier row had a new class.
    targets = new_rows.probabilities(scores).astype(np.float32)
    return new_rows._replace(inputs=inputs, targets=targets, row_weights=row_weights)
