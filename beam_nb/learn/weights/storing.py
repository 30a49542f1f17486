"""The base learner's parameters as named arrays, for the model file. The names are part of the model format."""

from collections.abc import Sequence

import numpy as np

from beam_nb.counts.entries import compact_sums
from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.learner import StoredArrays
from beam_nb.learn.predictors.keyed_values import NO_VALUES, KeyedValues
from beam_nb.learn.predictors.labels import BANDWIDTHS, predictor_names
from beam_nb.learn.predictors.numbers import BINS, NUMBER_PREDICTORS
from beam_nb.learn.predictors.tokens import RATIO, TOKENS, VOTES
from beam_nb.learn.predictors.word_pairs import WordPairs
from beam_nb.learn.weights.parameters import TEXT_VIEWS, Pair, Parameters, all_predictors
from beam_nb.read.features.token_list import narrow_integers
from beam_nb.score.views import EDGE, GRAMS, WORD_PAIRS, WORDS

_CORRECTION_NAMES = {
    TOKENS: "corrections",
    WORDS: "corrections",
    WORD_PAIRS: "pair_corrections",
    GRAMS: "gram_corrections",
}


def _smallest_exact(values: np.ndarray) -> np.ndarray:
    """Return the values in the smallest type that holds them exactly."""
    compacted = compact_sums(values, np.zeros(0)) if len(values) else None
    if compacted is not None:
        return compacted
    single = values.astype(np.float32)
    return single if (single == values).all() else values


def write_parameters(parameters: Parameters) -> dict[str, np.ndarray]:
    """Return the arrays. Weights that are all 0, and scalars that have their default values, get none."""
    arrays = {
        "unit": np.array([parameters.unit]),
        "offsets": parameters.offsets,
        "taught_rows": np.array([parameters.minority_rows]),
        "pairs": np.array([pair.features for pair in parameters.pairs], np.int64).reshape(-1, 2),
    }
    arrays |= {f"weights_{name}": weights for name, weights in parameters.weights.items() if weights.any()}
    if parameters.prior_weight != 1:
        arrays["prior_weight"] = np.array([parameters.prior_weight])
    for number, pair in enumerate(parameters.pairs):
        arrays[f"pair_{number}_counts"] = pair.counts
        arrays[f"pair_{number}_weights"] = pair.weights
    if parameters.contrary_rows:
        arrays["contrary_rows"] = np.array([parameters.contrary_rows])

    keyed = {}
    for feature, word_pairs in sorted(parameters.word_pairs.items()):
        keyed[f"{feature}_pair_counts"] = word_pairs.counts
        keyed[f"{feature}_pair_groups"] = word_pairs.support
        keyed[f"{feature}_pair_corrections"] = NO_VALUES  # format 3 has this wherever it has the counts
    for (feature, view), corrections in sorted(parameters.corrections.items()):
        if len(corrections):
            keyed[f"{feature}_{_CORRECTION_NAMES[view]}"] = corrections
    for prefix, values in keyed.items():
        arrays[f"{prefix}_keys"] = narrow_integers(values.keys)
        arrays[f"{prefix}_classes"] = narrow_integers(values.classes)
        arrays[f"{prefix}_values"] = _smallest_exact(values.values)
    return arrays


def _read_keyed(arrays: StoredArrays, prefix: str) -> KeyedValues:
    keys, classes, values = (arrays[f"{prefix}_{part}"] for part in ("keys", "classes", "values"))
    if not keys.shape == classes.shape == values.shape == (len(keys),):
        raise ValueError("its arrays do not fit together")
    return KeyedValues(keys.astype(np.int64), classes.astype(np.int32), values.astype(np.float64))


def _weights_of_format_2(by_position: np.ndarray, tables: CountTables) -> dict[str, np.ndarray]:
    """Split format 2's one array of shape (n_features, n_positions, n_classes) by the name of each predictor."""
    curves = [feature for feature, number in tables.numbers.items() if number.has_curve]
    kinds = (tables.schema.numbers, curves, [*tables.categories, *tables.vectors], tables.texts)
    names_by_kind: Sequence[Sequence[str]]
    if tables.schema.several_labels:
        views_by_kind = ([BINS], [BINS, *BANDWIDTHS], [TOKENS], TEXT_VIEWS)
        names_by_kind = [[name for view in views for name in predictor_names(view)] for views in views_by_kind]
    else:
        names_by_kind = ([BINS], NUMBER_PREDICTORS, [RATIO, VOTES], [WORDS, VOTES, WORD_PAIRS, GRAMS])
    weights: dict[str, np.ndarray] = {}
    for features, names in zip(kinds, names_by_kind, strict=True):
        for position, name in enumerate(names):
            table = weights.setdefault(name, np.zeros_like(by_position[:, 0]))
            table[list(features)] = by_position[list(features), position]
    return weights


def _read_weights(arrays: StoredArrays, tables: CountTables) -> dict[str, np.ndarray]:
    names = all_predictors(tables)
    if "weights" in arrays:
        stored = _weights_of_format_2(arrays["weights"], tables)
    else:
        stored = {name: arrays[f"weights_{name}"] for name in names if f"weights_{name}" in arrays}
    zeros = np.zeros_like(next(iter(stored.values()), np.zeros((len(tables.schema.features), 1))))
    return {name: stored.get(name, zeros) for name in names}


def _read_word_pairs(arrays: StoredArrays, feature: int, unit: float) -> WordPairs:
    counts = _read_keyed(arrays, f"{feature}_pair_counts")
    if f"{feature}_pair_groups_keys" in arrays:
        return WordPairs(counts, _read_keyed(arrays, f"{feature}_pair_groups"))
    # Format 2 did not count groups, so each independent row is taken for one.
    return WordPairs(counts, KeyedValues.from_entries(counts.keys, 0 * counts.classes, counts.values / unit))


def read_parameters(arrays: StoredArrays, tables: CountTables) -> Parameters:
    """Undo `write_parameters`, for formats 2 and 3. Raise ValueError unless the arrays suit the counts."""

    def scalar(name: str, default: float) -> float:
        return arrays[name].item() if name in arrays else default

    unit = float(arrays["unit"].item())
    pairs = [
        Pair((first, second), arrays[f"pair_{number}_counts"], arrays[f"pair_{number}_weights"])
        for number, (first, second) in enumerate(arrays["pairs"].tolist())
    ]
    for feature in tables.vectors:  # format 2 gave vectors empty tables of word pairs, which must not be left unread
        if f"{feature}_pair_counts_keys" in arrays:
            _read_keyed(arrays, f"{feature}_pair_counts")
            _read_keyed(arrays, f"{feature}_pair_corrections")
    views = [(feature, TOKENS) for feature in tables.vectors]
    views += [(feature, view) for feature in tables.texts for view in TEXT_VIEWS]
    prefixes = {(feature, view): f"{feature}_{_CORRECTION_NAMES[view]}" for feature, view in views}
    class_rows = tables.totals.rows.count
    parameters = Parameters(
        unit=unit,
        offsets=arrays["offsets"],
        weights=_read_weights(arrays, tables),
        pairs=tuple(pairs),
        corrections={view: _read_keyed(arrays, name) for view, name in prefixes.items() if f"{name}_keys" in arrays},
        word_pairs={
            feature: _read_word_pairs(arrays, feature, unit)
            for feature in tables.texts
            if f"{feature}_pair_counts_keys" in arrays
        },
        prior_weight=float(scalar("prior_weight", 1.0)),
        minority_rows=int(scalar("taught_rows", class_rows.sum() - class_rows.max())),
        contrary_rows=int(scalar("contrary_rows", 0)),
    )
    if not _is_sound(parameters, tables):
        raise ValueError("its weights do not fit its counts")
    return parameters


def _all_below(numbers: np.ndarray, end: int) -> bool:
    return bool(((numbers >= 0) & (numbers < end)).all())


def _is_sound(parameters: Parameters, tables: CountTables) -> bool:
    """Check the shapes and ranges that the kernels trust."""
    n_classes = tables.n_classes
    n_features = len(tables.schema.features)

    def is_sorted_and_in_range(values: KeyedValues) -> bool:
        return _all_below(values.classes, n_classes) and bool((np.diff(values.keys, prepend=0) >= 0).all())

    weight_shapes = {weights.shape for weights in parameters.weights.values()}
    checks = [
        parameters.unit > 0,
        parameters.offsets.shape == (n_classes,),
        weight_shapes in ({(n_features, 1)}, {(n_features, n_classes)}),
    ]
    for pair in parameters.pairs:
        checks.append(pair.weights.shape == (n_classes,))
        checks.append(pair.counts.shape == (n_classes, *(len(tables.pair_axis(feature)) for feature in pair.features)))
    for (feature, view), corrections in parameters.corrections.items():
        checks.append(is_sorted_and_in_range(corrections))
        if view in (TOKENS, WORDS):  # the keys of the other views are checked when they are looked up
            checks.append(_all_below(corrections.keys, tables.n_tokens(feature)))
    for feature, (counts, groups) in parameters.word_pairs.items():
        words = np.append(counts.keys >> 32, counts.keys & 0xFFFFFFFF)
        checks.append(_all_below(words[words != EDGE], tables.n_tokens(feature)))
        checks += [is_sorted_and_in_range(counts), is_sorted_and_in_range(groups)]
    return all(checks)
