"""A kept sample as named arrays, for the model file."""

import numpy as np

from beam_nb.learn.learner import StoredArrays
from beam_nb.learn.sample.sample import Sample
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.read.features.batch import Bag
from beam_nb.read.features.token_list import TokenList, narrow_integers


def write_sample(sample: Sample, labels: tuple[str, ...]) -> dict[str, np.ndarray]:
    return {
        "classes": np.searchsorted(np.array(labels, object), np.array(sample.label_names, object)),
        "limits": sample.limits,
        "hashes": sample.hashes,
        "labels": narrow_integers(sample.labels),
        "copies": narrow_integers(sample.copies),
        "weights": sample.row_weights,
        "numbers": sample.numbers,
        "lengths": narrow_integers(np.diff(sample.bag.offsets)),
        "ids": narrow_integers(sample.bag.ids),
        "term_bytes": sample.tokens.data,
        "term_sizes": sample.tokens.sizes,
        "term_features": sample.tokens.features,
    } | ({} if sample.bag.values is None else {"values": sample.bag.values})


def read_sample(arrays: StoredArrays, counts: CountedRows) -> Sample:
    """Undo `write_sample`. Raise ValueError unless the arrays have the sizes and ranges that the kernels trust."""

    def integers(name: str, dtype: type) -> np.ndarray:
        return arrays[name].astype(np.uint64, casting="safe").astype(dtype)

    offsets = np.append(0, np.cumsum(integers("lengths", np.uint32), dtype=np.int64))
    bag = Bag(offsets, integers("ids", np.int32), arrays["values"].astype(float) if "values" in arrays else None)
    tokens = TokenList(arrays["term_bytes"], integers("term_sizes", np.uint32), integers("term_features", np.uint32))
    sample = Sample(
        tuple(counts.totals.labels[number] for number in arrays["classes"].tolist()),
        integers("limits", np.uint64),
        integers("hashes", np.uint64),
        integers("labels", np.int32),
        integers("copies", np.int64),
        arrays["weights"].astype(float),
        np.ascontiguousarray(arrays["numbers"], float),
        bag,
        tokens,
        is_large=counts.schema.boosted,
    )
    n_rows = len(offsets) - 1
    if not (
        {part.shape for part in (sample.hashes, sample.labels, sample.copies, sample.row_weights)} == {(n_rows,)}
        and sample.numbers.shape == (n_rows, len(counts.schema.numbers))
        and sample.limits.shape == (len(sample.label_names),)
        and ((sample.labels >= 0) & (sample.labels < len(sample.limits))).all()
        and {part.shape for part in bag[1:] if part is not None} == {(offsets[-1],)}
        and ((bag.ids >= 0) & (bag.ids < len(tokens))).all()
        and tokens.data.dtype == np.uint8
        and tokens.data.shape == (tokens.sizes.sum(),)
        and tokens.features.shape == tokens.sizes.shape
        and tokens.features.max(initial=0) < len(counts.schema.features) + counts.schema.several_labels
    ):
        raise ValueError("its sample does not fit its counts")
    return sample
