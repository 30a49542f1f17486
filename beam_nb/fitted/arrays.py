"""A fit as named arrays, for the model file."""

from collections.abc import Callable, Collection

import numpy as np

from beam_nb.features.terms import narrowed
from beam_nb.fitted.basis import Basis
from beam_nb.fitted.fit import KINDS, Details, Fit, Pair
from beam_nb.fitted.multilabel.counts import FUNCTIONS, VIEWS
from beam_nb.fitted.pairs import Axis
from beam_nb.fitted.sparse import Sparse
from beam_nb.fitted.text import EDGE
from beam_nb.stats.entries import compact


def arrays_of(fit: Fit) -> dict[str, np.ndarray]:
    arrays = {
        "unit": np.array([fit.unit]),
        "offsets": fit.offsets,
        "weights": fit.weights,
        "pairs": np.array([pair.features for pair in fit.pairs], np.int64).reshape(-1, 2),
    }
    if fit.prior_weight != 1:
        arrays["prior_weight"] = np.array([fit.prior_weight])
    for number, pair in enumerate(fit.pairs):
        arrays |= {f"pair_{number}_counts": pair.counts, f"pair_{number}_weights": pair.weights}
    for feature, details in sorted(fit.details.items()):
        for name, own in details._asdict().items():
            whole = compact(own.values, np.zeros(0)) if len(own) else None
            arrays[f"{feature}_{name}_keys"] = narrowed(own.keys)
            arrays[f"{feature}_{name}_classes"] = narrowed(own.classes)
            arrays[f"{feature}_{name}_values"] = own.values if whole is None else whole
    return arrays


def fit_of(array: Callable[[str], np.ndarray], names: Collection[str]) -> Fit:
    def sparse(prefix: str) -> Sparse:
        keys, classes, values = (array(f"{prefix}_{part}") for part in ("keys", "classes", "values"))
        if not keys.shape == classes.shape == values.shape == (len(keys),):
            raise ValueError("its arrays do not fit together")
        return Sparse(keys.astype(np.int64), classes.astype(np.int32), values.astype(np.float64))

    pairs = [
        Pair((first, second), array(f"pair_{number}_counts"), array(f"pair_{number}_weights"))
        for number, (first, second) in enumerate(array("pairs").tolist())
    ]
    suffix = "_pair_counts_keys"
    features = [int(name.removesuffix(suffix)) for name in names if name.endswith(suffix)]
    details = {feature: Details(*(sparse(f"{feature}_{name}") for name in Details._fields)) for feature in features}
    prior_weight = float(array("prior_weight").item()) if "prior_weight" in names else 1.0
    return Fit(float(array("unit").item()), array("offsets"), array("weights"), tuple(pairs), details, prior_weight)


def _within(values: np.ndarray, end: int) -> bool:
    return bool(((values >= 0) & (values < end)).all())


def belongs_to(fit: Fit, basis: Basis) -> bool:
    """Tell whether a fit from a file has the sizes and ranges that the kernels trust."""
    classes = len(basis.sizes)
    kinds = VIEWS * FUNCTIONS if basis.schema.several_labels else KINDS
    shapes = [(len(basis.schema.features), kinds, width) for width in (1, classes)]
    sound = fit.unit > 0 and fit.offsets.shape == (classes,) and fit.weights.shape in shapes
    for features, counts, weights in fit.pairs:
        sound &= weights.shape == (classes,)
        sound &= counts.shape == (classes, *(len(Axis.of(basis, feature)) for feature in features))
    for feature, details in fit.details.items():
        terms = len(basis.lists[feature] if feature in basis.lists else basis.counted[feature].sums.terms)
        halves = np.append(details.pair_counts.keys >> 32, details.pair_counts.keys & 0xFFFFFFFF)
        sound &= _within(details.corrections.keys, terms) and _within(halves[halves != EDGE], terms)
        sound &= all(_within(own.classes, classes) and (np.diff(own.keys) >= 0).all() for own in details)
    return bool(sound)
