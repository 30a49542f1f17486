"""The last steps of a query, which turn the classes' scores into probabilities and a prediction."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from beam_nb.export.decision_rule import DecisionRule
from beam_nb.export.sql.nodes import Node, sql_case, sql_divide, sql_integer, sql_number, sql_sum, sql_text
from beam_nb.export.sql.query import Query
from beam_nb.score.links import Sigmoid

_MAX_EXPONENT = 700  # in magnitude, since PostgreSQL's EXP fails on underflow and overflow


class _SqlAnswer(NamedTuple):
    prediction: Node
    probability: Node
    class_probabilities: list[Node]


def _define_greatest(query: Query, alias: str, values: Sequence[Node]) -> Node:
    return query.define_one(alias, exp.func("GREATEST", *values) if len(values) > 1 else values[0].copy())


def _sigmoid(score: Node) -> Node:
    exponent = exp.func("LEAST", exp.func("GREATEST", -score, sql_number(-_MAX_EXPONENT)), sql_number(_MAX_EXPONENT))
    return sql_divide(sql_number(1), exp.paren(sql_number(1) + exp.func("EXP", exponent)))


def _several_labels_answer(query: Query, link: Sigmoid, scores: Sequence[Node]) -> _SqlAnswer:
    """Predict an array of labels, the likeliest first. The probability is that of the likeliest label."""
    model = query.model
    top_score = _define_greatest(query, "m", scores)
    probabilities = query.define("p", map(_sigmoid, scores))
    thresholds, is_fallback = link.thresholds(model.decision, model.labels)
    passes = [
        probability >= sql_number(threshold) for probability, threshold in zip(probabilities, thresholds, strict=True)
    ]

    # The fallback is the likeliest label's number if no label passes its threshold, and otherwise -1.
    n_passing = sql_sum([sql_case([(condition, sql_integer(1))], sql_integer(0)) for condition in passes])
    likeliest = sql_case(
        [(score.eq(top_score), sql_integer(number)) for number, score in enumerate(scores)], exp.null()
    )
    fallback = query.define_one("f", sql_case([(n_passing.eq(0), likeliest)], sql_integer(-1)))

    rows = []
    for number, label in enumerate(model.labels):
        is_chosen = exp.or_(passes[number], fallback.eq(number)) if is_fallback[number] else passes[number]
        rows.append((sql_text(label), scores[number], number, is_chosen))
    labels = exp.values(rows, "nb_l", ["label", "score", "place", "chosen"])
    chosen = exp.select("nb_l.label").from_(labels).where("nb_l.chosen").order_by("nb_l.score DESC", "nb_l.place")
    return _SqlAnswer(exp.Array(expressions=[chosen]), _sigmoid(top_score), probabilities)


def _class_conditions(
    query: Query, rule: DecisionRule, scores: Sequence[Node], top_score: Node, probabilities: Sequence[Node]
) -> dict[int, Node]:
    """Return a condition for each class's number. The first that holds gives the prediction."""
    if rule.costs is not None:
        shifted = [score + sql_number(shift) for score, shift in zip(scores, np.log(rule.costs), strict=True)]
        ranks = query.define("r", shifted)
        best = _define_greatest(query, "k", ranks)
        return {number: rank.eq(best) for number, rank in enumerate(ranks)}
    if rule.target_class is None or rule.min_probability is None:
        return {number: score.eq(top_score) for number, score in enumerate(scores)}
    others = {number: score for number, score in enumerate(scores) if number != rule.target_class}
    best = _define_greatest(query, "k", list(others.values()))
    reaches_threshold = probabilities[rule.target_class] >= sql_number(rule.min_probability)
    return {rule.target_class: reaches_threshold} | {number: score.eq(best) for number, score in others.items()}


def _one_label_answer(query: Query, scores: Sequence[Node]) -> _SqlAnswer:
    """Predict one class by softmax. An undecided row has the probability of its likeliest class, as in `predict`."""
    labels = query.model.labels
    top_score = _define_greatest(query, "m", scores)
    exponentials = [
        exp.func("EXP", exp.func("GREATEST", score - top_score, sql_number(-_MAX_EXPONENT))) for score in scores
    ]
    total = query.define_one("z", sql_sum(exponentials))
    probabilities = [sql_divide(exponential.copy(), total.copy()) for exponential in exponentials]

    rule = DecisionRule.of(query.model)
    conditions = _class_conditions(query, rule, scores, top_score, probabilities)
    prediction = sql_case(
        [(condition, sql_text(labels[number])) for number, condition in conditions.items()], exp.null()
    )
    if rule.costs is None and rule.target_class is None:  # the prediction is the likeliest class
        probability = sql_divide(sql_number(1), total.copy())
        if rule.min_probability is not None:
            prediction = sql_case([(probability >= sql_number(rule.min_probability), prediction)], exp.null())
    else:
        branches = [(condition.copy(), probabilities[number].copy()) for number, condition in conditions.items()]
        probability = sql_case(branches, exp.null())
    return _SqlAnswer(prediction, probability, probabilities)


def result_columns(query: Query, scores: Sequence[Node], probability_columns: Sequence[str]) -> list[Node]:
    """Return `prediction`, its `probability`, and each class's probability if there are names for those columns."""
    link = query.model.link
    answer = (
        _several_labels_answer(query, link, scores) if isinstance(link, Sigmoid) else _one_label_answer(query, scores)
    )
    columns = [answer.prediction.as_("prediction"), answer.probability.as_("probability")]
    for probability, name in zip(answer.class_probabilities, probability_columns, strict=False):
        columns.append(probability.as_(exp.to_identifier(name, quoted=True)))
    return columns
