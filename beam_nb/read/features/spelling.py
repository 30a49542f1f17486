"""When two cells are the same label, or the same category."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal

from beam_nb.schema import ALWAYS_MISSING, FALSE_WORDS, TRUE_WORDS, Schema

_NUMBER = re.compile(r"\+?(-?\d+)\.0|\+(\d*\.?\d+)", re.ASCII)
_SMALL = re.compile(r"-?\d(\.\d+)?[eE]-\d\d?", re.ASCII)
_PADDED = re.compile(r"(-?)0*(\d+)(?:\.(\d*?)0*)?", re.ASCII)
_UNPADDED = re.compile(r"[1-9]\d{2,}", re.ASCII)
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x3000: ord(" "), 0xFFE5: ord("¥")}
_NARROW_LETTERS = {wide: code for wide, code in _NARROW.items() if chr(code).isalnum()}  # labels keep their signs
_TRUTHS = dict.fromkeys(TRUE_WORDS, "true") | dict.fromkeys(FALSE_WORDS, "false")


def tidy(text: str) -> str:
    """Trimmed and normalised; a number loses a leading + and a trailing .0."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.replace("\xa0", " ").replace("\ufeff", ""))
    text = text.strip().strip("\0").strip()
    match = _NUMBER.fullmatch(text)
    return match[1] or match[2] if match else text


def narrow(text: str) -> str:
    """Return the text with plain digits, letters and signs in place of full-width ones."""
    return text if text.isascii() else text.translate(_NARROW)


def typed_value(text: str, only_truths: bool) -> str | None:
    """Return what is left of a category once a program has stored it as a boolean or a number, if it could.

    A single letter or digit is a boolean only in a column that has `only_truths`, since F may stand beside M.
    """
    if text.lower() in _TRUTHS and (only_truths or len(text) > 1):
        return _TRUTHS[text.lower()]
    match = _PADDED.fullmatch(f"{Decimal(text):f}" if _SMALL.fullmatch(text) else text)
    return f"{match[1]}{match[2]}.{match[3] or 0}" if match else None


class Retyped:
    """Finds the one known category that a value was before a program retyped it: Yes for true, 02134 for 2134."""

    def __init__(self, known: Sequence[str]) -> None:
        self._only_truths = all(text.lower() in _TRUTHS for text in known)
        self._places: dict[str | None, list[int]] = defaultdict(list)
        for place, text in enumerate(known):
            if value := typed_value(text, self._only_truths):
                self._places[value].append(place)

    def find(self, text: str) -> int | None:
        """Return the place of the known category, or None unless exactly one fits."""
        value = typed_value(text, self._only_truths)
        if self._only_truths and value:
            value = {"1.0": "true", "0.0": "false"}.get(value, value)
        places = self._places.get(value, [])
        return places[0] if len(places) == 1 else None


class Spelling:
    def __init__(self, schema: Schema) -> None:
        self._fold_labels = schema.case == "fold"
        self._fold_categories = schema.case != "keep"
        self._fold_forms = schema.fold_forms
        self._booleans = {label.lower(): label for label in schema.boolean_labels if schema.case is None}
        self._relabel = {self._label(old): self._folded(new) for old, new in schema.relabel}
        self._missing = {"", *(tidy(word).casefold() for word in schema.missing_categories)}
        self._missing_labels = set(map(self._folded, schema.missing_labels))

    def _folded(self, text: str) -> str:
        label = tidy(text.translate(_NARROW_LETTERS) if self._fold_forms else text)
        return label.lower() if self._fold_labels else label

    def _label(self, text: str) -> str:
        label = self._folded(text)
        return self._booleans.get(label.lower(), label)

    def label(self, text: str) -> str | None:
        """Return the label that a cell stands for, or None if the row is unlabelled."""
        label = self._label(text)
        if label in self._missing_labels and label not in self._relabel:
            return None
        label = self._relabel.get(label, label)
        return None if label in ALWAYS_MISSING else label

    def category(self, text: str) -> str | None:
        """Return the spelling that is counted, or None if the cell is missing."""
        text = tidy(text)
        return None if self.is_missing(text) else text

    def is_missing(self, spelling: str) -> bool:
        return spelling.casefold() in self._missing or self._plain(spelling).casefold() in self._missing

    def _plain(self, category: str) -> str:
        return tidy(narrow(category)) if self._fold_forms and not category.isascii() else category

    def key(self, category: str) -> str:
        """Return what the spellings of one category share."""
        return self._plain(category).casefold() if self._fold_categories else self._plain(category)

    def keys(self, categories: Sequence[str]) -> list[str]:
        """Return the keys of a column's categories. Where it has both, true counts with yes, and 2134 with 02134."""
        keys = list(map(self.key, categories))
        if not self._fold_forms:
            return keys
        retyped = {"true", "false"}.intersection(keys)
        if any(key.startswith("0") for key in keys):  # 1 and 01 may well be two codes, but 2134 has lost its zero
            retyped.update(filter(_UNPADDED.fullmatch, keys))
        if not retyped:
            return keys
        others = sorted(set(keys) - retyped)
        originals = Retyped(others)
        same = {key: others[place] for key in retyped if (place := originals.find(key)) is not None}
        return [same.get(key, key) for key in keys]
