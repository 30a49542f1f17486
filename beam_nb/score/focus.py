"""Chooses the positive class of a binary problem: the one that people look for, such as the customers who leave."""

import re
from collections.abc import Mapping

from beam_nb.score.decision import Decision

_POSITIVE_NAME = re.compile(r"y|yes|t|true|\+?1(\.0*)?|pos|positive|spam|churn(ed)?|fraud|default(ed)?")
_NEGATIVE_NAME = re.compile(r"no|false|(0|-1)(\.0*)?|neg|negative|ham|stay(ed)?|normal|(no|non|not)[ _-].*")


def focus_of(class_counts: Mapping[str, int], decision: Decision) -> str | None:
    """Return the positive class, or None unless there are exactly two classes.

    The first rule that tells them apart decides: it has the threshold, it costs more to miss, it has a name like "yes",
    it is rarer, or it comes second.
    """
    if len(class_counts) != 2:
        return None
    costs = dict(decision.costs)

    def priority(label: str) -> tuple[bool, float, int, int]:
        by_name = bool(_POSITIVE_NAME.fullmatch(label.lower())) - bool(_NEGATIVE_NAME.fullmatch(label.lower()))
        return label == decision.threshold_label, costs.get(label, 1.0), by_name, -class_counts[label]

    return max(reversed(list(class_counts)), key=priority)
