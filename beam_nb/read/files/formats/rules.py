"""Runs an ordered list of rules, which is how every guess about a file's layout is made.

A rule is a small function whose docstring gives its reason. It returns a verdict, or None to leave the question to
the rules after it.
"""

from collections.abc import Callable, Iterable
from typing import TypeVar

Subject = TypeVar("Subject")
Verdict = TypeVar("Verdict")


def first_verdict(rules: Iterable[Callable[[Subject], Verdict | None]], subject: Subject, default: Verdict) -> Verdict:
    """Return the verdict of the first rule that gives one, or `default` if none does."""
    for rule in rules:
        verdict = rule(subject)
        if verdict is not None:
            return verdict
    return default
