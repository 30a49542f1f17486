"""The tokens that a model knows, and how the tokens of an input are looked up among them."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

import numpy as np

from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import look_up_respelt
from beam_nb.read.features.spelling import Retyped, Spelling, typed_value
from beam_nb.read.features.token_list import TokenList
from beam_nb.schema import Schema


@dataclass(frozen=True, eq=False)
class Tokens:
    """The known tokens of one feature, numbered from 0."""

    feature: int
    keys: TokenList  # the form in which tokens are looked up
    spellings: list[str] | None = None  # for categories: how the user most often wrote each
    variants: Mapping[str, int] = field(default_factory=dict)  # for categories: the token of every training spelling
    ids: range | None = None  # for a LIBSVM vector: its range of ids. Its last token stands for the unseen ones in it.
    hashed: bool = False  # the tokens are hashes of words
    has_gap: bool = False  # the last token stands for a missing value

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def are_categories(self) -> bool:
        return self.spellings is not None

    def names(self, numbers: np.ndarray | None = None) -> list[str]:
        """Return the names of all the tokens, or of those with these increasing numbers."""
        if self.spellings is not None:
            return self.spellings if numbers is None else [self.spellings[number] for number in numbers]
        keys = self.keys if numbers is None else self.keys.where(np.isin(np.arange(len(self)), numbers))
        if not self.hashed and self.ids is None:
            return keys.texts()
        names = [f"#{number}" if self.hashed else str(number) for number in keys.numbers().tolist()]
        return names + [""] * (len(keys) - len(names))


class SharedTokens:
    """One vocabulary for several indexes. Any thread may add to it, until the first token is looked up."""

    def __init__(self) -> None:
        self.vocabulary = Vocabulary()
        self._lock = threading.Lock()

    def add(self, keys: TokenList) -> np.ndarray:
        with self._lock:
            return self.vocabulary.add(keys)


class TokenIndex:
    """Numbers the tokens of all features end to end, with those of texts last.

    Token t of a feature has the number firsts[feature] + t. That is its vocabulary id too, unless `shared` is given.
    """

    def __init__(self, schema: Schema, tokens: Iterable[Tokens], shared: SharedTokens | None = None) -> None:
        ordered = sorted(tokens, key=lambda known: schema.features[known.feature].column.kind == "text")
        self.tokens = {known.feature: known for known in ordered}
        self.firsts = dict(zip(self.tokens, accumulate(map(len, ordered), initial=0), strict=False))
        self._shared = shared
        self._spelling = Spelling(schema)
        self._is_category = np.array([feature.column.kind == "category" for feature in schema.features])
        ranges = [known.ids for known in ordered if known.ids is not None]
        ranges += [range(1, column.width) for column in schema.columns if column.pairs]
        self.id_range = ranges[0] if ranges else range(1, 1)  # the LIBSVM ids that the columns of a matrix stand for
        self._retyped: dict[int, Retyped] = {}  # by feature, built lazily; a race is harmless

    @cached_property
    def lookup(self) -> tuple[Vocabulary, np.ndarray]:
        """The vocabulary, and a table whose item id + 1 is that token's number.

        The table has -1 at either end, for the id -1 and for ids past its end.
        """
        shared = self._shared or SharedTokens()
        ids = np.concatenate([np.zeros(0, np.int32), *(shared.add(known.keys) for known in self.tokens.values())])
        numbers = np.full(ids.max(initial=-1) + 3, -1, np.int32)
        numbers[ids + 1] = np.arange(len(ids))
        return shared.vocabulary, numbers

    def built(self) -> "TokenIndex":
        """Build the lookup now, before several threads ask for it or a shared vocabulary is read."""
        _ = self.lookup
        return self

    def _last_number(self, feature: int) -> int:
        return self.firsts[feature] + len(self.tokens[feature]) - 1

    def _find_missing_or_retyped(self, feature: int, text: str) -> int:
        """Return the number for a category that is not among the keys, if it is missing or retyped; or else -1."""
        key = self._spelling.key_of_cell(text)
        known = self.tokens.get(feature)
        if known is None or (key and not typed_value(key, only_truths=True)):
            return -1
        if not key:
            return self._last_number(feature) if known.has_gap else -1
        if feature not in self._retyped:
            self._retyped[feature] = Retyped(known.keys.texts()[: len(known) - known.has_gap])
        number = self._retyped[feature].find(key)
        return -1 if number is None else self.firsts[feature] + number

    def find(self, tokens: TokenList) -> np.ndarray:
        """Return each token's number, or -1 if the model does not know it."""
        vocabulary, number_of_id = self.lookup
        vocabulary_ids = look_up_respelt(tokens, self._is_category, self._spelling.key_of_cell, vocabulary.find)
        numbers = number_of_id.take(vocabulary_ids + 1, mode="clip")
        unknown = (numbers < 0) & self._is_category[tokens.features]
        if unknown.any():
            values = tokens.where(unknown)
            numbers[unknown] = list(map(self._find_missing_or_retyped, values.features.tolist(), values.texts()))
        for feature, known in self.tokens.items():
            if known.ids is not None:
                unseen = (tokens.features == feature) & (numbers < 0)
                ids = tokens.where(unseen).numbers()
                in_range = (ids >= known.ids.start) & (ids < known.ids.stop)
                numbers[unseen] = np.where(in_range, self._last_number(feature), -1)
        return numbers
