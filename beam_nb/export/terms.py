"""The terms and the intercept that an export writes, and the errors for what a target cannot express."""

from collections.abc import Sequence

import numpy as np

from beam_nb.errors import InputError, quoted
from beam_nb.schema import Column
from beam_nb.score.links import Softmax
from beam_nb.score.lookup import Lookup
from beam_nb.score.model import AdditiveModel
from beam_nb.score.numeric import Numeric
from beam_nb.score.term import Term
from beam_nb.score.tokens import TokenTerm

TIE_BREAK = 1e-9  # the bound on how far `export_intercept` moves a class's score to settle ties
_MAX_TABLE_SIZE = 100_000_000  # numbers in one term's dense table, which is 800 MB


def column_of(model: AdditiveModel, term: Term) -> Column:
    """Return the column of a term's first feature."""
    return model.schema.features[term.features[0]].column


def refusal(model: AdditiveModel, term: Term, target: str, reason: str, plain_advice: str = "") -> InputError:
    """Return the error for a term that a target cannot express.

    `plain_advice` is added for a fitted model, and says how training with --plain would help. Omit it if it would not.
    """
    if model.is_fitted:
        reason = f"{reason} {plain_advice or 'The same holds for a --plain model.'}"
    return InputError(f"{target} cannot express column {quoted(column_of(model, term).name)}: {reason}")


def trees_refusal(target: str) -> InputError:
    return InputError(f"{target} cannot express the model's trees. Train without --boost, or export --to onnx.")


def check_table_size(model: AdditiveModel, term: Term, target: str, n_tokens: int, plain_advice: str = "") -> None:
    """Refuse a term whose dense table, of shape (n_classes, n_tokens), would be too large."""
    if n_tokens * len(model.labels) > _MAX_TABLE_SIZE:
        raise refusal(model, term, target, f"its table would hold more than {_MAX_TABLE_SIZE:,} numbers.", plain_advice)


def check_not_empty(model: AdditiveModel) -> None:
    if not model.terms:
        raise InputError("The model has no column that says anything, so there is nothing to export.")


def _has_nonzero_score(term: Term) -> bool:
    """Tell whether one of a plain model's terms can add anything to a score."""
    tables: Sequence[np.ndarray | float]
    if isinstance(term, Lookup):
        tables = [term.scores]
    elif isinstance(term, Numeric):
        tables = [term.formula.constant] if term.is_gaussian else [term.formula.constant, term.formula.first]
    else:
        assert isinstance(term, TokenTerm)
        tables = term.dense()
    return any(np.any(table) for table in tables)


def _category_lookup(term: TokenTerm) -> Lookup:
    """Return a category's term as a table, whose last cell is for unseen values and adds nothing."""
    scores, _ = term.dense()
    return Lookup.of_column(term.tokens, np.pad(scores, ((0, 0), (0, 1))), term.support, form=term.form)


def export_terms(model: AdditiveModel, target: str) -> list[Term]:
    """Return the model's terms with each category as a Lookup, or refuse a model that no target can hold."""
    for term in model.terms:
        if isinstance(term, TokenTerm):
            check_table_size(model, term, target, term.width)
    for term in model.vanishing:
        if _has_nonzero_score(term):
            reason = "with --alpha 0 it gives some class a probability of 0. Train with a small alpha."
            raise refusal(model, term, target, reason)
    return [
        _category_lookup(term) if isinstance(term, TokenTerm) and term.tokens.are_categories else term
        for term in model.terms
    ]


def export_intercept(model: AdditiveModel) -> np.ndarray:
    """Return the intercept divided by the temperature, of shape (n_classes,).

    Other systems give a tie to the first class. Each class is lowered a little by its rank in the model's order of
    preference, so that ties go the model's way.
    """
    ranks = np.argsort(model.link.preference) if isinstance(model.link, Softmax) else 0
    return model.intercept / model.link.temperature - TIE_BREAK * ranks / len(model.labels)
