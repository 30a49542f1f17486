"""The terms that an export writes, and what it says of one that it cannot."""

from collections.abc import Sequence
from functools import singledispatch

import numpy as np

from beam_nb.errors import InputError, quoted
from beam_nb.schema import Column
from beam_nb.score.forest import Forest
from beam_nb.score.links import Softmax
from beam_nb.score.lookup import Lookup
from beam_nb.score.model import AdditiveModel
from beam_nb.score.numeric import Numeric
from beam_nb.score.term import Term
from beam_nb.score.tokens import TokenTerm

TIE_BREAK = 1e-9  # no class's score is moved by as much
_MOST_NUMBERS = 100_000_000


def column_of(model: AdditiveModel, term: Term) -> Column:
    return model.schema.features[term.features[0]].column


def refusal(model: AdditiveModel, term: Term, target: str, why: str, plain: str = "") -> InputError:
    """`plain` tells the owner of a fitted model how --plain helps, if it does."""
    if model.is_fitted:
        why = f"{why} {plain or 'The same holds for a --plain model.'}"
    return InputError(f"{target} cannot express column {quoted(column_of(model, term).name)}: {why}")


def check_size(model: AdditiveModel, term: Term, target: str, width: int, plain: str = "") -> None:
    if width * len(model.labels) > _MOST_NUMBERS:
        raise refusal(model, term, target, f"its table would hold more than {_MOST_NUMBERS:,} numbers.", plain)


@singledispatch
def _tables(term: Term) -> Sequence[np.ndarray | float]:
    """Return all the numbers that a plain term scores by."""
    raise NotImplementedError


_tables.register(Lookup, lambda term: [term.scores])
_tables.register(Numeric, lambda term: [term.formula.constant, 0 if term.is_gaussian else term.formula.first])
_tables.register(TokenTerm, lambda term: term.dense())


def _as_lookup(term: TokenTerm) -> Lookup:
    """A value that training never saw adds nothing."""
    scores = np.pad(term.dense()[0], ((0, 0), (0, 1)))
    return Lookup.of_column(term.tokens, scores, term.support, form=term.form)


def parts_of(model: AdditiveModel, target: str, with_trees: bool = False) -> list[Term]:
    """Return the model's terms, with each category as a Lookup, or refuse what no target can hold."""
    if not with_trees and any(isinstance(term, Forest) for term in model.terms):
        raise InputError(f"{target} cannot express the model's trees. Train without --boost, or export --to onnx.")
    for term in model.terms:
        check_size(model, term, target, term.width if isinstance(term, TokenTerm) else 0)
    for term in model.vanishing:
        if any(map(np.any, _tables(term))):
            why = "with --alpha 0 it gives some class a probability of 0. Train with a small alpha."
            raise refusal(model, term, target, why)
    return [
        _as_lookup(term) if isinstance(term, TokenTerm) and term.tokens.are_categories else term for term in model.terms
    ]


def check_not_empty(model: AdditiveModel) -> None:
    if not model.terms:
        raise InputError("The model has no column that says anything, so there is nothing to export.")


def intercept(model: AdditiveModel) -> np.ndarray:
    """Return it with the temperature applied.

    Other systems give a tie to the first class, so the class that we give it to gets a hair more.
    """
    ranks = np.argsort(model.link.preference) if isinstance(model.link, Softmax) else 0
    return model.intercept / model.link.temperature - TIE_BREAK * ranks / len(model.labels)
