"""A message that many rows share cannot be read back by chaining the word pairs that a model stores."""

from itertools import chain, pairwise

import numpy as np
import pandas as pd
import pytest
from support import assembled, source_of, summed, word_pair_keys

from beam_nb.learn.predictors.word_pairs import WordPairs
from beam_nb.read.features.batch import Bag, offsets_of
from beam_nb.read.features.token_list import TokenList
from beam_nb.score.views import EDGE, Sequences

MESSAGE = "dear {name} your vault code is {number} keep it behind the clock"
WORDS = MESSAGE.format(name="ann", number=4711).split()
NAMES = ["ann", "bob", "cy", "di", "ed"]
FILLERS = ["late", "fast", "broken", "fine", "refund", "thanks", "again", "never"]


def message(name="ann", number=4711):
    return MESSAGE.format(name=name, number=number)


def with_comma(position):
    return " ".join([*WORDS[:position], ",", *WORDS[position:]])


VARIANTS = {
    "identical": lambda row: message(),
    "another column": lambda row: message(),
    "number": lambda row: message(number=4711 + row),
    "recurring number": lambda row: message(number=4711 + row % 5),
    "name": lambda row: message(name="ann" + "a" * row),
    "recurring name": lambda row: message(name=NAMES[row % 5]),
    "name and number": lambda row: message(NAMES[row % 5], 4711 + row % 7),
    "case": lambda row: message()[:row].upper() + message()[row:],
    "punctuation": lambda row: with_comma(row % len(WORDS)) + "!" * (row % 4),
    "quoted": lambda row: f"{FILLERS[row % 8]} {message()} {FILLERS[row % 7]}",
}


def table(variant, n_copies, seed=0):
    """Ordinary rows, then the copies of the message. Each of its words also occurs apart from the others."""
    rng = np.random.default_rng(seed)
    notes = [" ".join(rng.choice(FILLERS, 5)) for _ in range(200)]
    notes += [f"late {word} fine" for word in WORDS]
    notes += map(VARIANTS[variant], range(n_copies))
    rows = pd.DataFrame({"x": rng.normal(size=len(notes)).round(4), "note": notes})
    rows["label"] = np.where(rows.note.str.contains("late fast|fine|vault", case=False), "a", "b")
    if variant == "identical":
        rows["x"] = rows.x.where(rows.index < len(rows) - n_copies, 0.5)
    return rows


@pytest.fixture
def train(tmp_path):
    def trained(rows, **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        rows.to_csv(path, index=False)
        return assembled(summed(source_of(path, columns=[("note", "text")], target="label", **options)))

    return trained


def stored_pairs(model):
    """All pairs that have a count, a support or a correction, which includes the margins."""
    words = [*model.index.tokens[1].names(), ""]
    keys = np.concatenate(word_pair_keys(model, 1)).tolist()
    return {tuple(words[-1 if half == EDGE else half] for half in divmod(key, 2**32)) for key in keys}


def longest_chain(model):
    """The most consecutive words of the message that stored pairs link, directly or through a comma."""
    pairs = stored_pairs(model)
    assert ("late", "fast") in pairs
    longest = length = 1
    for first, second in pairwise(WORDS):
        is_linked = (first, second) in pairs or {(first, ","), (",", second)} <= pairs
        length = length + 1 if is_linked else 1
        longest = max(longest, length)
    return longest


@pytest.mark.parametrize("n_copies", [3, 10, 50])
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_shared_message_cannot_be_chained(train, variant, n_copies):
    assert longest_chain(train(table(variant, n_copies))) <= 2


@pytest.mark.parametrize("variant", VARIANTS)
def test_nor_after_a_change(train, variant):
    first, second = table(variant, 20), table(variant, 30, seed=1)
    updated = train(first).update(second)
    for model in (updated, train(first).merge(train(second)), updated.forget(second[-10:])):
        assert longest_chain(model) <= 2


@pytest.mark.parametrize("variant", VARIANTS)
def test_nor_with_several_labels(train, variant):
    rows = table(variant, 20)
    rows["label"] = rows.label.replace({"a": "a|c|d"})
    assert longest_chain(train(rows, target_separator="|")) <= 2


def test_the_chain_is_found_where_other_texts_have_all_its_pairs(train):
    notes = [f"{filler} {first} {second} {filler}" for first, second in pairwise(WORDS) for filler in FILLERS[:3]]
    rows = pd.concat([table("number", 3), pd.DataFrame({"x": 0.5, "note": notes, "label": "b"})])
    assert longest_chain(train(rows)) == len(WORDS)


VOCABULARY = ["a", "b", "c", "new", "york", "!", "7"]
LONE_WORDS = [word for word in VOCABULARY for _ in range(3)]  # so that no word is rare, or in one pair only
NEW_YORK = 3 << 32 | 4


def counted(notes, groups=None, copies=1):
    rows = [[VOCABULARY.index(word) for word in note.split()] for note in notes]
    bag = Bag(offsets_of(np.array([len(row) for row in rows])), np.fromiter(chain(*rows), np.int32))
    words = TokenList.of([word.encode() for word in VOCABULARY])
    texts = Sequences(bag, words, np.arange(len(VOCABULARY), dtype=np.int32))
    groups = np.arange(len(rows)) if groups is None else np.array(groups)
    copies = np.full(len(rows), copies)
    return WordPairs.from_texts(texts, np.zeros(len(rows), np.int32), copies.astype(float), groups, 1)


@pytest.mark.parametrize(
    ("notes", "is_kept"),
    [
        (["a new york", "b new york", "new york c"], True),
        (["a new york", "b new york", "b new york"], False),
        (["a b new york", "b b new york", "c b new york"], False),
        (["a new york", "a ! new york", "a new york 7"], False),
    ],
)
def test_a_pair_needs_three_contexts(notes, is_kept):
    assert (NEW_YORK in counted(notes + LONE_WORDS).pruned().counts.keys) == is_kept


def test_a_pair_needs_three_groups():
    notes = ["a new york", "b new york", "c new york", *LONE_WORDS]
    assert NEW_YORK not in counted(notes, groups=[0, *range(len(notes) - 1)]).pruned().counts.keys


def test_a_pair_is_dropped_if_one_of_its_words_occurs_nowhere_else():
    notes = ["a new york", "b new york", "c new york", *"abc" * 3, "new"]
    assert NEW_YORK not in counted(notes).pruned().counts.keys
    assert NEW_YORK in counted([*notes, "york"]).pruned().counts.keys


def test_empty_texts_keep_their_pair():
    assert counted([""] * 3).pruned().counts.keys.tolist() == [EDGE << 32 | EDGE]


def test_a_context_that_several_batches_share_does_not_keep_a_pair_alone():
    batch = counted(["a new york", "b new york", "c new york", *LONE_WORDS])
    total = batch.plus(batch).plus(batch)
    assert NEW_YORK in total.minus(counted(["a new york"])).counts.keys
    assert NEW_YORK not in total.minus(counted(["a new york", "b new york"], copies=3)).counts.keys
