"""The fast path for one row: reads a dict or a text straight into a batch, which is then scored in microseconds.

It accepts only plain values under the columns' exact names. Any other row must go through the Encoder, which handles
every other case and has the error messages. A Python call or an allocation is a large cost here, so `read` is one
function that fills preallocated arrays, through memoryviews, which are faster to index than NumPy's arrays.
"""

import math
from operator import eq
from typing import Any

import numpy as np

from beam_nb.families import family_named
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import Bag, Batch
from beam_nb.read.features.spelling import Spelling
from beam_nb.read.features.token_list import TokenList
from beam_nb.read.frames._typed import Numbers
from beam_nb.read.frames.frame import Frame
from beam_nb.read.misspelt_keys import KeyChecker
from beam_nb.schema import DAYS
from beam_nb.score.model import AdditiveModel
from beam_nb.score.single_cells import MAX_CACHED, BagCell, Cell, DateCell, DayCount, ListCell, TextCell, VectorCell
from beam_nb.score.term import BatchRows
from beam_nb.score.text import Text

# What a key of the dict is. A lookalike is an unused key that resembles the name of a column.
_NUMBER, _CATEGORY, _COMPOUND, _UNUSED, _LOOKALIKE = range(5)
_SCALARS = {str, int, float, bool, type(None)}


class SingleRowReader:
    """Reads single rows for one thread. `unseen` lists the features whose category in the latest row is new."""

    def __init__(self, model: AdditiveModel, key_checker: KeyChecker) -> None:
        schema = model.schema
        self._key_checker = key_checker
        self.unseen: list[int] = []
        self._schema = schema
        self._index = model.index
        self._spelling = Spelling(schema)

        matrix = np.zeros((1, len(schema.numbers)))
        self._numbers: Any = matrix.reshape(-1).data
        self._missing_numbers = np.full(len(schema.numbers), np.nan).data
        self._missing_markers = set(schema.missing_values)
        families = [family_named(schema.features[feature].column.family) for feature in schema.numbers]
        self._min_by_slot = [0 if family.non_negative else -math.inf for family in families]

        self._categories = schema.features_of("category")
        tokens = np.zeros(len(self._categories), np.int32)
        self._tokens = tokens.data
        missing_tokens = [self._look_up(position, "")[0] for position in range(len(tokens))]
        self._missing_tokens = np.array(missing_tokens, np.int32).data
        self._category_caches: list[dict[Any, tuple[int, bool]]] = [{} for _ in self._categories]

        bags = [Bag.even(tokens, 1)] if len(tokens) else []
        batch = Batch(Frame((), [], np.zeros(1, np.int64)), Numbers(matrix), bags, Vocabulary(), [], None)
        self._rows = BatchRows(batch, None, np.zeros(1, np.int32))
        self._bag_cells = self._make_bag_cells(model, batch)
        date_cells = self._make_date_cells()
        self._day_counts = [
            DayCount(slot, date_cells.get(column.since), date_cells[column.source], schema.counts_hours(column))
            for slot, column in enumerate(schema.features[feature].column for feature in schema.numbers)
            if column.part == DAYS
        ]
        cell_of_name: dict[str, Cell] = {schema.features[cell.feature].name: cell for cell in self._bag_cells}
        cell_of_name |= date_cells
        cell_of_name |= self._make_list_cells(matrix[0])
        self._compounds = list(cell_of_name.values())
        is_one_text = len(schema.features) == 1 and schema.features[0].column.kind == "text"
        self._only_text = schema.features[0].name if is_one_text else None

        # A destination is a kind, and a position among the numbers, the categories or the compound cells.
        self._destinations = {name: (_COMPOUND, position) for position, name in enumerate(cell_of_name)}
        for kind, features in ((_NUMBER, schema.numbers), (_CATEGORY, self._categories)):
            for position, column in enumerate(schema.features[feature].column for feature in features):
                if not (column.part or column.width):
                    self._destinations[column.name] = kind, position
        self._column_keys = {schema.key(name) for name in self._destinations}
        self._column_keys |= {schema.key(feature.name) for feature in schema.features}

    def _make_bag_cells(self, model: AdditiveModel, batch: Batch) -> list[BagCell]:
        """Make the readers of the texts and the sparse vectors, and put their bags into the batch."""
        fitted = {term.features[0] for term in model.terms if isinstance(term, Text)}
        cells: list[BagCell] = [VectorCell(model, feature) for feature in model.schema.features_of("sparse")]
        cells += [TextCell(model, feature, batch, feature in fitted) for feature in model.schema.features_of("text")]
        batch.bags += [cell.bag for cell in cells if cell.feature not in fitted]
        batch.texts = {cell.feature: (-1, cell.bag) for cell in cells if cell.feature in fitted}
        return cells

    def _make_date_cells(self) -> dict[str, DateCell]:
        schema = self._schema
        columns = [schema.features[feature].column for feature in self._categories]
        cells = {}
        for date in (column for column in schema.inputs if column.kind == "date"):
            parts = {column.part: position for position, column in enumerate(columns) if column.source == date.name}
            cells[date.name] = DateCell(date, schema, parts, self._read_category)
        return cells

    def _make_list_cells(self, numbers: np.ndarray) -> dict[str, ListCell]:
        schema = self._schema
        cells: dict[str, ListCell] = {}
        for slot, column in enumerate(schema.features[feature].column for feature in schema.numbers):
            if column.width and column.name not in cells:
                own_numbers = numbers[slot : slot + column.width]
                cells[column.name] = ListCell(own_numbers, self._min_by_slot[slot], schema.missing_values)
        return cells

    @classmethod
    def of(cls, model: AdditiveModel, key_checker: KeyChecker) -> "SingleRowReader | None":
        """Return a reader, or None if the model takes a list's items as categories, or LIBSVM ids as columns."""
        columns = {feature.column for feature in model.schema.features}
        if any(column.width and (column.pairs or column.kind != "number") for column in columns):
            return None
        return cls(model, key_checker)

    def _look_up(self, position: int, text: str) -> tuple[int, bool]:
        """Return a category's number in the model, or -1, and whether it is unseen rather than known or missing."""
        token = TokenList.of([text.encode(errors="replace")], self._categories[position])
        [number] = self._index.find(token).tolist()
        return number, number < 0 and self._spelling.category(text) is not None

    def missing(self) -> list[int]:
        """List the features that the latest row lacks."""
        features = [cell.feature for cell in self._bag_cells if not cell.offsets[1]]
        if math.isnan(sum(self._numbers)):
            numbers = zip(self._schema.numbers, self._numbers, strict=True)
            features += [feature for feature, value in numbers if value != value]
        if any(map(eq, self._tokens, self._missing_tokens)):
            tokens = zip(self._categories, self._tokens, self._missing_tokens, strict=True)
            features += [
                feature for feature, token, missing in tokens if token == missing and feature not in self.unseen
            ]
        return features

    def _cache_as_unused(self, name: Any) -> tuple[int, int] | None:
        """Cache an unknown key as unused. Return None if it may be an alias of a column, or if the cache is full."""
        if type(name) is not str or self._schema.key(name) in self._column_keys:
            return None
        if len(self._destinations) > MAX_CACHED:
            return None
        kind = _LOOKALIKE if self._key_checker.lookalikes(name) else _UNUSED
        self._destinations[name] = kind, 0
        return kind, 0

    def _read_category(self, position: int, value: Any) -> bool:
        """Store a category's token, and tell whether the value has a type that the fast path accepts."""
        if type(value) is not str and type(value) is not int:
            return False
        cache = self._category_caches[position]
        cached = cache.get(value)
        if cached is None:
            if len(cache) > MAX_CACHED:
                cache.clear()
            cached = cache[value] = self._look_up(position, str(value))
        self._tokens[position], is_unseen = cached
        if is_unseen:
            self.unseen.append(self._categories[position])
        return True

    def read(self, row: Any) -> BatchRows | None:
        """Return the row, which is valid until the next call; or None if it must go through the Encoder."""
        if type(row) is str and self._only_text:
            row = {self._only_text: row}
        elif type(row) is not dict:
            return None

        # Start from a row in which everything is missing.
        numbers = self._numbers
        numbers[:] = self._missing_numbers
        self._tokens[:] = self._missing_tokens
        self.unseen.clear()
        for cell in self._compounds:
            cell.clear()

        has_feature = False
        for name, value in row.items():
            destination = self._destinations.get(name) or self._cache_as_unused(name)
            if destination is None:
                return None
            kind, position = destination
            if kind >= _UNUSED:
                if type(value) not in _SCALARS:  # a nested value may hold columns
                    return None
                if kind == _LOOKALIKE and self._key_checker.fault(tuple(map(str, row))):
                    return None
                continue
            has_feature = True
            if value is None:
                continue
            if kind == _NUMBER:
                if not (isinstance(value, float) or type(value) is int):
                    return None
                if abs(value) > 1e300 or value < self._min_by_slot[position]:
                    return None
                numbers[position] = math.nan if value in self._missing_markers else value
            elif kind == _CATEGORY:
                if not self._read_category(position, value):
                    return None
            elif not self._compounds[position].read(value):
                return None
        for day_count in self._day_counts:
            numbers[day_count.slot] = day_count.value()
        return self._rows if has_feature else None
