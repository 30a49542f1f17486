"""The counting kernels against NumPy's bincount and unique."""

import numpy as np
import pytest
from beam_nb.counts.kernels._tally import Tally, TokenBuffers
from beam_nb.counts.kernels._union import union
from beam_nb.read.features._vocabulary import Vocabulary
from support import csv_text, fit, source_of, tasks_of

from beam_nb.counts import token_counts as counts_module
from beam_nb.counts.buckets import keys_of
from beam_nb.counts.statistics import Statistics
from beam_nb.learn.settings import Settings
from beam_nb.passes.count import CountPass
from beam_nb.passes.running import sum_task


@pytest.mark.parametrize("valued", [0, 0.1, 1])
@pytest.mark.parametrize("seed", range(6))
def test_tallies_as_the_vocabulary_grows(seed, valued):
    """The classes are dense, sparse, and dense only until the vocabulary outgrows them."""
    rng, tallies, threads = np.random.default_rng(seed), [Tally() for _ in range(3)], [TokenBuffers(), TokenBuffers()]
    max_tokens, weighted = 200_000, seed % 2
    counts, sums = np.zeros((3, max_tokens), int), np.zeros((3, max_tokens))
    for buffers in threads:
        buffers.add_classes(tallies)
    for turn, n_tokens in enumerate([40, 40, 3000, 3000, 50_000, max_tokens, max_tokens]):
        classes = rng.choice([-1, 0, 1, 2], 4000, p=[0.1, 0.5, 0.39, 0.01] if turn < 2 else [0.1, 0.88, 0.01, 0.01])
        lengths, weights = rng.poisson(25, 4000), rng.choice([1, 0.5, 3], 4000) if weighted else np.ones(4000)
        ids, shared = (n_tokens ** rng.random(lengths.sum())).astype(np.int32) - 1, np.arange(n_tokens, dtype=np.int32)
        values, shared[7] = np.where(rng.random(len(ids)) < valued, rng.integers(0, 9, len(ids)) / 4, 1), -1
        offsets, given = np.append(0, np.cumsum(lengths)), values if valued else None
        threads[turn % 2].add(
            offsets, ids, given, shared, n_tokens, classes.astype(np.int32), weights if weighted else None
        )
        class_of_entry = np.repeat(classes, lengths)
        used = (class_of_entry >= 0) & (ids != 7)
        np.add.at(counts, (class_of_entry[used], ids[used]), 1)
        np.add.at(sums, (class_of_entry[used], ids[used]), (values * np.repeat(weights, lengths))[used])
    for buffers in threads:
        buffers.flush()
    assert sum(buffers.added for buffers in threads) == np.count_nonzero(counts)
    order = rng.permutation(max_tokens).astype(np.int32)
    for tally, class_counts, class_sums in zip(tallies, counts[:, order], sums[:, order], strict=True):
        ranks, read_counts, read_sums = tally.read(order, np.argsort(order).astype(np.uint32))
        assert ranks.tolist() == np.flatnonzero(class_counts).tolist()
        assert read_counts.tolist() == class_counts[ranks].tolist()
        assert (read_counts if read_sums is None else read_sums).tolist() == class_sums[ranks].tolist()


def test_numbers_keep_their_ids_as_they_grow_many():
    rng, vocabulary = np.random.default_rng(0), Vocabulary()
    numbers = [(2 ** rng.uniform(0, 31, size)).astype(np.uint32) for size in (50, 5000, 50_000, 5000)]
    ids = np.concatenate([vocabulary.add_numbers(part, 0) for part in numbers])
    assert vocabulary.take(ids).numbers().tolist() == np.concatenate(numbers).tolist()
    assert len(vocabulary) == len(np.unique(np.concatenate(numbers)))


def test_a_class_is_added_up_without_the_tokens_of_the_others(write, monkeypatch):
    text = "label\ttext\n" + "".join(f"c{n % 50}\tw{n} x{n} y{n} and so on\n" for n in range(2000))
    source = source_of(write("a.tsv", text), block_bytes=5000)
    parts, sizes = [sum_task(CountPass(Settings()), task, None)["c7"] for task in tasks_of(source)[:-1]], []
    monkeypatch.setattr(counts_module, "union", lambda a, b: sizes.append(len(a) + len(b)) or union(a, b))
    assert len(Statistics.total(parts).counts.positions) == 3 * 40 + 3
    assert max(sizes) <= 3 * 40 + 6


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
        buckets = np.unique(keys >> np.uint64(shift), return_inverse=True)[1]
        histogram = model.totals.histograms.column(slot)
        expected = np.zeros((3, buckets.max() + 1))
        np.add.at(expected, (labels, buckets), 1)
        assert histogram.binned(np.arange(len(histogram.low)), len(histogram.low), 3).tolist() == expected.tolist()
        assert ((histogram.low[buckets] <= column) & (column <= histogram.high[buckets])).all()
