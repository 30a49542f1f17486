"""The tokenizer against scikit-learn's, and text models."""

import unicodedata
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features._words import Tokenizer
from beam_nb.read.frames._cells import Cells
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB
from support import fit

import beam_nb
from beam_nb.schema import Schema

ORACLES = {"words": {}, "whitespace": {"tokenizer": str.split, "token_pattern": None}, "chars": {"analyzer": "char"}}
ascii_texts = st.lists(
    st.sampled_from(["a", "Bc", "_9", " ", "  ", "-", "\t", "\n", "x" * 70, "ab " * 300, "@[`{"])
).map("".join)
any_texts = st.text("aB1 .\n\xa0éÉßΣσЖ한²😀", max_size=30)


def tokens_of(text, tokens="words", ngrams=1, **options):
    vocabulary = Vocabulary()
    _, ids = Tokenizer(tokens, ngrams, 0, 0, **options).tokenize(Cells.of([text.encode()]), 0, vocabulary)
    return vocabulary.take(ids).texts()


@settings(max_examples=400)
@given(ascii_texts | any_texts, st.sampled_from(list(ORACLES)), st.integers(1, 4), st.booleans())
def test_tokens_are_scikit_learns(text, tokens, ngrams, portable):
    expected = CountVectorizer(ngram_range=(1, ngrams), **ORACLES[tokens]).build_analyzer()(text.strip(" "))
    with pytest.MonkeyPatch.context() as patch:
        if portable:
            patch.setenv("BEAM_NB_PORTABLE", "1")
        assert Counter(tokens_of(text, tokens, ngrams)) == Counter(expected)


def test_marks_stay_in_their_word_and_forms_agree():
    assert tokens_of("हिन्दी भाषा") == ["हिन्दी", "भाषा"]
    assert tokens_of(unicodedata.normalize("NFD", "CAFÉ 한국어")) == ["café", "한국어"]


def test_scripts_without_spaces_give_characters_and_pairs():
    assert tokens_of("很好吃, ok好") == ["很", "好", "很好", "吃", "好吃", "ok", "好"]
    assert tokens_of("ดีมาก") == ["ดี", "ม", "ดีม", "า", "มา", "ก", "าก"]
    assert tokens_of("カ ナ") == ["カ", "ナ"]


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_hangul_syllables_follow_the_words(form):
    text = unicodedata.normalize(form, "TV는 좋아요! ㅋㅋ")
    words = ["tv는", "좋아요", "!", "ㅋㅋ"]
    assert tokens_of(text, "symbols") == words
    assert tokens_of(text, "symbols", hangul_syllables=True) == [*words, "는", "좋", "아", "요"]


def test_other_scripts_and_list_items_get_no_syllables():
    for text in ("café 好吃 हिन्दी", "\x1f좋아요\x1f싫어요"):
        assert tokens_of(text, "symbols", hangul_syllables=True) == tokens_of(text, "symbols")


KOREAN = "label,text\n" + "".join(
    f"good,{thing} 좋아요\nbad,{thing} 싫어요\n" for thing in ("영화가", "음악이", "배우가", "노래가", "책이", "이거")
)


def train_text(nb, path, name, *flags):
    nb.ok("train", path, "--model", name, *flags)
    return beam_nb.load(name)


def train_without_syllables(nb, path, name):
    for_fitting = Schema.for_fitting

    def without_syllables(schema, tokens):
        schema = for_fitting(schema, tokens)
        label, text = schema.columns
        return replace(schema, columns=(label, replace(text, words=replace(text.words, hangul_syllables=False))))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Schema, "for_fitting", without_syllables)
        return train_text(nb, path, name, "--column", "text=text")


def test_a_korean_stem_is_known_under_a_new_ending(nb, write):
    path = write("a.csv", KOREAN)
    model = train_text(nb, path, "m.nb", "--column", "text=text")
    texts = ["좋다", unicodedata.normalize("NFD", "싫다")]
    assert list(model.predict(texts)) == ["good", "bad"]
    row_by_row = model.predict_proba(texts)
    np.testing.assert_allclose(row_by_row, model.predict_proba(texts * 500)[:2])
    assert "좋" in nb.ok("predict", write("b.csv", "text / 좋다"), "--model", "m.nb", "--explain", "1").out
    assert "좋" not in fit(path, family="multinomial", columns={"text": "text"}).totals.tokens.texts()


def test_a_model_without_syllables_stays_so(nb, write):
    path = write("a.csv", KOREAN)
    train_without_syllables(nb, path, "old.nb")
    nb.ok("train", path, "--like", "old.nb", "--model", "like.nb")
    nb.ok("update", write("b.csv", KOREAN + "good,좋다\n"), "--model", "old.nb")
    for name in ("old.nb", "like.nb"):
        assert "좋" not in beam_nb.load(name).totals.tokens.texts()
    with pytest.raises(beam_nb.InputError, match="only one counts Korean syllables"):
        beam_nb.load("old.nb").merge(train_text(nb, path, "new.nb", "--column", "text=text"))


def test_syllables_do_not_hinder_a_merge_without_korean(nb, write):
    path = write("a.csv", "label,text / good,très bon / bad,très mauvais")
    merged = train_without_syllables(nb, path, "old.nb").merge(train_text(nb, path, "new.nb", "--column", "text=text"))
    assert list(merged.predict(["bon", "mauvais"])) == ["good", "bad"]


@pytest.mark.parametrize(
    ("family", "oracle"), [("multinomial", MultinomialNB), ("bernoulli", BernoulliNB), ("complement", ComplementNB)]
)
@given(seed=st.integers(0, 2**32), ngrams=st.integers(1, 2), binary=st.booleans(), classes=st.sampled_from([2, 9]))
def test_weighted_text_models(write, family, oracle, seed, ngrams, binary, classes):
    rng = np.random.default_rng(seed)
    texts = [" ".join(f"w{n}" for n in rng.zipf(1.4, rng.integers(1, 12))) for _ in range(70)]
    labels, weights = [f"k{n % classes}" for n in range(50)], rng.uniform(0.1, 3, 50)
    rows = "".join(f"{row[0]},{row[1]},{row[2]!r}\n" for row in zip(labels, texts, weights.tolist(), strict=False))
    options = {"family": family, "weight": "w", "ngrams": ngrams, "binary": binary, "block_bytes": 300}
    model = fit(write("a.csv", f"label,text,w\n{rows}"), 0.5, "empirical", **options)
    vectorizer = CountVectorizer(ngram_range=(1, ngrams), binary=binary)
    fitted = oracle(alpha=0.5).fit(vectorizer.fit_transform(texts[:50]), labels, weights)
    np.testing.assert_allclose(model.predict_proba(texts), fitted.predict_proba(vectorizer.transform(texts)), atol=1e-9)


def test_long_documents_and_unknown_words(write):
    model = fit(write("a.tsv", "ham\tsee you at lunch\nham\tlunch is at noon\nspam\twin cash right now\n"), plain=True)
    long, unknown, empty = model.predict_proba(["cash lunch cash " * 33_334, "zebra quartz", ""])
    assert long.tolist() == [0, 1]
    assert unknown.tolist() == empty.tolist() == pytest.approx([0.6, 0.4])


def test_min_count_and_hashing(nb, write):
    write("a.tsv", "ham\tsee you at lunch\nham\tlunch is at noon\nspam\twin cash cash now\n")
    models = {}
    for name, flags in {
        "plain": [],
        "common": ["--min-count", "2"],
        "hashed": ["--hash-bits", "24"],
        "tiny": ["--hash-bits", "1"],
    }.items():
        nb.ok("train", "a.tsv", "--plain", "--model", name, *flags)
        models[name] = beam_nb.load(name)
    assert models["common"].plain().terms[0].tokens.names() == ["at", "cash", "lunch"]
    assert models["tiny"].plain().terms[0].tokens.names() == ["#0", "#1"]
    np.testing.assert_allclose(
        models["hashed"].predict_proba(["cash at noon"]), models["plain"].predict_proba(["cash at noon"])
    )
    assert "lunch" not in models["hashed"].totals.tokens.data.tobytes().decode("latin-1")
