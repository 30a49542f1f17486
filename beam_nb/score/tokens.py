"""The term for a column that is scored token by token: a category, a sparse vector, or the words of a plain model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from beam_nb.read.features.batch import Bag, Batch, compact_ids
from beam_nb.read.features.token_list import TokenList
from beam_nb.schema import Schema
from beam_nb.score.evidence import Evidence
from beam_nb.score.index import TokenIndex, Tokens
from beam_nb.score.kernels._score import known_amounts
from beam_nb.score.tables import ClassTable, kernel_of
from beam_nb.score.term import MISSING, BatchRows, Contributions, Term, TermScorer, difference, one_feature

ABSENT = "(terms that are absent)"  # how an explanation shows the constant of a Bernoulli model's absent tokens


def token_texts(tokens: TokenList, by_id: bool) -> Any:
    """Return the tokens as an Arrow array of text. With `by_id` they are integers, such as LIBSVM ids."""
    from beam_nb.read.frames.texts import format_numbers, of_bytes

    return format_numbers(tokens.numbers()) if by_id else of_bytes(tokens.offsets(), tokens.data)


def _describe_tokens(batch: Batch, ids: np.ndarray, entries: np.ndarray, schema: Schema) -> tuple[Any, Any]:
    from beam_nb.read.frames.texts import take_texts, trim_texts

    tokens = batch.vocabulary.take(ids[entries])
    features, inverse = compact_ids(tokens.features, len(schema.features))
    names = take_texts([schema.features[feature].name for feature in features.tolist()], inverse)
    return names, trim_texts(token_texts(tokens, schema.features[features[0]].column.counts_ids), MISSING)


def _features_of_tokens(batch: Batch, ids: np.ndarray) -> list[np.ndarray]:
    distinct_ids, inverse = compact_ids(ids, len(batch.vocabulary))
    return [batch.vocabulary.take(distinct_ids).features[inverse]]


def _describe_absence(feature: int, entries: np.ndarray, schema: Schema) -> tuple[list[str], list[str]]:
    return [schema.features[feature].name] * len(entries), [ABSENT] * len(entries)


class TokenScorer(TermScorer):
    """Scores all TokenTerms from one sparse table, whose tokens are numbered as in the TokenIndex."""

    order = 2

    def __init__(self, terms: Sequence["TokenTerm"], index: TokenIndex) -> None:
        scores = {term.feature: term.scores() for term in terms}
        self._absent = {feature: absent for feature, (_, absent) in scores.items() if absent is not None}
        self._features = set(scores)
        self.constant = sum(self._absent.values())
        self.kernel = kernel_of([scores[feature][0] for feature in index.tokens if feature in scores])

    def _bags(self, batch: Batch) -> list[Bag]:
        """Return the bags without the texts that other terms score, whose words lie past the end of this table."""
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
            values = amounts * self.kernel.differences(rows.known[ids], best[row_of_entry], against[row_of_entry])
            features = partial(_features_of_tokens, rows.batch, ids)
            yield Contributions(row_of_entry, values, partial(_describe_tokens, rows.batch, ids), features)
        for feature, absent in self._absent.items():
            values = difference(absent.take, best, against)
            yield Contributions(np.arange(len(best)), values, partial(_describe_absence, feature), one_feature(feature))


@dataclass(frozen=True, eq=False, kw_only=True)
class TokenTerm(Term):
    """Adds table[class, token] times the amount of each token that the row has."""

    scorer = TokenScorer

    tokens: Tokens
    support: ClassTable  # each token's sum of value * row weight in training
    # Computes the table, and the constant by class if absent tokens count too, as in a Bernoulli model. It is a
    # function so that a large table is not kept in memory beside its kernel.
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
        """Return the table with shape (n_classes, width), and the constant with shape (n_classes,).

        A vector has a column for every id in its range, and any other feature has one for each token.
        """
        scores, absent = self.scores()
        table = scores.dense()
        ids = self.tokens.ids
        if ids is not None:
            seen = table[:, :-1]
            table = np.repeat(table[:, -1:], len(ids), axis=1)  # the last token stands for the unseen ids
            table[:, self.tokens.keys.numbers() - ids.start] = seen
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
