"""Finds the words that mark missing values (gaps) in the preview, and warns where one might be a real value."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from beam_nb.errors import counted, printable, quoted, quoted_list, warn
from beam_nb.read.detect.dates import gap_words_among_dates
from beam_nb.read.detect.measures import MISSING_MARKERS, gap_words, is_na_word
from beam_nb.read.detect.profile import Profile
from beam_nb.schema import MISSING_NUMBERS, Schema

_NEVER_LABELS = ("NaN", "\\N", "<NA>")  # only programs write these, and only for missing values
_SHORT_CAPITALS = re.compile(r"[A-Z]{2,5}")


def with_missing_markers(schema: Schema, profiles: Sequence[Profile], missing: tuple[str, ...] | None) -> Schema:
    """Complete the schema's markers of missing numbers, categories and labels. `missing` is what --missing gave."""
    profiled_columns = list(zip(schema.columns, profiles, strict=True))
    numeric = [profile for column, profile in profiled_columns if column.kind == "number" and not column.width]
    if missing is None:
        schema = _with_markers_shown_by_numbers(schema, profiles, numeric)
    else:
        schema = schema.with_missing(missing)
    new_markers = set()
    if not schema.words_as_gaps:
        for profile in numeric:
            new_markers.update(_new_number_markers(profile, schema.missing_numbers))
    for column, profile in profiled_columns:
        if column.kind == "date":
            new_markers.update(_new_date_markers(profile, schema.missing_numbers))
    return replace(schema, missing_numbers=(*schema.missing_numbers, *sorted(new_markers)))


def _with_markers_shown_by_numbers(schema: Schema, profiles: Sequence[Profile], numeric: Sequence[Profile]) -> Schema:
    """Take words such as NA as missing among categories and labels too, if a number column uses them for gaps."""
    profiled_columns = list(zip(schema.columns, profiles, strict=True))
    category_markers = {word for profile in numeric for word in profile.words if is_na_word(word)}
    label_markers = set()
    for column, profile in profiled_columns:
        if column.kind == "target":
            label_markers |= _label_markers(profile, numeric)
    for column, profile in profiled_columns:
        if column.kind in ("category", "target") and "NA" in category_markers:
            _warn_of_real_na(profile, label_markers if column.kind == "target" else category_markers, numeric)
        if column.kind == "target":
            _warn_of_na_class(profile, {*label_markers, *category_markers, *_NEVER_LABELS}, dict(schema.relabel))
    if schema.dialect.format == "jsonl":
        category_markers.add("NaN")  # as Python's json module writes a gap in any column of a DataFrame
    return replace(
        schema,
        missing_categories=(*schema.missing_categories, *sorted(category_markers)),
        missing_labels=tuple(sorted(label_markers.union(_NEVER_LABELS))),
    )


def _label_markers(target: Profile, numeric: Sequence[Profile]) -> set[str]:
    """Return the words that mark a missing label. Those that are needed to leave two classes stay classes."""
    markers = {word for profile in numeric for word in profile.words if is_na_word(word) or word == "None"}
    if len(target.numbers) and all(map(is_na_word, target.words)):
        markers |= target.words.keys()
    markers_among_labels = markers & target.words.keys()
    if markers_among_labels and target.n_distinct - len(markers_among_labels) < 2:
        warn(
            f"Column {quoted(target.name)} has the label {quoted_list(sorted(markers_among_labels))}, which also marks "
            "gaps among numbers. It is kept as a class; name it with --missing to leave those rows out.",
            target.name,
        )
        return markers - markers_among_labels
    return markers


def _are_abbreviations(words: Collection[str]) -> bool:
    """Tell whether most words are short and in capitals, such as EU, so that NA may well be one of them."""
    abbreviations = [
        word for word in words if _SHORT_CAPITALS.fullmatch(word) and word not in ("YES", "NO", "TRUE", "FALSE")
    ]
    return 2 * len(abbreviations) > len(words)


def _warn_of_real_na(profile: Profile, markers: Collection[str], numeric: Sequence[Profile]) -> None:
    """Warn if NA is read as missing, but looks like one of the column's values or is far rarer among the numbers."""
    if "NA" not in markers or "NA" not in profile.words:
        return
    values = [word for word in profile.words if word not in markers]
    share_among_numbers = max(other.words["NA"] / max(other.n_rows, 1) for other in numeric)
    is_too_common = bool(values) and profile.words["NA"] / profile.n_rows > max(0.1, 5 * share_among_numbers)
    if _are_abbreviations(values) or is_too_common:
        warn(
            f"Column {quoted(profile.name)} has 'NA' in {counted(profile.words['NA'], 'sampled row')}, read as missing "
            "because a number column uses it for gaps. If it is a value here, give --missing ''.",
            profile.name,
        )


def _warn_of_na_class(target: Profile, markers: Collection[str], relabelled: Collection[str]) -> None:
    """Warn of a class such as NA, which may be a missing label although nothing else in the file shows that."""
    classes = [word for word in target.words if word not in markers]
    doubtful = sorted(word for word in classes if is_na_word(word) and word not in relabelled)
    if not doubtful:
        return
    if doubtful == ["NA"] and _are_abbreviations([word for word in classes if word not in MISSING_NUMBERS]):
        return
    warn(
        f"Column {quoted(target.name)} has the label {quoted_list(doubtful)}, which is kept as a class. If it "
        f"marks a gap, give {_missing_flag(doubtful)}; if not, --missing ''.",
        target.name,
    )


def _new_number_markers(profile: Profile, known_markers: Collection[str]) -> list[str]:
    """Return the words for gaps in a number column that are not yet known as such, and warn of them."""
    usual_markers = [word for word in profile.words if word.lower() in MISSING_MARKERS]
    words = _unknown_words([*gap_words(profile), *usual_markers], known_markers)
    if words:
        warn(
            f"Column {quoted(profile.name)} has {quoted_list(words)} among its numbers "
            f"({_count_cells(words, profile.words)}), read as missing. Confirm that with {_missing_flag(words)}, "
            f"or keep the words with --column {printable(shlex.quote(profile.name + '=categorical'))}.",
            profile.name,
        )
    return words


def _new_date_markers(profile: Profile, known_markers: Collection[str]) -> list[str]:
    """Return the words for gaps in a date column that are not yet known as such, and warn of them."""
    counts = gap_words_among_dates(profile)
    words = _unknown_words(counts, known_markers)
    if words:
        warn(
            f"Column {quoted(profile.name)} has {quoted_list(words)} among its dates "
            f"({_count_cells(words, counts)}), read as missing. Confirm that with {_missing_flag(words)}.",
            profile.name,
        )
    return words


def _unknown_words(words: Iterable[str], known_words: Collection[str]) -> list[str]:
    """Return, sorted, the words that are not among the known ones in any case."""
    known = {word.lower() for word in known_words}
    return sorted(word for word in words if word.lower() not in known)


def _count_cells(words: Iterable[str], counts: Counter[str]) -> str:
    return counted(sum(counts[word] for word in words), "sampled cell")


def _missing_flag(words: Iterable[str]) -> str:
    return f"--missing {printable(shlex.quote(','.join(words)))}"
