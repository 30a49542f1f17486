"""Every kind of statistics is a sum: the order and the grouping of its parts do not matter."""

import pickle
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from beam_nb.read.features._vocabulary import Vocabulary
from hypothesis import given
from hypothesis import strategies as st
from support import assembled, assert_same_model, csv_text, fit, libsvm_text, source_of, summed

from beam_nb.counts.statistics import Statistics
from beam_nb.counts.token_counts import TokenCounts, side_by_side
from beam_nb.errors import RunError
from beam_nb.judge.ranking import Ranking
from beam_nb.passes.protocol import SumsByName
from beam_nb.passes.running import READING
from beam_nb.read.features.token_list import TokenList

numbers = st.floats(-1e9, 1e9).map(lambda value: round(value, 6))
words = st.tuples(
    st.sampled_from([0, 1, 300]), st.binary(max_size=3) | st.binary(max_size=9).map(b"a common prefix".__add__)
)


def counts_of(items):
    vocabulary = Vocabulary()
    ids = vocabulary.add(
        TokenList.of([word for (_, word), _ in items], np.array([feature for (feature, _), _ in items], int))
    )
    tokens, order, _ = vocabulary.sorted()
    counts, sums = np.bincount(ids)[order], np.bincount(ids, [value for _, value in items])[order]
    return TokenCounts.of(tokens, counts, sums)


def read_counts(counts):
    tokens, _, entries = side_by_side([counts])
    offsets = tokens.offsets()
    keys = [(int(tokens.features[n]), tokens.data[offsets[n] : offsets[n + 1]].tobytes()) for n in range(len(tokens))]
    return (keys, entries.counts.tolist()), entries.sums


KINDS = {
    "moments": (
        st.tuples(numbers, numbers | st.just(np.nan)),
        lambda rows: Statistics.of_vectors(np.array(rows).reshape(-1, 2)),
        Statistics.total,
        lambda result: ((result.count, result.moments.count.tolist()), [result.sum, result.moments.variance]),
    ),
    "counts": (st.tuples(words, st.sampled_from([1, 1, 3, 0.1, 70000])), counts_of, TokenCounts.total, read_counts),
    "ranking": (
        st.tuples(numbers, st.booleans()),
        lambda rows: Ranking.of(*map(np.array, zip(*rows, strict=True)), max_buckets=4),
        lambda parts: Ranking.total(parts, max_buckets=4),
        lambda result: ((result.keys.tolist(), result.counts.tolist()), []),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
@given(data=st.data())
def test_merge_laws(kind, data):
    item, make, total, read = KINDS[kind]
    rows = [data.draw(st.lists(item, min_size=1, max_size=12)) for _ in range(3)]
    a, b, c = map(make, rows)
    exact, close = read(make(rows[0] + rows[1] + rows[2]))
    nothing = [total([])] if kind != "ranking" else []
    for merged in (
        total([total([a, b]), c]),
        total([a, total([b, c])]),
        total([c, *nothing, b, pickle.loads(pickle.dumps(a))]),
    ):
        assert read(merged)[0] == exact
        np.testing.assert_allclose(read(merged)[1], close, rtol=1e-12, atol=1e-12)


@given(st.lists(numbers, min_size=1, max_size=50), st.sampled_from([0, 1e9, 1e14]))
def test_moments_against_exact_fractions(values, offset):
    values = [value * 1e-8 + offset for value in values]
    exact = [Fraction(value) for value in values]
    mean = sum(exact) / len(exact)
    result = Statistics.of_vectors(np.array(values)[:, None])
    assert result.sum[0] == pytest.approx(float(sum(exact)), rel=1e-15)
    assert result.moments.variance[0] == pytest.approx(
        float(sum((v - mean) ** 2 for v in exact) / len(exact)), rel=1e-14, abs=0
    )


@given(st.lists(st.tuples(words, st.just(1)), min_size=1))
def test_counts_against_a_counter(items):
    (keys, counts), _ = read_counts(counts_of(items))
    assert list(zip(keys, counts, strict=True)) == sorted(Counter(word for word, _ in items).items())


@pytest.mark.parametrize("text", [csv_text, libsvm_text])
def test_any_split_gives_the_same_model(write, text):
    rng = np.random.default_rng(0)
    values = rng.poisson(0.8, (30_000, 9)) * rng.choice([1, 0.25], (30_000, 1))
    path = write("a", text(rng.integers(0, 5, 30_000), values))
    whole = fit(path, target="1")
    assert sum(whole.to_arrow()["sum"].to_pylist()) == values.sum()
    for block_bytes in (5_000, 100_003):
        assert_same_model(fit(path, target="1", block_bytes=block_bytes), whole)


@pytest.mark.parametrize("what", ["task", "class", "receipt"])
@pytest.mark.parametrize("copies", [0, 2])
@pytest.mark.parametrize("place", [0, 2])
def test_lost_or_repeated_work_is_an_error(write, what, copies, place):
    parts = summed(source_of(write("a.txt", "a,1 2\nb,2 1\n" * 100), block_bytes=64))
    assert assembled(parts).class_counts == {"a": 100, "b": 100}
    names = {"task": list(parts[place]), "class": ["a"], "receipt": [READING]}[what]
    victim = SumsByName({name: parts[place].pop(name) for name in names})
    with pytest.raises(RunError, match="lost or repeated"):
        assembled([*parts, *[victim] * copies])
