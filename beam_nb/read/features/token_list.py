"""A packed list of tokens: the words, categories and LIBSVM ids that are counted."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from beam_nb.read.features._runs import take_runs


def narrow_integers(counts: np.ndarray) -> np.ndarray:
    """Cast non-negative integers to the smallest type that holds them. Widen them again before any arithmetic."""
    return counts.astype(np.min_scalar_type(int(counts.max(initial=0))), copy=False)


@dataclass(frozen=True, eq=False)
class TokenList:
    """Tokens in flat arrays. A token is a string of bytes together with the feature that it belongs to."""

    data: np.ndarray  # the tokens' bytes, end to end
    sizes: np.ndarray  # in bytes
    features: np.ndarray  # positions in Schema.features

    @classmethod
    def packed(cls, data: np.ndarray, sizes: np.ndarray, features: np.ndarray) -> "TokenList":
        """Build a list whose sizes and features have the smallest types that fit."""
        return cls(data, narrow_integers(sizes), narrow_integers(features))

    @classmethod
    def of(cls, texts: Sequence[bytes], features: np.ndarray | int = 0) -> "TokenList":
        sizes = np.fromiter(map(len, texts), np.int64, len(texts))
        return cls.packed(np.frombuffer(b"".join(texts), np.uint8), sizes, np.zeros(len(texts), np.int64) + features)

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def nbytes(self) -> int:
        return self.data.nbytes + self.sizes.nbytes + self.features.nbytes

    def offsets(self) -> np.ndarray:
        offsets = np.zeros(len(self) + 1, np.int64)
        np.cumsum(self.sizes, out=offsets[1:], dtype=np.int64)
        return offsets

    def where(self, keep: np.ndarray) -> "TokenList":
        """Return the tokens that the mask keeps."""
        positions = np.flatnonzero(keep)
        sizes = self.sizes[positions]
        return TokenList(take_runs(self.offsets(), positions, self.data, int(sizes.sum())), sizes, self.features[keep])

    def followed_by(self, other: "TokenList") -> "TokenList":
        return TokenList.packed(
            np.append(self.data, other.data),
            np.append(self.sizes, other.sizes),
            np.append(self.features, other.features),
        )

    def byte_strings(self) -> list[bytes]:
        data = self.data.tobytes()
        return [data[start:end] for start, end in pairwise(self.offsets().tolist())]

    def texts(self) -> list[str]:
        return [text.decode(errors="replace") for text in self.byte_strings()]

    def numbers(self, size: int = 4) -> np.ndarray:
        """Decode tokens that are big-endian integers of `size` bytes, as LIBSVM ids and hashed words are."""
        return self.data.view(f">u{size}").astype(f"u{size}")
