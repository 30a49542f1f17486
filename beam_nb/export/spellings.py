"""The spellings of each category that another system must match, since it only trims and lower-cases."""

import re
import unicodedata

from beam_nb.model.model import Model
from beam_nb.model.parts import TermPart, term_sums

_TRUTHS = {"true": ("yes", "y", "t"), "false": ("no", "n", "f")}  # readers of CSV turn these into booleans


def _ascii_lower(text: str) -> str:
    return text.encode().lower().decode()


def spellings_of(model: Model, part: TermPart) -> dict[str, int]:
    """From each to its category's number."""
    keys, folds = {key: number for number, key in enumerate(part.sums.terms.texts())}, model.schema.case != "keep"
    [(_, stored, _)] = term_sums(model.totals, (part.feature,))
    found = dict(keys)
    for text in stored.terms.texts():
        if (number := keys.get(text.casefold() if folds else text)) is None:
            continue
        forms = {text, unicodedata.normalize("NFD", text), text.replace(" ", "\xa0")}
        if re.fullmatch(r"-?\d+", text):
            forms |= {f"{text}.0", f"+{text}"}
        if folds:  # some databases lower-case ASCII alone
            cased = {change(form) for form in forms for change in (str, str.upper, str.lower, str.title)}
            forms = {lower(form) for form in cased for lower in (str.lower, _ascii_lower)}
        for form in sorted(forms):
            found.setdefault(form, number)
    for truth, words in _TRUTHS.items():
        if len(keys) <= 2 and (word := next((word for word in words if word in keys), None)):
            found.setdefault(truth, keys[word])
    return found
