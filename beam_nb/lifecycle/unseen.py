"""Notices a column whose categories are new to the model far more often than training would lead one to expect."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from beam_nb.additive.index import TokenIndex
from beam_nb.additive.model import AdditiveModel
from beam_nb.errors import InputWarning, quoted, quoted_list, warn
from beam_nb.features.batch import Batch, TermMap
from beam_nb.features.spelling import Spelling
from beam_nb.features.terms import Terms
from beam_nb.learn.sums import term_sums
from beam_nb.lifecycle.counts import Counts
from beam_nb.lifecycle.state import ModelState
from beam_nb.schema import Schema

_EXAMPLES = 20  # kept for each column
_LEAST_SHARE = 0.01


def _is_unseen(schema: Schema, index: TokenIndex, terms: Terms) -> np.ndarray:
    """Mark the terms that are categories, are not missing, and are not in the model."""
    unseen = np.isin(terms.features, schema.features_of("category"))
    unseen[unseen] = index.find(terms.where(unseen)) < 0
    spelling = Spelling(schema)
    unseen[unseen] = [spelling.category(text) is not None for text in terms.where(unseen).texts()]
    return unseen


@dataclass
class UnseenValues:
    """How many of some rows had an unseen value in each feature, with a few of the values."""

    rows: int = 0
    cells: Counter[int] = field(default_factory=Counter)
    examples: dict[int, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def add(self, terms: Terms, counts: np.ndarray) -> None:
        for feature, text, count in zip(terms.features.tolist(), terms.texts(), counts.tolist(), strict=True):
            self.cells[feature] += int(count)
            if len(examples := self.examples[feature]) < _EXAMPLES or text in examples:
                examples[text] += int(count)

    @classmethod
    def total(cls, parts: Sequence["UnseenValues"]) -> "UnseenValues":
        total = cls()
        for part in parts:
            total.rows += part.rows
            total.cells.update(part.cells)
            for feature, examples in part.examples.items():
                total.examples[feature] = Counter(dict((total.examples[feature] + examples).most_common(_EXAMPLES)))
        return total

    @classmethod
    def among(cls, part: Counts, model: ModelState) -> "UnseenValues":
        """Find them among the rows that `part` counted, by the columns of `model`."""
        unseen = cls(part.row_count)
        for _, sums, counts in term_sums(part.totals, part.schema.features_of("category")):
            wanted = _is_unseen(model.schema, model.index, sums.terms)
            unseen.add(sums.terms.where(wanted), sums.by_term(counts)[wanted])
        return unseen

    def warnings(self, model: ModelState) -> list[InputWarning]:
        """The share of training rows whose value occurred just once is the share to expect (Good and Turing)."""
        # A month that training lacked is no misspelling.
        written = (feature for feature in self.cells if not model.schema.features[feature].column.part)
        frequent = tuple(sorted(feature for feature in written if self.cells[feature] >= _LEAST_SHARE * self.rows))
        warnings = []
        for feature, sums, counts in term_sums(model.totals, frequent) if frequent else ():
            expected = self.rows * np.count_nonzero(sums.by_term(counts) == 1) / model.totals.rows.count.sum()
            if self.cells[feature] > 2 * expected + 3 * math.sqrt(expected):
                name = model.schema.features[feature].name
                values = quoted_list((text.strip() for text, _ in self.examples[feature].most_common()), 3)
                common = np.argsort(-sums.by_term(counts), kind="stable")[:3]
                known = quoted_list(sums.terms.where(np.isin(np.arange(len(sums.terms)), common)).texts())
                message = (
                    f"In column {quoted(name)}, {self.cells[feature] / self.rows:.0%} of the rows have a value that "
                    f"the model never saw: {values}. Its commonest values are {known or 'gaps'}. "
                    "Spell them as in training, or name them with --missing if they stand for gaps."
                )
                warnings.append(InputWarning(message, name))
        return warnings

    def warn(self, model: ModelState) -> None:
        for warning in self.warnings(model):
            warn(str(warning), warning.column)


class UnseenCounter:
    """Counts the unseen values of one thread's batches."""

    def __init__(self, model: AdditiveModel) -> None:
        self._model = model
        self._has_categories = bool(model.schema.features_of("category"))
        self._marks = TermMap(self._mark)
        self._met_any = False

    def _mark(self, terms: Terms) -> np.ndarray:
        unseen = _is_unseen(self._model.schema, self._model.index, terms)
        self._met_any |= bool(unseen.any())
        return unseen

    def count(self, batch: Batch, used: np.ndarray, into: UnseenValues) -> None:
        into.rows += int(np.count_nonzero(used))
        marks = self._marks.of(batch.vocabulary) if self._has_categories else None
        for starts, ids, _ in batch.bags if marks is not None and self._met_any else ():
            places = np.flatnonzero(marks[ids])  # type: ignore[index]
            places = places[used[starts.searchsorted(places, "right") - 1]]
            distinct, counts = np.unique(ids[places], return_counts=True)
            into.add(batch.vocabulary.take(distinct), counts)
