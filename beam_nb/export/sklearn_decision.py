"""Makes a scikit-learn classifier decide by the model's costs or threshold."""

import math
from functools import partial
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer

from beam_nb.export.rule import Rule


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


def decide_by(classifier: Any, rule: Rule) -> None:
    """Give this one object a `predict` of its own, and leave its probabilities as they are.

    scikit-learn's FixedThresholdClassifier takes only two classes, and a subclass would need beam-nb to load.
    """
    if rule.costs is None and rule.least is None:
        return
    ranking, answers = _ranking(rule, classifier.classes_.tolist())
    answering = map(FunctionTransformer, [methodcaller("argmax", axis=1), partial(np.take, np.array(answers, object))])
    classifier.predict = make_pipeline(FunctionTransformer(classifier.predict_log_proba), ranking, *answering).transform
