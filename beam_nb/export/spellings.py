"""The spellings of each category and gap, for targets that cannot normalise a cell as the model does."""

import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from beam_nb.read.features.spelling import Retyped, narrow, tidy
from beam_nb.read.features.token_list import TokenList
from beam_nb.schema import FALSE_WORDS, TRUE_WORDS
from beam_nb.score.index import Tokens
from beam_nb.score.model import AdditiveModel

TO_FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
# What `tidy` trims off a category, besides NUL: Unicode's whitespace and the byte order mark.
PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\ufeff"
TRUTH_SPELLINGS = sorted({form for word in (*TRUE_WORDS, *FALSE_WORDS) for form in (word, word.title(), word.upper())})
NUMERAL = re.compile(r"-?[0-9]+(\.[0-9]*)?")
# Patterns and replacements that strip a numeral's leading and trailing zeros, as of 0.2000 from a decimal type.
UNPADDING_STEPS = (
    (r"^(-?)0+([0-9]+(\.[0-9]*)?)$", r"\1\2"),
    (r"^(-?[0-9]+\.[0-9]*[1-9])0+$", r"\1"),
    (r"^(-?[0-9]+)\.0*$", r"\1"),
)


def unpad(numeral: str) -> str:
    for pattern, replacement in UNPADDING_STEPS:
        numeral = re.sub(pattern, replacement, numeral)
    return numeral


def _retyped_spellings(text: str) -> set[str]:
    """Return the ways that a text prints once a CSV reader has taken it for a number or a time."""
    if re.fullmatch(r"-?[0-9]{1,15}", text):
        return {str(int(text)), f"{int(text)}.0"}
    if re.fullmatch(r"-?[0-9]{0,15}\.[0-9]+", text):
        return {str(float(text)), str(float(text)).removesuffix(".0")}
    if re.fullmatch(r"[0-9]{1,2}:[0-9]{2}", text):
        return {f"{text:0>5}:00"}
    return set()


def _decorated_spellings(text: str) -> set[str]:
    """Return the forms of a number with the leading + or trailing .0 that training takes off."""
    return {form for form in (f"+{text}", f"{text}.0", f"+{text}.0") if tidy(form) == text}


def _lower_case_spellings(text: str) -> set[str]:
    """Return what a database's LOWER may make of the text in any usual case. Some lower-case ASCII alone."""
    recased = {text, text.upper(), text.lower(), text.title()}
    equivalent = {form for form in recased if form.casefold() == text.casefold()}  # which fails for a dotless i
    return {form.lower() for form in equivalent} | {form.encode().lower().decode() for form in equivalent}


def _aliases(model: AdditiveModel, text: str) -> set[str]:
    """Return the texts that the target may see in place of one spelling from training."""
    aliases = {text, narrow(text), unicodedata.normalize("NFD", text), text.replace(" ", "\xa0")}
    aliases |= _retyped_spellings(text) | _decorated_spellings(text)
    if model.schema.fold_forms:
        aliases.add(text.translate(TO_FULL_WIDTH))
    if model.schema.case == "keep":
        return aliases
    return {lower for alias in aliases for lower in _lower_case_spellings(alias)}


def finite_gap_values(model: AdditiveModel) -> list[float]:
    """Return the numbers, such as -999, that stand for a gap. Infinities are left out, as not every target has them."""
    return list(filter(math.isfinite, model.schema.missing_values))


def gap_spellings(model: AdditiveModel) -> list[str]:
    """Return the lower-case texts that are a gap among categories, whatever the model does about case."""
    words = {tidy(word).lower() for word in ("", *model.schema.missing_categories)}
    spellings = words.union(*map(_retyped_spellings, words), *map(_decorated_spellings, words))
    if model.schema.fold_forms:
        spellings |= {word.translate(TO_FULL_WIDTH) for word in words}
    return sorted(spellings)


def category_codes(model: AdditiveModel, tokens: Tokens) -> dict[str, int]:
    """Map each spelling to its category's code. If gaps are a category, their spelling is the empty text."""
    keys = tokens.keys.texts()
    codes = {key: code for code, key in enumerate(keys)}
    for text, code in tokens.variants.items():
        for alias in sorted(_aliases(model, text)):
            codes.setdefault(alias, code)
    retyped = Retyped(keys[: len(keys) - tokens.has_gap])
    unpadded_numerals = [unpad(key) for key in keys if NUMERAL.fullmatch(key)]
    truth_words = TRUTH_SPELLINGS if model.schema.case == "keep" else (*TRUE_WORDS, *FALSE_WORDS)
    for word in (*truth_words, *unpadded_numerals):
        if (original := retyped.find(word)) is not None:
            codes.setdefault(word, original)
    return codes


def look_up_codes(model: AdditiveModel, tokens: Tokens, texts: Sequence[str]) -> np.ndarray:
    """Return the code that the model itself gives each text. An unseen value gets the code after the last category."""
    token_ids = model.index.find(TokenList.of([text.encode() for text in texts], tokens.feature)).astype(np.int64)
    return np.where(token_ids < 0, len(tokens), token_ids - model.index.firsts[tokens.feature])
