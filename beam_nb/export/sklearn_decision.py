"""Makes a scikit-learn classifier decide by the model's costs or threshold."""

import math
from functools import partial
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer

from beam_nb.export.rule import Rule
from beam_nb.score.links import Sigmoid
from beam_nb.score.model import AdditiveModel


def _ranking(rule: Rule, labels: list[Any]) -> tuple[Any, list[Any]]:
    """Return a step from log probabilities to ranks, of which the highest wins, and the answer for each rank."""
    if rule.costs is not None:
        return FunctionTransformer(partial(np.add, np.log(rule.costs))), labels
    least = math.log(rule.least) if rule.least else -math.inf
    if rule.wanted is None:
        return FunctionTransformer(partial(np.pad, pad_width=((0, 0), (0, 1)), constant_values=least)), [*labels, None]
    others = [number for number in range(len(labels)) if number != rule.wanted]
    all_or_nothing = [
        itemgetter(np.s_[:, [rule.wanted]]),
        partial(np.less_equal, least),
        partial(np.take, [-np.inf, np.inf]),
    ]
    ranks = make_union(
        FunctionTransformer(itemgetter(np.s_[:, others])), make_pipeline(*map(FunctionTransformer, all_or_nothing))
    )
    return ranks, [labels[number] for number in (*others, rule.wanted)]


def _steps(*functions: Any) -> Pipeline:
    return make_pipeline(*map(FunctionTransformer, functions))


def _choosing(least: np.ndarray, is_fallback: np.ndarray) -> Pipeline:
    """Return a step from the labels' probabilities to a matrix with a 1 for each label that is predicted."""
    passes = partial(np.less_equal, least)
    # A first column is the highest if some label passes, and otherwise the likeliest label's is.
    beside = make_union(
        _steps(passes, methodcaller("any", axis=1, keepdims=True), partial(np.multiply, 2)), FunctionTransformer()
    )
    columns = np.where(is_fallback, np.arange(len(least)) + 1, -1)
    falls_back = make_pipeline(
        beside, _steps(methodcaller("argmax", axis=1), partial(np.equal.outer, columns), np.transpose)
    )
    either = _steps(
        methodcaller("reshape", -1, 2, len(least)), methodcaller("any", axis=1), methodcaller("astype", int)
    )
    return make_pipeline(make_union(FunctionTransformer(passes), falls_back), either)


def decide_as(model: AdditiveModel, classifier: Any) -> None:
    """Give this one object a `predict` of its own, and leave its probabilities as they are.

    scikit-learn's FixedThresholdClassifier takes only two classes, and a subclass would need beam-nb to load.
    """
    if isinstance(model.link, Sigmoid):
        choosing = _choosing(*model.link.thresholds(model.decision, model.labels))
        classifier.predict = make_pipeline(FunctionTransformer(classifier.predict_proba), choosing).transform
    elif (rule := Rule.of(model)).costs is not None or rule.least is not None:
        ranking, answers = _ranking(rule, classifier.classes_.tolist())
        answering = _steps(methodcaller("argmax", axis=1), partial(np.take, np.array(answers, object)))
        classifier.predict = make_pipeline(
            FunctionTransformer(classifier.predict_log_proba), ranking, answering
        ).transform
