"""Counts new rows in the cells of a model's training distribution."""

import numpy as np

from beam_nb.judge.drift.baseline import DriftBaseline
from beam_nb.judge.drift.sums import CellSums
from beam_nb.read.features._runs import count_ids
from beam_nb.read.features.batch import Batch, TokenMap, compact_ids
from beam_nb.read.features.keys import GroupKey
from beam_nb.read.features.row_hashes import RowHasher
from beam_nb.read.features.spelling import Spelling
from beam_nb.read.features.token_list import TokenList

# Of a long input, one row in this many is inspected. The strides are multiples of the golden ratio, so that they fall
# evenly on every phase of an input whose rows take turns, as the days of the week may.
_GOLDEN_RATIO = (1 + 5**0.5) / 2
DRIFT_STRIDE = 4 * _GOLDEN_RATIO
WARNING_STRIDE = 8 * _GOLDEN_RATIO
_MIN_LONG_INPUT = 2048  # rows
_MAX_DISTANCE = 1e120  # from a mean, so that sums of squares stay finite
_MAX_NAMED_PER_BATCH = 20  # of the unseen values of one bag


class CellCounter:
    """Counts the batches of one thread. With a `stride`, it inspects only some rows of a long input.

    Repeated rows are always looked for in a short input, and in a long one only if `finds_all_repeats`.
    """

    def __init__(self, baseline: DriftBaseline, stride: float = 1, finds_all_repeats: bool = False) -> None:
        schema = baseline.model.schema
        self._baseline = baseline
        self._stride = stride
        self._finds_all_repeats = finds_all_repeats
        self._n_rows_before = 0
        self._spelling = Spelling(schema)
        self._cell_cache = TokenMap(self._find_cells)
        self._row_hasher = None if schema.independent_rows else RowHasher(schema)
        self._group_key = GroupKey(schema.group, ("",), placeholders=schema.placeholders) if schema.group else None

    def restart(self) -> None:
        """Begin another input or block, so that the inspected rows do not depend on what this thread read before."""
        self._n_rows_before = 0

    def add(self, batch: Batch, used: np.ndarray, sums: CellSums) -> np.ndarray:
        """Add the used rows of a batch to the sums, and return the positions of those that were inspected."""
        rows = np.flatnonzero(used).astype(np.int32)
        start = self._n_rows_before
        self._n_rows_before += len(rows)
        is_long = self._n_rows_before >= _MIN_LONG_INPUT
        if self._finds_all_repeats or not is_long:
            self._sketch_repeats(batch, rows, sums)
        inspected = rows
        if is_long and self._stride > 1:
            steps = np.arange(np.ceil(start / self._stride), self._n_rows_before / self._stride)
            inspected = rows.take((steps * self._stride).astype(np.intp) - start, mode="clip")
        if len(inspected):
            row_weight = len(rows) / len(inspected)
            self._add_cells(batch, inspected, row_weight, sums)
            self._name_unseen_values(batch, inspected, row_weight, sums)
        sums.n_rows += len(rows)
        return inspected

    def add_every_cell(self, batch: Batch, used: np.ndarray, sums: CellSums) -> None:
        """Count the cells alone, which is all that metrics need."""
        rows = np.flatnonzero(used).astype(np.int32)
        if len(rows):
            self._add_cells(batch, rows, 1, sums)
        sums.n_rows += len(rows)

    def _add_cells(self, batch: Batch, rows: np.ndarray, row_weight: float, sums: CellSums) -> None:
        """Add some rows, each of which stands for `row_weight` rows of the input."""
        layout = self._baseline.layout
        sums.n_inspected += len(rows)
        sums.inspected_weight += row_weight * len(rows)
        cells = [np.zeros(0, np.int32)]
        if batch.numbers.width:
            number_cells = layout.number_finder.cells(batch.numbers, (), None, rows) + layout.first_cell_of_number
            cells.append(number_cells.reshape(-1))
        if layout.gaussian_features:
            distances = batch.numbers.table(rows).take(layout.gaussian_slots, axis=1)
            distances -= layout.gaussian_means
            distances[np.isnan(distances)] = 0
            distances.clip(-_MAX_DISTANCE, _MAX_DISTANCE, out=distances)
            sums.value_sums[layout.gaussian_features] += row_weight * distances.sum(axis=0)
            sums.square_sums[layout.gaussian_features] += row_weight * np.einsum("ij,ij->j", distances, distances)

        cell_of_token = self._cell_cache.of(batch.vocabulary)
        for position, bag in enumerate(batch.bags):
            offsets, token_ids, _ = bag if len(rows) == batch.frame.rows else bag.take(rows)
            cells.append(cell_of_token.take(token_ids))
            feature = batch.many_tokens.get(position)
            if feature is not None:  # The bag is a text or a vector.
                lengths = np.diff(offsets)
                sums.value_sums[feature] += row_weight * lengths.sum()
                sums.square_sums[feature] += row_weight * (lengths @ lengths)
                sums.cell_counts[layout.missing_cell[feature]] += row_weight * np.count_nonzero(lengths == 0)
        sums.cell_counts += row_weight * count_ids(np.concatenate(cells), layout.n_cells)

    def _find_cells(self, tokens: TokenList) -> np.ndarray:
        layout = self._baseline.layout
        token_ids = self._baseline.model.index.find(tokens)
        is_unknown = token_ids < 0
        cells = np.where(is_unknown, layout.unseen_cell[tokens.features], layout.cell_of_model_token[token_ids])
        # An unknown category may be a way to write a missing value.
        is_unknown_category = is_unknown & layout.is_category[tokens.features]
        texts = tokens.where(is_unknown_category).texts()
        is_missing = np.zeros(len(cells), bool)
        is_missing[is_unknown_category] = [self._spelling.category(text) is None for text in texts]
        return np.where(is_missing, layout.missing_cell[tokens.features], cells)

    def _name_unseen_values(self, batch: Batch, rows: np.ndarray, row_weight: float, sums: CellSums) -> None:
        """Add the commonest unseen categories and words of each bag."""
        has_unseen_names = self._baseline.layout.has_unseen_names
        if not sums.cell_counts[has_unseen_names].any():
            return
        cell_of_token = self._cell_cache.of(batch.vocabulary)
        for bag in batch.bags:
            token_ids = bag.take(rows).ids
            unseen_ids = token_ids[has_unseen_names[cell_of_token.take(token_ids)]]
            if len(unseen_ids):
                distinct, inverse = compact_ids(unseen_ids, len(batch.vocabulary))
                counts = np.bincount(inverse)
                commonest = np.argsort(-counts, kind="stable")[:_MAX_NAMED_PER_BATCH]
                sums.add_unseen(batch.vocabulary.take(distinct[commonest]), row_weight * counts[commonest])

    def _sketch_repeats(self, batch: Batch, rows: np.ndarray, sums: CellSums) -> None:
        if self._row_hasher:
            sums.row_sketch = sums.row_sketch.with_rows(self._row_hasher.of(batch)[rows])
        if self._group_key and batch.frame.find(self._group_key.name):
            uniform_hashes = self._group_key.read(batch.frame)[rows]  # from 0 to 1, or NaN for a row without a group
            group_hashes = (uniform_hashes[~np.isnan(uniform_hashes)] * 2**63).astype(np.uint64)
            sums.group_sketch = sums.group_sketch.with_rows(group_hashes)
