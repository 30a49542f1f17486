"""Of two classes, chooses the one that people look for, such as the customers who leave."""

import re
from collections.abc import Mapping

from beam_nb.score.decision import Decision

_SOUGHT = re.compile(r"y|yes|t|true|\+?1(\.0*)?|pos|positive|spam|churn(ed)?|fraud|default(ed)?")
_USUAL = re.compile(r"no|false|(0|-1)(\.0*)?|neg|negative|ham|stay(ed)?|normal|(no|non|not)[ _-].*")


def focus_of(class_counts: Mapping[str, int], decision: Decision) -> str | None:
    """Return the threshold's class, or else the costlier, the one named like "yes", the rarer or the second.

    With any other number of classes than two, there is none.
    """
    if len(class_counts) != 2:
        return None
    costs = dict(decision.costs)

    def claim(label: str) -> tuple[bool, float, int, int]:
        by_name = bool(_SOUGHT.fullmatch(label.lower())) - bool(_USUAL.fullmatch(label.lower()))
        return label == decision.wanted, costs.get(label, 1.0), by_name, -class_counts[label]

    return max(reversed(list(class_counts)), key=claim)
