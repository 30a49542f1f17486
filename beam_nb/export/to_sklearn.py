"""A fitted scikit-learn estimator, which needs nothing of beam-nb to load."""

import pickle
import re
import sys
import unicodedata
from collections.abc import Sequence
from functools import cache, partial
from operator import methodcaller
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.utils.validation import validate_data

from beam_nb import storage
from beam_nb.errors import InputError
from beam_nb.export import sklearn_cells
from beam_nb.export.spellings import finite_markers
from beam_nb.export.weights import Native, intercept, linear, native, refusal
from beam_nb.export.written_numbers import is_plain
from beam_nb.families.binned import BinFactor
from beam_nb.families.factor import Factor
from beam_nb.families.gaussian import GaussianFactor
from beam_nb.families.numbers import NumberFactor
from beam_nb.families.terms import TermFactor
from beam_nb.features._words import UNSPACED_RANGES
from beam_nb.model.model import Model

_TARGET = "scikit-learn"


@cache
def _word_pattern() -> str:
    """Our words as a regular expression. Between two characters that touch, it gives an empty token."""
    marks = "".join(chr(code) for code in range(sys.maxunicode + 1) if unicodedata.category(chr(code))[0] == "M")
    unspaced = "".join(f"{chr(first)}-{chr(last)}" for first, last in UNSPACED_RANGES)
    single, letter = rf"(?=\w)[{unspaced}]", rf"[^\W{unspaced}]"
    after = "|".join(rf"(?<={single}[{marks}]{{{count}}})" for count in range(4))
    return rf"(?={single})(?:{after})|{single}[{marks}]*|{letter}(?:{letter}|[{marks}])+"


def _counter(model: Model, factor: TermFactor) -> Any:
    words, terms = model.schema.features[factor.feature].column.words, factor.names()
    if words is None or words.hash_bits or not terms:
        raise refusal(
            model, factor, _TARGET, "it has no words, or they are hashed, which scikit-learn does in another way."
        )
    options = {"binary": words.binary, "strip_accents": partial(unicodedata.normalize, "NFC")}  # which keeps them
    if words.tokens == "chars":
        counter = CountVectorizer(analyzer="char", ngram_range=(1, words.ngrams), vocabulary=terms, **options)
        return make_pipeline(FunctionTransformer(partial(map, methodcaller("strip", " "))), counter.fit([""]))
    pattern = _word_pattern() if words.tokens == "words" else r"\S+"
    tokens = list(map(re.compile(pattern).findall, terms))
    vocabulary = [" ".join(own) for own in tokens]
    if any(
        re.sub("  ", "", theirs) != ours or ours.count(" ") >= words.ngrams
        for ours, theirs in zip(terms, vocabulary, strict=True)
    ):
        raise refusal(model, factor, _TARGET, "its terms came from lists, and are not words.")
    return CountVectorizer(
        token_pattern=pattern, ngram_range=(1, max(map(len, tokens))), vocabulary=vocabulary, **options
    ).fit([""])


def _vectoriser(model: Model, factor: TermFactor) -> Any:
    return make_pipeline(*sklearn_cells.texts(), _counter(model, factor))


def _estimator(model: Model, vector: Native) -> Any:
    estimator = {"multinomial": MultinomialNB, "bernoulli": BernoulliNB, "gaussian": GaussianNB}[vector.kind]()
    estimator.classes_, estimator.class_count_ = np.array(model.labels, object), model.totals.rows.weight.copy()
    estimator.n_features_in_ = vector.theta.shape[1]
    if vector.kind != "gaussian":
        estimator.class_log_prior_, estimator.feature_log_prob_ = vector.pi, vector.theta
    elif vector.pi.min() < -700:
        raise refusal(model, model.factors[0], _TARGET, "under the model's temperature, a prior is too small for it.")
    else:
        estimator.class_prior_, estimator.theta_, estimator.var_, estimator.epsilon_ = (
            np.exp(vector.pi),
            vector.theta,
            vector.sigma,
            0.0,
        )
    return estimator


def _step(model: Model, factor: Factor) -> tuple[Any, list[str], np.ndarray, np.ndarray]:
    """Return a transformer, its columns, the weights of what it gives, and a constant."""
    features = [model.schema.features[f] for f in factor.features]
    names = [feature.name for feature in features]
    if isinstance(factor, GaussianFactor):
        raise refusal(
            model,
            factor,
            _TARGET,
            "it is gaussian, beside other families. Train with --family binned, or export to sql.",
        )
    if features[0].column.width or features[0].column.pairs:
        raise refusal(
            model,
            factor,
            _TARGET,
            f"it is a vector, and {'is ' + factor.family.name if len(model.factors) == 1 else 'not alone'}.",
        )
    weights, constants = linear(model, factor, _TARGET)
    if isinstance(factor, NumberFactor) and (factor.family.presence_only or constants.any()):
        inputs = FunctionTransformer(partial(np.less, 0) if factor.family.presence_only else np.nan_to_num)
        both = make_union(inputs, FunctionTransformer(np.isfinite))  # the constant is for cells that are there
        step = sklearn_cells.numbers(model, len(names), both.fit(np.zeros((1, len(names)))))
        weights, constants = np.hstack([weights, constants]), 0 * constants
    elif isinstance(factor, NumberFactor):
        step = sklearn_cells.numbers(model, len(names), FunctionTransformer(np.nan_to_num))
    elif isinstance(factor, BinFactor):  # NaN sorts past the last bin, where the encoder knows nothing
        place = FunctionTransformer(partial(np.searchsorted, np.append(factor.bins.cuts, np.inf)))
        step = sklearn_cells.numbers(
            model, 1, place, OneHotEncoder(handle_unknown="ignore").fit(np.c_[: weights.shape[1]])
        )
    elif not isinstance(factor, TermFactor):
        raise refusal(model, factor, _TARGET, f"it is {factor.family.name}.")
    elif factor.spellings is None:
        return _vectoriser(model, factor), names, weights, constants.sum(axis=1)
    else:
        step, categories = sklearn_cells.categories(model, factor)
        weights = weights[:, categories] if categories else np.zeros((len(weights), 1))
    return step, names, weights, constants.sum(axis=1)


def _linear_estimator(model: Model, weights: Sequence[np.ndarray], constants: Sequence[np.ndarray]) -> Any:
    """Every family but gaussian is linear in counts, so one MultinomialNB can hold them all."""
    return _estimator(model, Native("multinomial", intercept(model) + sum(constants), np.concatenate(weights, axis=1)))


def _table_pipeline(model: Model) -> Pipeline:
    steps, columns, weights, constants = zip(*(_step(model, factor) for factor in model.factors), strict=True)
    branches = [make_pipeline(*sklearn_cells.by_name(names), step) for names, step in zip(columns, steps, strict=True)]
    return Pipeline([("columns", make_union(*branches)), ("classifier", _linear_estimator(model, weights, constants))])


def _matrix_estimator(model: Model, factor: NumberFactor, vector: Native) -> Any:
    """Return a lone estimator, unless the training rows held what one cannot read: gaps, units or decimal commas."""
    names = [model.schema.features[feature].name for feature in model.schema.numbers]
    lone = _estimator(model, vector)
    if model.schema.dialect.header is not False:
        lone.feature_names_in_ = np.array(names, object)  # it checks a DataFrame's order
    has_gaps = not np.allclose(factor.moments.count, model.totals.rows.weight[:, None], rtol=1e-12)
    if has_gaps and not isinstance(factor, GaussianFactor):
        step, _, weights, constant = _step(model, factor)
        classifier = _linear_estimator(model, [weights], [constant])
    elif is_plain(model.schema):
        return lone
    else:
        step = sklearn_cells.numbers(model, len(names))
        classifier = _estimator(model, vector)
    check = FunctionTransformer(partial(validate_data, lone, reset=False, skip_check_array=True))
    return Pipeline([("check", check), ("columns", step), ("classifier", classifier)])


def to_sklearn(model: Model) -> Any:
    if not model.factors:
        raise InputError("The model has no column that says anything, so there is nothing to export.")
    if (vector := native(model, _TARGET)) is None:
        return _table_pipeline(model)
    if isinstance(factor := model.factors[0], TermFactor) and factor.ids is None:
        return Pipeline([("vectoriser", _vectoriser(model, factor)), ("classifier", _estimator(model, vector))])
    if isinstance(factor, NumberFactor) and finite_markers(model):
        if isinstance(factor, GaussianFactor):
            raise refusal(
                model, factor, _TARGET, "GaussianNB cannot skip a missing number. Train with --family binned."
            )
        return _table_pipeline(model)
    if isinstance(factor, NumberFactor) and not any(column.width for column in model.schema.columns):
        return _matrix_estimator(model, factor, vector)
    return _estimator(model, vector)


def export(model: Model, path: str) -> None:
    estimator = to_sklearn(model)
    with storage.replacing(path) as file:
        pickle.dump(estimator, file)
