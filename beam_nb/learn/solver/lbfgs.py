"""Minimises a smooth function by L-BFGS, with some coordinates kept non-negative.

SciPy has this too, but importing it would slow down every small run.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_MEMORY = 8  # past steps from which the inverse Hessian is estimated
_MAX_BACKTRACKS = 25
_ARMIJO = 1e-4  # a step is accepted if it gains this share of what the gradient promises


class _PastStep(NamedTuple):
    step: np.ndarray
    gradient_change: np.ndarray
    curvature: float  # step @ gradient_change


def _search_direction(gradient: np.ndarray, history: deque[_PastStep]) -> np.ndarray:
    """Return -inverse Hessian @ gradient, by the two-loop recursion of Nocedal and Wright."""
    direction = -gradient
    alphas = []
    for past in reversed(history):
        alphas.append(past.step @ direction / past.curvature)
        direction -= alphas[-1] * past.gradient_change
    if history:
        last = history[-1]
        direction *= last.curvature / (last.gradient_change @ last.gradient_change)
    for past in history:
        direction += (alphas.pop() - past.gradient_change @ direction / past.curvature) * past.step
    return direction


def minimise(
    function: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    hessian_diagonal: np.ndarray,
    non_negative: np.ndarray,
    tolerance: float = 1e-5,
    max_steps: int = 60,
) -> np.ndarray:
    """Return the point that minimises `function`, which gives a value and its gradient.

    `hessian_diagonal` need only be rough, and is used for preconditioning. `non_negative` lists the coordinates that
    are bounded below by 0. The search ends once two steps in a row each gain less than `tolerance` of the value.
    """
    scale = hessian_diagonal**-0.5
    point = start
    value, gradient = function(point)
    history: deque[_PastStep] = deque(maxlen=_MEMORY)
    last_gain_was_small = False
    for _ in range(max_steps):
        at_bound = non_negative[(point[non_negative] <= 0) & (gradient[non_negative] > 0)]
        scaled_gradient = gradient * scale
        scaled_gradient[at_bound] = 0
        direction = _search_direction(scaled_gradient, history) * scale
        direction[at_bound] = 0

        for _ in range(_MAX_BACKTRACKS):
            new_point = point + direction
            new_point[non_negative] = np.maximum(new_point[non_negative], 0)
            new_value, new_gradient = function(new_point)
            if new_value <= value + _ARMIJO * min(gradient @ (new_point - point), 0):
                break
            direction *= 0.5 if history else 0.25  # the length of the first step is only a guess
        else:
            return point

        step = (new_point - point) / scale
        gradient_change = (new_gradient - gradient) * scale
        gradient_change[at_bound] = 0
        curvature = float(step @ gradient_change)
        if curvature > 1e-12 * (gradient_change @ gradient_change):
            history.append(_PastStep(step, gradient_change, curvature))

        gain_is_small = value - new_value <= tolerance * max(value, 1)
        point, value, gradient = new_point, new_value, new_gradient
        if gain_is_small and last_gain_was_small:
            break
        last_gain_was_small = gain_is_small
    return point
