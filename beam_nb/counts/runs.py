"""Slices the token counts of a `Totals` by feature, and joins such slices again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from beam_nb.counts.entries import Entries
from beam_nb.counts.kernels._union import union
from beam_nb.counts.totals import Totals
from beam_nb.read.features.batch import offsets_of, select_runs
from beam_nb.read.features.token_list import TokenList, narrow_integers


def _span(sizes: np.ndarray, start: int, end: int) -> slice:
    """Return the slice that the items from `start` to before `end` take, when all items are laid end to end."""
    return slice(int(sizes[:start].sum()), int(sizes[:end].sum()))


def _entry_keys(entries_per_token: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Pack each entry's token and class into one integer. The keys are sorted, as the entries are."""
    return np.repeat(np.arange(len(entries_per_token)) << 32, entries_per_token) | classes.astype(np.int64)


@dataclass(frozen=True, eq=False)
class TokenRun:
    """The sorted tokens of some consecutive features, with their entries, laid out as in `Totals`."""

    tokens: TokenList
    entries_per_token: np.ndarray
    entries: Entries

    @classmethod
    def of(cls, totals: Totals, first_feature: int, end_feature: int) -> "TokenRun":
        """Return a view of the features from `first_feature` to before `end_feature`."""
        all_tokens = totals.tokens
        start = int(np.count_nonzero(all_tokens.features < first_feature))
        end = int(np.count_nonzero(all_tokens.features < end_feature))
        data = all_tokens.data[_span(all_tokens.sizes, start, end)]
        tokens = TokenList(data, all_tokens.sizes[start:end], all_tokens.features[start:end])
        entries = totals.entries[_span(totals.entries_per_token, start, end)]
        return cls(tokens, totals.entries_per_token[start:end], entries)

    def as_feature(self, feature: int) -> "TokenRun":
        """Assign all the tokens to one feature."""
        features = np.full(len(self.tokens), feature, np.min_scalar_type(feature))
        return replace(self, tokens=replace(self.tokens, features=features))

    def plus(self, other: "TokenRun") -> "TokenRun":
        """Add the counts of another feature, every entry of which this feature has too."""
        if not len(other.tokens):
            return self
        positions = self._positions_of_entries(other)
        counts = self.entries.counts.astype(np.int64)
        counts[positions] += other.entries.counts.astype(np.int64)
        sums = None
        if self.entries.packed_sums is not None:
            sums = self.entries.sums.astype(float)
            sums[positions] += other.entries.sums
        return replace(self, entries=Entries(self.entries.classes, counts, sums).narrow())

    def _positions_of_entries(self, other: "TokenRun") -> np.ndarray:
        """For each entry of `other`, find this run's entry with the same token and class."""
        # The union has just this run's tokens, so positions in it are positions in this run.
        shared_tokens = union(self.as_feature(0).tokens, other.as_feature(0).tokens)[2]
        offsets, positions = select_runs(offsets_of(self.entries_per_token), shared_tokens.astype(np.int64))
        keys = _entry_keys(np.diff(offsets), self.entries.classes[positions])
        return positions[keys.searchsorted(_entry_keys(other.entries_per_token, other.entries.classes))]


def _concatenate(runs: Sequence[TokenRun]) -> TokenRun:
    if len(runs) == 1:
        return runs[0]
    tokens = TokenList.packed(
        np.concatenate([run.tokens.data for run in runs]),
        np.concatenate([run.tokens.sizes for run in runs]),
        np.concatenate([run.tokens.features for run in runs]),
    )
    entries_per_token = narrow_integers(np.concatenate([run.entries_per_token for run in runs]))
    return TokenRun(tokens, entries_per_token, Entries.joined([run.entries for run in runs]).narrow())


def replace_token_counts(totals: Totals, runs: Sequence[TokenRun]) -> Totals:
    """Return the totals with these runs in place of their token counts. The runs must be in order of feature."""
    run = _concatenate(runs)
    return replace(totals, tokens=run.tokens, entries_per_token=run.entries_per_token, entries=run.entries)
