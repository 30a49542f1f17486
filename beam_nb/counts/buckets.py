"""Buckets that are the top bits of a double. They depend on the data alone, so histograms of them merge exactly."""

import numpy as np

_SIGN = np.uint64(1 << 63)


def keys_of(values: np.ndarray) -> np.ndarray:
    """Unsigned numbers in the order of the doubles."""
    bits = (values + 0.0).view(np.uint64)  # -0 becomes 0
    return np.where(bits & _SIGN, ~bits, bits | _SIGN)


def values_of(keys: np.ndarray) -> np.ndarray:
    return np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float64)


def coarsened(keys: np.ndarray, shift: int | np.ndarray) -> np.ndarray:
    shift = np.asarray(shift, np.uint64)
    return keys >> shift << shift


def shift_for(sorted_keys: np.ndarray, most: int) -> int:
    """Return the fewest low bits to drop so that at most `most` buckets are left."""
    if len(sorted_keys) <= most:
        return 0
    # Neighbours stay apart for as long as the highest bit in which they differ is kept.
    differences = sorted_keys[1:] ^ sorted_keys[:-1]
    return int(np.partition(differences, -most)[-most]).bit_length()
