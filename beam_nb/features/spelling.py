"""When two cells are the same label, or the same category."""

import re
import unicodedata

from beam_nb.schema import ALWAYS_MISSING, Schema

_NUMBER = re.compile(r"\+?(-?\d+)\.0|\+(\d*\.?\d+)", re.ASCII)


def tidy(text: str) -> str:
    """Trimmed and normalised; a number loses a leading + and a trailing .0."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.replace("\xa0", " ").replace("\ufeff", ""))
    text = text.strip().strip("\0").strip()
    found = _NUMBER.fullmatch(text)
    return found[1] or found[2] if found else text


class Spelling:
    def __init__(self, schema: Schema) -> None:
        self._fold_labels, self._fold_categories = schema.case == "fold", schema.case != "keep"
        self._relabel = {self._label(old): self._label(new) for old, new in schema.relabel}
        self._missing = {"", *(tidy(word).casefold() for word in schema.missing_categories)}

    def _label(self, text: str) -> str:
        return tidy(text).lower() if self._fold_labels else tidy(text)

    def label(self, text: str) -> str | None:
        """None if the row is unlabelled."""
        label = self._label(text)
        label = self._relabel.get(label, label)
        return None if label in ALWAYS_MISSING else label

    def category(self, text: str) -> str | None:
        """The spelling that is counted, or None if the cell is missing."""
        text = tidy(text)
        return None if self.is_missing(text) else text

    def is_missing(self, spelling: str) -> bool:
        return spelling.casefold() in self._missing

    def key(self, category: str) -> str:
        """What the spellings of one category share."""
        return category.casefold() if self._fold_categories else category
