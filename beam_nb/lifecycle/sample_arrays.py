"""A kept sample as named arrays, for the model file."""

from dataclasses import replace

import numpy as np

from beam_nb.learn.learner import StoredArrays
from beam_nb.learn.sample.sample import Sample, number_type
from beam_nb.learn.sample.selection import GROUP_ROWS, NO_ROWS, ROW_BITS, RowCounts, drawn_size, run_starts
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.read.features.batch import Bag
from beam_nb.read.features.token_list import TokenList, narrow_integers


def write_sample(sample: Sample, labels: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Return the sample's arrays. Its classes are stored as positions in the model's sorted `labels`."""
    arrays = {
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
    }
    if sample.bag.values is not None:
        arrays["values"] = sample.bag.values
    if len(sample.remainders.hashes):
        arrays |= {f"remainder_{name}": array for name, array in sample.remainders._asdict().items()}
    return arrays


def read_sample(arrays: StoredArrays, counts: CountedRows) -> Sample:
    """Undo `write_sample`. Raise ValueError unless the arrays have the sizes and ranges that the kernels trust."""

    def integers(name: str, dtype: type) -> np.ndarray:
        return arrays[name].astype(np.uint64, casting="safe").astype(dtype)

    offsets = np.append(0, np.cumsum(integers("lengths", np.uint32), dtype=np.int64))
    bag = Bag(offsets, integers("ids", np.int32), arrays["values"].astype(float) if "values" in arrays else None)
    tokens = TokenList(arrays["term_bytes"], integers("term_sizes", np.uint32), integers("term_features", np.uint32))
    remainders = NO_ROWS
    if "remainder_hashes" in arrays:
        remainders = RowCounts(
            *(arrays[f"remainder_{name}"].astype(empty.dtype) for name, empty in NO_ROWS._asdict().items())
        )
    sample = Sample(
        tuple(counts.totals.labels[number] for number in arrays["classes"].tolist()),
        integers("limits", np.uint64),
        integers("hashes", np.uint64),
        integers("labels", np.int32),
        integers("copies", np.int64),
        arrays["weights"].astype(float),
        np.ascontiguousarray(arrays["numbers"], number_type(counts.schema)),
        bag,
        tokens,
        remainders=remainders,
        size=drawn_size(counts.schema),
    )
    n_rows = len(offsets) - 1
    if not (
        {part.shape for part in (sample.hashes, sample.labels, sample.copies, sample.row_weights)} == {(n_rows,)}
        and sample.numbers.shape == (n_rows, len(counts.schema.numbers))
        and sample.limits.shape == (len(sample.label_names),)
        and ((sample.labels >= 0) & (sample.labels < len(sample.limits))).all()
        and {part.shape for part in remainders} == {(len(remainders.hashes),)}
        and ((remainders.labels >= 0) & (remainders.labels < len(sample.limits))).all()
        and {part.shape for part in bag[1:] if part is not None} == {(offsets[-1],)}
        and ((bag.ids >= 0) & (bag.ids < len(tokens))).all()
        and tokens.data.dtype == np.uint8
        and tokens.data.shape == (tokens.sizes.sum(),)
        and tokens.features.shape == tokens.sizes.shape
        and tokens.features.max(initial=0) < len(counts.schema.features) + counts.schema.several_labels
    ):
        raise ValueError("its sample does not fit its counts")
    return sample


def sample_of_format_3(sample: Sample, was_changed: bool) -> Sample:
    """Give a sample of format 3 its remainders, which count the rows of large groups that are not kept.

    In format 3, the last kept row of a large group and class also counted the group's later rows, as if they were its
    copies. Its own copies are unknown, so it joins the remainder. Forgetting may have moved it forward in its group. In
    a changed model, the remainder therefore starts at the first row that has more copies than is usual in the group.
    """
    order = np.lexsort((sample.hashes, sample.labels))
    starts = np.flatnonzero(run_starts(sample.labels[order], sample.hashes[order] >> ROW_BITS))
    if not len(starts) or np.add.reduceat(sample.copies[order], starts).max() <= GROUP_ROWS // 2:
        return sample
    suspects = []
    for rows in np.split(order, starts[1:]):
        copies = sample.copies[rows]
        is_suspect = (copies > np.median(copies)) & was_changed
        is_suspect[-1] |= len(rows) >= GROUP_ROWS and copies[-1] > 1
        suspects += rows[is_suspect][:1].tolist()
    # An empty remainder just below a suspect's hash makes the merge move that row and the later ones into it.
    below = sample.counts.take(np.array(suspects, np.intp))
    empty = RowCounts(below.hashes - np.uint64(1), below.labels, 0 * below.copies, 0 * below.row_weights)
    return Sample.total([replace(sample, remainders=empty)])
