"""Adds, subtracts and rearranges the totals of whole models, for merging, forgetting and cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from beam_nb.counts.buckets import coarsen_keys
from beam_nb.counts.entries import Entries
from beam_nb.counts.histograms import Histograms, run_starts, slots_of
from beam_nb.counts.kernels._buckets import VALUE_BITS
from beam_nb.counts.kernels._moments import FIELDS, IMPRECISE, NOT_HELD, difference, total
from beam_nb.counts.kernels._regroup import regroup
from beam_nb.counts.moments import Moments
from beam_nb.counts.totals import Totals
from beam_nb.errors import InputError, quoted
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import offsets_of
from beam_nb.read.features.token_list import TokenList, narrow_integers

_MAX_RELATIVE_ERROR = 1e-9  # a subtraction that would leave a sum less precise than this is refused


class NotHeld(InputError):
    """The rows to forget cannot all have been among the model's training rows."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"The model was not trained on all of these rows: {reason}. Nothing was changed.")


def _imprecision_error(subject: str) -> InputError:
    return InputError(
        f"These rows so outweigh the rest in {subject} that taking them out would leave mostly rounding error. "
        "Nothing was changed. Retrain without them."
    )


def _first_marked(marks: np.ndarray) -> int | None:
    return int(marks.argmax()) if marks.any() else None


def _scatter_classes(moments: Moments, class_numbers: np.ndarray, n_classes: int) -> np.ndarray:
    """Put class c at class_numbers[c], with zeros elsewhere. The result has shape (n_classes * n_slots, FIELDS)."""
    cells = np.zeros((n_classes, *moments.cells.shape[1:]))
    cells[class_numbers] = moments.cells
    return cells.reshape(-1, FIELDS)


class _AlignedTotals:
    """Several totals, renumbered to the sorted union of their labels and of their tokens.

    `token_entries`, `bucket_entries`, `rows` and `moments` have one item for each part. `token_keys` and `bucket_keys`
    give the token or bucket of every entry, with the parts end to end.
    """

    def __init__(self, parts: Sequence[Totals]) -> None:
        self.labels = tuple(sorted({label for part in parts for label in part.labels}))
        self.n_slots = parts[0].moments.cells.shape[1]

        vocabulary = Vocabulary()
        ids_by_part = [vocabulary.add(part.tokens) for part in parts]
        self.tokens, _, ranks = vocabulary.sorted()
        self.token_keys = np.concatenate(
            [
                np.repeat(ranks[ids].astype(np.int32), part.entries_per_token)
                for ids, part in zip(ids_by_part, parts, strict=True)
            ]
        )
        self.bucket_keys = np.concatenate([part.histograms.keys for part in parts])
        self.shifts = np.max([part.histograms.shifts for part in parts], axis=0)

        self.token_entries: list[Entries] = []
        self.bucket_entries: list[Entries] = []
        self.rows: list[np.ndarray] = []
        self.moments: list[np.ndarray] = []
        number_of_label = {label: number for number, label in enumerate(self.labels)}
        for part in parts:
            class_numbers = np.array([number_of_label[label] for label in part.labels])
            self.token_entries.append(part.entries.renumber_classes(class_numbers))
            self.bucket_entries.append(part.histograms.entries.renumber_classes(class_numbers))
            self.rows.append(_scatter_classes(part.rows, class_numbers, len(self.labels)))
            self.moments.append(_scatter_classes(part.moments, class_numbers, len(self.labels)))

    def build_totals(
        self, rows: np.ndarray, moments: np.ndarray, token_keys: np.ndarray, entries: Entries, histograms: Histograms
    ) -> Totals:
        """Build totals from the combined arrays, without the classes and tokens that have no count."""
        has_rows = Moments(rows).count > 0
        class_numbers = np.cumsum(has_rows) - 1
        entries_per_token = np.bincount(token_keys, minlength=len(self.tokens))
        has_entries = entries_per_token > 0
        return Totals(
            labels=tuple(label for label, keep in zip(self.labels, has_rows, strict=True) if keep),
            rows=Moments(rows[has_rows]),
            moments=Moments(moments.reshape(len(has_rows), self.n_slots, FIELDS)[has_rows]),
            tokens=self.tokens.where(has_entries),
            entries_per_token=narrow_integers(entries_per_token[has_entries]),
            entries=entries.renumber_classes(class_numbers).narrow(),
            histograms=replace(histograms, entries=histograms.entries.renumber_classes(class_numbers)),
        ).narrow()


def add_totals(parts: Sequence[Totals]) -> Totals:
    """Add totals that have the same features, and any labels and tokens."""
    aligned = _AlignedTotals(parts)
    histograms = Histograms.of(aligned.bucket_keys, Entries.joined(aligned.bucket_entries), aligned.shifts)
    token_keys, entries = Entries.joined(aligned.token_entries).sum_duplicates(aligned.token_keys)
    return aligned.build_totals(total(aligned.rows), total(aligned.moments), token_keys, entries, histograms)


def _drop_low_bits(entries: Entries) -> Entries:
    """Round every fractional sum, since its rounding error would reveal which values were forgotten, and where.

    As in moments.h, there are two precisions, and only the coarse one keeps a bound on its error.
    """
    if entries.slack is None:
        return entries
    is_coarse = entries.slack > 2.0**-44 * entries.sums
    mantissas, exponents = np.frexp(entries.sums)
    kept_bits = np.where(is_coarse, 34, 42)
    sums = np.ldexp(np.rint(np.ldexp(mantissas, kept_bits)), exponents - kept_bits)
    return replace(entries, packed_sums=sums, slack=np.where(is_coarse, 2.0**-35 * sums, 0))


def _subtract_entries(
    keys: np.ndarray, parts: list[Entries], describe: Callable[[int, int], str]
) -> tuple[np.ndarray, Entries]:
    """Subtract the entries of parts[1] from those of parts[0], and return the keys and entries that remain.

    The integer count alone decides whether an entry is gone. `describe(key, class)` names an entry in an error.
    """
    signed = Entries.joined(parts, [1, -1])
    magnitudes: np.ndarray | int = 0
    if any(part.sums.dtype.kind == "f" for part in parts):
        absolute_sums = np.abs(signed.sums)
        earlier_slack = 0 if signed.slack is None else signed.slack
        signed = replace(signed, slack=earlier_slack + 2.0**-52 * np.sqrt(np.abs(signed.counts)) * absolute_sums)
        magnitudes = replace(signed, packed_sums=absolute_sums, slack=None).sum_duplicates(keys)[1].sums
    keys, remainder = signed.sum_duplicates(keys)

    slack = np.zeros(len(remainder)) if remainder.slack is None else remainder.slack
    # The second summand covers the fine roundings of earlier subtractions, which no slack records.
    tolerance = 8 * slack + 1e-8 * magnitudes
    is_gone = remainder.counts == 0
    is_impossible = (remainder.counts < 0) | (remainder.sums < -tolerance) | (is_gone & (remainder.sums > tolerance))
    if (entry := _first_marked(is_impossible)) is not None:
        raise NotHeld(f"its count of {describe(keys[entry], remainder.classes[entry])} does not cover theirs")
    if (entry := _first_marked(~is_gone & (slack > _MAX_RELATIVE_ERROR * remainder.sums))) is not None:
        raise _imprecision_error(describe(keys[entry], remainder.classes[entry]))
    return keys[~is_gone], _drop_low_bits(remainder[~is_gone])


def _subtract_moments(
    aligned: _AlignedTotals, rows_left: np.ndarray, describe: Callable[[int, int], str]
) -> np.ndarray:
    """Subtract the second part's moments from the first's. `describe(slot, class)` names a cell in an error."""
    moments, verdicts = difference(*aligned.moments)
    verdicts[Moments(moments).count > np.repeat(rows_left, aligned.n_slots)] = NOT_HELD

    def describe_cell(cell: int) -> str:
        class_number, slot = divmod(cell, aligned.n_slots)
        return describe(slot, class_number)

    if (cell := _first_marked(verdicts == NOT_HELD)) is not None:
        raise NotHeld(f"its sums of {describe_cell(cell)} cannot hold theirs")
    if (cell := _first_marked(verdicts == IMPRECISE)) is not None:
        raise _imprecision_error(describe_cell(cell))
    return moments


def subtract_totals(
    whole: Totals, part: Totals, name_of_slot: Callable[[int], str], name_of_token: Callable[[TokenList], str]
) -> Totals:
    """Return `whole` minus `part`. Raise an InputError if the result would be impossible, imprecise or empty."""
    aligned = _AlignedTotals([whole, part])

    def in_class(subject: str, class_number: int) -> str:
        label = aligned.labels[class_number]
        return f"{subject} in class {quoted(label)}" if label else subject

    def describe_token(key: int, class_number: int) -> str:
        token = aligned.tokens.where(np.arange(len(aligned.tokens)) == key)
        return in_class(name_of_token(token), class_number)

    def describe_bucket(key: int, class_number: int) -> str:
        return in_class(f"values of {name_of_slot(int(key) >> VALUE_BITS)}", class_number)

    def describe_slot(slot: int, class_number: int) -> str:
        return in_class(name_of_slot(slot), class_number)

    rows, verdicts = difference(*aligned.rows)
    if (class_number := _first_marked(verdicts != 0)) is not None:
        raise NotHeld(f"its count of {in_class('rows', class_number)} does not cover theirs")
    rows_left = Moments(rows).count

    token_keys, entries = _subtract_entries(aligned.token_keys, aligned.token_entries, describe_token)
    bucket_keys = coarsen_keys(aligned.bucket_keys, aligned.shifts[slots_of(aligned.bucket_keys)])
    bucket_keys, bucket_entries = _subtract_entries(bucket_keys, aligned.bucket_entries, describe_bucket)
    moments = _subtract_moments(aligned, rows_left, describe_slot)

    if (entry := _first_marked(rows_left[entries.classes] == 0)) is not None:
        raise NotHeld(f"no row would be left to hold {describe_token(token_keys[entry], entries.classes[entry])}")
    if not rows_left.any():
        raise InputError(
            "These are all the rows that the model was trained on. Delete it instead. Nothing was changed."
        )
    histograms = Histograms(bucket_keys, bucket_entries, aligned.shifts)
    return aligned.build_totals(rows, moments, token_keys, entries, histograms)


def check_labels_held(totals: Totals) -> None:
    """Refuse multi-label totals in which a label has a token or bucket more often than class 0, which has every row."""
    token_of_entry = np.repeat(np.arange(len(totals.entries_per_token)), totals.entries_per_token)
    bucket_of_entry = np.unique(totals.histograms.keys, return_inverse=True)[1]
    for cell_of_entry, entries in ((token_of_entry, totals.entries), (bucket_of_entry, totals.histograms.entries)):
        in_all_rows = np.bincount(cell_of_entry, np.where(entries.classes == 0, entries.counts, 0))
        if totals.labels[0] or (entries.counts > in_all_rows[cell_of_entry]).any():
            raise NotHeld("it has them with other labels")


def renumber_features(totals: Totals, features: np.ndarray, slots: np.ndarray) -> Totals:
    """Renumber feature f as features[f], and slot s as slots[s]."""
    if (features == np.arange(len(features))).all():
        return totals
    histograms = totals.histograms
    old_slots = np.argsort(slots)
    key_changes = (slots - np.arange(len(slots))).astype(np.uint64) << np.uint64(VALUE_BITS)  # modulo 2**64
    unsorted = replace(
        totals,
        moments=totals.moments[:, old_slots],
        tokens=TokenList.packed(totals.tokens.data, totals.tokens.sizes, features[totals.tokens.features]),
        histograms=Histograms(
            histograms.keys + key_changes[slots_of(histograms.keys)], histograms.entries, histograms.shifts[old_slots]
        ),
    )
    return add_totals([unsorted])  # adding sorts the tokens and buckets again


def relabel_entries(
    entries_per_token: np.ndarray, entries: Entries, class_of: np.ndarray, firsts: np.ndarray | None = None
) -> tuple[np.ndarray, Entries]:
    """Count class c as class_of[c], or drop it if that is -1. Return the new `entries_per_token` and entries.

    The tokens' entries lie end to end, unless `firsts` gives the position of each token's first entry.
    """
    entries_per_token = entries_per_token.astype(np.int64, copy=False)
    if firsts is None:
        firsts = offsets_of(entries_per_token)
    entries_per_token, classes, counts, sums = regroup(
        firsts, entries_per_token, entries.classes, entries.counts, entries.packed_sums, class_of.astype(np.int32)
    )
    return entries_per_token, Entries(classes, counts, sums)


def pool_classes(labels: Sequence[str | None]) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the distinct labels in order, and the position of each of `labels` among them, or -1 for None."""
    names = tuple(sorted({label for label in labels if label is not None}))
    number_of = {label: number for number, label in enumerate(names)}
    return names, np.array([-1 if label is None else number_of[label] for label in labels])


def pool_totals(totals: Totals, labels: Sequence[str | None]) -> Totals:
    """Count class c under labels[c], or drop it if that is None. Classes that share a label must be adjacent."""
    names, class_of = pool_classes(labels)
    order = np.argsort(class_of, kind="stable")
    old_classes_by_label = np.split(order, np.searchsorted(class_of[order], np.arange(len(names))))[1:]
    entries_per_token, entries = relabel_entries(totals.entries_per_token, totals.entries, class_of)

    keys = totals.histograms.keys
    bucket_starts = run_starts(keys)
    entries_per_bucket, bucket_entries = relabel_entries(
        np.diff(bucket_starts, append=len(keys)), totals.histograms.entries, class_of
    )
    return Totals(
        labels=names,
        rows=Moments(np.concatenate([total(totals.rows.cells[classes, None]) for classes in old_classes_by_label])),
        moments=Moments(np.stack([total(totals.moments.cells[classes]) for classes in old_classes_by_label])),
        tokens=totals.tokens if entries_per_token.all() else totals.tokens.where(entries_per_token > 0),
        entries_per_token=entries_per_token[entries_per_token > 0],
        entries=entries,
        histograms=Histograms(
            np.repeat(keys[bucket_starts], entries_per_bucket), bucket_entries, totals.histograms.shifts
        ),
    )
