"""Finds the words that a sample uses for gaps, and warns where one of them might be a value."""

import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace

from beam_nb.errors import counted, printable, quoted, quoted_list, warn
from beam_nb.read.detect.dates import words_among_dates
from beam_nb.read.detect.measures import gap_words, is_na_word
from beam_nb.read.detect.profile import Profile
from beam_nb.schema import MISSING_NUMBERS, Schema

_NEVER_LABELS = ("NaN", "\\N", "<NA>")  # only programs write these, and only for gaps
_MARKERS = {word.lower() for word in MISSING_NUMBERS}
_CODE = re.compile(r"[A-Z]{2,5}")


def _unlisted_gaps(profile: Profile, missing: Collection[str]) -> list[str]:
    """Return the words for gaps in a number column that `missing` lacks, with a warning."""
    known = {word.lower() for word in missing}
    markers = [word for word in profile.words if word.lower() in _MARKERS]
    words = sorted(word for word in (*gap_words(profile), *markers) if word.lower() not in known)
    if words:
        cells = counted(sum(profile.words[word] for word in words), "sampled cell")
        warn(
            f"Column {quoted(profile.name)} has {quoted_list(words)} among its numbers ({cells}), read as missing. "
            f"Confirm that with --missing {printable(shlex.quote(','.join(words)))}, or keep the words with "
            f"--column {printable(shlex.quote(profile.name + '=categorical'))}.",
            profile.name,
        )
    return words


def _unlisted_date_gaps(profile: Profile, missing: Collection[str]) -> list[str]:
    """Return the words for gaps in a date column that `missing` lacks, with a warning."""
    known = {word.lower() for word in missing}
    counts = words_among_dates(profile)
    words = sorted(word for word in counts if word.lower() not in known)
    if words:
        cells = counted(sum(counts[word] for word in words), "sampled cell")
        warn(
            f"Column {quoted(profile.name)} has {quoted_list(words)} among its dates ({cells}), read as missing. "
            f"Confirm that with --missing {printable(shlex.quote(','.join(words)))}.",
            profile.name,
        )
    return words


def _are_codes(words: Collection[str]) -> bool:
    """Tell whether most of these are short capitals, such as EU, among which NA is at home."""
    return 2 * sum(bool(_CODE.fullmatch(w)) and w not in ("YES", "NO", "TRUE", "FALSE") for w in words) > len(words)


def _warn_of_na_class(target: Profile, gaps: Collection[str], relabelled: Collection[str]) -> None:
    """Warn of a class such as NA, which may be a gap although nothing else in the file shows that."""
    classes = [word for word in target.words if word not in gaps]
    doubtful = sorted(word for word in classes if is_na_word(word) and word not in relabelled)
    if doubtful and not (doubtful == ["NA"] and _are_codes([word for word in classes if word not in MISSING_NUMBERS])):
        warn(
            f"Column {quoted(target.name)} has the label {quoted_list(doubtful)}, which is kept as a class. If it "
            f"marks a gap, give --missing {printable(shlex.quote(','.join(doubtful)))}; if not, --missing ''.",
            target.name,
        )


def _warn_of_real_na(profile: Profile, gaps: Collection[str], numeric: Sequence[Profile]) -> None:
    """Warn if NA looks like one of the column's codes, or is far more common there than among the numbers."""
    if "NA" not in gaps or "NA" not in profile.words:
        return
    others = [word for word in profile.words if word not in gaps]
    usual_share = max(number.words["NA"] / max(number.rows, 1) for number in numeric)
    if _are_codes(others) or (others and profile.words["NA"] / profile.rows > max(0.1, 5 * usual_share)):
        warn(
            f"Column {quoted(profile.name)} has 'NA' in {counted(profile.words['NA'], 'sampled row')}, read as missing "
            "because a number column uses it for gaps. If it is a value here, give --missing ''.",
            profile.name,
        )


def _missing_labels(target: Profile, numeric: Sequence[Profile]) -> set[str]:
    """Return the labels that mark gaps, unless no two classes would be left without them."""
    words = {word for profile in numeric for word in profile.words if is_na_word(word) or word == "None"}
    if len(target.numbers) and all(map(is_na_word, target.words)):
        words |= target.words.keys()
    classes = words & target.words.keys()
    if classes and target.distinct - len(classes) < 2:
        warn(
            f"Column {quoted(target.name)} has the label {quoted_list(sorted(classes))}, which also marks gaps among "
            "numbers. It is kept as a class; name it with --missing to leave those rows out.",
            target.name,
        )
        return words - classes
    return words


def with_gaps(schema: Schema, profiles: Sequence[Profile], missing: tuple[str, ...] | None) -> Schema:
    """Complete the schema's words for missing numbers, categories and labels. `missing` is what --missing gave."""
    kinds = list(zip(profiles, (column.kind for column in schema.columns), strict=True))
    numeric = [p for p, c in zip(profiles, schema.columns, strict=True) if c.kind == "number" and not c.width]
    if missing is not None:
        schema = schema.with_missing(missing)
    else:
        categories = {word for profile in numeric for word in profile.words if is_na_word(word)}
        labels = {word for profile, kind in kinds if kind == "target" for word in _missing_labels(profile, numeric)}
        for profile, kind in kinds:
            if kind in ("category", "target") and "NA" in categories:
                _warn_of_real_na(profile, labels if kind == "target" else categories, numeric)
            if kind == "target":
                _warn_of_na_class(profile, {*labels, *categories, *_NEVER_LABELS}, dict(schema.relabel))
        if schema.dialect.format == "jsonl":
            categories.add("NaN")  # as Python's json module writes a gap in any column of a DataFrame
        schema = replace(
            schema,
            missing_categories=(*schema.missing_categories, *sorted(categories)),
            missing_labels=tuple(sorted(labels.union(_NEVER_LABELS))),
        )
    unlisted = {word for profile in numeric for word in _unlisted_gaps(profile, schema.missing_numbers)}
    for profile in (profile for profile, kind in kinds if kind == "date"):
        unlisted.update(_unlisted_date_gaps(profile, schema.missing_numbers))
    return replace(schema, missing_numbers=(*schema.missing_numbers, *sorted(unlisted)))
