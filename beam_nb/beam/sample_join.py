"""Carries the sample through a user's own pipeline, which has no run folder, in small elements.

Each bundle splits its sample into an *outline*, which says which rows it holds, and *pieces* of those rows' values
(learn/sample/outline.py). Only the outlines are combined. The merged outline then requests its rows from each piece.

    bundle ──┬─ outline ── CombinePerKey ──┬─ requests ─┐
             │                             │            ├─ join by piece ── the rows that stay ─┐
             └─ pieces ─────────────────── │ ───────────┘                                       ├─ join by key ── sample
                                           └─ totals ───────────────────────────────────────────┘

The pieces wait in a join, and not for a side input. Flink can spill a join's state to disk, but it keeps whatever
awaits a side input on the heap. A join also works for each key and window.
"""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from beam_nb.learn.sample.outline import take_apart
from beam_nb.passes.count import SAMPLE_KEY
from beam_nb.passes.protocol import SumsByName
from beam_nb.passes.running import READING

PIECES = "pieces"  # The tag of the output that takes the pieces.
_KEYED = beam.typehints.Tuple[beam.typehints.Any, beam.typehints.Any]


def detach_pieces(sums: SumsByName, key: str | None) -> list[tuple[Any, Any]]:
    """Replace the sample among one bundle's sums by its outline, and return its pieces as elements for FillSample."""
    if SAMPLE_KEY not in sums:
        return []
    block_keys = [receipt.key for receipt in sums[READING].receipts]  # The pieces' ids are derived from these.
    sums[SAMPLE_KEY], pieces = take_apart(sums[SAMPLE_KEY], block_keys)
    return [((key, piece_id), piece) for piece_id, piece in pieces.items()]


class FillSample(beam.PTransform):
    """Replaces the outline in each (key, SumsByName) element by the sample itself, whose values are in `pieces`."""

    def __init__(self, pieces: beam.PCollection) -> None:
        super().__init__()
        self._pieces = pieces
        pieces.element_type = _KEYED

    def expand(self, totals: beam.PCollection) -> beam.PCollection:
        requests = totals | "Request" >> beam.FlatMapTuple(_request_rows).with_output_types(_KEYED)
        by_piece = (requests, self._pieces) | "Join by piece" >> beam.CoGroupByKey()
        pruned_pieces = by_piece | "Prune" >> beam.FlatMapTuple(_prune).with_output_types(_KEYED)
        by_key = (totals, pruned_pieces) | "Join by key" >> beam.CoGroupByKey()
        return by_key | "Fill" >> beam.MapTuple(_fill_outline).with_output_types(totals.element_type)


def _request_rows(key: Any, totals: SumsByName) -> Iterator[tuple[Any, Any]]:
    """Yield ((key, piece id), row keys) for each piece from which the merged outline needs rows."""
    if SAMPLE_KEY in totals:
        for piece_id, row_keys in totals[SAMPLE_KEY].keys_by_piece():
            yield (key, piece_id), row_keys


def _prune(key_and_piece_id: tuple[Any, int], joined: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the requested rows of a piece.

    A piece has one request or none. Pieces of the same id are equal, so only the first is used.
    """
    key, _ = key_and_piece_id
    requests, pieces = joined
    for row_keys, piece in zip(requests, pieces, strict=False):
        yield key, piece.with_keys(row_keys)


def _fill_outline(key: Any, joined: Any) -> tuple[Any, SumsByName]:
    """Put the sample in the place of its outline. A sample that lacks rows is left out, which the pass reports."""
    [original_totals], pieces = joined
    totals = SumsByName(original_totals)  # A copy, since Beam's elements must not be changed.
    if SAMPLE_KEY in totals:
        outline = totals.pop(SAMPLE_KEY)
        if sample := outline.filled(list(pieces)):
            totals[SAMPLE_KEY] = sample
    return key, totals
