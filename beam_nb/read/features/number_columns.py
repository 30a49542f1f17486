"""Parses the number columns of a frame into a batch, and rejects the rows whose numbers are malformed or too large."""

import re
from collections.abc import Callable

import numpy as np

from beam_nb.errors import InputError, printable, quoted, quoted_list
from beam_nb.families import family_named
from beam_nb.read.features.batch import Batch
from beam_nb.read.frames._typed import Numbers
from beam_nb.read.frames.frame import Frame, NumberStyle, Source, index_array
from beam_nb.schema import Schema

NEGATIVE_COUNT = "is negative, and counts cannot be. If these are measurements, use --family gaussian."
_AMBIGUOUS_NUMBER = re.compile(r"[^\w.,]*[1-9]\d{0,2}[.,]\d{3}[^\w.,]*")  # like 4,512: thousands, or decimals?


def _is_infinity(text: str) -> bool:
    return text.lower().lstrip("+-") in ("inf", "infinity", "∞")


def _is_word(text: str) -> bool:
    """Tell whether a cell that could not be parsed is no number at all, rather than an infinite or ambiguous one."""
    return not (_is_infinity(text) or _AMBIGUOUS_NUMBER.fullmatch(text))


class NumberColumnReader:
    """Reads numbers for one Encoder. For each frame, call `start`, then `read` for each source, then `finish`."""

    def __init__(self, schema: Schema, max_magnitude: float) -> None:
        self._schema = schema
        self._max_magnitude = max_magnitude
        columns = [schema.features[feature].column for feature in schema.numbers]
        binary_names = set(schema.binary_columns)
        self._accepts_booleans = np.array(
            [column.name in binary_names or family_named(column.family).presence_only for column in columns], bool
        )
        are_counts = [family_named(column.family).non_negative for column in columns]
        self._min_by_slot = np.where(are_counts, 0.0, -max_magnitude)
        self._min_for_all = self._min_by_slot.max(initial=-max_magnitude)  # a value that no column finds too low
        self._may_be_out_of_range = False  # of the current batch
        self._buffer = np.empty((0, len(columns)))
        self._styles: dict[tuple[str, bool, bool], NumberStyle] = {}

    def start(self, n_rows: int) -> Numbers:
        """Return uninitialised numbers for a new batch. They reuse the memory of the previous batch."""
        if len(self._buffer) < n_rows:
            self._buffer = np.empty((n_rows + n_rows // 8, self._buffer.shape[1]))
        self._may_be_out_of_range = False
        return Numbers(self._buffer[:n_rows])

    def _style(self, frame: Frame, truths: bool = False) -> NumberStyle:
        schema = self._schema
        thousands = frame.thousands or schema.thousands is not False
        key = (frame.decimal, thousands, truths)
        if key not in self._styles:
            self._styles[key] = NumberStyle(
                frame.decimal,
                schema.missing_numbers,
                schema.units,
                thousands,
                limits=True,
                truths=truths,
                booleans=True,
            )
        return self._styles[key]

    def _parse(self, batch: Batch, source: Source, indexes: np.ndarray, slots: np.ndarray) -> list[tuple[int, int]]:
        """Fill the slots, and return the row and index of each bad cell."""
        out = batch.numbers.matrix
        bad_cells = source.numbers(indexes, slots, out, self._style(batch.frame))
        first = next(bad_cells, None)
        if first is None:
            return []
        accepts_booleans = self._accepts_booleans[slots]
        if not accepts_booleans.any():
            return [first, *bad_cells]
        # The bad cells may be words such as "yes" in columns of 0 and 1, so parse again and accept those there.
        still_bad: list[tuple[int, int]] = []
        for columns, truths in ((accepts_booleans, True), (~accepts_booleans, False)):
            if columns.any():
                still_bad += source.numbers(indexes[columns], slots[columns], out, self._style(batch.frame, truths))
        return still_bad

    def _parse_with_words_as_gaps(
        self, batch: Batch, source: Source, indexes: np.ndarray, slots: np.ndarray
    ) -> list[tuple[int, int]]:
        """Do as `_parse` does, but leave the NaN of each word in place, and return only the other bad cells."""
        bad_cells = self._parse(batch, source, indexes, slots)
        if len(indexes) > 1 and bad_cells:  # a parse reports only the first bad cell of a row, which may hide others
            columns = zip(indexes[:, None], slots[:, None], strict=True)
            bad_cells = [cell for index, slot in columns for cell in self._parse(batch, source, index, slot)]
        return [(row, index) for row, index in bad_cells if not _is_word(source.text(row, index).strip())]

    def _why_not_a_number(self, text: str, name: str) -> str:
        if _is_infinity(text):
            return "is not finite."
        if self._schema.units and re.search(r"\d\s*[^\W\d]", text):
            units = quoted_list(self._schema.units)
            return f"is not a number in {units}. Convert it, or give --words-as-gaps to take such cells as missing."
        if _AMBIGUOUS_NUMBER.fullmatch(text):
            return "reads either way, and the sample had no thousands separator. Give --decimal point or comma."
        return (
            "is not a number. Train or predict with --words-as-gaps to take such cells as missing and keep their rows. "
            f"Or name this one with --missing, or train with --column '{name}=categorical'."
        )

    def read(
        self, batch: Batch, source: Source, indexes: np.ndarray, slots: np.ndarray, name_of: Callable[[int], str]
    ) -> None:
        """Read a source's columns `indexes` into the batch's `slots`. `name_of(index)` names a column in a fault."""
        if not self._schema.missing_values:  # markers such as -999 must be overwritten, which needs a copy
            is_lent = source.lend(indexes, slots, batch.numbers, self._min_by_slot[slots], self._max_magnitude)
            if is_lent.all():
                return
            indexes = indexes[~is_lent]
            slots = slots[~is_lent]
        if durations := source.duration_columns(indexes):
            raise InputError(
                f"column {quoted(name_of(durations[0]))} holds durations, but the model reads it as numbers. "
                "Convert it to numbers in the unit of the training rows."
            )
        parse = self._parse_with_words_as_gaps if self._schema.words_as_gaps else self._parse
        for row, index in parse(batch, source, indexes, slots):
            text = source.text(row, index).strip()
            name = printable(name_of(index))
            batch.frame.faults.setdefault(row, f"column {name}: {quoted(text)} {self._why_not_a_number(text, name)}")
        self._may_be_out_of_range |= self._is_past_limits(*source.extent)

    def _is_past_limits(self, lowest: float, highest: float) -> bool:
        return lowest < self._min_for_all or highest > self._max_magnitude

    def _why_out_of_range(self, value: float) -> str:
        if np.isinf(value):
            return "is not finite."
        if abs(value) <= self._max_magnitude:
            return NEGATIVE_COUNT
        return f"is past the limit of {self._max_magnitude:g}."

    def finish(self, batch: Batch) -> None:
        """Replace the markers of missing values by NaN, and give a fault to each row with a number out of range."""
        schema = self._schema
        matrix = batch.numbers.matrix
        if not matrix.size:
            return
        if schema.missing_values:
            matrix[np.isin(matrix, schema.missing_values)] = np.nan
        if not self._may_be_out_of_range:
            return
        if batch.numbers.borrowed:  # these columns are within bounds, but their slots of the matrix hold garbage
            matrix[:, list(batch.numbers.borrowed)] = 0
        flat = matrix.reshape(-1)
        if not self._is_past_limits(np.fmin.reduce(flat), np.fmax.reduce(flat)):
            return
        is_outside = (matrix < self._min_by_slot) | (matrix > self._max_magnitude)
        for row in np.flatnonzero(is_outside.any(axis=1)).tolist():
            slot = int(is_outside[row].argmax())
            value = matrix[row, slot]
            name = printable(schema.features[schema.numbers[slot]].name)
            batch.frame.faults.setdefault(row, f"column {name}: {value:g} {self._why_out_of_range(value)}")

    def read_row_weights(self, frame: Frame, source_number: int, index: int) -> np.ndarray:
        """Parse the weight column, and give a fault to each row whose weight is missing, negative or too large."""
        source = frame.sources[source_number]
        out = np.empty((frame.rows, 1))
        list(source.numbers(index_array(index), index_array(0), out, self._style(frame)))  # a bad cell leaves NaN
        for row in np.flatnonzero(~((out >= 0) & (out <= self._max_magnitude))).tolist():
            name = printable(frame.names[source_number][index])
            text = quoted(source.text(row, index))
            frame.faults.setdefault(row, f"column {name}: {text} is not a weight, a number from 0 up.")
        return out[:, 0]
