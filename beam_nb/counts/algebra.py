"""Adds, subtracts and rearranges the totals of whole models."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from beam_nb.counts.buckets import coarsened
from beam_nb.counts.entries import Entries
from beam_nb.counts.histograms import Histograms, slots_of
from beam_nb.counts.kernels._buckets import VALUE_BITS
from beam_nb.counts.kernels._moments import FIELDS, IMPRECISE, NOT_HELD, difference, total
from beam_nb.counts.kernels._regroup import regroup
from beam_nb.counts.moments import Moments
from beam_nb.counts.totals import Totals
from beam_nb.errors import InputError, quoted
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import offsets_of
from beam_nb.read.features.token_list import TokenList, narrowed

_PRECISION = 1e-9


class NotHeld(InputError):
    def __init__(self, what: str) -> None:
        super().__init__(f"The model was not trained on all of these rows: {what}. Nothing was changed.")


def _imprecise(what: str) -> InputError:
    return InputError(
        f"These rows so outweigh the rest in {what} that taking them out would leave mostly rounding error. "
        "Nothing was changed. Retrain without them."
    )


def _spread(moments: Moments, places: np.ndarray, classes: int) -> np.ndarray:
    cells = np.zeros((classes, *moments.cells.shape[1:]))
    cells[places] = moments.cells
    return cells.reshape(-1, FIELDS)


class _Aligned:
    """Several totals, over the union of their labels and of their tokens."""

    def __init__(self, parts: Sequence[Totals]) -> None:
        self.labels = tuple(sorted({label for part in parts for label in part.labels}))
        number_of, vocabulary = {label: n for n, label in enumerate(self.labels)}, Vocabulary()
        places = [np.array([number_of[label] for label in part.labels]) for part in parts]
        ids = [vocabulary.add(part.tokens) for part in parts]
        self.tokens, _, ranks = vocabulary.sorted()
        self.slots = parts[0].moments.cells.shape[1]
        self.token_keys = np.concatenate(
            [
                np.repeat(ranks[own].astype(np.int32), part.entries_per_token)
                for own, part in zip(ids, parts, strict=True)
            ]
        )
        self.bucket_keys = np.concatenate([part.histograms.keys for part in parts])
        self.shifts = np.max([part.histograms.shifts for part in parts], axis=0)
        placed = list(zip(parts, places, strict=True))
        self.entries = [part.entries.with_classes(own[part.entries.classes]) for part, own in placed]
        self.buckets = [p.histograms.entries.with_classes(own[p.histograms.entries.classes]) for p, own in placed]
        self.rows = [_spread(part.rows, own, len(self.labels)) for part, own in placed]
        self.moments = [_spread(part.moments, own, len(self.labels)) for part, own in placed]

    def totals(
        self, rows: np.ndarray, moments: np.ndarray, keys: np.ndarray, entries: Entries, histograms: Histograms
    ) -> Totals:
        """Drop the classes and tokens that have no count."""
        kept, entries_per_token = Moments(rows).count > 0, np.bincount(keys, minlength=len(self.tokens))
        renumbered = np.cumsum(kept) - 1
        return Totals(
            tuple(label for label, keep in zip(self.labels, kept, strict=True) if keep),
            Moments(rows[kept]),
            Moments(moments.reshape(len(kept), self.slots, FIELDS)[kept]),
            self.tokens.where(entries_per_token > 0),
            narrowed(entries_per_token[entries_per_token > 0]),
            entries.with_classes(renumbered[entries.classes]).narrow(),
            replace(histograms, entries=histograms.entries.with_classes(renumbered[histograms.entries.classes])),
        ).narrow()


def added(parts: Sequence[Totals]) -> Totals:
    both = _Aligned(parts)
    histograms = Histograms.of(both.bucket_keys, Entries.joined(both.buckets), both.shifts)
    keys, entries = Entries.joined(both.entries).added(both.token_keys)
    return both.totals(total(both.rows), total(both.moments), keys, entries, histograms)


def _blurred(entries: Entries) -> Entries:
    """Drop the low bits of every fractional sum, whose rounding errors would tell what was taken out and where.

    As with the moments, there are two precisions, and only the coarse one leaves a bound on its error.
    """
    if entries.slack is None:
        return entries
    coarse = entries.slack > 2.0**-44 * entries.sums
    fractions, exponents = np.frexp(entries.sums)
    bits = np.where(coarse, 34, 42)
    sums = np.ldexp(np.rint(np.ldexp(fractions, bits)), exponents - bits)
    return replace(entries, packed_sums=sums, slack=np.where(coarse, 2.0**-35 * sums, 0))


def _remaining(
    keys: np.ndarray, parts: list[Entries], describe: Callable[[int, int], str]
) -> tuple[np.ndarray, Entries]:
    """Subtract the second part's entries from the first's. The count alone decides which are gone."""
    signed = Entries.joined(parts, [1, -1])
    if fractional := any(part.sums.dtype.kind == "f" for part in parts):
        sums = np.abs(signed.sums)
        signed = replace(
            signed,
            slack=(0 if signed.slack is None else signed.slack) + 2.0**-52 * np.sqrt(np.abs(signed.counts)) * sums,
        )
    magnitudes = replace(signed, packed_sums=np.abs(signed.sums), slack=None).added(keys)[1].sums if fractional else 0
    keys, left = signed.added(keys)
    slack = np.zeros(len(left)) if left.slack is None else left.slack
    gone = left.counts == 0
    noise = 8 * slack + 1e-8 * magnitudes  # the fine roundings of earlier subtractions are in no slack
    for at in np.flatnonzero((left.counts < 0) | (left.sums < -noise) | (gone & (left.sums > noise)))[:1]:
        raise NotHeld(f"its count of {describe(keys[at], left.classes[at])} does not cover theirs")
    for at in np.flatnonzero(~gone & (slack > _PRECISION * left.sums))[:1]:
        raise _imprecise(describe(keys[at], left.classes[at]))
    return keys[~gone], _blurred(left[~gone])


def subtracted(
    whole: Totals, part: Totals, name_of_slot: Callable[[int], str], name_of_token: Callable[[TokenList], str]
) -> Totals:
    both = _Aligned([whole, part])

    def in_class(what: str, number: int) -> str:
        return f"{what} in class {quoted(both.labels[number])}" if both.labels[number] else what

    def token(key: int, number: int) -> str:
        return in_class(name_of_token(both.tokens.where(np.arange(len(both.tokens)) == key)), number)

    def bucket(key: int, number: int) -> str:
        return in_class(f"values of {name_of_slot(int(key) >> VALUE_BITS)}", number)

    rows, verdicts = difference(*both.rows)
    for number in np.flatnonzero(verdicts)[:1]:
        raise NotHeld(f"its count of {in_class('rows', number)} does not cover theirs")
    keys, entries = _remaining(both.token_keys, both.entries, token)
    bucket_keys, buckets = _remaining(
        coarsened(both.bucket_keys, both.shifts[slots_of(both.bucket_keys)]), both.buckets, bucket
    )
    moments, verdicts = difference(*both.moments)
    verdicts[Moments(moments).count > np.repeat(Moments(rows).count, both.slots)] = NOT_HELD
    for verdict in (NOT_HELD, IMPRECISE):
        for at in np.flatnonzero(verdicts == verdict)[:1]:
            what = in_class(name_of_slot(at % both.slots), at // both.slots)
            raise NotHeld(f"its sums of {what} cannot hold theirs") if verdict == NOT_HELD else _imprecise(what)
    for at in np.flatnonzero(Moments(rows).count[entries.classes] == 0)[:1]:
        raise NotHeld(f"no row would be left to hold {token(keys[at], entries.classes[at])}")
    if not Moments(rows).count.any():
        raise InputError(
            "These are all the rows that the model was trained on. Delete it instead. Nothing was changed."
        )
    return both.totals(rows, moments, keys, entries, Histograms(bucket_keys, buckets, both.shifts))


def check_labels_held(totals: Totals) -> None:
    """Where class 0 counts every row, refuse totals in which a label has a value more often than all rows have."""
    keys, entries = totals.histograms.keys, totals.histograms.entries
    for cells, counted in (
        (np.repeat(np.arange(len(totals.entries_per_token)), totals.entries_per_token), totals.entries),
        (np.unique(keys, return_inverse=True)[1], entries),
    ):
        in_all_rows = np.bincount(cells, np.where(counted.classes == 0, counted.counts, 0))
        if totals.labels[0] or (counted.counts > in_all_rows[cells]).any():
            raise NotHeld("it has them with other labels")


def rearranged(totals: Totals, features: np.ndarray, slots: np.ndarray) -> Totals:
    """Renumber feature f as features[f], and slot s as slots[s]."""
    if (features == np.arange(len(features))).all():
        return totals
    histograms, old_slots = totals.histograms, np.argsort(slots)
    moves = (slots - np.arange(len(slots))).astype(np.uint64) << np.uint64(VALUE_BITS)
    moved = replace(
        totals,
        moments=totals.moments[:, old_slots],
        tokens=TokenList.packed(totals.tokens.data, totals.tokens.sizes, features[totals.tokens.features]),
        histograms=Histograms(
            histograms.keys + moves[slots_of(histograms.keys)], histograms.entries, histograms.shifts[old_slots]
        ),
    )
    return added([moved])  # which sorts it again


def regrouped(
    entries_per_token: np.ndarray, entries: Entries, class_of: np.ndarray, firsts: np.ndarray | None = None
) -> tuple[np.ndarray, Entries]:
    """Count class c as class_of[c], or leave it out for -1. Return each token's new number of entries, and those.

    The tokens' entries lie end to end, unless `firsts` says where each token's start.
    """
    entries_per_token = entries_per_token.astype(np.int64, copy=False)
    firsts = offsets_of(entries_per_token) if firsts is None else firsts
    entries_per_token, classes, counts, sums = regroup(
        firsts, entries_per_token, entries.classes, entries.counts, entries.packed_sums, class_of.astype(np.int32)
    )
    return entries_per_token, Entries(classes, counts, sums)


def pooled_classes(labels: Sequence[str | None]) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the distinct labels, and the place of each among those, or -1 for None."""
    names = tuple(sorted({label for label in labels if label is not None}))
    number_of = {label: number for number, label in enumerate(names)}
    return names, np.array([-1 if label is None else number_of[label] for label in labels])


def pooled(totals: Totals, labels: Sequence[str | None]) -> Totals:
    """Count class n as labels[n], or leave it out for None. The classes of one label must be neighbours."""
    names, class_of = pooled_classes(labels)
    order = np.argsort(class_of, kind="stable")
    members = np.split(order, np.searchsorted(class_of[order], np.arange(len(names))))[1:]
    entries_per_token, entries = regrouped(totals.entries_per_token, totals.entries, class_of)
    keys = totals.histograms.keys
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))[: len(keys)]
    in_bucket, buckets = regrouped(np.diff(starts, append=len(keys)), totals.histograms.entries, class_of)
    return Totals(
        names,
        Moments(np.concatenate([total(totals.rows.cells[own, None]) for own in members])),
        Moments(np.stack([total(totals.moments.cells[own]) for own in members])),
        totals.tokens if entries_per_token.all() else totals.tokens.where(entries_per_token > 0),
        entries_per_token[entries_per_token > 0],
        entries,
        Histograms(np.repeat(keys[starts], in_bucket), buckets, totals.histograms.shifts),
    )
