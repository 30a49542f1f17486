"""Ways to run the real passes without Beam, and to compare what comes out."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np

from beam_nb.learn.sample import selection
from beam_nb.learn.settings import Settings
from beam_nb.learn.weights.learner import parameters_of
from beam_nb.model.model import Model
from beam_nb.options import Options
from beam_nb.passes.count import CountPass
from beam_nb.passes.protocol import SumsByName
from beam_nb.passes.running import finish, sum_task
from beam_nb.read.files.preview.survey import survey
from beam_nb.read.files.rows import Misaligned
from beam_nb.read.files.source import FileSource

ROOT = Path(__file__).resolve().parents[1]


def source_of(path, block_bytes=1 << 24, like=None, rejects=None, **options):
    """With a small `block_bytes`, each block is a task of its own."""
    paths = tuple(map(str, path if isinstance(path, list) else [path]))
    found = survey(paths, Options(**options), "train", like and like.schema)
    return FileSource(
        paths,
        Options(**options),
        found,
        "train",
        block_bytes=block_bytes,
        task_bytes=4 * block_bytes,
        rejects=rejects and str(rejects),
        threads=2,
    )


def tasks_of(source):
    return [task for group in source.file_groups() for task in group.cut()]


def summed(source, the_pass=None, model=None):
    """Each task's sums, as they come from another machine."""
    the_pass = the_pass or CountPass(Settings())
    return [pickle.loads(pickle.dumps(sum_task(the_pass, task, model))) for task in tasks_of(source)]


def assembled(parts, settings=None):
    return finish(CountPass(settings or Settings(), Model), SumsByName.total(parts), None, of_files=True)[1].model


def fit(path, alpha=None, prior="smoothed", **options):
    """As in `train`, the model is fitted unless `plain`, `alpha` or `family` is given."""
    source = source_of(path, alpha=alpha, **options)
    settings = Settings(1.0 if alpha is None else alpha, prior)
    try:
        return assembled(summed(source), settings)
    except Misaligned:
        return assembled(summed(replace(source, exact=True)), settings)


def limit_the_sample(monkeypatch, n_rows):
    monkeypatch.setattr(selection, "USUAL_SIZE", selection.USUAL_SIZE._replace(n_rows=n_rows))


def word_options(words):
    return {name: value for name, value in vars(words).items() if name not in ("plain_quotes", "hangul_syllables")}


def families(model):
    return {column["name"]: column["family"] for column in model.summary()["columns"]}


def word_pair_keys(model, feature):
    """The keys of all that a model holds by word pair: counts, numbers of groups and corrections."""
    parameters = parameters_of(model.fit)
    return [values.keys for values in (*parameters.word_pairs[feature], parameters.corrections[feature, "word_pairs"])]


def assert_same_counts(first, second, exact_buckets=True):
    """Counts exactly, sums within 1e-9."""
    assert first.class_counts == second.class_counts
    keys = ["column", "value", "label"]
    order = [(key, "ascending") for key in keys]
    one, other = (model.to_arrow().sort_by(order).to_pydict() for model in (first, second))
    for key in [*keys, "count"]:
        assert one[key] == other[key], key
    if first.schema.features == second.schema.features and exact_buckets:
        one_histogram, other_histogram = first.totals.histograms, second.totals.histograms
        assert one_histogram.keys.tolist() == other_histogram.keys.tolist()
        assert one_histogram.entries.counts.tolist() == other_histogram.entries.counts.tolist()
    for key in ("sum", "variance"):
        np.testing.assert_allclose(np.array(one[key], float), np.array(other[key], float), rtol=1e-9, atol=1e-12)


def assert_same_model(first, second):
    """For models that were each trained at once: the same counts, and any fitted weights within 1e-6."""
    assert_same_counts(first, second)
    assert (first.fit is None) == (second.fit is None)
    names, other_names = ([feature.name for feature in model.schema.features] for model in (first, second))
    if first.fit and names == other_names:  # weights go by their columns' places
        one, other = first.fit.arrays(), second.fit.arrays()
        assert one.keys() == other.keys()
        for name, array in one.items():
            tolerance = 1e-6 if array.dtype.kind == "f" else 0
            np.testing.assert_allclose(array, other[name], rtol=tolerance, atol=tolerance, err_msg=name)


def csv_text(labels, rows, separator=","):
    return "".join(
        f"{label},{separator.join(map(repr, row))}\n" for label, row in zip(labels, rows.tolist(), strict=True)
    )


def libsvm_text(labels, rows):
    pairs = [
        " ".join(f"{i}:{value!r}" for i, value in enumerate(row, 1) if value or i == len(row)) for row in rows.tolist()
    ]
    return "".join(f"{label} {text}\n" for label, text in zip(labels, pairs, strict=True))
