"""The trees behind the protocols of learn/learner.py and learn/fit.py."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from beam_nb.errors import InputError
from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.fit import Fit, Forgetting, Forgotten, Part
from beam_nb.learn.learner import BlendPrior, Learner, Proposal, StoredArrays, TrainingData
from beam_nb.learn.remapping import Remapping
from beam_nb.learn.sample.selection import row_keys
from beam_nb.learn.settings import Settings
from beam_nb.learn.trees.boosting import grow_trees, output_count
from beam_nb.score.forest import LEAVES, Forest, Trees
from beam_nb.score.term import Term

_USUAL_FACTOR = 0.65
# The penalties are strong: the base learner's many weights were fitted on the validation rows too, which on a small
# sample would flatter it beside the trees.
_BLEND_PRIOR = BlendPrior(base_factor=0.4, factor_penalty=30.0, offset_penalty=30.0)
_CANNOT_GROW = "Trees cannot take in more rows. Retrain on all the rows, or train with --boost --keep-sample."


@dataclass(frozen=True, eq=False)
class TreesPart(Part):
    trees: Trees
    size: float  # the standard deviation, over the validation rows, of what the trees add to the log odds

    def terms(self, tables: CountTables) -> Iterator[Term]:
        features = list(dict.fromkeys(self.trees.features.tolist()))
        yield Forest(
            features=features,
            form="trees",
            columns=[tables.column(feature) for feature in features],
            trees=self.trees,
            n_classes=tables.n_classes - tables.first_label,
            size=self.size,
        )

    def intercept(self, tables: CountTables, settings: Settings) -> np.ndarray:
        """The Forest term is centred, so that explanations show only what is particular to a row. This is its mean."""
        return self.trees.mean(tables.n_classes - tables.first_label)

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "trees_features": self.trees.features,
            "trees_bins": np.concatenate(self.trees.bins),
            "trees_splits": self.trees.splits,
            "trees_values": self.trees.values,
            "trees_support": self.trees.support,
            "trees_size": np.array([self.size]),
        }

    def remapped(self, remapping: Remapping) -> NoReturn:
        raise InputError(_CANNOT_GROW)

    def merged(self, other: "TreesPart | None", share: float, tables: CountTables) -> NoReturn:
        raise InputError(_CANNOT_GROW)

    def without_rows(self, forgetting: Forgetting) -> Forgotten:
        note = (
            "The trees hold something of these rows, so they are dropped, and the weights are cautious ones. Retrain "
            "to fit both anew; with --keep-sample, forget does that by itself."
        )
        return Forgotten(None, note)


def _log_odds_deviation(scores: np.ndarray, tables: CountTables) -> float:
    """Return the standard deviation over the rows of a label's log odds, or of the log odds between two classes."""
    if tables.schema.several_labels:
        return float(np.sqrt(scores[:, 1:].var(axis=0).mean()))
    return float(np.sqrt(2 * (scores - scores.mean(axis=0)).var(axis=1, ddof=1).mean()))


class TreeLearner(Learner):
    needs_boost = True

    def applies_to(self, tables: CountTables) -> bool:
        return tables.n_classes > 1 and bool(tables.numbers or tables.categories)

    def propose(self, data: TrainingData) -> Proposal | None:
        boosted = grow_trees(data.large_sample, data.is_validation(data.large_sample))
        if boosted is None:
            return None
        trees, validation_rows, scores = boosted

        def add_to(fit: Fit, factor: float) -> Fit:
            scaled = trees._replace(values=trees.values * np.float32(factor))
            return fit.plus(TreesPart(scaled, float(factor * _log_odds_deviation(scores, data.tables))))

        # The blend can use only the validation rows that the base learner's smaller sample has too.
        validation_keys = row_keys(data.large_sample.raw)[validation_rows]
        _, rows, positions = np.intersect1d(row_keys(data.sample.raw), validation_keys, return_indices=True)
        order = np.argsort(rows)
        return Proposal(rows[order], scores[positions[order]], _USUAL_FACTOR, _BLEND_PRIOR, add_to)

    def read(self, arrays: StoredArrays, tables: CountTables) -> TreesPart | None:
        if "trees_size" not in arrays:
            return None
        features, bins, splits, values, support = (arrays[f"trees_{name}"] for name in Trees._fields)
        # A category has one more cell than tokens, for values that training never saw.
        n_cells = [len(tables.column(feature)) + (feature not in tables.numbers) for feature in features.tolist()]
        if not (
            (bins.dtype, splits.dtype, values.dtype) == (np.uint8, np.uint32, np.float32)
            and set(features.tolist()) <= {*tables.numbers, *tables.categories}
            and bins.shape == (sum(n_cells),)
            and values.shape == (len(splits), LEAVES, output_count(tables.n_classes, tables.schema.several_labels))
            and splits.shape == support.shape == values.shape[:2]
            and splits.max() >> 8 < len(features)
        ):
            raise ValueError("its trees do not fit its counts")
        trees = Trees(features, np.split(bins, np.cumsum(n_cells)[:-1]), splits, values, support)
        return TreesPart(trees, float(arrays["trees_size"].item()))


def tree_count(fit: Fit | None) -> int:
    part = fit.find(TreesPart) if fit else None
    return len(part.trees.splits) if part else 0
