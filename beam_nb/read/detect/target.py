"""Finds the columns that flags name, and the target where no flag does."""

import difflib
import re
import shlex
from collections.abc import Sequence

import numpy as np

from beam_nb.errors import InputError, printable, quoted, quoted_list
from beam_nb.options import Options
from beam_nb.read.detect.measures import is_na_word
from beam_nb.read.detect.profile import Profile
from beam_nb.read.features.label_sets import is_written_list
from beam_nb.read.frames.frame import ITEM
from beam_nb.schema import NameKeys, name_key

TARGET_NAMES = ("label", "class", "target", "y")
_FEWEST_AMOUNTS = 8
_INDICATORS = re.compile(rf"(?:{ITEM}(?:[01](?:\.0)?|true|false)){{3,}}")


def find_column(wanted: str, names: Sequence[str], flag: str) -> int:
    """Find a column by name, by a number from 1, or `last`."""
    key = NameKeys(names)
    keys = list(map(key, names))
    if key(wanted) in keys:
        return keys.index(key(wanted))
    if wanted == "last":
        return len(names) - 1
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    near = difflib.get_close_matches(name_key(wanted), keys[:5000], 1)
    hint = f"Did you mean {quoted(names[keys.index(near[0])])}? " if near else ""
    raise InputError(f"{flag}: there is no column {quoted(wanted)}. {hint}The columns are {quoted_list(names, 20)}.")


def _looks_like_classes(profile: Profile) -> bool:
    count, distinct = profile.filled, profile.distinct
    if not count or not profile.whole_numbers:
        return False
    if profile.words and not (len(profile.distinct_numbers) and all(map(is_na_word, profile.words))):
        sentences = 2 * sum(word.count(" ") > 2 for word in profile.words) > len(profile.words)
        return not sentences and 2 * distinct <= max(count, 6)
    values = profile.distinct_numbers
    codes = values[0] in (0, 1) and values[-1] < 2 * distinct and 5 * distinct <= count
    return bool(codes or distinct <= min(30, max(count - 1, 3)))


def find_target(profiles: Sequence[Profile], header: bool, can_be: Sequence[bool]) -> int:
    """Guess the target. `can_be` rules out the columns that hold lists or that a flag gave another role."""
    every = [index for index in range(len(profiles)) if can_be[index]]
    declared = [index for index in every if profiles[index].declared == "target"]
    if header:
        candidates = declared or [index for index in every if name_key(profiles[index].name) in TARGET_NAMES]
        # Beside x, a column y of measurements is a coordinate.
        candidates = [
            i for i in candidates if declared or profiles[i].whole_numbers or name_key(profiles[i].name) != "y"
        ]
    else:
        ends = sorted({0, len(profiles) - 1}.intersection(every))
        candidates = declared or (every if len(every) == 1 else [i for i in ends if _looks_like_classes(profiles[i])])
    if len(candidates) == 1:
        return candidates[0]
    likely = candidates or sorted(
        (i for i in every if _looks_like_classes(profiles[i])), key=lambda i: profiles[i].distinct
    )
    lines = ["Say which column holds the labels:"]
    for index in sorted((likely or every)[:8]):
        profile = profiles[index]
        flag = shlex.quote(profile.name) if header else "last" if index == len(profiles) - 1 else str(index + 1)
        more = ", ..." if profile.distinct > 6 else ""
        lines.append(f"  --target {printable(flag):<16} {quoted_list(profile.examples())}{more}")
    raise InputError("\n".join(lines))


def is_amount(target: Profile) -> bool:
    """Tell whether most labels are fractional numbers that occur once."""
    values, counts = np.unique(target.numbers, return_counts=True)
    lone_fractions = np.count_nonzero((counts == 1) & (values != np.floor(values)))
    return bool(lone_fractions >= _FEWEST_AMOUNTS and 2 * lone_fractions > target.distinct)


def check_classes(target: Profile) -> None:
    if is_amount(target):
        flag = printable(shlex.quote(f"{target.name}=categorical"))
        written = [text for text in target.values[0].texts if text][:3]
        raise InputError(
            f"the target {quoted(target.name)} is an amount, such as {quoted_list(written, 3)}, and no set of "
            f"classes. Name the column of labels with --target, or give --column {flag} if each value is a class."
        )


def label_separator(target: Profile | None, options: Options) -> str | None:
    """Return what stands between a row's labels, or None if each row has one."""
    cells = target.words if target else ()
    if cells and all(map(_INDICATORS.fullmatch, cells)):
        raise InputError(
            "The labels are lists of 0 and 1, which name no label. Write each row's labels by name, as in ['a', 'c']."
        )
    if options.target_separator or any(ITEM in cell for cell in cells):
        if options.asks_for_plain:
            raise InputError(
                "A row may have several labels here, which the plain model cannot learn. "
                "Leave out --plain, --alpha and --family."
            )
        return options.target_separator or ITEM
    are_written_lists = bool(cells) and all(map(is_written_list, cells))
    return ITEM if are_written_lists and not options.asks_for_plain else None


def boolean_labels(target: Profile) -> tuple[str, ...]:
    """Return the sample's commonest spellings of true and false, which programs write in different cases."""
    spellings = {word.lower(): word for word, _ in reversed(target.words.most_common())}
    seen = spellings.get("true") or spellings.get("false")
    if not seen:
        return ()
    in_style = str.upper if seen.isupper() else str.title if seen.istitle() else str.lower
    return tuple(spellings.get(truth) or in_style(truth) for truth in ("false", "true"))
