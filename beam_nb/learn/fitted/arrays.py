"""A fit as named arrays, for the model file."""

from collections.abc import Callable, Collection

import numpy as np

from beam_nb.counts.entries import compact
from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.fit import CLASS_TERMS, LABEL_TERMS, TEXT_VIEWS, Fit, Pair
from beam_nb.learn.fitted.bins import BINS, NUMBER_TERMS
from beam_nb.learn.fitted.label_counts import SMOOTHINGS, TOKENS, term_names
from beam_nb.learn.fitted.pairs import axis_of
from beam_nb.learn.fitted.sparse import EMPTY, Sparse
from beam_nb.learn.fitted.token_counts import RATIO, VOTES
from beam_nb.learn.fitted.word_pairs import WordPairs
from beam_nb.read.features.token_list import narrowed
from beam_nb.score.forest import LEAVES, Trees
from beam_nb.score.views import EDGE, GRAMS, WORD_PAIRS, WORDS


def arrays_of(fit: Fit) -> dict[str, np.ndarray]:
    """A term whose weights are all 0 has no array."""
    arrays = {
        "unit": np.array([fit.unit]),
        "offsets": fit.offsets,
        "taught_rows": np.array([fit.taught_rows]),
        "pairs": np.array([pair.features for pair in fit.pairs], np.int64).reshape(-1, 2),
    }
    arrays |= {f"weights_{name}": weights for name, weights in fit.weights.items() if weights.any()}
    if fit.prior_weight != 1:
        arrays["prior_weight"] = np.array([fit.prior_weight])
    for number, pair in enumerate(fit.pairs):
        arrays |= {f"pair_{number}_counts": pair.counts, f"pair_{number}_weights": pair.weights}
    if fit.contrary_rows:
        arrays["contrary_rows"] = np.array([fit.contrary_rows])
    tables = {f"{feature}_corrections": sparse for feature, sparse in sorted(fit.corrections.items())}
    tables |= {f"{feature}_gram_corrections": sparse for feature, sparse in sorted(fit.gram_corrections.items())}
    if fit.trees:
        arrays |= {
            f"trees_{name}": np.concatenate(part) if isinstance(part, list) else part
            for name, part in fit.trees._asdict().items()
        }
        arrays["trees_size"] = np.array([fit.trees_size])
    for feature, pairs in sorted(fit.word_pairs.items()):
        tables |= {f"{feature}_pair_{name}": sparse for name, sparse in pairs._asdict().items()}
    for prefix, sparse in tables.items():
        whole = compact(sparse.values, np.zeros(0)) if len(sparse) else None
        arrays[f"{prefix}_keys"], arrays[f"{prefix}_classes"] = narrowed(sparse.keys), narrowed(sparse.classes)
        single = sparse.values.astype(np.float32)
        arrays[f"{prefix}_values"] = (
            whole if whole is not None else single if (single == sparse.values).all() else sparse.values
        )
    return arrays


def _weights_of_format_2(by_position: np.ndarray, basis: CountTables) -> dict[str, np.ndarray]:
    """Format 2 had one array of feature by position by class. A number with two values used only its first view."""
    schema = basis.schema
    shaped = [feature for feature, number in basis.numbers.items() if number.has_a_shape]
    tokens = [*basis.categories, *basis.vectors]
    layouts = [
        (schema.numbers, [BINS]),
        (shaped, NUMBER_TERMS),
        (tokens, [RATIO, VOTES]),
        (basis.texts, [WORDS, VOTES, WORD_PAIRS, GRAMS]),
    ]
    if schema.several_labels:
        views = [(schema.numbers, [BINS]), (shaped, [BINS, *SMOOTHINGS]), (tokens, [TOKENS]), (basis.texts, TEXT_VIEWS)]
        layouts = [(features, [name for view in names for name in term_names(view)]) for features, names in views]
    weights: dict[str, np.ndarray] = {}
    for features, names in layouts:
        for position, name in enumerate(names):
            weights.setdefault(name, np.zeros_like(by_position[:, 0]))[list(features)] = by_position[
                list(features), position
            ]
    return weights


def _trees_of(array: Callable[[str], np.ndarray], basis: CountTables) -> Trees:
    features, bins, splits, values, support = (array(f"trees_{name}") for name in Trees._fields)
    sizes = [
        len(basis.numbers[feature].bins) if feature in basis.numbers else len(basis.counted[feature].tokens) + 1
        for feature in features.tolist()
    ]
    n_outputs = basis.n_classes - (basis.schema.several_labels or basis.n_classes == 2)
    if not (
        (bins.dtype, splits.dtype, values.dtype) == (np.uint8, np.uint32, np.float32)
        and set(features.tolist()) <= {*basis.numbers, *basis.categories}
        and bins.shape == (sum(sizes),)
        and values.shape == (len(splits), LEAVES, n_outputs)
        and splits.shape == support.shape == values.shape[:2]
        and splits.max() >> 8 < len(features)
    ):
        raise ValueError("its trees do not fit its counts")
    return Trees(features, np.split(bins, np.cumsum(sizes)[:-1]), splits, values, support)


def fit_of(array: Callable[[str], np.ndarray], names: Collection[str], basis: CountTables) -> Fit:
    """Raise ValueError unless it has the sizes and ranges that the kernels trust."""

    def sparse(prefix: str) -> Sparse:
        keys, classes, values = (array(f"{prefix}_{part}") for part in ("keys", "classes", "values"))
        if not keys.shape == classes.shape == values.shape == (len(keys),):
            raise ValueError("its arrays do not fit together")
        return Sparse(keys.astype(np.int64), classes.astype(np.int32), values.astype(np.float64))

    terms = LABEL_TERMS if basis.schema.several_labels else CLASS_TERMS
    stored = {name: array(f"weights_{name}") for name in terms if f"weights_{name}" in names}
    if "weights" in names:
        stored = _weights_of_format_2(array("weights"), basis)
    blank = np.zeros_like(next(iter(stored.values()), np.zeros((len(basis.schema.features), 1))))
    pairs = [
        Pair((first, second), array(f"pair_{number}_counts"), array(f"pair_{number}_weights"))
        for number, (first, second) in enumerate(array("pairs").tolist())
    ]
    counts = basis.totals.rows.count
    unit, features = float(array("unit").item()), [*basis.texts, *basis.vectors]

    def word_pairs(feature: int) -> WordPairs:
        weights = sparse(f"{feature}_pair_counts")
        if f"{feature}_pair_groups_keys" in names:
            groups = sparse(f"{feature}_pair_groups")
        else:  # format 2 did not count them, so each independent row is taken for one
            groups = Sparse.of(weights.keys, 0 * weights.classes, weights.values / unit)
        return WordPairs(weights, groups, sparse(f"{feature}_pair_corrections"))

    fit = Fit(
        unit,
        array("offsets"),
        {name: stored.get(name, blank) for name in terms},
        tuple(pairs),
        {feature: sparse(f"{feature}_corrections") for feature in features if f"{feature}_corrections_keys" in names},
        {feature: word_pairs(feature) for feature in features if f"{feature}_pair_counts_keys" in names},
        float(array("prior_weight").item()) if "prior_weight" in names else 1.0,
        int(array("taught_rows").item()) if "taught_rows" in names else int(counts.sum() - counts.max()),
        int(array("contrary_rows").item()) if "contrary_rows" in names else 0,
        {
            feature: sparse(f"{feature}_gram_corrections")
            for feature in basis.texts
            if f"{feature}_gram_corrections_keys" in names
        },
        *((_trees_of(array, basis), float(array("trees_size").item())) if "trees_size" in names else (None, 0.0)),
    )
    if not _belongs_to(fit, basis):
        raise ValueError("its weights do not fit its counts")
    return fit


def _within(values: np.ndarray, end: int) -> bool:
    return bool(((values >= 0) & (values < end)).all())


def _belongs_to(fit: Fit, basis: CountTables) -> bool:
    n_classes, n_features = basis.n_classes, len(basis.schema.features)
    shapes = {weights.shape for weights in fit.weights.values()}
    is_sound = (
        fit.unit > 0 and fit.offsets.shape == (n_classes,) and shapes in ({(n_features, 1)}, {(n_features, n_classes)})
    )
    for features, counts, weights in fit.pairs:
        is_sound &= weights.shape == (n_classes,)
        is_sound &= counts.shape == (n_classes, *(len(axis_of(basis, feature)) for feature in features))
    for feature in {*fit.corrections, *fit.word_pairs}:
        n_tokens = len(basis.lists[feature] if feature in basis.lists else basis.counted[feature].tokens)
        corrections, pairs = fit.corrections.get(feature, EMPTY), fit.word_pairs.get(feature, WordPairs())
        halves = np.append(pairs.counts.keys >> 32, pairs.counts.keys & 0xFFFFFFFF)
        is_sound &= _within(corrections.keys, n_tokens) and _within(halves[halves != EDGE], n_tokens)
        is_sound &= all(
            _within(part.classes, n_classes) and (np.diff(part.keys) >= 0).all() for part in (corrections, *pairs)
        )
    for grams in fit.gram_corrections.values():
        is_sound &= _within(grams.classes, n_classes) and bool((np.diff(grams.keys, prepend=0) >= 0).all())
    return bool(is_sound)
