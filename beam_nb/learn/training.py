"""Fits every learner on the sample, and blends them by stacking.

    score = prior + offset + factor * the base learner's score + the sum over the other learners of factor * score

The learners do not see each other's scores. The factors, which cannot be negative, and the offsets are then fitted by
logistic regression on the validation rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from operator import call
from typing import Any

import numpy as np

from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.encoded_sample import EncodedSample
from beam_nb.learn.fit import Fit
from beam_nb.learn.learner import BaseProposal, Proposal, TrainingData, ValidationSet
from beam_nb.learn.learners import BASE_LEARNER, LEARNERS
from beam_nb.learn.sample.sample import Sample
from beam_nb.learn.solver.losses import Coefficients
from beam_nb.learn.solver.regression import Penalties, fit_coefficients
from beam_nb.threads import parallel_map

_MIN_ROWS_TO_BLEND = 100  # independent rows; with fewer, the factors would be fitted to noise


def _with_proposals(fit: Fit, proposals: Sequence[Proposal], factors: np.ndarray) -> Fit:
    for proposal, factor in zip(proposals, factors, strict=True):
        if factor > 0:
            fit = proposal.add_to(fit, factor)
    return fit


def _best_offsets(validation: ValidationSet, scores: np.ndarray, penalty: float) -> np.ndarray:
    """Return the offsets that calibrate some scores for the true mix of classes."""
    loss = validation.true_mix_loss
    fixed_scores = scores if loss.fixed_scores is None else scores + loss.fixed_scores
    zeros = Coefficients(np.zeros((0, len(scores))), np.zeros(loss.n_classes))
    no_predictors = scores[:, None][:, :0]
    return fit_coefficients(
        no_predictors, replace(loss, fixed_scores=fixed_scores), zeros, Penalties.uniform(0, 0), zeros, penalty
    ).offsets


def _blend(base: BaseProposal, proposals: Sequence[Proposal]) -> tuple[Fit, np.ndarray]:
    """Return the blended fit, and the factor of each proposal."""
    if not proposals:
        return Fit(base.part), np.zeros(0)
    validation = base.validation_set(min((proposal.rows for proposal in proposals), key=len))
    if validation is None:
        factors = np.array([proposal.unblended_factor for proposal in proposals])
        return _with_proposals(Fit(base.part), proposals, factors), factors

    scores = [validation.base_scores]
    for proposal in proposals:
        scores.append(proposal.scores[proposal.rows.searchsorted(validation.rows), validation.classes])
    predictors = np.stack(scores, axis=1)

    prior = proposals[-1].prior
    usual_factors = np.array([prior.base_factor, *(proposal.usual_factor for proposal in proposals)])
    usual_factors[1:-1] *= prior.earlier_share
    centre = Coefficients(usual_factors[:, None].repeat(len(predictors), axis=1), np.zeros(validation.loss.n_classes))
    penalties = Penalties.uniform(len(usual_factors), prior.factor_penalty)
    blend = fit_coefficients(predictors, validation.loss, centre, penalties, centre, prior.offset_penalty)

    # The base learner's own offsets were fitted on all the rows. Any change that the validation rows call for is
    # therefore noise, which the blend's offsets share, so it is subtracted from them.
    chance_offsets = _best_offsets(validation, validation.base_scores, prior.offset_penalty)
    offsets = _best_offsets(validation, blend.weighted_sums(predictors), prior.offset_penalty) - chance_offsets
    fit = Fit(base.blended(float(blend.weights[0, 0]), offsets))
    factors = blend.weights[1:, 0]
    return _with_proposals(fit, proposals, factors), factors


def first_fits(tables: CountTables, sample: Sample) -> tuple[list[Fit], EncodedSample]:
    """Train from scratch. Return the default fit and then, under --boost, the boosted one; and the encoded sample."""
    data = TrainingData(tables, sample)
    return [fit.with_ids(sample.id_sketch) for fit in _fit_learners(data)], data.sample


def _fit_learners(data: TrainingData) -> list[Fit]:
    tables = data.tables
    can_blend = data.sample.effective_size >= _MIN_ROWS_TO_BLEND
    learners = [
        learner for learner in LEARNERS if (can_blend or learner.has_own_columns) and learner.applies_to(tables)
    ]

    jobs: list[Callable[[], Any]] = [partial(BASE_LEARNER.propose, data)]
    jobs += [partial(learner.propose, data) for learner in learners if not learner.needs_boost]
    base, *results = parallel_map(call, jobs, work=100 * len(data.sample.raw.bag.ids) if len(jobs) > 1 else 0)
    proposals = [proposal for proposal in results if proposal]
    default_fit, _ = _blend(base, proposals)
    if not tables.schema.boosted:
        return [default_fit]

    results = [learner.propose(data) for learner in learners if learner.needs_boost]  # each uses every core
    boost_proposals = [proposal for proposal in results if proposal]
    if not boost_proposals:
        return [default_fit, default_fit]
    boosted_fit, factors = _blend(base, [*proposals, *boost_proposals])
    boosting_helps = factors[len(proposals) :].any()
    return [default_fit, boosted_fit if boosting_helps else default_fit]
