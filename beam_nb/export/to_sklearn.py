"""A fitted scikit-learn estimator, which needs nothing of beam-nb to load."""

import pickle
import re
import sys
import unicodedata
from functools import cache, partial
from operator import methodcaller
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.utils import column_or_1d

from beam_nb import storage
from beam_nb.errors import InputError
from beam_nb.export.spellings import finite_markers, spellings_of
from beam_nb.export.weights import Native, features_of, intercept, linear, native, refusal
from beam_nb.features._words import UNSPACED_RANGES
from beam_nb.model.model import Model
from beam_nb.model.parts import BinPart, NumberPart, Part, TermPart

_TARGET = "scikit-learn"


@cache
def _word_pattern() -> str:
    """Our words as a regular expression. Between two characters that touch, it gives an empty token."""
    marks = "".join(chr(code) for code in range(sys.maxunicode + 1) if unicodedata.category(chr(code))[0] == "M")
    unspaced = "".join(f"{chr(first)}-{chr(last)}" for first, last in UNSPACED_RANGES)
    single, letter = rf"(?=\w)[{unspaced}]", rf"[^\W{unspaced}]"
    after = "|".join(rf"(?<={single}[{marks}]{{{count}}})" for count in range(4))
    return rf"(?={single})(?:{after})|{single}[{marks}]*|{letter}(?:{letter}|[{marks}])+"


def _replacing(old: object, new: object, example: np.ndarray) -> Any:
    return SimpleImputer(missing_values=old, strategy="constant", fill_value=new, keep_empty_features=True).fit(example)


def _counter(model: Model, part: TermPart) -> Any:
    words, terms = model.schema.features[part.feature].column.words, part.names()
    if words is None or words.hash_bits or not terms:
        raise refusal(
            model, part, _TARGET, "it has no words, or they are hashed, which scikit-learn does in another way."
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
        raise refusal(model, part, _TARGET, "its terms came from lists, and are not words.")
    return CountVectorizer(
        token_pattern=pattern, ngram_range=(1, max(map(len, tokens))), vocabulary=vocabulary, **options
    ).fit([""])


def _vectoriser(model: Model, part: TermPart) -> Any:
    """From a list, a Series or a table of one column. A gap is an empty text."""
    column = map(FunctionTransformer, (partial(np.asarray, dtype=object), column_or_1d, methodcaller("reshape", -1, 1)))
    gaps = [_replacing(gap, "", np.array([["x"]], object)) for gap in (np.nan, None)]
    return make_pipeline(*column, *gaps, FunctionTransformer(np.ravel), _counter(model, part))


def _numbers(model: Model, width: int, *steps: Any) -> Any:
    """The steps get NaN for every missing number. An imputer of a marker takes no NaN, so that goes round."""
    markers = finite_markers(model)
    swaps = [(old, markers[0]) for old in (np.nan, *markers[1:])] + [(markers[0], np.nan)] if markers else []
    imputers = [_replacing(old, new, np.full((1, width), 0.123)) for old, new in swaps]
    return make_pipeline(FunctionTransformer(partial(np.asarray, dtype=float)), *imputers, *steps)


def _estimator(model: Model, found: Native) -> Any:
    estimator = {"multinomial": MultinomialNB, "bernoulli": BernoulliNB, "gaussian": GaussianNB}[found.kind]()
    estimator.classes_, estimator.class_count_ = np.array(model.labels, object), model.totals.rows.weight.copy()
    estimator.n_features_in_ = found.theta.shape[1]
    if found.kind != "gaussian":
        estimator.class_log_prior_, estimator.feature_log_prob_ = found.pi, found.theta
    elif found.pi.min() < -700:
        raise refusal(model, model.parts[0], _TARGET, "under the model's temperature, a prior is too small for it.")
    else:
        estimator.class_prior_, estimator.theta_, estimator.var_, estimator.epsilon_ = (
            np.exp(found.pi),
            found.theta,
            found.sigma,
            0.0,
        )
    return estimator


def _step(model: Model, part: Part) -> tuple[Any, Any, np.ndarray, np.ndarray]:
    """A transformer, its columns, the weights of what it gives, and a constant."""
    features = [model.schema.features[f] for f in features_of(part)]
    names = [feature.name for feature in features]
    if part.family == "gaussian":
        raise refusal(
            model, part, _TARGET, "it is gaussian, beside other families. Train with --family binned, or export to sql."
        )
    if features[0].column.width or features[0].column.pairs:
        raise refusal(
            model,
            part,
            _TARGET,
            f"it is a vector, and {'is ' + part.family if len(model.parts) == 1 else 'not alone'}.",
        )
    weights, constants = linear(model, part, _TARGET)
    if isinstance(part, NumberPart) and part.family == "bernoulli":  # the constant is for cells that are there
        both = make_union(FunctionTransformer(partial(np.less, 0)), FunctionTransformer(np.isfinite))
        step = _numbers(model, len(names), both.fit(np.zeros((1, len(names)))))
        weights, constants = np.hstack([weights, constants]), 0 * constants
    elif isinstance(part, NumberPart):
        step = _numbers(model, len(names), FunctionTransformer(np.nan_to_num))
    elif isinstance(part, BinPart):  # NaN sorts past the last bin, where the encoder knows nothing
        place = FunctionTransformer(partial(np.searchsorted, np.append(part.bins.cuts, np.inf)))
        step = _numbers(model, 1, place, OneHotEncoder(handle_unknown="ignore").fit(np.c_[: weights.shape[1]]))
    elif part.spellings is None:
        return _vectoriser(model, part), names[0], weights, constants.sum(axis=1)
    else:
        spellings = dict(sorted(spellings_of(model, part).items()))
        lower = [np.vectorize(str.lower, otypes=[object])] * (model.schema.case != "keep")  # it may grow longer
        tidying = [partial(np.asarray, dtype=str), np.char.strip, *lower]
        encoder = OneHotEncoder(handle_unknown="ignore").fit(np.array(list(spellings) or [""], object)[:, None])
        step = make_pipeline(*map(FunctionTransformer, tidying), encoder)
        weights = weights[:, list(spellings.values())] if spellings else np.zeros((len(weights), 1))
    return step, names, weights, constants.sum(axis=1)


def _table_pipeline(model: Model) -> Pipeline:
    """Every family but gaussian is linear in counts, so one MultinomialNB can hold them all."""
    steps, columns, weights, constants = zip(*(_step(model, part) for part in model.parts), strict=True)
    names = [[own] if isinstance(own, str) else own for own in columns]
    every = [name for own in names for name in own]
    table = ColumnTransformer([(f"part{n}", "passthrough", list(map(every.index, own))) for n, own in enumerate(names)])
    table.fit(np.zeros((1, len(every))))
    table.feature_names_in_ = np.array(every, object)  # from here on, it finds the columns by name
    table.transformers_ = [(f"part{n}", step, own) for n, (step, own) in enumerate(zip(steps, columns, strict=True))]
    table.sparse_output_ = any(not isinstance(part, NumberPart) for part in model.parts)
    found = Native("multinomial", intercept(model) + sum(constants), np.concatenate(weights, axis=1))
    return Pipeline([("columns", table), ("classifier", _estimator(model, found))])


def to_sklearn(model: Model) -> Any:
    if not model.parts:
        raise InputError("The model has no column that says anything, so there is nothing to export.")
    if (found := native(model, _TARGET)) is None:
        return _table_pipeline(model)
    if isinstance(part := model.parts[0], TermPart) and part.ids is None:
        return Pipeline([("vectoriser", _vectoriser(model, part)), ("classifier", _estimator(model, found))])
    if isinstance(part, NumberPart) and finite_markers(model):
        if part.family == "gaussian":
            raise refusal(model, part, _TARGET, "GaussianNB cannot skip a missing number. Train with --family binned.")
        return _table_pipeline(model)
    estimator, features = _estimator(model, found), [model.schema.features[f] for f in model.schema.numbers]
    if features and model.schema.dialect.header is not False and not any(f.column.width for f in features):
        estimator.feature_names_in_ = np.array([f.name for f in features], object)  # it checks a DataFrame's order
    return estimator


def export(model: Model, path: str) -> None:
    estimator = to_sklearn(model)
    with storage.replacing(path) as file:
        pickle.dump(estimator, file)
