"""Configures the readers of an export's number, category and date columns."""

import re
from functools import cache

import numpy as np

from beam_nb.errors import quoted, quoted_list, warn
from beam_nb.export.dates import date_advice, date_gaps
from beam_nb.export.sklearn.standalone import (
    BinReader,
    CategoryCoder,
    CellReader,
    DatePartCoder,
    DateReader,
    DaysBetweenReader,
    NumberReader,
    OneHotBlock,
    PairCoder,
    canonical_numeral,
)
from beam_nb.export.spellings import look_up_codes
from beam_nb.families import family_named
from beam_nb.read.features.spelling import Retyped, tidy
from beam_nb.read.frames.zones import MINUTE, local_offsets, offsets_in
from beam_nb.schema import DATE_PARTS, DAYS, FALSE_WORDS, TRUE_WORDS, Column
from beam_nb.score.axes import Bins
from beam_nb.score.index import Tokens
from beam_nb.score.lookup import Lookup
from beam_nb.score.model import AdditiveModel

_TRUTH_VALUES = dict.fromkeys(TRUE_WORDS, 1.0) | dict.fromkeys(FALSE_WORDS, 0.0)
_BOOLEAN_VALUES = {"true": 1.0, "false": 0.0}
_NAN_TO_PANDAS = {"NA", "N/A", "n/a", "<NA>", "#NA", "NULL", "null", "None", "NaN", "nan"}
_INTERVAL = re.compile(r"([(\[])(-?\d+|-inf)(?:\.0)?, (-?\d+|inf)(?:\.0)?([)\]])")
_ZONE_YEARS = "1800", "2200"  # between which an export knows a named zone's changes of offset
_MINUTES_PER_DAY = 24 * 60


def _ascii_lower(words: list[str] | tuple[str, ...]) -> set[str]:
    return {word.encode().lower().decode() for word in words}


def _zone_history(zone: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the instants at which a zone's offset changes, and its offset before, between and after them.

    With this table an export needs no time zone database. Offsets are sampled daily, and by the minute around changes.
    """
    days = np.arange(*_ZONE_YEARS, dtype="M8[D]").astype("M8[us]").view(np.int64)
    days_of_change = days[np.flatnonzero(np.diff(offsets_in(zone, days)))]
    minutes = days_of_change[:, None] + MINUTE * np.arange(1, _MINUTES_PER_DAY + 1)
    instants = np.append(days[0], minutes)
    offsets = offsets_in(zone, instants)
    changes = np.flatnonzero(np.diff(offsets)) + 1
    return instants[changes], offsets[np.append(0, changes)]


def _retyped_codes(categories: list[str]) -> dict[str, int]:
    """Map truth words and canonical numerals to the one category that a program could have retyped as each."""
    retyped = Retyped(categories)
    numerals = filter(None, map(canonical_numeral, [*categories, "0", "1"]))
    codes = {value: retyped.find(value) for value in (*TRUE_WORDS, *FALSE_WORDS, *numerals)}
    return {value: code for value, code in codes.items() if code is not None}


def _interval_names(categories: list[str]) -> dict[str, str]:
    """Map both ways that pandas prints an interval of pd.cut to its category. Its ends are floats beside a gap."""
    names = {}
    for category in categories:
        if match := _INTERVAL.fullmatch(category):
            opening, low, high, closing = match.groups()
            names[f"{opening}{low}, {high}{closing}"] = category
            names[f"{opening}{float(low)}, {float(high)}{closing}"] = category
    return {printed: category for printed, category in names.items() if printed not in categories}


class Readers:
    """Makes the readers of one model. A number or a date has one reader, so that an export reads its column once."""

    def __init__(self, model: AdditiveModel) -> None:
        self.model = model
        self._schema = model.schema
        self.number = cache(self._number_reader)
        self._date = cache(self._date_reader)

    def _number_reader(self, feature: int) -> CellReader:
        schema = self._schema
        column = schema.features[feature].column
        if column.part == DAYS:
            return DaysBetweenReader(
                start=self._date(column.since) if column.since else None,
                end=self._date(column.source),
                steps_per_day=24 if schema.counts_hours(column) else 1,
            )
        family = family_named(column.family)
        is_binary = family.presence_only or column.name in schema.binary_columns
        return NumberReader(
            name=schema.features[feature].name,
            decimal_mark=schema.dialect.decimal or ".",
            units=schema.units,
            gap_words=_ascii_lower(schema.missing_numbers),
            gap_values=schema.missing_values,
            truth_words=_TRUTH_VALUES if is_binary else _BOOLEAN_VALUES,
            non_negative=family.non_negative,
            words_as_gaps=schema.words_as_gaps,
        )

    def _column_named(self, name: str) -> Column:
        return next(column for column in self._schema.columns if column.name == name)

    def _date_reader(self, name: str) -> DateReader:
        column = self._column_named(name)
        gap_words, gap_moments = date_gaps(self._schema, column)
        derived = [other for other in self._schema.columns if name in (other.source, other.since)]
        zone_changes, zone_offsets = _zone_history(column.zone) if column.zone else (np.zeros(0), np.zeros(0))
        return DateReader(
            name=name,
            order=column.date_order,
            needs_day=any(other.part in ("weekday", "month") for other in derived),
            is_birth_date=column.is_birth_date and any(other.part == DAYS for other in derived),
            gap_words=_ascii_lower(gap_words),
            gap_moments=np.array(gap_moments, "M8[us]").view(np.int64),
            allowed_offsets=sorted(local_offsets(column.offsets)),
            zone_changes=zone_changes,
            zone_offsets=zone_offsets,
            advice=date_advice(column),
        )

    def _nan_category(self, tokens: Tokens, lookup: Lookup) -> str:
        """Return the category that pandas reads as NaN, if a NaN can be nothing else; otherwise the empty text."""
        lost_categories = sorted(_NAN_TO_PANDAS.intersection(tokens.names()))
        weight_without_gaps = lookup.support.totals[: len(tokens) - tokens.has_gap].sum()
        has_gaps = not np.isclose(weight_without_gaps, self.model.training.weight, rtol=1e-12)
        if len(lost_categories) == 1 and not has_gaps:
            return lost_categories[0]
        if lost_categories:
            name = self._schema.features[tokens.feature].column.name
            warn(
                f"In column {quoted(name)}, pandas reads {quoted_list(lost_categories)} and empty cells alike as NaN, "
                "which the export takes for a gap. Read the rows to score with keep_default_na=False.",
                name,
            )
        return ""

    def _category_coder(self, tokens: Tokens, lookup: Lookup) -> CellReader:
        schema = self._schema
        feature = schema.features[tokens.feature]
        if feature.column.part:
            return DatePartCoder(
                dates=self._date(feature.column.source),
                part=feature.column.part,
                codes=look_up_codes(self.model, tokens, [*DATE_PARTS[feature.column.part], ""]),
                hour_needs_clock=self._column_named(feature.column.source).timed,
            )
        categories = tokens.keys.texts()[: len(tokens) - tokens.has_gap]
        return CategoryCoder(
            name=feature.name,
            codes={category: code for code, category in enumerate(categories)},
            retyped_codes=_retyped_codes(categories),
            gap_code=len(categories),  # which is the unseen code, unless gaps are a category
            unseen_code=len(tokens),
            gap_words={"", *(tidy(word).casefold() for word in schema.missing_categories)},
            folds_case=schema.case != "keep",
            folds_full_width=schema.fold_forms,
            nan_category=self._nan_category(tokens, lookup),
            interval_names=_interval_names(categories),
        )

    def one_hot_block(self, lookups: list[Lookup]) -> OneHotBlock:
        """Return the block that has a column for each cell of each lookup. Each column of a pair has a lookup too."""
        column_coders: dict[int, CellReader] = {}
        for lookup in lookups:
            column = lookup.axes[0].column
            if len(lookup.axes) > 1:
                continue
            if isinstance(column, Bins):
                column_coders[column.feature] = BinReader(self.number(column.feature), column.cuts)
            else:
                column_coders[column.feature] = self._category_coder(column, lookup)

        def cell_coder(lookup: Lookup) -> CellReader:
            if len(lookup.axes) == 1:
                return column_coders[lookup.features[0]]
            first, second = lookup.axes
            return PairCoder(
                column_coders[first.feature], column_coders[second.feature], first.cells * len(second), second.cells
            )

        return OneHotBlock([cell_coder(lookup) for lookup in lookups], [lookup.scores.shape[1] for lookup in lookups])
