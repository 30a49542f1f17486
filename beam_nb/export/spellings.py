"""The forms of each category and gap that another system must match, since it only trims and lower-cases."""

import math
import re
import unicodedata
from collections.abc import Iterable

from beam_nb.read.features.spelling import Retyped, narrow, tidy
from beam_nb.schema import FALSE_WORDS, TRUE_WORDS
from beam_nb.score.index import Tokens
from beam_nb.score.model import AdditiveModel

_WIDE = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
NUMERAL = re.compile(r"-?[0-9]+(\.[0-9]*)?")
# A numeral that is no category's own spelling loses its zeros, as 0.2000 from a decimal type does, and is tried again.
UNPADDING = (
    (r"^(-?)0+([0-9]+(\.[0-9]*)?)$", r"\1\2"),
    (r"^(-?[0-9]+\.[0-9]*[1-9])0+$", r"\1"),
    (r"^(-?[0-9]+)\.0*$", r"\1"),
)


def padded_spellings(spellings: Iterable[str]) -> list[str] | None:
    """Return the spellings that UNPADDING must leave alone, or None if no spelling is a numeral."""
    numerals = sorted(filter(NUMERAL.fullmatch, spellings))
    return [numeral for numeral in numerals if _unpadded(numeral) != numeral] if numerals else None


def _ascii_lower(text: str) -> str:
    return text.encode().lower().decode()


def _retyped(text: str) -> set[str]:
    """Return how it prints once a reader of CSV has taken it for a number or a time."""
    if re.fullmatch(r"-?[0-9]{1,15}", text):
        return {str(int(text)), f"{int(text)}.0", f"+{text}"}
    if re.fullmatch(r"-?[0-9]{0,15}\.[0-9]+", text):
        return {str(float(text)), str(float(text)).removesuffix(".0")}
    return {f"{text:0>5}:00"} if re.fullmatch(r"[0-9]{1,2}:[0-9]{2}", text) else set()


def _unpadded(numeral: str) -> str:
    for pattern, replacement in UNPADDING:
        numeral = re.sub(pattern, replacement, numeral)
    return numeral


def finite_markers(model: AdditiveModel) -> list[float]:
    """Return those of the numbers that mean missing which every target can hold."""
    return list(filter(math.isfinite, model.schema.missing_values))


def gap_spellings(model: AdditiveModel) -> list[str]:
    """Return the lower-case texts that are a gap among categories, whatever the model does about case."""
    words = {tidy(word).lower() for word in ("", *model.schema.missing_categories)}
    wide = {word.translate(_WIDE) for word in words if model.schema.fold_forms}
    return sorted(words.union(wide, *map(_retyped, words)))


def spellings_of(model: AdditiveModel, tokens: Tokens) -> dict[str, int]:
    """Map each spelling to its category's number. Where gaps are a category, theirs is the empty text."""
    keys, folds = {key: number for number, key in enumerate(tokens.keys.texts())}, model.schema.case != "keep"
    numbers = dict(keys)
    for text, number in tokens.variants.items():
        forms = {text, narrow(text), unicodedata.normalize("NFD", text), text.replace(" ", "\xa0")}
        forms |= {text.translate(_WIDE)} if model.schema.fold_forms else set()
        forms |= _retyped(text)
        if folds:  # some databases lower-case ASCII alone
            changed = ((form, change(form)) for form in forms for change in (str, str.upper, str.lower, str.title))
            cased = {new for form, new in changed if new.casefold() == form.casefold()}  # not so of a dotless i
            forms = {lower(form) for form in cased for lower in (str.lower, _ascii_lower)}
        for form in sorted(forms):
            numbers.setdefault(form, number)
    retyped = Retyped(list(keys)[: len(keys) - tokens.has_gap])
    for word in (*TRUE_WORDS, *FALSE_WORDS, *map(_unpadded, filter(NUMERAL.fullmatch, keys))):
        if (match := retyped.find(word)) is not None:
            numbers.setdefault(word, match)
    return numbers
