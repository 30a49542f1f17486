"""Minimises a smooth function by L-BFGS, with lower bounds. SciPy's would cost every small run its import."""

from collections import deque
from collections.abc import Callable

import numpy as np

_HISTORY = 8
_HALVINGS = 25


def _direction(gradient: np.ndarray, history: deque[tuple[np.ndarray, np.ndarray, float]]) -> np.ndarray:
    """Multiply by the estimate of the inverse Hessian, in the two loops of Nocedal and Wright."""
    direction = -gradient
    shares = []
    for step, change, curvature in reversed(history):
        shares.append(step @ direction / curvature)
        direction -= shares[-1] * change
    if history:
        _, change, curvature = history[-1]
        direction *= curvature / (change @ change)
    for step, change, curvature in history:
        direction += (shares.pop() - change @ direction / curvature) * step
    return direction


def minimised(
    function: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    curvatures: np.ndarray,
    bounded: np.ndarray,
    tolerance: float = 1e-5,
    steps: int = 60,
) -> np.ndarray:
    """Return the point at which `function`, which gives a value and its gradient, is least.

    `curvatures` is a rough diagonal of the Hessian. The `bounded` coordinates stay at or above 0. The search
    ends once two steps running gain less than `tolerance` of the value.
    """
    scale = curvatures**-0.5
    point = start
    value, gradient = function(point)
    history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_HISTORY)
    was_slow = False
    for _ in range(steps):
        held = bounded[(point[bounded] <= 0) & (gradient[bounded] > 0)]
        slope = gradient * scale
        slope[held] = 0
        direction = _direction(slope, history) * scale
        direction[held] = 0
        for _ in range(_HALVINGS):
            trial = point + direction
            trial[bounded] = np.maximum(trial[bounded], 0)
            new_value, new_gradient = function(trial)
            if new_value <= value + 1e-4 * min(gradient @ (trial - point), 0):
                break
            direction *= 0.5 if history else 0.25
        else:
            break
        step, change = (trial - point) / scale, (new_gradient - gradient) * scale
        change[held] = 0
        if (curvature := float(step @ change)) > 1e-12 * (change @ change):
            history.append((step, change, curvature))
        is_slow = value - new_value <= tolerance * max(value, 1)
        point, value, gradient = trial, new_value, new_gradient
        if is_slow and was_slow:
            break
        was_slow = is_slow
    return point
