"""How far an update may move the weights, given the new rows' share of all rows.

The earlier rows are gone, so the fit stands in rows like the new ones for them, labelled as the earlier weights expect.
Odd new rows make poor stand-ins, which hold some weights not at all. So a small update is fitted as if it were a
larger one, and the weights then go only its share of the way.
"""

_EARLIER_TRUST = 0.5  # earlier weights were fitted to poorer counts, so their rows count for less
_LEAST_SHARE = 0.2


def earlier_rows(share: float) -> float:
    """Return how many earlier rows each new one stands in for."""
    return (1 / max(share, _LEAST_SHARE) - 1) * _EARLIER_TRUST


def update_step(share: float) -> float:
    """Return how much of the way to the fitted weights to go."""
    return min(1, share / _LEAST_SHARE)
