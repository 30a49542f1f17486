"""The drift pass: counts new rows, which need no labels, in the cells of a model's training distribution.

The tests that are made of these counts are in judge/drift/.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_nb.errors import InputError
from beam_nb.judge.drift.baseline import DriftBaseline
from beam_nb.judge.drift.columns import compare_columns
from beam_nb.judge.drift.distributions import (
    MISSING_CELL,
    UNSEEN_CELL,
    GaussianDistribution,
    NumberDistribution,
    TokenDistribution,
)
from beam_nb.judge.drift.sums import DriftSums
from beam_nb.lifecycle.state import ModelState
from beam_nb.passes.evaluate import prepare_model
from beam_nb.passes.protocol import Result
from beam_nb.read.features._runs import count_ids
from beam_nb.read.features.batch import Batch, TokenMap
from beam_nb.read.features.keys import GroupKey
from beam_nb.read.features.row_hashes import RowHasher
from beam_nb.read.features.spelling import Spelling
from beam_nb.read.features.token_list import TokenList
from beam_nb.read.files.audit import Ledger, Receipt, lost_work_error
from beam_nb.read.files.scan import Consumer, UsedBatch
from beam_nb.schema import Schema
from beam_nb.score.axes import CellFinder
from beam_nb.score.links import UNDECIDED, Scores

_MAX_DISTANCE = 1e120  # from a mean, so that sums of squares stay finite


class _NumberCellCounter:
    """Counts the cells of the numeric features, and sums the moments of the Gaussian ones."""

    def __init__(self, baseline: DriftBaseline) -> None:
        numbers = [number for number in baseline.distributions.values() if isinstance(number, NumberDistribution)]
        self._finder = CellFinder([number.bins for number in numbers], [], baseline.model.index)
        self._first_cells = np.array([[baseline.first_cell[number.feature]] for number in numbers], np.int32)
        gaussians = [number for number in numbers if isinstance(number, GaussianDistribution)]
        self._gaussian_features = [gaussian.feature for gaussian in gaussians]
        self._gaussian_slots = [gaussian.bins.slot for gaussian in gaussians]
        self._gaussian_means = np.array([gaussian.mean for gaussian in gaussians])

    def add(self, batch: Batch, rows: np.ndarray, sums: DriftSums) -> None:
        if len(self._first_cells):
            cells = self._finder.cells(batch.numbers, (), None, rows) + self._first_cells  # (n_numbers, n_rows)
            sums.cell_counts += count_ids(cells.reshape(-1), len(sums.cell_counts))
        if self._gaussian_features:
            values = batch.numbers.table(rows)[:, self._gaussian_slots]
            distances = np.clip(np.nan_to_num(values - self._gaussian_means), -_MAX_DISTANCE, _MAX_DISTANCE)
            sums.value_sums[self._gaussian_features] += distances.sum(axis=0)
            sums.square_sums[self._gaussian_features] += (distances**2).sum(axis=0)


class _TokenCellCounter:
    """Counts the cells of the categories, texts and vectors, and sums the lengths of the texts and vectors."""

    def __init__(self, baseline: DriftBaseline, schema: Schema) -> None:
        self._index = index = baseline.model.index
        self._spelling = Spelling(schema)
        self._is_category = np.array([feature.column.kind == "category" for feature in schema.features])
        # The spare entry lets the id -1, of an unknown token, index this even if the model has no tokens.
        self._cell_of_model_token = np.zeros(sum(map(len, index.tokens.values())) + 1, np.int32)
        self._unseen_cell = np.zeros(len(schema.features), np.int32)
        self._missing_cell = np.zeros(len(schema.features), np.int32)
        for feature, distribution in baseline.distributions.items():
            if isinstance(distribution, TokenDistribution):
                first_cell = baseline.first_cell[feature]
                first_token = index.firsts[feature]
                end_token = first_token + len(distribution.cell_of_token)
                self._cell_of_model_token[first_token:end_token] = first_cell + distribution.cell_of_token
                self._unseen_cell[feature] = first_cell + distribution.n_cells + UNSEEN_CELL
                self._missing_cell[feature] = first_cell + distribution.n_cells + MISSING_CELL
        self._cell_cache = TokenMap(self._find_cells)

    def _find_cells(self, tokens: TokenList) -> np.ndarray:
        token_ids = self._index.find(tokens)
        is_unknown = token_ids < 0
        cells = np.where(is_unknown, self._unseen_cell[tokens.features], self._cell_of_model_token[token_ids])
        # An unknown category may be a way to write a missing value.
        is_unknown_category = is_unknown & self._is_category[tokens.features]
        texts = tokens.where(is_unknown_category).texts()
        is_missing = np.zeros(len(cells), bool)
        is_missing[is_unknown_category] = [self._spelling.category(text) is None for text in texts]
        return np.where(is_missing, self._missing_cell[tokens.features], cells)

    def add(self, batch: Batch, rows: np.ndarray, sums: DriftSums) -> None:
        cell_of_token = self._cell_cache.of(batch.vocabulary)
        for position, bag in enumerate(batch.bags):
            offsets, token_ids, _ = bag.take(rows)
            sums.cell_counts += count_ids(cell_of_token.take(token_ids), len(sums.cell_counts))
            feature = batch.many_tokens.get(position)
            if feature is not None:  # The bag is a text or a vector.
                lengths = np.diff(offsets)
                sums.value_sums[feature] += lengths.sum()
                sums.square_sums[feature] += lengths @ lengths
                sums.cell_counts[self._missing_cell[feature]] += np.count_nonzero(lengths == 0)


def _training_class_shares(model: ModelState) -> np.ndarray:
    """Return each class's share of the training rows, regardless of row weights."""
    return model.additive.training.class_rows / model.additive.training.n_rows


class _ExpectationCounter:
    """Sums the probabilities, which give the class shares and the accuracy to expect without any labels."""

    def __init__(self, model: ModelState) -> None:
        self._session = model.additive.session()
        # Row weights and --prior make the model's probabilities those of another mix of classes. Multiplying by
        # (share of the rows) / (the model's prior) undoes that. A multilabel model gets no such correction.
        self._prior_ratios = None
        if not model.schema.several_labels:
            prior = np.exp(model.settings.log_prior(model.labels, model.additive.training.class_weights))
            self._prior_ratios = _training_class_shares(model) / prior

    def add(self, batch: Batch, is_inspected: np.ndarray, sums: DriftSums) -> None:
        for scores in self._session.scores(batch, is_inspected):
            probabilities, predicted = self._corrected(scores)
            confidences = probabilities[np.arange(len(predicted)), predicted]
            sums.n_inspected += len(predicted)
            sums.expected_correct += float(confidences[predicted != UNDECIDED].sum())
            sums.probability_sums += probabilities.sum(axis=0)

    def _corrected(self, scores: Scores) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities under the rows' own prior, and the predictions; of several labels, the likeliest."""
        if self._prior_ratios is None:
            return scores.probabilities, scores.probabilities.argmax(axis=1)
        probabilities = scores.probabilities * self._prior_ratios
        probabilities /= np.maximum(probabilities.sum(axis=1, keepdims=True), 1e-300)
        return probabilities, scores.best


class _DriftCounter:
    """Sums the rows of one thread. It hashes every row, and inspects one in `stride`."""

    def __init__(self, model: ModelState, baseline: DriftBaseline, stride: int) -> None:
        schema = model.schema
        self._stride = stride
        self._row_hasher = None if schema.independent_rows else RowHasher(schema)
        self._group_key = GroupKey(schema.group, ("",), placeholders=schema.placeholders) if schema.group else None
        self._numbers = _NumberCellCounter(baseline)
        self._tokens = _TokenCellCounter(baseline, schema)
        self._expectations = _ExpectationCounter(model)
        self.sums = DriftSums.zeros(baseline.n_cells, len(schema.features), len(model.labels))

    def consume(self, batches: Iterator[UsedBatch], receipt: Receipt) -> None:
        # The stride starts afresh in each block, so the inspected rows do not depend on which thread reads the block.
        n_rows_before = 0
        for batch, used, _ in batches:
            rows = np.flatnonzero(used).astype(np.int32)
            self._count_duplicates(batch, rows)
            inspected = rows[-n_rows_before % self._stride :: self._stride].copy()
            n_rows_before += len(rows)
            if len(inspected):
                is_inspected = np.zeros(len(used), bool)
                is_inspected[inspected] = True
                self._numbers.add(batch, inspected, self.sums)
                self._tokens.add(batch, inspected, self.sums)
                self._expectations.add(batch, is_inspected, self.sums)

    def _count_duplicates(self, batch: Batch, rows: np.ndarray) -> None:
        sums = self.sums
        sums.n_rows += len(rows)
        if self._row_hasher:
            sums.row_sketch = sums.row_sketch.with_rows(self._row_hasher.of(batch)[rows])
        if self._group_key and batch.frame.find(self._group_key.name):
            uniform_hashes = self._group_key.read(batch.frame)[rows]  # from 0 to 1, or NaN for a row without a group
            group_hashes = (uniform_hashes[~np.isnan(uniform_hashes)] * 2**63).astype(np.uint64)
            sums.group_sketch = sums.group_sketch.with_rows(group_hashes)


class _DriftAccumulator:
    """Gives each thread of a task its own counter, and adds up their sums."""

    def __init__(self, model: ModelState, stride: int) -> None:
        self._model = model
        self._baseline = model.training_distribution.baseline
        self._stride = stride
        self._counters: list[_DriftCounter] = []

    def consumer(self) -> Consumer:
        counter = _DriftCounter(self._model, self._baseline, self._stride)
        self._counters.append(counter)
        return counter.consume

    def sums(self) -> Iterable[tuple[str, Any]]:
        if self._counters:
            yield "drift", DriftSums.total([counter.sums for counter in self._counters])


@dataclass(frozen=True)
class DriftPass:
    """Compares rows with those that a model was trained on, and gives the dict of `drift --json`."""

    stride: int = 1  # One row in this many is inspected, which is ample in a large input.
    detail: bool = False  # adds the charts of a report
    purpose: str = "predict"

    def start(self, schema: Schema, model: ModelState, threads: int) -> _DriftAccumulator:
        prepare_model(model, schema)
        return _DriftAccumulator(model, self.stride)

    def finish(self, sums: Mapping[str, DriftSums], ledger: Ledger, schema: Schema, model: ModelState) -> Result:
        n_rows = ledger.rows["used"]
        if not n_rows:
            raise InputError("There are no rows to compare with the model's.")
        total = sums.get("drift")
        if total is None or total.n_rows != n_rows:
            raise lost_work_error(f"the rows compared are not the {n_rows:,} that were read")
        columns = compare_columns(model.training_distribution.baseline, total, with_charts=self.detail)
        expected_shares = total.probability_sums / total.n_inspected
        return Result(
            {
                "rows": total.n_rows,
                "drifted": any(column["drifted"] for column in columns),
                "columns": columns,
                "expected": dict(zip(model.labels, expected_shares.tolist(), strict=True)),
                "expected_in_training": dict(zip(model.labels, _training_class_shares(model).tolist(), strict=True)),
                "expected_accuracy": total.expected_correct / total.n_inspected,
                "several_labels": schema.several_labels,
            }
        )
