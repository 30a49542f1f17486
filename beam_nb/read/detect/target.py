"""Finds the target and the columns with other roles, and works out how the labels are written."""

import difflib
import re
import shlex
from collections.abc import Collection, Sequence

import numpy as np

from beam_nb.errors import InputError, printable, quoted, quoted_list
from beam_nb.families import FOR_CATEGORIES
from beam_nb.options import Options
from beam_nb.read.detect.facts import ColumnFacts
from beam_nb.read.detect.measures import is_na_word
from beam_nb.read.detect.profile import Profile
from beam_nb.read.features.label_sets import is_written_list
from beam_nb.read.frames.frame import ITEM
from beam_nb.schema import NameKeys, name_key

TARGET_NAMES = ("label", "class", "target", "y")
MAX_NAMES_COMPARED = 5000  # bounds the time that a "Did you mean" hint takes in a very wide table
_MIN_UNIQUE_FRACTIONS = 8  # with fewer, fractional labels may be classes, such as ratings
_INDICATOR_LIST = re.compile(rf"(?:{ITEM}(?:[01](?:\.0)?|true|false)){{3,}}")  # one-hot labels, such as [0, 1, 0]


def find_column(name: str, names: Sequence[str], flag: str) -> int:
    """Return the index of the column that a flag gives by name, by its number from 1, or as `last`."""
    key = NameKeys(names)
    keys = list(map(key, names))
    if key(name) in keys:
        return keys.index(key(name))
    if name == "last":
        return len(names) - 1
    if name.isdecimal() and 1 <= int(name) <= len(names):
        return int(name) - 1
    similar = difflib.get_close_matches(name_key(name), keys[:MAX_NAMES_COMPARED], n=1)
    hint = f"Did you mean {quoted(names[keys.index(similar[0])])}? " if similar else ""
    raise InputError(f"{flag}: there is no column {quoted(name)}. {hint}The columns are {quoted_list(names, 20)}.")


def assign_roles(
    table: Sequence[ColumnFacts], options: Options, labelled: bool | None, has_header: bool
) -> dict[int, str]:
    """Return the roles by column index: "target", "weight", "fold", "--group" and "--time".

    `labelled` is as for `schema_of`.
    """
    index_of_role = _roles_from_flags([facts.name for facts in table], options)
    if "target" not in index_of_role:
        if labelled:
            index_of_role["target"] = _guess_target(table, index_of_role.values(), has_header)
        elif labelled is False and (index := _likely_target(table)) is not None:
            index_of_role["target"] = index  # no target is needed, but labels must stay text
    if labelled and (target := table[index_of_role["target"]]).flag != FOR_CATEGORIES:
        refuse_continuous_target(target.raw_profile)
    _refuse_conflicting_flags(table, index_of_role)
    return {index: role for role, index in index_of_role.items()}


def _roles_from_flags(names: Sequence[str], options: Options) -> dict[str, int]:
    roles = (
        ("weight", "--weight", options.weight),
        ("fold", "--fold-column", options.fold),
        ("target", "--target", options.target),
        ("--group", "--group", options.group),
        ("--time", "--time", options.time),
    )
    return {role: find_column(name, names, flag) for role, flag, name in roles if name}


def _refuse_conflicting_flags(table: Sequence[ColumnFacts], index_of_role: dict[str, int]) -> None:
    """Refuse a column that has two roles, or a role and a --column flag that contradicts it."""
    compatible_flag = {"target": FOR_CATEGORIES, "--group": "ignore"}
    has_two_roles = len(set(index_of_role.values())) < len(index_of_role)
    is_contradicted = any(
        table[index].flag not in (None, compatible_flag.get(role))
        for role, index in index_of_role.items()
        if role != "--time"  # which may be a feature too
    )
    if has_two_roles or is_contradicted:
        raise InputError(
            "two flags give one column different roles. "
            "Check --target, --weight, --fold-column, --group, --time and --column."
        )


def _likely_target(table: Sequence[ColumnFacts]) -> int | None:
    """Return the index of the first column that is declared or named as a target, if any."""
    for index, facts in enumerate(table):
        if facts.declared_kind == "target" or name_key(facts.name) in TARGET_NAMES:
            return index
    return None


def _guess_target(table: Sequence[ColumnFacts], taken: Collection[int], has_header: bool) -> int:
    """Return the index of the only plausible target, or ask the user for it. The `taken` columns have other roles."""
    profiles = [facts.raw_profile for facts in table]
    eligible = [index for index, facts in enumerate(table) if index not in taken and _may_be_target(facts)]
    candidates = _target_candidates(profiles, eligible, has_header)
    if len(candidates) == 1:
        return candidates[0]
    if not candidates:
        class_like = [index for index in eligible if _looks_like_classes(profiles[index])]
        candidates = sorted(class_like, key=lambda index: profiles[index].n_distinct) or eligible
    raise _ask_for_target(profiles, sorted(candidates[:8]), has_header)


def _may_be_target(facts: ColumnFacts) -> bool:
    """Rule out vectors, and the columns that --column names.

    The exception is `--column NAME=categorical` on a continuous column, which confirms that each value is a class.
    """
    if facts.holds_vectors:
        return False
    return facts.flag is None or (facts.flag == FOR_CATEGORIES and _is_continuous(facts.raw_profile))


def _target_candidates(profiles: Sequence[Profile], eligible: list[int], has_header: bool) -> list[int]:
    """Return the columns that are declared or named as targets or, without a header, the end columns of classes."""
    if declared := [index for index in eligible if profiles[index].declared_kind == "target"]:
        return declared
    if has_header:
        return [index for index in eligible if _is_named_as_target(profiles[index])]
    if len(eligible) == 1:
        return eligible
    ends = sorted({0, len(profiles) - 1}.intersection(eligible))
    return [index for index in ends if _looks_like_classes(profiles[index])]


def _is_named_as_target(profile: Profile) -> bool:
    key = name_key(profile.name)
    is_coordinate = key == "y" and profile.has_fractions  # as it is beside a column x
    return key in TARGET_NAMES and not is_coordinate


def _looks_like_classes(profile: Profile) -> bool:
    """Tell whether a column has a few short words or whole numbers that repeat."""
    n_filled = profile.n_filled
    n_distinct = profile.n_distinct
    if not n_filled or profile.has_fractions:
        return False
    values = profile.distinct_numbers
    is_numeric = len(values) > 0 and all(map(is_na_word, profile.words))
    if not is_numeric:
        has_sentences = 2 * sum(cell.count(" ") > 2 for cell in profile.words) > len(profile.words)
        return not has_sentences and 2 * n_distinct <= max(n_filled, 6)
    are_class_codes = values[0] in (0, 1) and values[-1] < 2 * n_distinct and 5 * n_distinct <= n_filled
    are_few = n_distinct <= min(30, max(n_filled - 1, 3))
    return bool(are_class_codes or are_few)


def _ask_for_target(profiles: Sequence[Profile], suggestions: Sequence[int], has_header: bool) -> InputError:
    """Return an error that shows the --target flag for each suggested column, with some of the column's values."""
    lines = ["Say which column holds the labels:"]
    for index in suggestions:
        profile = profiles[index]
        if has_header:
            argument = shlex.quote(profile.name)
        elif index == len(profiles) - 1:
            argument = "last"
        else:
            argument = str(index + 1)
        ellipsis = ", ..." if profile.n_distinct > 6 else ""
        lines.append(f"  --target {printable(argument):<16} {quoted_list(profile.examples())}{ellipsis}")
    return InputError("\n".join(lines))


def _is_continuous(target: Profile) -> bool:
    """Tell whether most of the distinct labels are fractional numbers that occur once."""
    values, counts = np.unique(target.numbers, return_counts=True)
    n_unique_fractions = np.count_nonzero((counts == 1) & (values != np.floor(values)))
    return bool(n_unique_fractions >= _MIN_UNIQUE_FRACTIONS and 2 * n_unique_fractions > target.n_distinct)


def refuse_continuous_target(target: Profile) -> None:
    """Refuse a target that calls for regression rather than classification."""
    if _is_continuous(target):
        flag = printable(shlex.quote(f"{target.name}=categorical"))
        examples = [text for text in target.cells_by_frame[0].texts if text][:3]
        raise InputError(
            f"the target {quoted(target.name)} is an amount, such as {quoted_list(examples, 3)}, and no set of "
            f"classes. Name the column of labels with --target, or give --column {flag} if each value is a class."
        )


def label_separator(target: Profile | None, options: Options) -> str | None:
    """Return the delimiter between a row's labels, or None if each row has one label."""
    cells = target.words if target else ()
    if cells and all(map(_INDICATOR_LIST.fullmatch, cells)):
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
    """Return the preview's commonest spellings of false and true, or nothing if the labels have neither.

    Programs write these in different cases. If only one is seen, the other is given the same case.
    """
    spellings = {word.lower(): word for word, _ in reversed(target.words.most_common())}
    example = spellings.get("true") or spellings.get("false")
    if not example:
        return ()
    if example.isupper():
        false, true = "FALSE", "TRUE"
    elif example.istitle():
        false, true = "False", "True"
    else:
        false, true = "false", "true"
    return spellings.get("false", false), spellings.get("true", true)
