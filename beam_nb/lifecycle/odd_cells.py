"""Counts the *odd cells* of new rows: those that are missing, unseen in training or out of the training range.

Predicting, evaluating and updating count them in passing, and warn of a column that has far too many.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from beam_nb.errors import InputWarning, quoted, quoted_list, warn
from beam_nb.judge.drift.comparison import DriftTest, critical_value
from beam_nb.judge.drift.distributions import ABOVE_RANGE_CELL, BELOW_RANGE_CELL, MISSING_CELL
from beam_nb.learn.sums import token_sums
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.lifecycle.state import ModelState
from beam_nb.lifecycle.training_distribution import count_rows_once
from beam_nb.read.features.batch import Bag, Batch, TokenMap
from beam_nb.read.features.spelling import Spelling
from beam_nb.read.features.token_list import TokenList
from beam_nb.schema import Schema
from beam_nb.score.index import TokenIndex

_MAX_EXAMPLES = 20  # of the unseen values that are kept for each column
_MIN_UNSEEN_SHARE = 0.01  # of the rows, for a warning of unseen values
# A warning of missing or out-of-range values needs this many rows, this share of them, and this rise since training.
_MIN_ROWS = 10
_MIN_BROKEN_SHARE = 0.5
_MIN_RISE = 0.3
# In a batch of at least this many rows, the warnings need only look at one row in _STRIDE.
_MIN_LONG_BATCH = 2048
_STRIDE = 13
# The status of a token:
_KNOWN = 0
_UNSEEN = 1
_MISSING = 2


def _token_statuses(schema: Schema, index: TokenIndex, tokens: TokenList) -> np.ndarray:
    """Return the status of each token. Only a category can be _UNSEEN or _MISSING."""
    is_category = np.isin(tokens.features, schema.features_of("category"))
    categories = tokens.where(is_category)
    spelling = Spelling(schema)
    is_missing = np.array([spelling.category(text) is None for text in categories.texts()], bool)
    statuses = np.full(len(tokens), _KNOWN)
    statuses[is_category] = np.where(is_missing, _MISSING, np.where(index.find(categories) < 0, _UNSEEN, _KNOWN))
    return statuses


@dataclass
class OddCells:
    """By feature, how many of some rows had an unseen value, no value, or a number outside the training range."""

    rows: int = 0
    unseen: Counter[int] = field(default_factory=Counter)
    missing: Counter[int] = field(default_factory=Counter)
    below: Counter[int] = field(default_factory=Counter)
    above: Counter[int] = field(default_factory=Counter)
    examples: dict[int, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # of unseen values

    def by_column(self, schema: Schema) -> Iterator[tuple[str, str, int]]:
        """Yield the kind of odd cell, the column's name and the number of such cells."""
        counts_by_kind = {"missing": self.missing, "unseen": self.unseen, "out_of_range": self.below + self.above}
        for kind, counts in counts_by_kind.items():
            for feature, count in counts.items():
                if count:
                    yield kind, schema.features[feature].name, count

    def add_unseen(self, tokens: TokenList, counts: np.ndarray) -> None:
        for feature, text, count in zip(tokens.features.tolist(), tokens.texts(), counts.tolist(), strict=True):
            self.unseen[feature] += int(count)
            examples = self.examples[feature]
            if len(examples) < _MAX_EXAMPLES or text in examples:
                examples[text] += int(count)

    @classmethod
    def total(cls, parts: Sequence["OddCells"]) -> "OddCells":
        total = cls()
        for part in parts:
            total.rows += part.rows
            total.unseen.update(part.unseen)
            total.missing.update(part.missing)
            total.below.update(part.below)
            total.above.update(part.above)
            for feature, examples in part.examples.items():
                commonest = (total.examples[feature] + examples).most_common(_MAX_EXAMPLES)
                total.examples[feature] = Counter(dict(commonest))
        return total

    @classmethod
    def of_update(cls, new_rows: CountedRows, model: ModelState) -> "OddCells":
        """Work out the odd cells of an update from its counts, without the rows themselves."""
        odd = cls(new_rows.row_count)
        schema = new_rows.schema
        totals = new_rows.totals
        for feature, sums, entry_counts in token_sums(totals, schema.features_of("category")):
            counts = sums.by_token(count_rows_once(schema, sums.classes, entry_counts))
            is_unseen = _token_statuses(model.schema, model.index, sums.tokens) == _UNSEEN
            odd.add_unseen(sums.tokens.where(is_unseen), counts[is_unseen])
            odd.missing[feature] = odd.rows - int(counts.sum())
        for feature, _, entry_counts in token_sums(totals, schema.features_of("text")):
            odd.missing[feature] = max(odd.rows - int(entry_counts.sum()), 0)  # a lower bound
        n_present = totals.moments.count[0] if schema.several_labels else totals.moments.count.sum(axis=0)
        for slot, (feature, (low, high)) in enumerate(
            zip(schema.numbers, model.training_distribution.ranges.T, strict=True)
        ):
            odd.missing[feature] = odd.rows - int(n_present[slot])
            histogram = totals.histograms.column(slot) if len(totals.histograms.keys) else None
            if histogram is not None and len(histogram.low):
                values = np.clip(low, histogram.low, histogram.high)  # A bucket that touches the range is within it.
                row_weights = np.add.reduceat(histogram.weights, histogram.offsets[:-1])
            else:  # Each class's mean stands for its values.
                values = totals.moments.mean[:, slot]
                row_weights = totals.moments.count[:, slot]
            row_counts = row_weights * (n_present[slot] / (row_weights.sum() or 1))
            odd.below[feature] = int(row_counts[values < low].sum())
            odd.above[feature] = int(row_counts[values > high].sum())
        return odd

    def warnings(self, model: ModelState) -> list[InputWarning]:
        return [*self._broken_column_warnings(model), *self._unseen_value_warnings(model)]

    def warn(self, model: ModelState) -> None:
        for warning in self.warnings(model):
            warn(str(warning), warning.column)

    def _broken_column_warnings(self, model: ModelState) -> Iterator[InputWarning]:
        """Warn of each column that matters to the model, and is mostly empty or mostly outside its training range."""
        if self.rows < _MIN_ROWS:
            return
        suspects = [(feature, MISSING_CELL, count) for feature, count in self.missing.items()]
        for feature, count in (self.below + self.above).items():
            cell = BELOW_RANGE_CELL if self.below[feature] > self.above[feature] else ABOVE_RANGE_CELL
            suspects.append((feature, cell, count))
        warned_names = set()
        for feature, cell, count in sorted(suspects):
            column = model.schema.features[feature].column
            share = min(count / self.rows, 1)
            if share < _MIN_BROKEN_SHARE or (cell != MISSING_CELL and column.part) or column.input_name in warned_names:
                continue
            problem = self._describe_problem(model, feature, cell, share)
            if problem:
                name = column.input_name
                warned_names.add(name)
                yield InputWarning(f"Column {quoted(name)} {problem} `beam-nb drift` tells more.", name)

    def _describe_problem(self, model: ModelState, feature: int, cell: int, share: float) -> str | None:
        """Say what is wrong if this share of the rows lies in one odd cell, or return None if it does not matter."""
        baseline = model.training_distribution.baseline
        training_share = (baseline.missing_share(feature) or 0) if cell == MISSING_CELL else 0
        if share < training_share + _MIN_RISE or (cell == ABOVE_RANGE_CELL and baseline.holds_years(feature)):
            return None
        distribution = baseline.distributions[feature]
        test = DriftTest(baseline, self.rows)
        drift = test.compare_one_cell(distribution, cell, share)
        if drift.log_likelihood_ratio < critical_value(1) / 2 or not test.matters(distribution, drift):
            return None
        if cell == MISSING_CELL:
            return f"is empty in {share:.0%} of the rows, against {training_share:.0%} in training."
        low = distribution.cell_names[BELOW_RANGE_CELL].removeprefix("under ")
        high = distribution.cell_names[ABOVE_RANGE_CELL].removeprefix("over ")
        return f"lies outside its training range, {low} to {high}, in {share:.0%} of the rows. Has its unit changed?"

    def _unseen_value_warnings(self, model: ModelState) -> Iterator[InputWarning]:
        """Warn of each category that has far more unseen values than the Good-Turing estimate.

        That estimate is the share of the training rows whose value occurred only once.
        """
        features = model.schema.features
        # The parts of a date are left out, since a month that training lacked is no misspelling.
        suspects = sorted(
            feature
            for feature, count in self.unseen.items()
            if count >= _MIN_UNSEEN_SHARE * self.rows and not features[feature].column.part
        )
        for feature, sums, entry_counts in token_sums(model.totals, tuple(suspects)):
            counts = sums.by_token(entry_counts)
            n_expected = self.rows * np.count_nonzero(counts == 1) / model.totals.rows.count.sum()
            if self.unseen[feature] > 2 * n_expected + 3 * math.sqrt(n_expected):
                name = features[feature].name
                examples = quoted_list((text.strip() for text, _ in self.examples[feature].most_common()), 3)
                commonest = np.argsort(-counts, kind="stable")[:3]
                known = quoted_list(sums.tokens.where(np.isin(np.arange(len(sums.tokens)), commonest)).texts())
                message = (
                    f"In column {quoted(name)}, {self.unseen[feature] / self.rows:.0%} of the rows have a value that "
                    f"the model never saw: {examples}. Its commonest values are {known or 'gaps'}. "
                    "Spell them as in training, or name them with --missing if they stand for gaps."
                )
                yield InputWarning(message, name)


class OddCellCounter:
    """Counts the odd cells of one thread's batches."""

    def __init__(self, model: ModelState) -> None:
        self._schema = model.schema
        self._index = model.index
        self._low, self._high = model.training_distribution.ranges
        self._has_categories = bool(model.schema.features_of("category"))
        self._status_cache = TokenMap(self._find_statuses)
        self._statuses_seen = set[int]()  # so that no batch is searched for a status that no token has

    def _find_statuses(self, tokens: TokenList) -> np.ndarray:
        statuses = _token_statuses(self._schema, self._index, tokens)
        self._statuses_seen.update(np.unique(statuses).tolist())
        return statuses

    def _count_tokens(self, batch: Batch, bag: Bag, used: np.ndarray, status: int) -> tuple[TokenList, np.ndarray]:
        """Return the distinct tokens of the used rows that have this status, and their counts."""
        entries = np.flatnonzero(self._status_cache.of(batch.vocabulary).take(bag.ids) == status)
        entry_rows = bag.offsets.searchsorted(entries, "right") - 1
        token_ids, counts = np.unique(bag.ids[entries[used[entry_rows]]], return_counts=True)
        return batch.vocabulary.take(token_ids), counts

    def count(self, batch: Batch, used: np.ndarray, into: OddCells, exact: bool = False) -> None:
        """Add a batch's odd cells. Unless `exact`, the missing and out-of-range ones of a long batch are estimated."""
        rows = np.flatnonzero(used)
        into.rows += len(rows)
        inspected = rows if exact or len(rows) < _MIN_LONG_BATCH else rows[::_STRIDE]
        scale = len(rows) / max(len(inspected), 1)

        def add_scaled(totals: Counter[int], features: Sequence[int], counts: np.ndarray) -> None:
            for position in np.flatnonzero(counts).tolist():
                totals[features[position]] += round(scale * counts[position])

        if batch.numbers.width:
            values = batch.numbers.table(inspected)
            for totals, is_odd in (
                (into.missing, np.isnan(values)),
                (into.below, values < self._low),
                (into.above, values > self._high),
            ):
                if is_odd.any():
                    add_scaled(totals, self._schema.numbers, is_odd.sum(axis=0))
        for feature, (_, words) in batch.texts.items():
            is_empty = words.offsets[inspected] == words.offsets[inspected + 1]
            add_scaled(into.missing, [feature], is_empty.sum(keepdims=True))
        if not self._has_categories:
            return
        self._status_cache.of(batch.vocabulary)  # brings _statuses_seen up to date
        for position, bag in enumerate(batch.bags):
            if position in batch.many_tokens:
                continue
            if _UNSEEN in self._statuses_seen:
                into.add_unseen(*self._count_tokens(batch, bag, used, _UNSEEN))
            if _MISSING in self._statuses_seen:
                tokens, counts = self._count_tokens(batch, bag.take(inspected), used[inspected], _MISSING)
                add_scaled(into.missing, tokens.features.tolist(), counts)
