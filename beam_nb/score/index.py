"""The categories, words and ids that a model knows, and how those of an input are found among them."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

import numpy as np

from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import translated
from beam_nb.read.features.spelling import Retyped, Spelling, typed_value
from beam_nb.read.features.token_list import TokenList
from beam_nb.schema import Schema


@dataclass(frozen=True, eq=False)
class Tokens:
    """The known tokens of one feature, numbered from 0."""

    feature: int
    keys: TokenList
    spellings: list[str] | None = None  # of categories, as the user most often wrote them
    variants: Mapping[str, int] = field(default_factory=dict)  # of categories: every spelling that training had
    ids: range | None = None  # of a LIBSVM vector, whose last token stands for the ids that training never saw
    hashed: bool = False
    has_gap: bool = False  # the last token stands for a missing category

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def are_categories(self) -> bool:
        return self.spellings is not None

    def names(self, numbers: np.ndarray | None = None) -> list[str]:
        """Return the names of all the tokens, or of those with these rising numbers."""
        if self.spellings is not None:
            return self.spellings if numbers is None else [self.spellings[number] for number in numbers]
        keys = self.keys if numbers is None else self.keys.where(np.isin(np.arange(len(self)), numbers))
        if not self.hashed and self.ids is None:
            return keys.texts()
        names = [f"#{number}" if self.hashed else str(number) for number in keys.numbers().tolist()]
        return names + [""] * (len(keys) - len(names))


class SharedTokens:
    """The tokens of several indexes, held once. They may be added from any thread, until the first is looked up."""

    def __init__(self) -> None:
        self.vocabulary, self._lock = Vocabulary(), threading.Lock()

    def add(self, keys: TokenList) -> np.ndarray:
        with self._lock:
            return self.vocabulary.add(keys)


class TokenIndex:
    """Numbers the tokens of all features end to end, those of texts last.

    Unless they are `shared`, its vocabulary has those numbers.
    """

    def __init__(self, schema: Schema, tokens: Iterable[Tokens], shared: SharedTokens | None = None) -> None:
        ordered = sorted(tokens, key=lambda known: schema.features[known.feature].column.kind == "text")
        self.tokens = {known.feature: known for known in ordered}
        self.firsts = dict(zip(self.tokens, accumulate(map(len, ordered), initial=0), strict=False))
        self._shared, self._spelling = shared, Spelling(schema)
        self._is_category = np.array([feature.column.kind == "category" for feature in schema.features])
        ranges = [known.ids for known in ordered if known.ids is not None]
        ranges += [range(1, column.width) for column in schema.columns if column.pairs]
        self.id_range = ranges[0] if ranges else range(1, 1)  # the LIBSVM ids that the columns of a matrix stand for
        self._retyped: dict[int, Retyped] = {}  # made when first needed; two threads would only make it twice

    @cached_property
    def lookup(self) -> tuple[Vocabulary, np.ndarray]:
        """A vocabulary that has the tokens, and their numbers by its id + 1, with a -1 at either end."""
        shared = self._shared or SharedTokens()
        ids = np.concatenate([np.zeros(0, np.int32), *(shared.add(known.keys) for known in self.tokens.values())])
        numbers = np.full(ids.max(initial=-1) + 3, -1, np.int32)
        numbers[ids + 1] = np.arange(len(ids))
        return shared.vocabulary, numbers

    def built(self) -> "TokenIndex":
        """Build it now, before several threads ask for it or a shared vocabulary is read."""
        _ = self.lookup
        return self

    def _last(self, feature: int) -> int:
        return self.firsts[feature] + len(self.tokens[feature]) - 1

    def _key(self, text: str) -> str | None:
        category = self._spelling.category(text)
        return category and self._spelling.key(category)

    def _find_gap_or_retyped(self, feature: int, text: str) -> int:
        key, known = self._key(text), self.tokens.get(feature)
        if known is None or (key and not typed_value(key, only_truths=True)):
            return -1
        if not key:
            return self._last(feature) if known.has_gap else -1
        if feature not in self._retyped:
            self._retyped[feature] = Retyped(known.keys.texts()[: len(known) - known.has_gap])
        number = self._retyped[feature].find(key)
        return -1 if number is None else self.firsts[feature] + number

    def find(self, terms: TokenList) -> np.ndarray:
        """Return each token's number, or -1 if the model does not know it."""
        vocabulary, number_of_id = self.lookup
        numbers = number_of_id.take(translated(terms, self._is_category, self._key, vocabulary.find) + 1, mode="clip")
        unknown = (numbers < 0) & self._is_category[terms.features]
        if unknown.any():
            values = terms.where(unknown)
            numbers[unknown] = list(map(self._find_gap_or_retyped, values.features.tolist(), values.texts()))
        for feature, known in self.tokens.items():
            if known.ids is not None:
                unseen = (terms.features == feature) & (numbers < 0)
                ids = terms.where(unseen).numbers()
                numbers[unseen] = np.where((ids >= known.ids.start) & (ids < known.ids.stop), self._last(feature), -1)
        return numbers
