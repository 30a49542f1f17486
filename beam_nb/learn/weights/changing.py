"""What update, merge and forget do to the base learner's parameters, in a model that has not kept its sample.

The counts stay exact, and the predictors follow them. The weights can only be approximated, since the rows that they
were fitted on are gone.
"""

from dataclasses import replace

import numpy as np

from beam_nb.errors import InputError, warn
from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.encoded_sample import EncodedSample
from beam_nb.learn.fit import MIN_REPEATS_PER_ROW, Forgetting, Update
from beam_nb.learn.predictors.keyed_values import NO_VALUES, KeyedValues
from beam_nb.learn.predictors.word_pairs import WordPairs
from beam_nb.learn.weights.corrections import CURVATURE_PER_ROW, correction_penalty
from beam_nb.learn.weights.fitting import build_design, fit_from_scratch, fit_update
from beam_nb.learn.weights.pair_search import strongest_pairs
from beam_nb.learn.weights.parameters import Pair, Parameters
from beam_nb.learn.weights.renumbering import renumber
from beam_nb.score.views import GRAMS, WORD_PAIRS

_MIN_EVIDENCE_ROWS = 20  # fewer rows can neither fit weights nor show that their own labels are wrong
_MAX_MINORITY_GROWTH = 4  # weights fitted on fewer minority rows than that hold until those rows grow by this factor
_MAX_GROUPED_SHARE = 2 / 3  # without a sketch of ids, groups are taken to return unless the update is a larger share
_MAX_CONTRARY_SHARE = 0.1  # of the rows that the weights were fitted on; past this, the weights are given up
_MERGE_SHRINKAGE = 0.75  # towards a plain average of shards' corrections, since the merged counts supply the rest


def _unless_outgrown(parameters: Parameters, tables: CountTables, insist: bool) -> Parameters:
    """Give up weights that were fitted on hardly any rows outside the largest class, once the counts have many.

    That happens when each class arrives in a file of its own. Unless told to `insist`, refuse the change.
    """
    class_rows = tables.totals.rows.count
    minority_rows = class_rows.sum() - class_rows.max()
    is_well_founded = tables.schema.several_labels or parameters.minority_rows >= _MIN_EVIDENCE_ROWS
    if is_well_founded or minority_rows <= _MAX_MINORITY_GROWTH * parameters.minority_rows:
        return parameters
    if minority_rows >= _MIN_EVIDENCE_ROWS:
        message = (
            "Hardly any sample has had rows of two classes together, so the weights cannot be fitted. Retrain on all "
            "the rows, or train with --keep-sample, which makes any change equal retraining."
        )
        if not insist:
            raise InputError(message)
        warn(f"{message} Until then, the weights are cautious ones.")
    return parameters.cautious(tables)


def _joint_unit(unit: float, other_unit: float, share: float, alike_pairs: float, tables: CountTables) -> float:
    """Return the unit after adding other rows, which become `share` of all, and repeat the earlier rows.

    Each alike pair adds twice to Kish's design effect. At worst the effective sample size stays as it was.
    """
    n_rows = tables.totals.row_count
    of_repeats = 2 * alike_pairs / n_rows * tables.total_size / n_rows
    return min(unit + share * (other_unit - unit) + of_repeats, unit / (1 - share))


def _unit_if_entities_return(parameters: Parameters, update: Update) -> float | None:
    """Return the unit after an update in which entities come back, or None if they do not.

    They may come back from the earlier rows, or within the new rows if the model has no group that accounts for it.
    """
    tables = update.remapping.new
    new_ids = update.new_rows.id_sketch
    if update.alike_pairs is None or new_ids is None:
        all_return = tables.schema.group and update.share <= _MAX_GROUPED_SHARE
        return parameters.unit / (1 - update.share) if all_return else None
    n_new = round(update.share * tables.totals.row_count)
    unnoticed_repeats = 0 if tables.schema.group else new_ids.design_effect(n_new) - 1  # for each new row
    if update.alike_pairs / n_new + unnoticed_repeats < MIN_REPEATS_PER_ROW:
        return None
    new_unit = update.sample.unit * (1 + unnoticed_repeats)
    return _joint_unit(parameters.unit, new_unit, update.share, update.alike_pairs, tables)


def _with_unit(parameters: Parameters, unit: float) -> Parameters:
    """Change the unit. The counts of pairs are not recounted, so they grow with it and keep their meaning."""
    growth = unit / parameters.unit
    pairs = tuple(pair._replace(counts=pair.counts * growth) for pair in parameters.pairs)
    word_pairs = {feature: old._replace(counts=old.counts * growth) for feature, old in parameters.word_pairs.items()}
    return replace(parameters, unit=unit, pairs=pairs, word_pairs=word_pairs)


def with_repeating_rows(
    parameters: Parameters, other_unit: float, share: float, alike_pairs: float, tables: CountTables
) -> Parameters:
    return _with_unit(parameters, _joint_unit(parameters.unit, other_unit, share, alike_pairs, tables))


def update_parameters(parameters: Parameters, update: Update) -> Parameters:
    """Move renumbered parameters towards the new rows.

    If the same entities return, leave-one-out cannot subtract their earlier rows, and a fit would leak. The weights
    then stay as they are, unless a new class needs some.
    """
    old = update.remapping.old
    new = update.remapping.new
    if new.totals.labels == old.totals.labels and (unit := _unit_if_entities_return(parameters, update)):
        return _with_unit(parameters, unit)
    sample = update.sample
    if old.n_classes > 1:
        parameters = fit_update(sample, parameters, update.share)
    else:  # a model of one class has learnt no weights to start from
        parameters = fit_from_scratch(sample, *sample.count_texts({}, sample.unit)).parameters
    return _unless_outgrown(parameters, new, update.insist)


def _shard_corrections(corrections: KeyedValues, token_rows: np.ndarray, share: float, penalty: float) -> KeyedValues:
    """Return one shard's part of the merged corrections. `token_rows` counts each one's token in all the shards.

    Ridge estimates combine by their precisions, which gives this shard the factor

        (penalty + curvature of its own rows) / (penalty + curvature of all rows).

    For a common token that is the shard's share of the rows. For a rare one, which each shard has shrunk, it nears 1.
    """
    precision_ratio = (penalty + CURVATURE_PER_ROW * share * token_rows) / (penalty + CURVATURE_PER_ROW * token_rows)
    return corrections * (share + _MERGE_SHRINKAGE * (precision_ratio - share))


def merge_parameters(first: Parameters, second: Parameters, share: float, tables: CountTables) -> Parameters:
    """Average two shards' renumbered parameters, of which the second has `share` of the say, and add their counts."""
    unit = first.unit + share * (second.unit - first.unit)
    word_pairs = {
        feature: first.word_pairs.get(feature, WordPairs()).plus(second.word_pairs.get(feature, WordPairs()))
        for feature in sorted({*first.word_pairs, *second.word_pairs})
    }
    penalty = correction_penalty(tables.n_classes)
    pairs: dict[tuple[int, int], Pair] = {}
    corrections: dict[tuple[int, str], KeyedValues] = {}
    for shard, shard_share in ((first, 1 - share), (second, share)):
        for features, counts, weights in shard.pairs:
            so_far = pairs.get(features, Pair(features, 0 * counts, 0 * weights))
            pairs[features] = Pair(features, so_far.counts + counts, so_far.weights + shard_share * weights)
        for (feature, view), values in shard.corrections.items():
            if view == GRAMS:  # these are margins alone, which are not ridge estimates
                part = values * shard_share
            else:
                if view == WORD_PAIRS:
                    totals = word_pairs.get(feature, WordPairs()).totals(values.keys)
                else:
                    totals = tables.token_counts(feature).totals[values.keys]
                part = _shard_corrections(values, totals / unit, shard_share, penalty)
            corrections[feature, view] = corrections.get((feature, view), NO_VALUES) + part
    merged = Parameters(
        unit=unit,
        offsets=first.offsets + share * (second.offsets - first.offsets),
        weights={name: weights + share * (second.weights[name] - weights) for name, weights in first.weights.items()},
        pairs=strongest_pairs(pairs.values()),
        corrections=corrections,
        prior_weight=first.prior_weight + share * (second.prior_weight - first.prior_weight),
        minority_rows=first.minority_rows + second.minority_rows,
        contrary_rows=first.contrary_rows + second.contrary_rows,
    )
    return _unless_outgrown(merged.with_word_pairs(word_pairs), tables, insist=False)


def _pair_without(pair: Pair, forgotten: EncodedSample) -> Pair:
    """Subtract the forgotten rows from a pair's counts, each times the probability that it had been sampled."""
    tables = forgotten.tables
    sampling_rates = pair.counts.sum(axis=(1, 2)) / tables.class_sizes
    theirs = forgotten.count_pair(*(tables.pair_axis(feature) for feature in pair.features))
    counts = pair.counts - theirs * sampling_rates[:, None, None]
    return pair._replace(counts=np.where(counts > 1e-9 * pair.counts, counts, 0))


def _subtract_rows(parameters: Parameters, forgotten: EncodedSample | None) -> Parameters:
    """Take forgotten rows out of the counts of column pairs and word pairs, the only parameters that could reveal them.

    Unless every forgotten row is at hand, any word pair may have been theirs alone, so all word pairs are dropped.
    """
    if forgotten is None or not forgotten.raw.is_whole:
        return parameters.with_word_pairs({})
    word_pairs = {
        feature: pairs.minus(forgotten.count_word_pairs(feature)) for feature, pairs in parameters.word_pairs.items()
    }
    pairs = tuple(_pair_without(pair, forgotten) for pair in parameters.pairs)
    return replace(parameters, pairs=pairs).with_word_pairs(word_pairs)


def _are_contrary(forgotten: EncodedSample) -> bool:
    """Tell whether the remaining counts clearly speak against the forgotten rows' labels, as if those were flipped.

    This is a score test. Naive Bayes on the remaining counts is given a factor, and the forgotten rows are contrary if
    their log loss rises with that factor, at 0, by more than two standard errors.
    """
    _, texts = forgotten.count_texts({}, forgotten.unit)
    naive_bayes = replace(Parameters.naive_bayes(forgotten.tables), unit=forgotten.unit)
    design = build_design(forgotten.as_one_group(), naive_bayes, texts)
    if design.is_empty:
        return False
    coefficients = design.coefficients_of(naive_bayes)
    _, score_gradients = design.loss(design.loss.scores(design.predictors, coefficients.without_weights()))
    gradients = (score_gradients * coefficients.weighted_sums(design.predictors)).sum(axis=0)  # by example
    return bool(gradients.sum() > 2 * np.sqrt(gradients @ gradients))


def forget_parameters(parameters: Parameters, forgetting: Forgetting) -> tuple[Parameters, str]:
    """Subtract the forgotten rows from the counts of pairs, and renumber the parameters for the remaining rows.

    The weights stay, unless too many forgotten rows have contradicted the rest. Cautious weights then replace them, and
    the returned note says so.
    """
    sample = forgetting.sample
    remaining = forgetting.remapping.new
    parameters = renumber(_subtract_rows(parameters, sample), forgetting.remapping)
    if sample and forgetting.n_rows >= _MIN_EVIDENCE_ROWS and _are_contrary(sample):
        parameters = replace(parameters, contrary_rows=parameters.contrary_rows + forgetting.n_rows)
    if parameters.contrary_rows <= _MAX_CONTRARY_SHARE * (parameters.contrary_rows + remaining.totals.row_count):
        return parameters, ""
    return parameters.cautious(remaining), (
        "The forgotten rows were at odds with the others, so the weights that they helped to fit are replaced by "
        "cautious ones. Retrain to fit them anew; with --keep-sample, forget does that by itself."
    )
