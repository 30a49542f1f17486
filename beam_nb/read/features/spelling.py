"""Decides when two cells are the same label, or the same category.

A category is counted under its *spelling*, which is the cell trimmed and normalised. When a model is used, the
spellings that share a *key*, such as Paris and PARIS, are folded into one category.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal

from beam_nb.schema import ALWAYS_MISSING, FALSE_WORDS, TRUE_WORDS, Schema

# Part of the model format: changing these, or the functions below, would change the scores of stored models.
_DECORATED_NUMBER = re.compile(r"\+?(-?\d+)\.0|\+(\d*\.?\d+)", re.ASCII)  # like 3.0 or +3
_SMALL_SCIENTIFIC = re.compile(r"-?\d(\.\d+)?[eE]-\d\d?", re.ASCII)  # like 1e-05
_ZERO_PADDED = re.compile(r"(-?)0*(\d+)(?:\.(\d*?)0*)?", re.ASCII)  # captures the sign, and the digits without padding
_LONG_INTEGER = re.compile(r"[1-9]\d{2,}", re.ASCII)
_FROM_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x3000: ord(" "), 0xFFE5: ord("¥")}
# Labels keep their full-width punctuation.
_FROM_FULL_WIDTH_LETTERS = {wide: code for wide, code in _FROM_FULL_WIDTH.items() if chr(code).isalnum()}
_TRUTHS = dict.fromkeys(TRUE_WORDS, "true") | dict.fromkeys(FALSE_WORDS, "false")


def tidy(text: str) -> str:
    """Trim a text and normalise it to NFC. A number also loses a leading + and a trailing .0."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.replace("\xa0", " ").replace("\ufeff", ""))
    text = text.strip().strip("\0").strip()
    match = _DECORATED_NUMBER.fullmatch(text)
    return (match[1] or match[2]) if match else text


def narrow(text: str) -> str:
    """Return the text with plain digits, letters and signs in place of full-width ones."""
    return text if text.isascii() else text.translate(_FROM_FULL_WIDTH)


def typed_value(text: str, only_truths: bool) -> str | None:
    """Return the canonical form of a text as a boolean or a number, or None if it is neither.

    This is all that survives when a program stores a category in such a type. A single letter or digit is a boolean
    only in a column that has `only_truths`, since F may also stand beside M.
    """
    if text.lower() in _TRUTHS and (only_truths or len(text) > 1):
        return _TRUTHS[text.lower()]
    match = _ZERO_PADDED.fullmatch(f"{Decimal(text):f}" if _SMALL_SCIENTIFIC.fullmatch(text) else text)
    return f"{match[1]}{match[2]}.{match[3] or 0}" if match else None


class Retyped:
    """Recovers the known category from a value that a program has retyped: Yes from true, or 02134 from 2134."""

    def __init__(self, known: Sequence[str]) -> None:
        self._only_truths = all(text.lower() in _TRUTHS for text in known)
        self._positions: dict[str | None, list[int]] = defaultdict(list)
        for position, text in enumerate(known):
            if value := typed_value(text, self._only_truths):
                self._positions[value].append(position)

    def find(self, text: str) -> int | None:
        """Return the position of the known category, or None unless exactly one fits."""
        value = typed_value(text, self._only_truths)
        if self._only_truths and value:
            value = {"1.0": "true", "0.0": "false"}.get(value, value)
        positions = self._positions.get(value, [])
        return positions[0] if len(positions) == 1 else None


class Spelling:
    """A schema's rules for spelling labels and categories: case, full-width forms, relabelling and missing values."""

    def __init__(self, schema: Schema) -> None:
        self._fold_labels = schema.case == "fold"
        self._fold_categories = schema.case != "keep"
        self._fold_forms = schema.fold_forms
        self._booleans = {label.lower(): label for label in schema.boolean_labels if schema.case is None}
        self._relabel = {self._canonical_label(old): self._fold_label(new) for old, new in schema.relabel}
        self._missing = {"", *(tidy(word).casefold() for word in schema.missing_categories)}
        self._missing_labels = set(map(self._fold_label, schema.missing_labels))

    def _fold_label(self, text: str) -> str:
        label = tidy(text.translate(_FROM_FULL_WIDTH_LETTERS) if self._fold_forms else text)
        return label.lower() if self._fold_labels else label

    def _canonical_label(self, text: str) -> str:
        label = self._fold_label(text)
        return self._booleans.get(label.lower(), label)

    def label(self, text: str) -> str | None:
        """Return the label that a cell stands for, or None if the row is unlabelled."""
        label = self._canonical_label(text)
        if label in self._missing_labels and label not in self._relabel:
            return None
        label = self._relabel.get(label, label)
        return None if label in ALWAYS_MISSING else label

    def category(self, text: str) -> str | None:
        """Return the spelling that is counted, or None if the cell is missing."""
        text = tidy(text)
        return None if self.is_missing(text) else text

    def is_missing(self, spelling: str) -> bool:
        return spelling.casefold() in self._missing or self._fold_form(spelling).casefold() in self._missing

    def _fold_form(self, category: str) -> str:
        return tidy(narrow(category)) if self._fold_forms and not category.isascii() else category

    def key(self, category: str) -> str:
        """Return the key that all the spellings of one category share."""
        return self._fold_form(category).casefold() if self._fold_categories else self._fold_form(category)

    def key_of_cell(self, text: str) -> str | None:
        """Return the key of a cell's category, or None if the cell is missing."""
        category = self.category(text)
        return category and self.key(category)

    def keys(self, categories: Sequence[str]) -> list[str]:
        """Return the keys of all of a column's categories. A retyped value takes the key of its original, if present.

        So true joins yes, and 2134 joins 02134.
        """
        keys = list(map(self.key, categories))
        if not self._fold_forms:
            return keys
        suspects = {"true", "false"}.intersection(keys)
        if any(key.startswith("0") for key in keys):  # 1 and 01 may well be two codes, but 2134 has lost its zero
            suspects.update(filter(_LONG_INTEGER.fullmatch, keys))
        if not suspects:
            return keys
        originals = sorted(set(keys) - suspects)
        retyped = Retyped(originals)
        positions = {key: retyped.find(key) for key in suspects}
        original_of = {key: originals[position] for key, position in positions.items() if position is not None}
        return [original_of.get(key, key) for key in keys]
