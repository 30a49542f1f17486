"""The counting kernels against NumPy's bincount and unique."""

import numpy as np
import pytest
from beam_nb.stats._tally import Logs, Tally
from support import csv_text, fit

from beam_nb.stats.buckets import keys_of


@pytest.mark.parametrize("valued", [0, 0.1, 1])
@pytest.mark.parametrize("seed", range(6))
def test_tallies_as_the_vocabulary_grows(seed, valued):
    """The groups are dense, sparse, and dense only until the vocabulary outgrows them."""
    rng, tallies, threads = np.random.default_rng(seed), [Tally() for _ in range(3)], [Logs(), Logs()]
    most, weighted = 200_000, seed % 2
    counts, sums = np.zeros((3, most), int), np.zeros((3, most))
    for logs in threads:
        logs.follow(tallies)
    for turn, terms in enumerate([40, 40, 3000, 3000, 50_000, most, most]):
        groups = rng.choice([-1, 0, 1, 2], 4000, p=[0.1, 0.5, 0.39, 0.01] if turn < 2 else [0.1, 0.88, 0.01, 0.01])
        lengths, weights = rng.poisson(25, 4000), rng.choice([1, 0.5, 3], 4000) if weighted else np.ones(4000)
        ids, shared = (terms ** rng.random(lengths.sum())).astype(np.int32) - 1, np.arange(terms, dtype=np.int32)
        values, shared[7] = np.where(rng.random(len(ids)) < valued, rng.integers(0, 9, len(ids)) / 4, 1), -1
        starts, given = np.append(0, np.cumsum(lengths)), values if valued else None
        threads[turn % 2].add(starts, ids, given, shared, terms, groups.astype(np.int32), weights if weighted else None)
        owners = np.repeat(groups, lengths)
        used = (owners >= 0) & (ids != 7)
        np.add.at(counts, (owners[used], ids[used]), 1)
        np.add.at(sums, (owners[used], ids[used]), (values * np.repeat(weights, lengths))[used])
    for logs in threads:
        logs.flush()
    assert sum(logs.added for logs in threads) == np.count_nonzero(counts)
    order = rng.permutation(most).astype(np.int32)
    for tally, own_counts, own_sums in zip(tallies, counts[:, order], sums[:, order], strict=True):
        ranks, found_counts, found_sums = tally.read(order, np.argsort(order).astype(np.uint32))
        assert ranks.tolist() == np.flatnonzero(own_counts).tolist()
        assert found_counts.tolist() == own_counts[ranks].tolist()
        assert (found_counts if found_sums is None else found_sums).tolist() == own_sums[ranks].tolist()


@pytest.mark.parametrize("block_bytes", [20_000, 1 << 24])
def test_histograms_are_the_finest_that_fit(write, block_bytes):
    rng, rows = np.random.default_rng(0), 30_000
    labels, spread = rng.integers(0, 3, rows), rng.normal(size=rows)
    tiny = rng.integers(0, 1 << 14, rows) << 17  # as doubles, those next to zero
    columns = [
        spread,
        np.sort(spread) * 1e9,
        rng.integers(-50, 3000, rows),
        np.exp(40 * spread),
        (tiny // 8).view(float),
    ]
    values = np.column_stack(columns)
    model = fit(write("a.csv", csv_text(labels, values)), target="1", family="binned", block_bytes=block_bytes)
    for slot, column in enumerate(values.T):
        keys = keys_of(column) >> np.uint64(17)
        shift = next(shift for shift in range(47) if len(np.unique(keys >> np.uint64(shift))) <= 4096)
        buckets, found = (
            np.unique(keys >> np.uint64(shift), return_inverse=True)[1],
            model.totals.histograms.column(slot),
        )
        expected = np.zeros((3, buckets.max() + 1))
        np.add.at(expected, (labels, buckets), 1)
        assert found.binned(np.arange(len(found.low)), len(found.low), 3).tolist() == expected.tolist()
        assert ((found.low[buckets] <= column) & (column <= found.high[buckets])).all()
