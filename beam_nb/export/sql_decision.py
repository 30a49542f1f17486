"""Turns the classes' scores into the columns that a query returns."""

from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from beam_nb.export.rule import Rule
from beam_nb.export.sql_query import Node, Query, sql_case, sql_number, sql_sum, sql_text
from beam_nb.score.links import Sigmoid
from beam_nb.score.model import AdditiveModel

_LEAST_EXPONENT = -700  # PostgreSQL stops at underflow


def _highest(query: Query, alias: str, ranks: Sequence[Node]) -> Node:
    return query.let(alias, [exp.func("GREATEST", *ranks) if len(ranks) > 1 else ranks[0].copy()])[0]


def _of_labels(
    model: AdditiveModel, link: Sigmoid, query: Query, scores: Sequence[Node]
) -> tuple[Node, Node, list[Node]]:
    """The prediction is an array of labels, the likeliest first, and the probability is that of the likeliest."""

    def sigmoid(score: Node) -> Node:
        bounded = exp.func(
            "LEAST", exp.func("GREATEST", -score, sql_number(_LEAST_EXPONENT)), sql_number(-_LEAST_EXPONENT)
        )
        return exp.Div(this=sql_number(1), expression=exp.paren(sql_number(1) + exp.func("EXP", bounded)), typed=True)

    top, probabilities = _highest(query, "m", scores), query.let("p", map(sigmoid, scores))
    least, is_fallback = link.thresholds(model.decision, model.labels)
    passes = [probability >= sql_number(threshold) for probability, threshold in zip(probabilities, least, strict=True)]
    n_passing = sql_sum([sql_case([(test, exp.Literal.number(1))], exp.Literal.number(0)) for test in passes])
    likeliest = sql_case(
        [(score.eq(top), exp.Literal.number(number)) for number, score in enumerate(scores)], exp.null()
    )
    [fallback] = query.let("f", [sql_case([(n_passing.eq(0), likeliest)], exp.Literal.number(-1))])
    rows = [
        (
            sql_text(label),
            scores[number],
            number,
            exp.or_(passes[number], fallback.eq(number)) if is_fallback[number] else passes[number],
        )
        for number, label in enumerate(model.labels)
    ]
    labels = exp.values(rows, "nb_l", ["label", "score", "place", "chosen"])
    chosen = exp.select("nb_l.label").from_(labels).where("nb_l.chosen").order_by("nb_l.score DESC", "nb_l.place")
    return exp.Array(expressions=[chosen]), sigmoid(top), probabilities


def _of_classes(model: AdditiveModel, query: Query, scores: Sequence[Node]) -> tuple[Node, Node, list[Node]]:
    """A row without a prediction has the probability of its likeliest class, as in `predict`."""
    top = _highest(query, "m", scores)
    shares = [exp.func("EXP", exp.func("GREATEST", score - top, sql_number(_LEAST_EXPONENT))) for score in scores]
    [total] = query.let("z", [sql_sum(shares)])
    probabilities = [exp.Div(this=share.copy(), expression=total.copy(), typed=True) for share in shares]
    highest = exp.Div(this=sql_number(1), expression=total.copy(), typed=True)

    rule = Rule.of(model)
    ranks = dict(enumerate(scores))
    tests: dict[int, Node] = {}  # by class. The first that holds gives the prediction.
    if rule.costs is not None:
        shifted = [score + sql_number(shift) for score, shift in zip(scores, np.log(rule.costs), strict=True)]
        ranks = dict(enumerate(query.let("r", shifted)))
    elif rule.least is not None and rule.wanted is not None:
        tests[rule.wanted] = probabilities[rule.wanted] >= sql_number(rule.least)
        del ranks[rule.wanted]
    takes_likeliest = rule.costs is None and rule.wanted is None
    best = top if takes_likeliest else _highest(query, "k", list(ranks.values()))
    tests |= {number: rank.eq(best) for number, rank in ranks.items()}

    prediction = sql_case([(test, sql_text(model.labels[number])) for number, test in tests.items()], exp.null())
    if rule.least is not None and rule.wanted is None:
        prediction = sql_case([(highest >= sql_number(rule.least), prediction)], exp.null())
    chosen = [(test.copy(), probabilities[number].copy()) for number, test in tests.items()]
    return prediction, highest if takes_likeliest else sql_case(chosen, exp.null()), probabilities


def result_columns(model: AdditiveModel, query: Query, scores: Sequence[Node], names: Sequence[str]) -> list[Node]:
    """Return `prediction`, its `probability`, and each class's probability if there are `names` for them."""
    if isinstance(model.link, Sigmoid):
        prediction, probability, probabilities = _of_labels(model, model.link, query, scores)
    else:
        prediction, probability, probabilities = _of_classes(model, query, scores)
    by_class = [
        node.as_(exp.to_identifier(name, quoted=True)) for node, name in zip(probabilities, names, strict=False)
    ]
    return [prediction.as_("prediction"), probability.as_("probability"), *by_class]
