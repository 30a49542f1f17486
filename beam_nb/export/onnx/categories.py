"""The nodes that give each string the code of its category, whatever its padding and case.

A hash table settles the usual spellings. Only the strings that it lacks are matched against regular expressions, since
ONNX has no operator that trims tabs, and its StringNormalizer needs a locale that many containers do not have.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial, reduce

import numpy as np

from beam_nb.export.onnx.graph import OnnxGraph
from beam_nb.export.spellings import NUMERAL, PADDING, TRUTH_SPELLINGS, category_codes, gap_spellings, look_up_codes
from beam_nb.read.features.spelling import narrow, typed_value
from beam_nb.score.index import Tokens
from beam_nb.score.model import AdditiveModel

_ANY_PADDING = rf"[\x00{PADDING}]*"
_MAX_PATTERN_LENGTH = 4000  # characters of alternatives; RE2 limits the memory of a compiled pattern


def _exact_codes(model: AdditiveModel, tokens: Tokens) -> dict[str, int]:
    """Map each spelling that can be foreseen to the code that the model gives it."""
    gaps = [*model.schema.missing_categories, *gap_spellings(model)]
    spellings = sorted({*gaps, *TRUTH_SPELLINGS, *tokens.variants, *category_codes(model, tokens)})
    codes = look_up_codes(model, tokens, spellings).tolist()
    return dict(zip(spellings, codes, strict=True))


def _numeral_patterns(codes: dict[str, int]) -> Iterator[tuple[int, str]]:
    """Yield a code and a pattern for each number, with any zeros before and after it, that only one category equals."""
    codes_by_number = defaultdict(set)
    for spelling, code in codes.items():
        if NUMERAL.fullmatch(spelling) and (number := typed_value(spelling, only_truths=False)):
            codes_by_number[number].add(code)
    for number, (code, *other_codes) in codes_by_number.items():
        if not other_codes:
            whole, fraction = number.removeprefix("-").split(".")
            sign = "-" if number.startswith("-") else r"\+?"
            decimals = r"(?:\.0*)?" if fraction == "0" else rf"\.{fraction}0*"
            yield code, f"{sign}0*{whole}{decimals}"


def _patterns_by_code(model: AdditiveModel, tokens: Tokens, codes: dict[str, int]) -> dict[int, str]:
    """Return the pattern of each category's spellings. Full-width forms that training did not have are left out."""
    gap_code = len(tokens) - 1 if tokens.has_gap else None
    unseen_code = len(tokens)
    alternatives = defaultdict(set)
    for spelling, code in codes.items():
        is_unseen_full_width = narrow(spelling) != spelling and spelling not in tokens.variants
        # The empty text stays even if it is unseen, so that there is always a pattern.
        if is_unseen_full_width or (spelling and code == unseen_code):
            continue
        ignores_case = model.schema.case != "keep" or code == gap_code
        text = spelling.lower() if ignores_case and spelling.isascii() else spelling
        pattern = "[ \xa0]".join(map(re.escape, re.split("[ \xa0]", text)))
        alternatives[code].add(f"(?i:{pattern})" if ignores_case else pattern)
    for code, pattern in _numeral_patterns(codes):
        if code not in (gap_code, unseen_code):
            alternatives[code].add(pattern)
    return {code: "|".join(sorted(patterns)) for code, patterns in alternatives.items()}


def _chunks(patterns: dict[int, str]) -> Iterator[dict[int, str]]:
    """Split the patterns into runs that are short enough to be joined."""
    chunk: dict[int, str] = {}
    length = 0
    for code, pattern in patterns.items():
        chunk[code] = pattern
        length += len(pattern)
        if length > _MAX_PATTERN_LENGTH:
            yield chunk
            chunk = {}
            length = 0
    if chunk:
        yield chunk


def _match_chunk(graph: OnnxGraph, strings: str, patterns: dict[int, str], unseen_code: int) -> str:
    """Return the code of the pattern that each string matches.

    A match says only yes or no. So the patterns are numbered from 1, and one match finds each binary digit of that
    number: it joins all the patterns whose number has the digit set. The number 0 means that none matched.
    """
    digits = []
    for bit in range(len(patterns).bit_length()):
        joined = "|".join(pattern for number, pattern in enumerate(patterns.values(), 1) if number >> bit & 1)
        matches = graph("RegexFullMatch", strings, pattern=f"{_ANY_PADDING}(?:{joined}){_ANY_PADDING}")
        digits.append(graph("Where", matches, 1 << bit, 0))
    numbers = reduce(partial(graph, "Add"), digits)
    return graph("Gather", np.array([unseen_code, *patterns], np.int64), numbers)


def match_categories(graph: OnnxGraph, model: AdditiveModel, tokens: Tokens, strings: str) -> str:
    """Return the codes of the strings, both of shape (n_rows,). An unseen value gets the code after the last."""
    unseen_code = len(tokens)
    exact_codes = _exact_codes(model, tokens)
    codes = graph(
        "LabelEncoder",
        strings,
        domain="ai.onnx.ml",
        keys_strings=list(exact_codes),
        values_int64s=list(exact_codes.values()),
        default_int64=unseen_code,
    )
    unmatched_rows = graph("Reshape", graph("NonZero", graph("Equal", codes, unseen_code)), [-1])
    unmatched = graph("Gather", strings, unmatched_rows)
    chunks = _chunks(_patterns_by_code(model, tokens, exact_codes))
    matched_codes = graph("Min", *(_match_chunk(graph, unmatched, chunk, unseen_code) for chunk in chunks))
    return graph("ScatterElements", codes, unmatched_rows, matched_codes)
