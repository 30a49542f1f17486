"""Counts the cells that are missing, unseen or out of range, and warns unasked of a column that has far too many."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from beam_nb.errors import InputWarning, quoted, quoted_list, warn
from beam_nb.learn.sums import token_sums
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.lifecycle.moves import Comparison, least_surprise
from beam_nb.lifecycle.spreads import of_all_rows
from beam_nb.lifecycle.state import ModelState
from beam_nb.read.features.batch import Bag, Batch, TokenMap
from beam_nb.read.features.spelling import Spelling
from beam_nb.read.features.token_list import TokenList
from beam_nb.schema import Schema
from beam_nb.score.index import TokenIndex

_EXAMPLES = 20  # kept for each column
_LEAST_SHARE = 0.01
_MOSTLY, _MUCH_MORE = 0.5, 0.3  # of the rows, for a warning of gaps or of values out of range
_FEWEST_ROWS = 10
_MANY_ROWS, _STRIDE = 2048, 13  # in a longer batch, the warnings need only look at one row in so many
_KNOWN, _UNSEEN, _GAP = range(3)


def _marks(schema: Schema, index: TokenIndex, terms: TokenList) -> np.ndarray:
    """Mark the categories that are gaps, and those that are not in the model."""
    marks, are_categories = np.full(len(terms), _KNOWN), np.isin(terms.features, schema.features_of("category"))
    categories, spelling = terms.where(are_categories), Spelling(schema)
    are_gaps = np.array([spelling.category(text) is None for text in categories.texts()], bool)
    marks[are_categories] = np.where(are_gaps, _GAP, np.where(index.find(categories) < 0, _UNSEEN, _KNOWN))
    return marks


@dataclass
class OddCells:
    """By feature, how many of some rows had an unseen value, a gap, or a number below or above the training range."""

    rows: int = 0
    unseen: Counter[int] = field(default_factory=Counter)
    missing: Counter[int] = field(default_factory=Counter)
    below: Counter[int] = field(default_factory=Counter)
    above: Counter[int] = field(default_factory=Counter)
    examples: dict[int, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # of unseen values

    def by_column(self, schema: Schema) -> Iterator[tuple[str, str, int]]:
        """Yield what is odd, the column's name and the number of cells."""
        for kind, counts in (
            ("missing", self.missing),
            ("unseen", self.unseen),
            ("out_of_range", self.below + self.above),
        ):
            yield from ((kind, schema.features[feature].name, count) for feature, count in counts.items() if count)

    def add(self, terms: TokenList, counts: np.ndarray) -> None:
        for feature, text, count in zip(terms.features.tolist(), terms.texts(), counts.tolist(), strict=True):
            self.unseen[feature] += int(count)
            if len(examples := self.examples[feature]) < _EXAMPLES or text in examples:
                examples[text] += int(count)

    @classmethod
    def total(cls, parts: Sequence["OddCells"]) -> "OddCells":
        total = cls()
        for part in parts:
            total.rows += part.rows
            for name in ("unseen", "missing", "below", "above"):
                getattr(total, name).update(getattr(part, name))
            for feature, examples in part.examples.items():
                total.examples[feature] = Counter(dict((total.examples[feature] + examples).most_common(_EXAMPLES)))
        return total

    @classmethod
    def among(cls, part: CountedRows, model: ModelState) -> "OddCells":
        """Find them among the rows that `part` counted, by the columns of `model`."""
        odd, schema, totals = cls(part.row_count), part.schema, part.totals
        for feature, sums, counts in token_sums(totals, schema.features_of("category")):
            counts = sums.by_token(of_all_rows(schema, sums.classes, counts))
            is_unseen = _marks(model.schema, model.index, sums.tokens) == _UNSEEN
            odd.add(sums.tokens.where(is_unseen), counts[is_unseen])
            odd.missing[feature] = odd.rows - int(counts.sum())
        for feature, _, counts in token_sums(totals, schema.features_of("text")):
            odd.missing[feature] = max(odd.rows - int(counts.sum()), 0)
        present = totals.moments.count[0] if schema.several_labels else totals.moments.count.sum(axis=0)
        for slot, (feature, (low, high)) in enumerate(zip(schema.numbers, model.spreads.ranges.T, strict=True)):
            odd.missing[feature] = odd.rows - int(present[slot])
            values, weights = totals.moments.mean[:, slot], totals.moments.count[:, slot]
            if len(totals.histograms.keys) and len((histogram := totals.histograms.column(slot)).low):
                values = np.clip(low, histogram.low, histogram.high)
                weights = np.add.reduceat(histogram.weights, histogram.offsets[:-1])
            rows = weights * (present[slot] / (weights.sum() or 1))
            odd.below[feature], odd.above[feature] = int(rows[values < low].sum()), int(rows[values > high].sum())
        return odd

    def _gross_moves(self, model: ModelState) -> Iterator[InputWarning]:
        """Name the columns that matter, and have gone blank or lie mostly outside their range."""
        spreads, outside = model.spreads, self.below + self.above
        suspects = [(feature, -1, count) for feature, count in self.missing.items()]
        suspects += [
            (feature, 0 if self.below[feature] > self.above[feature] else -2, n) for feature, n in outside.items()
        ]
        named = set()
        for feature, cell, count in sorted(suspects) if self.rows >= _FEWEST_ROWS else ():
            column, share = model.schema.features[feature].column, min(count / self.rows, 1)
            if share < _MOSTLY or (cell != -1 and column.part) or column.input_name in named:
                continue
            before = (spreads.empty_share(feature) or 0) if cell == -1 else 0
            if share < before + _MUCH_MORE:
                continue
            spread = spreads.by_feature[feature]
            if cell == -2 and spreads.holds_years(spread):
                continue
            comparison = Comparison(spreads, self.rows)
            move = comparison.of_cell(spread, cell, share)
            if move.surprise < least_surprise(1) / 2 or not comparison.matters(feature, move):
                continue
            named.add(name := column.input_name)
            if cell == -1:
                problem = f"is empty in {share:.0%} of the rows, against {before:.0%} in training."
            else:
                low, high = spread.names[0].removeprefix("under "), spread.names[-2].removeprefix("over ")
                problem = f"lies outside its training range, {low} to {high}, in {share:.0%} of the rows."
                problem += " Has its unit changed?"
            yield InputWarning(f"Column {quoted(name)} {problem} `beam-nb drift` tells more.", name)

    def warnings(self, model: ModelState) -> list[InputWarning]:
        """The share of training rows whose value occurred just once is the share to expect (Good and Turing)."""
        # A month that training lacked is no misspelling.
        written = (feature for feature in self.unseen if not model.schema.features[feature].column.part)
        frequent = tuple(sorted(feature for feature in written if self.unseen[feature] >= _LEAST_SHARE * self.rows))
        warnings = list(self._gross_moves(model))
        for feature, sums, counts in token_sums(model.totals, frequent) if frequent else ():
            expected = self.rows * np.count_nonzero(sums.by_token(counts) == 1) / model.totals.rows.count.sum()
            if self.unseen[feature] > 2 * expected + 3 * math.sqrt(expected):
                name = model.schema.features[feature].name
                values = quoted_list((text.strip() for text, _ in self.examples[feature].most_common()), 3)
                common = np.argsort(-sums.by_token(counts), kind="stable")[:3]
                known = quoted_list(sums.tokens.where(np.isin(np.arange(len(sums.tokens)), common)).texts())
                message = (
                    f"In column {quoted(name)}, {self.unseen[feature] / self.rows:.0%} of the rows have a value that "
                    f"the model never saw: {values}. Its commonest values are {known or 'gaps'}. "
                    "Spell them as in training, or name them with --missing if they stand for gaps."
                )
                warnings.append(InputWarning(message, name))
        return warnings

    def warn(self, model: ModelState) -> None:
        for warning in self.warnings(model):
            warn(str(warning), warning.column)


class OddCellCounter:
    """Counts the odd cells of one thread's batches."""

    def __init__(self, model: ModelState) -> None:
        self._schema, self._index = model.schema, model.index
        self._low, self._high = model.spreads.ranges
        self._has_categories = bool(model.schema.features_of("category"))
        self._marks = TokenMap(self._mark)
        self._met = set[int]()

    def _mark(self, terms: TokenList) -> np.ndarray:
        marks = _marks(self._schema, self._index, terms)
        self._met.update(np.unique(marks).tolist())
        return marks

    def _count_marked(self, batch: Batch, bag: Bag, used: np.ndarray, mark: int) -> tuple[TokenList, np.ndarray]:
        places = np.flatnonzero(self._marks.of(batch.vocabulary).take(bag.ids) == mark)
        distinct, counts = np.unique(
            bag.ids[places[used[bag.offsets.searchsorted(places, "right") - 1]]], return_counts=True
        )
        return batch.vocabulary.take(distinct), counts

    def count(self, batch: Batch, used: np.ndarray, into: OddCells, exact: bool = False) -> None:
        """Unless `exact`, gaps and ranges are estimated in a long batch."""
        rows = np.flatnonzero(used)
        into.rows += len(rows)
        some = rows if exact or len(rows) < _MANY_ROWS else rows[::_STRIDE]
        scale = len(rows) / max(len(some), 1)

        def note(counts: Counter[int], features: Sequence[int], found: np.ndarray) -> None:
            for place in np.flatnonzero(found).tolist():
                counts[features[place]] += round(scale * found[place])

        if batch.numbers.width:
            table = batch.numbers.table(some)
            for counts, marks in (
                (into.missing, np.isnan(table)),
                (into.below, table < self._low),
                (into.above, table > self._high),
            ):
                if marks.any():
                    note(counts, self._schema.numbers, marks.sum(axis=0))
        for feature, (_, (starts, _, _)) in batch.texts.items():
            note(into.missing, [feature], (starts[some] == starts[some + 1]).sum(keepdims=True))
        if not self._has_categories:
            return
        self._marks.of(batch.vocabulary)
        for bag in (bag for position, bag in enumerate(batch.bags) if position not in batch.many_tokens):
            if _UNSEEN in self._met:
                into.add(*self._count_marked(batch, bag, used, _UNSEEN))
            if _GAP in self._met:
                terms, counts_of_gaps = self._count_marked(batch, bag.take(some), used[some], _GAP)
                note(into.missing, terms.features.tolist(), counts_of_gaps)
