"""The readers of one row's texts, vectors, lists and dates, for the fast path of single_row.py.

Each writes into arrays that were allocated once. `read` returns False for a value that needs the Encoder.
"""

import datetime
import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from beam_nb import limits
from beam_nb.families import family_named
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features._words import Tokenizer
from beam_nb.read.features.batch import Bag, Batch
from beam_nb.read.frames._dates import BAD, CLOCK, DAY, EPOCH
from beam_nb.read.frames.dates import HOUR, Dates, DateStyle
from beam_nb.schema import DATE_PARTS, Column, Schema
from beam_nb.score.model import AdditiveModel

MAX_CACHED = 1 << 17  # bounds each cache: a column's values, the unused keys, and the words
_MAX_TOKENS = 1 << 14  # a longer text or vector takes the slow path
_MAX_MAGNITUDE = 1e300
_NUMBER_TYPES = {float, int}


class Cell(Protocol):
    def clear(self) -> None:
        """Make the cell missing, before a new row is read."""

    def read(self, value: Any) -> bool: ...


class BagCell:
    """A feature that has many tokens in a row."""

    def __init__(self, model: AdditiveModel, feature: int, has_values: bool) -> None:
        self.feature = feature
        values = np.zeros(_MAX_TOKENS) if has_values else None
        self.bag = Bag(np.zeros(2, np.int64), np.zeros(_MAX_TOKENS, np.int32), values)
        self.offsets = self.bag.offsets.data  # offsets[1] is the number of tokens
        self._index = model.index
        self._number_of_id: dict[int, int] = {}  # a cache

    def clear(self) -> None:
        self.offsets[1] = 0

    def read(self, value: Any) -> bool:
        raise NotImplementedError

    def _numbers_of(self, ids: Collection[int]) -> list[int]:
        """Return the model's numbers for some LIBSVM ids or hashes."""
        cache = self._number_of_id
        try:
            return list(map(cache.__getitem__, ids))
        except KeyError:
            if len(cache) > MAX_CACHED:
                cache.clear()
            vocabulary = Vocabulary()
            tokens = vocabulary.take(vocabulary.add_numbers(np.fromiter(ids, np.uint32), self.feature))
            numbers = self._index.find(tokens).tolist()
            cache.update(zip(ids, numbers, strict=True))
            return numbers


class TextCell(BagCell):
    """A plain text is looked up in the model's vocabulary.

    A fitted one needs its unknown words too, for their character grams, so its words join the batch's vocabulary.
    """

    def __init__(self, model: AdditiveModel, feature: int, batch: Batch, is_fitted: bool) -> None:
        super().__init__(model, feature, has_values=False)
        words = model.schema.features[feature].column.words
        assert words is not None
        self._tokenizer = Tokenizer(
            words.tokens, words.ngrams, words.hash_bits, feature, words.plain_quotes, words.hangul_syllables
        )
        self._batch = batch
        self._is_fitted = is_fitted
        self._is_hashed = bool(words.hash_bits)
        self._distinct = words.binary and not is_fitted

    def clear(self) -> None:
        self.offsets[1] = 0
        if len(self._batch.vocabulary) > MAX_CACHED:
            self._batch.vocabulary = Vocabulary()

    def read(self, value: Any) -> bool:
        if type(value) is not str:
            return False
        vocabulary = self._batch.vocabulary if self._is_fitted else self._index.lookup[0]
        n_tokens = self._tokenizer.of_text(value, vocabulary, self._is_fitted, self._distinct, self.bag.ids)
        self.offsets[1] = n_tokens
        if self._is_hashed and n_tokens > 0:
            ids = self.bag.ids[:n_tokens]
            if self._is_fitted:
                ids[:] = vocabulary.add_numbers(ids.view(np.uint32), self.feature)
            else:
                ids[:] = self._numbers_of(ids.tolist())
        return n_tokens >= 0


class VectorCell(BagCell):
    """A dict from LIBSVM ids to positive values."""

    def __init__(self, model: AdditiveModel, feature: int) -> None:
        super().__init__(model, feature, has_values=True)
        self._presence_only = family_named(model.schema.features[feature].column.family).presence_only

    def read(self, value: Any) -> bool:
        if type(value) is not dict or not 0 < len(value) <= _MAX_TOKENS:
            return False
        amounts = list(value.values())
        if set(map(type, value)) != {int} or not _NUMBER_TYPES.issuperset(map(type, amounts)):
            return False
        if min(value) < 0 or max(value) >= limits.FEATURE_ID_BOUND:
            return False
        if max(amounts) > _MAX_MAGNITUDE:  # A huge int would make the sum raise.
            return False
        if not (min(amounts) > 0 and sum(amounts) <= _MAX_MAGNITUDE):  # A NaN fails too, since the sum is then NaN.
            return False
        assert self.bag.values is not None
        self.bag.ids[: len(value)] = self._numbers_of(value)
        self.bag.values[: len(value)] = 1 if self._presence_only else amounts
        self.offsets[1] = len(value)
        return True


class ListCell:
    """A list of numbers, such as an embedding. It writes into its own part of the row's numbers."""

    def __init__(self, numbers: np.ndarray, lowest: float, missing_markers: Sequence[float]) -> None:
        self._numbers = numbers
        self._lowest = max(lowest, -_MAX_MAGNITUDE)
        self._missing_markers = missing_markers

    def clear(self) -> None:
        self._numbers[:] = np.nan

    def read(self, value: Any) -> bool:
        numbers = self._numbers
        if type(value) is np.ndarray:
            is_plain = value.shape == numbers.shape and value.dtype in (np.float32, np.float64)
        else:
            is_plain = type(value) is list and len(value) == len(numbers) and _NUMBER_TYPES.issuperset(map(type, value))
        if not is_plain:
            return False
        try:
            numbers[:] = value
        except OverflowError:
            return False
        if self._missing_markers:
            numbers[np.isin(numbers, self._missing_markers)] = np.nan
        return bool(self._lowest <= numbers.min() and numbers.max() <= _MAX_MAGNITUDE)


class DateCell:
    """A date that needs no warning and no conversion. `parts` has the position of each part among the categories."""

    def __init__(
        self, column: Column, schema: Schema, parts: Mapping[str, int], read_category: Callable[[int, str], bool]
    ) -> None:
        self.moment: float = math.nan  # in microseconds since 1970, or NaN without a day
        self._style = DateStyle.of(column, schema)
        self._is_birth_date = column.is_birth_date
        self._hour_position = parts.get("hour")
        self._day_positions = {part: position for part, position in parts.items() if part != "hour"}
        self._needed_flags = (DAY if schema.uses_day_of(column) else 0) | (CLOCK if "hour" in parts else 0)
        self._read_category = read_category
        self._parts_of_day: dict[int, list[tuple[int, str]]] = {}  # a cache

    def clear(self) -> None:
        self.moment = math.nan

    def _day_parts(self, moment: int) -> list[tuple[int, str]]:
        """Return the position and the value of the weekday and the month."""
        if len(self._parts_of_day) > MAX_CACHED:
            self._parts_of_day.clear()
        dates = Dates(np.array([moment]), np.array([DAY]), np.zeros(1))
        return [(position, DATE_PARTS[part][dates.part(part)[0]]) for part, position in self._day_positions.items()]

    def read(self, value: Any) -> bool:
        parsed = self._style.read_one(str(value)) if isinstance(value, str | datetime.date) else None
        if not parsed:
            return False
        moment, form = parsed
        if not form:  # It is a missing value.
            return True
        if form & (BAD | EPOCH) or form & self._needed_flags != self._needed_flags:
            return False
        if self._is_birth_date and moment > time.time() * 1e6:
            return False
        self.moment = moment if form & DAY else math.nan
        day, hour = divmod(moment // HOUR, 24)
        if self._hour_position is not None:
            self._read_category(self._hour_position, DATE_PARTS["hour"][hour])
        if day not in self._parts_of_day:
            self._parts_of_day[day] = self._day_parts(moment)
        for position, text in self._parts_of_day[day]:
            self._read_category(position, text)
        return True


class DayCount(NamedTuple):
    """A number that is the days from one date, or from 1970, to another. `days_between` computes it for a batch."""

    slot: int
    start: DateCell | None
    end: DateCell
    by_hours: bool

    def value(self) -> float:
        step = HOUR if self.by_hours else 24 * HOUR
        start = self.start.moment // step if self.start else 0
        return (self.end.moment // step - start) / (24 if self.by_hours else 1)
