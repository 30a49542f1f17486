"""Turns frames into batches, by a schema. What does not fit becomes a fault of its row."""

import re
import sys
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from beam_nb import limits
from beam_nb.errors import printable, quoted, quoted_list
from beam_nb.families import family_named
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features._words import Tokenizer, once_each
from beam_nb.read.features.batch import Bag, Batch, compacted
from beam_nb.read.features.binding import NEEDED, Binding, Dated, Single
from beam_nb.read.features.categories import CategoryReader
from beam_nb.read.features.dates import bag_of_parts, century_faults, date_faults, date_warnings, days_between
from beam_nb.read.features.label_sets import LabelSets
from beam_nb.read.features.labels import Labels
from beam_nb.read.features.pairs import NEGATIVE, densified, pair_faults
from beam_nb.read.features.spelling import Spelling
from beam_nb.read.frames._typed import Numbers
from beam_nb.read.frames.dates import Dates, DateStyle
from beam_nb.read.frames.frame import Frame, NumberStyle, Source
from beam_nb.schema import DAYS, Repeats, Schema, Words

_FIRST = np.zeros(1, np.int32)
_EITHER_WAY = re.compile(r"[^\w.,]*[1-9]\d{0,2}[.,]\d{3}[^\w.,]*")
_LIST_OF_LABELS = (
    "the row has a list of labels, but the model, or the sample that it starts from, has one a row. "
    "To allow several, train with --target-separator comma, which leaves a list as it is."
)
_VOCABULARY_TERMS = 5 << 18  # past this the encoder starts afresh, so endless new words cost no memory here


class Encoder:
    """Only one thread may use it. `purpose` is train, cv, evaluate or predict."""

    def __init__(self, schema: Schema, purpose: str) -> None:
        self.schema = schema
        self._needed = NEEDED[purpose]
        self._styles: dict[tuple[str, bool, bool], NumberStyle] = {}
        binary = set(schema.binary_columns)
        number_columns = [schema.features[feature].column for feature in schema.numbers]
        self._is_binary = np.array(
            [c.name in binary or family_named(c.family).presence_only for c in number_columns], bool
        )
        self._training, spelling = purpose in ("train", "cv"), Spelling(schema)
        self._largest = limits.MAGNITUDE if self._training else sys.float_info.max
        self._bound: tuple[object, Binding] | None = None
        self._numbers = np.empty((0, len(schema.numbers)))
        counting = [family_named(column.family).non_negative for column in number_columns]
        self._lowest = np.where(counting, 0.0, -self._largest)
        self._floor = self._lowest.max(initial=-self._largest)  # no number from here up is too low for any column
        self._in_doubt = False  # whether any number of the batch could be out of range
        self._vocabulary, self._labels, self._folds = Vocabulary(), Labels(spelling.label), Labels(spelling.category)
        self._label_sets = LabelSets(spelling.label, schema.label_separator) if schema.label_separator else None
        self._terms_before = 0  # the latest frame
        self._categories = CategoryReader()
        self._tokenizers: dict[int, Tokenizer] = {}
        self._date_styles = {c.name: DateStyle.of(c, schema) for c in schema.columns if c.kind == "date"}
        subtracted = {
            name for column in schema.columns if column.part == DAYS for name in (column.source, column.since)
        }
        self._give_ages = {c.name for c in schema.columns if c.name in subtracted and c.is_birth_date}

    def binding(self, frame: Frame) -> Binding:
        if not self._bound or self._bound[0] != frame.names:
            self._bound = frame.names, Binding(self.schema, frame.names, self._needed)
        return self._bound[1]

    def encode(self, frame: Frame, labels: bool = True) -> Batch:
        """Turn a frame into a batch, which shares the encoder's memory and is good until the next call."""
        binding = self.binding(frame)
        if len(self._numbers) < frame.rows:
            self._numbers = np.empty((frame.rows + frame.rows // 8, self._numbers.shape[1]))
        if 2 * len(self._vocabulary) - self._terms_before > _VOCABULARY_TERMS:  # if it grows as it last did
            self._vocabulary = Vocabulary()
        self._terms_before = len(self._vocabulary)
        batch = Batch(frame, Numbers(self._numbers[: frame.rows]), [], self._vocabulary, self._labels.names, None)
        self._in_doubt = False
        for kind, (number, indexes, features, slots) in binding.groups:
            source = frame.sources[number]
            if kind == "number":
                self._read_numbers(batch, source, indexes, slots, frame.names[number].__getitem__)
            else:
                self._read_categories(batch, source, indexes, features)
        for single in binding.singles:
            self._read_single(batch, single)
        dates = {name: self._read_dates(batch, dated) for name, dated in binding.dates.items()}
        for _, slot in binding.days:
            batch.numbers.matrix[:, slot] = np.nan
        self._check_numbers(batch)
        for column, slot in binding.days:  # after the check, since -1 days is no marker of a gap
            batch.numbers.matrix[:, slot] = days_between(
                dates.get(column.since), dates[column.source], self.schema.counts_hours(column)
            )
        if labels and "target" in binding.roles:
            self._read_labels(batch, *binding.roles["target"])
        if "weight" in self._needed and "weight" in binding.roles:
            batch.weights = self._read_weights(frame, *binding.roles["weight"])
        if "fold" in self._needed and "fold" in binding.roles:
            self._read_folds(batch, *binding.roles["fold"])
        for row in frame.aside:
            frame.faults.pop(row, None)
        return batch

    def _style(self, frame: Frame, truths: bool = False) -> NumberStyle:
        schema = self.schema
        thousands = frame.thousands or schema.thousands is not False
        key = (frame.decimal, thousands, truths)
        if key not in self._styles:
            self._styles[key] = NumberStyle(
                frame.decimal, schema.missing_numbers, schema.units, thousands, limits=True, truths=truths
            )
        return self._styles[key]

    def _parse(self, batch: Batch, source: Source, indexes: np.ndarray, slots: np.ndarray) -> list[tuple[int, int]]:
        """Fill the slots, and return the row and index of bad cells. A column of 0 and 1 takes booleans too."""
        out = batch.numbers.matrix
        faults = source.numbers(indexes, slots, out, self._style(batch.frame))
        first = next(faults, None)
        if first is None:
            return []
        binary = self._is_binary[slots]
        if not binary.any():
            return [first, *faults]
        return [
            fault
            for wanted, truths in ((binary, True), (~binary, False))
            if wanted.any()
            for fault in source.numbers(indexes[wanted], slots[wanted], out, self._style(batch.frame, truths))
        ]

    def _read_numbers(
        self, batch: Batch, source: Source, indexes: np.ndarray, slots: np.ndarray, name_of: Callable[[int], str]
    ) -> None:
        if not self.schema.missing_values:
            is_lent = source.lend(indexes, slots, batch.numbers, self._lowest[slots], self._largest)
            if is_lent.all():
                return
            indexes, slots = indexes[~is_lent], slots[~is_lent]
        for row, index in self._parse(batch, source, indexes, slots):
            text, name = source.text(row, index).strip(), printable(name_of(index))
            if text.lower().lstrip("+-") in ("inf", "infinity", "∞"):
                reason = "is not finite."
            elif self.schema.units and re.search(r"\d\s*[^\W\d]", text):
                units = quoted_list(self.schema.units)
                reason = f"is not a number in {units}. Convert it, name it with --missing, or give --rejects."
            elif _EITHER_WAY.fullmatch(text):
                reason = "reads either way, and the sample had no thousands separator. Give --decimal point or comma."
            else:
                reason = f"is not a number. Name it with --missing, or train with --column '{name}=categorical'."
            batch.frame.faults.setdefault(row, f"column {name}: {quoted(text)} {reason}")
        lowest, highest = source.extent
        self._in_doubt |= lowest < self._floor or highest > self._largest

    def _read_categories(self, batch: Batch, source: Source, indexes: np.ndarray, features: np.ndarray) -> None:
        batch.bags += [
            Bag.even(ids, source.rows) for ids in self._categories.ids(source, indexes, features, self._vocabulary)
        ]

    def _read_dates(self, batch: Batch, dated: Dated) -> Dates:
        column, source = dated.column, batch.frame.sources[dated.source]
        dates = source.dates(dated.place, style := self._date_styles[column.name])
        batch.warnings += date_warnings(dates, style, column, any(part == "hour" for part, _ in dated.parts))
        needs_day = any(part != "hour" for part, _ in dated.parts)
        for row, reason in date_faults(dates, source, dated.place, column.name, needs_day):
            batch.frame.faults.setdefault(row, reason)
        if column.name in self._give_ages:
            for row, reason in century_faults(dates, source, dated.place, column.name):
                batch.frame.faults.setdefault(row, reason)
        batch.bags.append(bag_of_parts(dates, dated.parts, column.timed, self._vocabulary))
        return dates

    def _read_repeats(self, batch: Batch, single: Single, words: Repeats) -> Bag:
        base = replace(single.column, words=replace(Words(**vars(words)), binary=True))
        sequence = next(
            own for feature, (_, own) in batch.texts.items() if self.schema.features[feature].column == base
        )
        starts, ids = once_each(sequence.offsets, sequence.ids, len(self._vocabulary), repeats=True)
        distinct, places = compacted(ids, len(self._vocabulary))
        terms = replace(self._vocabulary.take(distinct), features=np.full(len(distinct), single.feature))
        batch.texts[single.feature] = len(batch.bags), (bag := Bag(starts, self._vocabulary.add(terms)[places]))
        return bag

    def _read_text(self, batch: Batch, source: Source, single: Single, words: Words) -> Bag:
        if isinstance(words, Repeats):
            return self._read_repeats(batch, single, words)
        if single.feature not in self._tokenizers:
            self._tokenizers[single.feature] = Tokenizer(
                words.tokens, words.ngrams, words.hash_bits, single.feature, words.plain_quotes
            )
        starts, ids = self._tokenizers[single.feature].terms(*source.cells(single.place), self._vocabulary)
        batch.texts[single.feature] = len(batch.bags), Bag(starts, ids)
        return Bag(*once_each(starts, ids, len(self._vocabulary))) if words.binary else Bag(starts, ids)

    def _read_single(self, batch: Batch, single: Single) -> None:
        column, source, faults = single.column, batch.frame.sources[single.source], batch.frame.faults
        if column.words or column.kind == "sparse":
            batch.many_tokens[len(batch.bags)] = single.feature
        if column.words:
            batch.bags.append(self._read_text(batch, source, single, column.words))
            return
        if column.pairs:
            pairs = source.pairs(single.place)
            for row, reason in pair_faults(pairs, source, single.place, column, self._largest):
                faults.setdefault(row, reason)
            if column.kind == "sparse":
                values = (pairs.values > 0).astype(float) if family_named(column.family).presence_only else pairs.values
                ids = self._vocabulary.add_numbers(pairs.ids, single.feature)
                batch.bags.append(Bag(pairs.offsets, ids, None if (values == 1).all() else values))
                return
            from beam_nb.read.frames.arrow import Matrix

            for at in np.flatnonzero(pairs.ids >= column.width).tolist() if self._training else ():
                reason = f"feature {pairs.ids[at]} is past this model's last column, {column.width - 1}."
                faults.setdefault(int(pairs.offsets.searchsorted(at, "right")) - 1, reason)
            source = Matrix(densified(pairs, column.width))
        else:
            source, lengths = source.list_items(single.place, column.width)
            for row in np.flatnonzero((lengths != column.width) & (lengths != 0)).tolist():
                reason = f"has {lengths[row]:,} values where the others have {column.width:,}."
                faults.setdefault(row, f"column {printable(column.name)} {reason}")
        indexes = np.arange(column.width, dtype=np.int32)
        if column.kind == "number":
            self._read_numbers(batch, source, indexes, indexes + single.slot, lambda _: column.name)
        else:
            self._read_categories(batch, source, indexes, indexes + single.feature)

    def _check_numbers(self, batch: Batch) -> None:
        numbers = batch.numbers.matrix
        if not numbers.size:
            return
        if self._in_doubt and batch.numbers.borrowed:  # which are within bounds, and whose slots hold anything
            numbers[:, list(batch.numbers.borrowed)] = 0
        if self.schema.missing_values:
            numbers[np.isin(numbers, self.schema.missing_values)] = np.nan
        flat = numbers.reshape(-1)
        if not self._in_doubt or not (np.fmin.reduce(flat) < self._floor or np.fmax.reduce(flat) > self._largest):
            return
        outside = (numbers < self._lowest) | (numbers > self._largest)
        for row in np.flatnonzero(outside.any(axis=1)).tolist():
            slot = int(outside[row].argmax())
            value, name = numbers[row, slot], self.schema.features[self.schema.numbers[slot]].name
            if np.isinf(value):
                reason = "is not finite."
            else:
                reason = NEGATIVE if abs(value) <= self._largest else f"is past the limit of {self._largest:g}."
            batch.frame.faults.setdefault(row, f"column {printable(name)}: {value:g} {reason}")

    def _read_labels(self, batch: Batch, number: int, index: int) -> None:
        source = batch.frame.sources[number]
        if self._label_sets:
            batch.label_sets, are_empty_lists = self._label_sets.read(source, index)
            is_labelled = (np.diff(batch.label_sets.offsets) > 0) | (are_empty_lists & self.schema.empty_lists)
            batch.labels, batch.label_names = is_labelled.astype(np.int32) - 1, self._label_sets.names
            return
        batch.labels = self._labels.read(source, index)
        for row in np.flatnonzero(np.isin(batch.labels, self._labels.lists)).tolist() if self._labels.lists else ():
            batch.frame.faults.setdefault(row, _LIST_OF_LABELS)

    def _read_folds(self, batch: Batch, number: int, index: int) -> None:
        batch.folds, batch.fold_names = self._folds.read(batch.frame.sources[number], index), self._folds.names
        for row in np.flatnonzero(batch.folds < 0).tolist():
            batch.frame.faults.setdefault(row, f"column {printable(batch.frame.names[number][index])} names no fold.")

    def _read_weights(self, frame: Frame, number: int, index: int) -> np.ndarray:
        source, out = frame.sources[number], np.empty((frame.rows, 1))
        list(source.numbers(_FIRST + index, _FIRST, out, self._style(frame)))  # a fault leaves NaN
        for row in np.flatnonzero(~((out >= 0) & (out <= self._largest))).tolist():
            name, text = printable(frame.names[number][index]), quoted(source.text(row, index))
            frame.faults.setdefault(row, f"column {name}: {text} is not a weight, a number from 0 up.")
        return out[:, 0]
