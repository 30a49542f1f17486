"""Small builders of sqlglot expressions. Users' names and texts enter a query only through sqlglot's quoting."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlglot import exp

Node = Any  # an expression of sqlglot, whose versions differ in their base class


def _with_exponent(value: float) -> str:
    """Write a number with an exponent, since DuckDB reads 0.5 as a decimal and 5e-1 as a double."""
    return np.format_float_scientific(value, trim="-", exp_digits=1)


def sql_number(value: float) -> Node:
    literal = exp.Literal(this=_with_exponent(abs(value)), is_string=False)
    return exp.paren(exp.Neg(this=literal)) if value < 0 else literal


def sql_integer(value: int) -> Node:
    return exp.Literal.number(value)


def sql_text(value: str) -> Node:
    """Return a string literal. Control characters are written as CHR(code), so that the query is safe to print."""
    first, *rest = re.split("([\x00-\x1f\x7f-\x9f])", value)
    node: Node = exp.Literal.string(first)
    for control, following in zip(rest[::2], rest[1::2], strict=True):
        node = exp.DPipe(this=node, expression=exp.func("CHR", sql_integer(ord(control))))
        if following:
            node = exp.DPipe(this=node, expression=exp.Literal.string(following))
    return node


def sql_call(name: str, *arguments: Node) -> Node:
    """Call the function of exactly this name, which no version of sqlglot will translate."""
    return exp.Anonymous(this=name, expressions=list(arguments))


def sql_divide(dividend: Node, divisor: Node) -> Node:
    """Divide two doubles, without the casts that sqlglot would add."""
    return exp.Div(this=dividend, expression=divisor, typed=True)


def sql_replace_patterns(text: Node, steps: Sequence[tuple[str, str]]) -> Node:
    """Apply each (pattern, replacement) once, in turn."""
    for pattern, replacement in steps:
        text = sql_call("REGEXP_REPLACE", text, sql_text(pattern), sql_text(replacement))
    return text


def sql_sum(addends: Sequence[Node]) -> Node:
    """Add as a balanced tree, since parsers limit the depth of an expression."""
    if len(addends) == 1:
        return addends[0]
    half = len(addends) // 2
    return exp.paren(exp.Add(this=sql_sum(addends[:half]), expression=sql_sum(addends[half:])), copy=False)


def sql_case(branches: Sequence[tuple[Node, Node]], otherwise: Node) -> Node:
    """Return CASE WHEN condition THEN result ... ELSE otherwise END."""
    if not branches:
        return otherwise
    return exp.Case(ifs=[exp.If(this=condition, true=result) for condition, result in branches], default=otherwise)


def sql_switch(value: Node, branches: Sequence[tuple[Node, Node]], otherwise: Node) -> Node:
    """Return CASE value WHEN key THEN result ... ELSE otherwise END."""
    return exp.Case(
        this=value.copy(), ifs=[exp.If(this=key, true=result) for key, result in branches], default=otherwise
    )


def sql_item(values: np.ndarray, position: Node) -> Node:
    """Index an array of constants by a position that counts from 1."""
    are_integers = values.dtype.kind == "i"
    # All the numbers are one node, since a node for each is slow to write and takes a line of its own.
    items = exp.Var(this=",".join(map(str if are_integers else _with_exponent, values.tolist())))
    array: Node = exp.Array(expressions=[items])
    if not are_integers:
        array = exp.paren(exp.cast(array, "array<double>", copy=False), copy=False)
    return exp.Bracket(this=array, expressions=[position.copy()], offset=1)
