"""The tokens of some neighbouring features, cut out of totals and put together again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from beam_nb.counts.entries import Entries
from beam_nb.counts.kernels._union import union
from beam_nb.counts.totals import Totals
from beam_nb.read.features.batch import offsets_of, ranges
from beam_nb.read.features.token_list import TokenList, narrowed


@dataclass(frozen=True, eq=False)
class TokenRun:
    """Sorted tokens, of which token t has `entries_per_token[t]` entries."""

    tokens: TokenList
    entries_per_token: np.ndarray
    entries: Entries

    @classmethod
    def of(cls, totals: Totals, first: int, end: int) -> "TokenRun":
        """Return a view of the features from `first` to before `end`."""
        tokens = totals.tokens
        own = slice(*(int(np.count_nonzero(tokens.features < feature)) for feature in (first, end)))

        def span(sizes: np.ndarray) -> slice:
            return slice(int(sizes[: own.start].sum()), int(sizes[: own.stop].sum()))

        cut = TokenList(tokens.data[span(tokens.sizes)], tokens.sizes[own], tokens.features[own])
        return cls(cut, totals.entries_per_token[own], totals.entries[span(totals.entries_per_token)])

    def as_feature(self, feature: int) -> "TokenRun":
        features = np.full(len(self.tokens), feature, np.min_scalar_type(feature))
        return replace(self, tokens=replace(self.tokens, features=features))

    def plus(self, part: "TokenRun") -> "TokenRun":
        """Add the counts of one feature that has no token or entry which this one lacks."""
        if not len(part.tokens):
            return self
        tokens = union(self.as_feature(0).tokens, part.as_feature(0).tokens)[2]
        starts, entries = ranges(offsets_of(self.entries_per_token), tokens.astype(np.int64))

        def keys(sizes: np.ndarray, classes: np.ndarray) -> np.ndarray:
            return np.repeat(np.arange(len(sizes)) << 32, sizes) | classes.astype(np.int64)

        entries = entries[
            keys(np.diff(starts), self.entries.classes[entries]).searchsorted(
                keys(part.entries_per_token, part.entries.classes)
            )
        ]
        counts = self.entries.counts.astype(np.int64)
        counts[entries] += part.entries.counts.astype(np.int64)
        sums = None
        if self.entries.packed_sums is not None:
            sums = self.entries.sums.astype(float)
            sums[entries] += part.entries.sums
        return replace(self, entries=Entries(self.entries.classes, counts, sums).narrow())


def with_runs(totals: Totals, runs: Sequence[TokenRun]) -> Totals:
    """Return totals that have these runs, which are in the order of their features, in place of their own tokens."""
    if len(runs) == 1:
        return replace(
            totals, tokens=runs[0].tokens, entries_per_token=runs[0].entries_per_token, entries=runs[0].entries
        )
    tokens = TokenList.packed(
        *(np.concatenate([vars(run.tokens)[name] for run in runs]) for name in vars(runs[0].tokens))
    )
    entries_per_token = narrowed(np.concatenate([run.entries_per_token for run in runs]))
    return replace(
        totals,
        tokens=tokens,
        entries_per_token=entries_per_token,
        entries=Entries.joined([run.entries for run in runs]).narrow(),
    )
