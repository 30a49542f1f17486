"""A packed list of tokens: the words, categories and LIBSVM ids that are counted."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from beam_nb.read.features._runs import runs_taken


def narrowed(counts: np.ndarray) -> np.ndarray:
    """Whole numbers from 0 up, in the smallest type that holds them. Widen them before any arithmetic."""
    return counts.astype(np.min_scalar_type(int(counts.max(initial=0))), copy=False)


@dataclass(frozen=True, eq=False)
class TokenList:
    data: np.ndarray  # the tokens' bytes, end to end
    sizes: np.ndarray
    features: np.ndarray  # for each token, its place in Schema.features

    @classmethod
    def packed(cls, data: np.ndarray, sizes: np.ndarray, features: np.ndarray) -> "TokenList":
        return cls(data, narrowed(sizes), narrowed(features))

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

    def where(self, wanted: np.ndarray) -> "TokenList":
        sizes = self.sizes[chosen := np.flatnonzero(wanted)]
        return TokenList(runs_taken(self.offsets(), chosen, self.data, int(sizes.sum())), sizes, self.features[wanted])

    def followed_by(self, other: "TokenList") -> "TokenList":
        return TokenList.packed(*map(np.append, vars(self).values(), vars(other).values()))

    def byte_strings(self) -> list[bytes]:
        data = self.data.tobytes()
        return [data[start:end] for start, end in pairwise(self.offsets().tolist())]

    def texts(self) -> list[str]:
        return [text.decode(errors="replace") for text in self.byte_strings()]

    def numbers(self, size: int = 4) -> np.ndarray:
        return self.data.view(f">u{size}").astype(f"u{size}")
