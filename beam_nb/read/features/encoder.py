"""Turns frames into batches, by a schema. A cell that does not fit the schema becomes a fault of its row."""

import sys
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from beam_nb import limits
from beam_nb.errors import printable
from beam_nb.families import family_named
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features._words import Tokenizer, drop_repeats
from beam_nb.read.features.batch import Bag, Batch, compact_ids
from beam_nb.read.features.binding import NEEDED, Binding, BoundDateColumn, CompoundColumn
from beam_nb.read.features.categories import CategoryReader
from beam_nb.read.features.dates import century_faults, date_faults, date_warnings, days_between, encode_parts
from beam_nb.read.features.label_sets import LabelSetReader
from beam_nb.read.features.labels import LabelReader
from beam_nb.read.features.number_columns import NumberColumnReader
from beam_nb.read.features.pairs import pair_faults, to_dense, width_faults
from beam_nb.read.features.spelling import Spelling
from beam_nb.read.frames.dates import Dates, DateStyle
from beam_nb.read.frames.frame import Frame, Source
from beam_nb.schema import DAYS, RepeatedTokens, Schema, Words

_LIST_OF_LABELS = (
    "the row has a list of labels, but the model, or the sample that it starts from, has one a row. "
    "To allow several, train with --target-separator comma, which leaves a list as it is."
)
_MAX_VOCABULARY_TOKENS = 5 << 18  # past this the encoder starts a new vocabulary, so that its memory stays bounded


def _add_faults(frame: Frame, faults: Iterable[tuple[int, str]]) -> None:
    """Record (row, reason) pairs. A row keeps the first reason that it gets."""
    for row, reason in faults:
        frame.faults.setdefault(row, reason)


class Encoder:
    """Encodes frames for one thread. `purpose` is "train", "cv", "evaluate" or "predict"."""

    def __init__(self, schema: Schema, purpose: str) -> None:
        self.schema = schema
        self._needed = NEEDED[purpose]
        self._is_training = purpose in ("train", "cv")
        self._max_magnitude = limits.MAX_MAGNITUDE if self._is_training else sys.float_info.max
        self._cached_binding: tuple[object, Binding] | None = None  # with the column names that it is for

        self._vocabulary = Vocabulary()
        self._tokens_before_last_frame = 0
        self._numbers = NumberColumnReader(schema, self._max_magnitude)
        self._categories = CategoryReader()
        self._tokenizers: dict[int, Tokenizer] = {}  # by feature

        spelling = Spelling(schema)
        self._labels = LabelReader(spelling.label)
        self._label_sets = LabelSetReader(spelling.label, schema.label_separator) if schema.label_separator else None
        self._folds = LabelReader(spelling.category)

        columns = schema.columns
        self._date_styles = {column.name: DateStyle.of(column, schema) for column in columns if column.kind == "date"}
        in_day_counts = {name for column in columns if column.part == DAYS for name in (column.source, column.since)}
        self._birth_dates = {column.name for column in columns if column.name in in_day_counts and column.is_birth_date}

    def binding(self, frame: Frame) -> Binding:
        if not self._cached_binding or self._cached_binding[0] != frame.names:
            self._cached_binding = frame.names, Binding(self.schema, frame.names, self._needed)
        return self._cached_binding[1]

    def encode(self, frame: Frame, labels: bool = True) -> Batch:
        """Turn a frame into a batch, which shares the encoder's memory and is valid until the next call."""
        binding = self.binding(frame)
        self._bound_vocabulary()
        batch = Batch(frame, self._numbers.start(frame.rows), [], self._vocabulary, self._labels.names, None)
        self._read_features(batch, binding)
        if labels and "target" in binding.roles:
            self._read_labels(batch, *binding.roles["target"])
        if "weight" in self._needed and "weight" in binding.roles:
            batch.weights = self._numbers.read_row_weights(frame, *binding.roles["weight"])
        if "fold" in self._needed and "fold" in binding.roles:
            self._read_folds(batch, *binding.roles["fold"])
        for row in frame.aside:
            frame.faults.pop(row, None)
        return batch

    def _bound_vocabulary(self) -> None:
        """Start a new vocabulary if the next frame, growing it as much as the last did, would pass the limit."""
        growth = len(self._vocabulary) - self._tokens_before_last_frame
        if len(self._vocabulary) + growth > _MAX_VOCABULARY_TOKENS:
            self._vocabulary = Vocabulary()
        self._tokens_before_last_frame = len(self._vocabulary)

    def _read_features(self, batch: Batch, binding: Binding) -> None:
        frame = batch.frame
        for scalars in binding.scalars:
            source = frame.sources[scalars.source]
            if scalars.kind == "number":
                names = frame.names[scalars.source]
                self._numbers.read(batch, source, scalars.indexes, scalars.slots, names.__getitem__)
            else:
                self._read_categories(batch, source, scalars.indexes, scalars.features)
        for compound in binding.compounds:
            self._read_compound(batch, compound)
        dates = {name: self._read_dates(batch, bound) for name, bound in binding.dates.items()}

        # Day counts are filled in after `finish`, which would take -1 days for a marker of a missing value.
        for _, slot in binding.day_counts:
            batch.numbers.matrix[:, slot] = np.nan
        self._numbers.finish(batch)
        for column, slot in binding.day_counts:
            batch.numbers.matrix[:, slot] = days_between(
                dates.get(column.since), dates[column.source], self.schema.counts_hours(column)
            )

    def _read_categories(self, batch: Batch, source: Source, indexes: np.ndarray, features: np.ndarray) -> None:
        for ids in self._categories.ids(source, indexes, features, self._vocabulary):
            batch.bags.append(Bag.even(ids, source.rows))

    def _read_dates(self, batch: Batch, bound: BoundDateColumn) -> Dates:
        """Parse and check a date column, and add a bag of its parts."""
        column, source_number, index, parts = bound
        source = batch.frame.sources[source_number]
        style = self._date_styles[column.name]
        dates = source.dates(index, style)
        has_hour = any(part == "hour" for part, _ in parts)
        needs_day = any(part != "hour" for part, _ in parts)
        batch.warnings += [(message, column.name) for message in date_warnings(dates, style, column, has_hour)]
        _add_faults(batch.frame, date_faults(dates, source, index, column.name, needs_day))
        if column.name in self._birth_dates:
            _add_faults(batch.frame, century_faults(dates, source, index, column.name))
        batch.bags.append(encode_parts(dates, parts, column.timed, self._vocabulary))
        return dates

    def _read_compound(self, batch: Batch, compound: CompoundColumn) -> None:
        column = compound.column
        source = batch.frame.sources[compound.source]
        if column.words or column.kind == "sparse":
            batch.many_tokens[len(batch.bags)] = compound.feature
        if isinstance(column.words, RepeatedTokens):
            self._read_repeats(batch, compound, column.words)
        elif column.words:
            self._read_text(batch, source, compound, column.words)
        elif column.pairs:
            self._read_pairs(batch, source, compound)
        else:
            self._read_lists(batch, source, compound)

    def _read_text(self, batch: Batch, source: Source, compound: CompoundColumn, words: Words) -> None:
        feature = compound.feature
        if feature not in self._tokenizers:
            self._tokenizers[feature] = Tokenizer(
                words.tokens, words.ngrams, words.hash_bits, feature, words.plain_quotes, words.hangul_syllables
            )
        cells, grid_index = source.cells(compound.index_in_source)
        bag = Bag(*self._tokenizers[feature].tokenize(cells, grid_index, self._vocabulary))
        batch.texts[feature] = len(batch.bags), bag
        if words.binary:
            bag = Bag(*drop_repeats(bag.offsets, bag.ids, len(self._vocabulary)))
        batch.bags.append(bag)

    def _read_repeats(self, batch: Batch, compound: CompoundColumn, words: RepeatedTokens) -> None:
        """Add a bag of the repeated words that the binary feature of the same text has dropped."""
        binary_column = replace(compound.column, words=replace(Words(**vars(words)), binary=True))
        sequence = next(
            bag for feature, (_, bag) in batch.texts.items() if self.schema.features[feature].column == binary_column
        )
        offsets, ids = drop_repeats(sequence.offsets, sequence.ids, len(self._vocabulary), invert=True)
        # A token belongs to one feature, so the same words are added again under this one.
        distinct, inverse = compact_ids(ids, len(self._vocabulary))
        tokens = replace(self._vocabulary.take(distinct), features=np.full(len(distinct), compound.feature))
        bag = Bag(offsets, self._vocabulary.add(tokens)[inverse])
        batch.texts[compound.feature] = len(batch.bags), bag
        batch.bags.append(bag)

    def _read_pairs(self, batch: Batch, source: Source, compound: CompoundColumn) -> None:
        """Read LIBSVM pairs, either as a bag of ids or as dense columns."""
        column = compound.column
        pairs = source.pairs(compound.index_in_source)
        _add_faults(batch.frame, pair_faults(pairs, source, compound.index_in_source, column, self._max_magnitude))
        if column.kind == "sparse":
            values = (pairs.values > 0).astype(float) if family_named(column.family).presence_only else pairs.values
            ids = self._vocabulary.add_numbers(pairs.ids, compound.feature)
            batch.bags.append(Bag(pairs.offsets, ids, None if (values == 1).all() else values))
            return
        from beam_nb.read.frames.arrow import Matrix

        if self._is_training:
            _add_faults(batch.frame, width_faults(pairs, column.width))
        self._read_items(batch, Matrix(to_dense(pairs, column.width)), compound)

    def _read_lists(self, batch: Batch, source: Source, compound: CompoundColumn) -> None:
        """Read lists of a fixed length. An empty list counts as missing values."""
        column = compound.column
        items, lengths = source.list_items(compound.index_in_source, column.width)
        for row in np.flatnonzero((lengths != column.width) & (lengths != 0)).tolist():
            reason = f"has {lengths[row]:,} values where the others have {column.width:,}."
            batch.frame.faults.setdefault(row, f"column {printable(column.name)} {reason}")
        self._read_items(batch, items, compound)

    def _read_items(self, batch: Batch, items: Source, compound: CompoundColumn) -> None:
        """Read a source that has one column for each item of a list or vector."""
        column = compound.column
        indexes = np.arange(column.width, dtype=np.int32)
        if column.kind == "number":
            self._numbers.read(batch, items, indexes, indexes + compound.slot, lambda _: column.name)
        else:
            self._read_categories(batch, items, indexes, indexes + compound.feature)

    def _read_labels(self, batch: Batch, source_number: int, index: int) -> None:
        source = batch.frame.sources[source_number]
        if self._label_sets:
            batch.label_sets, are_empty_lists = self._label_sets.read(source, index)
            is_labelled = (np.diff(batch.label_sets.offsets) > 0) | (are_empty_lists & self.schema.empty_lists)
            batch.labels = is_labelled.astype(np.int32) - 1  # 0 is the class EVERY_ROW
            batch.label_names = self._label_sets.names
            return
        batch.labels = self._labels.read(source, index)
        if self._labels.list_labels:
            for row in np.flatnonzero(np.isin(batch.labels, self._labels.list_labels)).tolist():
                batch.frame.faults.setdefault(row, _LIST_OF_LABELS)

    def _read_folds(self, batch: Batch, source_number: int, index: int) -> None:
        frame = batch.frame
        batch.folds = self._folds.read(frame.sources[source_number], index)
        batch.fold_names = self._folds.names
        for row in np.flatnonzero(batch.folds < 0).tolist():
            frame.faults.setdefault(row, f"column {printable(frame.names[source_number][index])} names no fold.")
