"""Buckets of numbers that share the top bits of their doubles.

The edges of such buckets do not depend on the order of the data, so histograms of them merge exactly.
"""

import numpy as np

_SIGN = np.uint64(1 << 63)


# Part of the model format: changing this would change the scores of stored models.
def keys_of(values: np.ndarray) -> np.ndarray:
    """Map doubles to unsigned integers that sort in the same order."""
    bits = (values + 0.0).view(np.uint64)  # -0 becomes 0
    return np.where(bits & _SIGN, ~bits, bits | _SIGN)


def values_of(keys: np.ndarray) -> np.ndarray:
    """Invert `keys_of`."""
    return np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float64)


def coarsen_keys(keys: np.ndarray, shift: int | np.ndarray) -> np.ndarray:
    """Clear the lowest `shift` bits of each key."""
    shift = np.asarray(shift, np.uint64)
    return keys >> shift << shift


def shift_for(sorted_keys: np.ndarray, max_buckets: int) -> int:
    """Return the fewest low bits to clear so that distinct sorted keys fall into at most `max_buckets` buckets."""
    if len(sorted_keys) <= max_buckets:
        return 0
    # Neighbours stay apart for as long as the highest bit in which they differ is kept.
    differences = sorted_keys[1:] ^ sorted_keys[:-1]
    return int(np.partition(differences, -max_buckets)[-max_buckets]).bit_length()
