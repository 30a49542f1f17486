"""Turns the classes' scores into the columns that a query returns."""

from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from beam_nb.export.rule import Rule
from beam_nb.export.sql_query import Node, Query, sql_case, sql_number, sql_sum, sql_text
from beam_nb.model.model import Model

_LEAST_EXPONENT = -700  # PostgreSQL stops at underflow


def _highest(query: Query, alias: str, ranks: Sequence[Node]) -> Node:
    return query.let(alias, [exp.func("GREATEST", *ranks) if len(ranks) > 1 else ranks[0].copy()])[0]


def result_columns(model: Model, query: Query, scores: Sequence[Node], names: Sequence[str]) -> list[Node]:
    """Return `prediction`, its `probability`, and each class's probability if there are `names` for them.

    A row without a prediction has the probability of its likeliest class, as in `predict`.
    """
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
    probability = highest if takes_likeliest else sql_case(chosen, exp.null())
    by_class = [own.as_(exp.to_identifier(name, quoted=True)) for own, name in zip(probabilities, names, strict=False)]
    return [prediction.as_("prediction"), probability.as_("probability"), *by_class]
