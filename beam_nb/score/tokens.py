"""The term of a column that is counted by token: a category, a sparse vector, or the words of a plain model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from beam_nb.read.features.batch import Bag, Batch, compacted
from beam_nb.read.features.token_list import TokenList
from beam_nb.schema import Schema
from beam_nb.score.evidence import Evidence
from beam_nb.score.index import TokenIndex, Tokens
from beam_nb.score.kernels._score import known_amounts
from beam_nb.score.tables import ClassTable, kernel_of
from beam_nb.score.term import MISSING, BatchRows, Contributions, Term, TermScorer, difference

ABSENT = "(terms that are absent)"


def token_texts(terms: TokenList, by_id: bool) -> Any:
    """Return the tokens as an Arrow array."""
    from beam_nb.read.frames.texts import of_bytes, written

    return written(terms.numbers()) if by_id else of_bytes(terms.offsets(), terms.data)


def _describe_tokens(batch: Batch, ids: np.ndarray, entries: np.ndarray, schema: Schema) -> tuple[Any, Any]:
    from beam_nb.read.frames.texts import picked, trimmed

    terms = batch.vocabulary.take(ids[entries])
    features, which = compacted(terms.features, len(schema.features))
    names = picked([schema.features[feature].name for feature in features.tolist()], which)
    return names, trimmed(token_texts(terms, schema.features[features[0]].column.counts_ids), MISSING)


def _describe_absence(feature: int, entries: np.ndarray, schema: Schema) -> tuple[list[str], list[str]]:
    return [schema.features[feature].name] * len(entries), [ABSENT] * len(entries)


class TokenScorer(TermScorer):
    order = 2

    def __init__(self, terms: Sequence["TokenTerm"], index: TokenIndex) -> None:
        scores = {term.feature: term.scores() for term in terms}
        self._absent = {feature: absent for feature, (_, absent) in scores.items() if absent is not None}
        self._features = scores.keys()
        self.constant = sum(self._absent.values())
        self.kernel = kernel_of([scores[feature][0] for feature in index.tokens if feature in scores])

    def _bags(self, batch: Batch) -> list[Bag]:
        """Leave out the texts that other terms score. Their words are numbered past the end of the kernel's table."""
        if not batch.texts:
            return batch.bags
        others = {position for feature, (position, _) in batch.texts.items() if feature not in self._features}
        return [bag for position, bag in enumerate(batch.bags) if position not in others]

    def add(self, rows: BatchRows, out: np.ndarray) -> None:
        for bag in self._bags(rows.batch):
            self.kernel.add(*bag, rows.known, rows.positions, out)

    def contributions(self, rows: BatchRows, best: np.ndarray, against: np.ndarray) -> Iterator[Contributions]:
        for bag in self._bags(rows.batch):
            row_of_entry, ids, amounts = known_amounts(*bag, rows.known, rows.positions)
            weights = amounts * self.kernel.differences(rows.known[ids], best[row_of_entry], against[row_of_entry])
            yield Contributions(row_of_entry, weights, partial(_describe_tokens, rows.batch, ids))
        for feature, absent in self._absent.items():
            weights = difference(absent.take, best, against)
            yield Contributions(np.arange(len(best)), weights, partial(_describe_absence, feature))


@dataclass(frozen=True, eq=False, kw_only=True)
class TokenTerm(Term):
    """Adds table[class, token] times the amount of each token that the row has."""

    scorer = TokenScorer

    tokens: Tokens
    support: ClassTable  # the tokens' weight in training
    # Gives the table, and what a row starts with if absent tokens count too. A large one is not kept beside its kernel.
    scores: Callable[[], tuple[ClassTable, np.ndarray | None]]
    is_fitted: bool = False

    @property
    def feature(self) -> int:
        return self.features[0]

    @property
    def width(self) -> int:
        """The number of columns that `dense` has."""
        return len(self.tokens if self.tokens.ids is None else self.tokens.ids)

    def dense(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the table as class by token, or for a vector by every id in its range; and the constant by class."""
        scores, absent = self.scores()
        table, ids = scores.dense(), self.tokens.ids
        if ids is not None:
            known, table = table[:, :-1], np.repeat(table[:, -1:], len(ids), axis=1)
            table[:, self.tokens.keys.numbers() - ids.start] = known
        return table, np.zeros(len(table)) if absent is None else absent

    def evidence(self, schema: Schema, rows_per_weight: float) -> Iterator[Evidence]:
        yield Evidence(
            schema.features[self.feature].name,
            self.form,
            lambda numbers: [name or MISSING for name in self.tokens.names(numbers)],
            self.support.scaled(rows_per_weight),
            self.scores()[0] if self.is_fitted else None,
            many=not self.tokens.are_categories,
        )
