"""Fits a margin for each token and class, by averaged passive-aggressive updates (Crammer and others, 2006).

This is close to a linear SVM on TF-IDF. A token's value in a row is its inverse document frequency (IDF), over the
square root of the row's number of tokens in that view. A text's term scales its tokens by the same root, so the margins
are simply added to the base learner's corrections: they need no part of their own, and scoring costs no more.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.encoded_sample import EncodedSample
from beam_nb.learn.fit import Fit
from beam_nb.learn.learner import BlendPrior, Learner, Proposal, StoredArrays, TrainingData
from beam_nb.learn.predictors.keyed_values import KeyedValues
from beam_nb.learn.predictors.text import TextCounts
from beam_nb.learn.text._margins import MarginRows
from beam_nb.learn.weights.learner import WeightsPart, parameters_of
from beam_nb.read.features._runs import count_ids, map_ids
from beam_nb.threads import parallel_map

_AGGRESSIVENESS = 0.3  # the C of passive-aggressive updates; less makes smaller steps on noisy rows
_MIN_EPOCHS = 3
_MAX_EPOCHS = 8
_MAX_TOKEN_VISITS = 64_000_000  # over all epochs, which sets their number between those two
_MAX_PRODUCTS = 400_000_000  # tokens times classes in one epoch; beyond this, fewer rows are used
_MAX_FITTED_MARGINS = 12_000_000  # distinct tokens times classes; beyond this, the rarest tokens get no margins
_MAX_STORED_MARGINS = 1_000_000  # the largest are kept, which bounds the size of the model
_MIN_STORED_MARGIN = 0.002  # in log odds, before it is multiplied by its token's IDF

_USUAL_FACTOR = 1.5  # turns a margin into log odds
_BLEND_PRIOR = BlendPrior(base_factor=0.5, factor_penalty=3.0, offset_penalty=1.0)


class _MarginView(NamedTuple):
    """One view of one text. The tokens that get margins are numbered through all the views, one view after another."""

    feature: int
    name: str
    tokens: np.ndarray  # the model's numbers of the tokens that get margins
    idf: np.ndarray  # of those tokens


def _prepare(
    sample: EncodedSample, texts: Mapping[int, TextCounts], rows: np.ndarray
) -> tuple[list[_MarginView], MarginRows]:
    """Choose the tokens that get margins, and lay out the rows' tokens for the kernel."""
    views = []
    rows_by_view = []
    n_tokens_so_far = 0
    for feature, text in texts.items():
        max_tokens = _MAX_FITTED_MARGINS // (sample.tables.n_classes * len(texts) * len(text.counts))
        for name, bag, _, _ in text.views.tokens_of(sample.texts(feature, rows), with_details=False):
            frequencies = count_ids(bag.ids, len(text.counts[name]))
            n_kept = min(int(np.count_nonzero(frequencies)), max_tokens)
            kept = np.argsort(-frequencies, kind="stable")[:n_kept]  # the commonest are adjacent, and share the cache
            idf = np.log(len(rows) / np.maximum(frequencies, 1)) + 1
            idf /= np.sqrt(frequencies @ idf**2 / max(frequencies.sum(), 1)) or 1  # so that a row's norm is about 1
            new_ids = np.full(len(frequencies), -1, np.int32)
            new_ids[kept] = n_tokens_so_far + np.arange(n_kept)
            offsets, ids = map_ids(bag.offsets, bag.ids, new_ids)
            row_scales = (np.maximum(np.diff(bag.offsets), 1) ** -0.5).astype(np.float32)
            views.append(_MarginView(feature, name, kept, idf[kept]))
            rows_by_view.append((offsets, ids, row_scales))
            n_tokens_so_far += n_kept
    return views, MarginRows(rows_by_view, np.concatenate([view.idf for view in views]))


def _add_to_fit(
    views: list[_MarginView],
    texts: Mapping[int, TextCounts],
    margins: np.ndarray,
    first_label: int,
    fit: Fit,
    factor: float,
) -> Fit:
    """Add the largest `margins`, of shape (n_tokens, n_labels), to a fit's corrections.

    They are multiplied by the blend's `factor`, and divided by the text's scale, which scoring multiplies in again.
    """
    idf = np.concatenate([view.idf for view in views])
    sizes = np.abs(margins)
    sizes *= (factor / idf).astype(np.float32)[:, None]
    sizes = sizes.ravel()
    entries = np.flatnonzero(sizes > _MIN_STORED_MARGIN)
    if len(entries) > _MAX_STORED_MARGINS:
        cutoff = np.partition(sizes[entries], -_MAX_STORED_MARGINS)[-_MAX_STORED_MARGINS]
        entries = entries[sizes[entries] > cutoff]
    tokens, labels = np.divmod(entries, margins.shape[1])

    parameters = parameters_of(fit)
    first_token = 0
    for view in views:
        text = texts[view.feature]
        in_view = slice(*tokens.searchsorted([first_token, first_token + len(view.tokens)]))
        values = np.float32(factor / text.views.scale) * margins[tokens[in_view], labels[in_view]]
        more = KeyedValues.from_entries(
            view.tokens[tokens[in_view] - first_token], labels[in_view] + first_label, values.astype(float)
        )
        parameters = parameters.plus_corrections(view.feature, view.name, text, more)
        first_token += len(view.tokens)
    return Fit(WeightsPart(parameters), fit.additions)


class MarginLearner(Learner):
    def applies_to(self, tables: CountTables) -> bool:
        return bool(tables.texts)

    def propose(self, data: TrainingData) -> Proposal:
        """Fit without each set of held-out rows, to score those, and on all the rows, for the model."""
        sample = data.sample
        first_label = data.tables.first_label
        tokens_per_row = 5 * len(sample.raw.bag.ids) / sample.n_rows + 20  # roughly, over all three views
        rows = sample.all_rows[: max(1, int(_MAX_PRODUCTS / (data.tables.n_classes * tokens_per_row)))]
        views, matrix = _prepare(sample, data.texts, rows)
        data.release_free_memory()
        truths = np.ascontiguousarray(sample.truths(rows)[:, first_label:])
        n_labels = truths.shape[1]
        aggressiveness = _AGGRESSIVENESS * sample.row_weights[rows] / sample.unit
        n_epochs = int(np.clip(_MAX_TOKEN_VISITS // max(matrix.n_entries, 1), _MIN_EPOCHS, _MAX_EPOCHS))

        def fit_on(training_rows: np.ndarray) -> np.ndarray:
            random = np.random.default_rng(0)
            order = np.concatenate([random.permutation(training_rows) for _ in range(n_epochs)])
            return matrix.fit(truths, aggressiveness, order)

        if data.folds is None:
            held_out_sets = [data.is_validation(sample)[rows]]
        else:
            held_out_sets = [data.folds[rows] == fold for fold in np.unique(data.folds[rows])]
        row_sets = [*(np.flatnonzero(~is_held_out) for is_held_out in held_out_sets), np.arange(len(rows))]
        *held_out_margins, margins = parallel_map(fit_on, row_sets, work=matrix.n_entries * n_epochs)
        scores = np.zeros((len(rows), n_labels))
        for is_held_out, their_margins in zip(held_out_sets, held_out_margins, strict=True):
            scores[is_held_out] = matrix.scores(np.flatnonzero(is_held_out), their_margins)[:, :n_labels]
        validation_rows = np.flatnonzero(np.any(held_out_sets, axis=0))
        return Proposal(
            rows=validation_rows,
            scores=np.pad(scores[validation_rows], ((0, 0), (first_label, 0))),
            usual_factor=_USUAL_FACTOR,
            prior=_BLEND_PRIOR,
            add_to=partial(_add_to_fit, views, data.texts, margins[:-1, :n_labels], first_label),
        )

    def read(self, arrays: StoredArrays, tables: CountTables) -> None:
        """The margins are stored among the base learner's corrections."""
