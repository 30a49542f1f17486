"""The pass that gathers every row's contributions by column, for `Model.contributions`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_nb.lifecycle.state import ModelState
from beam_nb.passes.evaluate import prepare_model
from beam_nb.passes.protocol import Result
from beam_nb.read.features.batch import Batch
from beam_nb.read.files.audit import Ledger, Receipt
from beam_nb.read.files.scan import Consumer, UsedBatch
from beam_nb.schema import Column, Schema
from beam_nb.score.by_column import ColumnSplitter

_MAX_TEXT_CHARACTERS = 40  # A plot labels a bar with its cell, and has no room for a whole text.


@dataclass(frozen=True, eq=False)
class ColumnContributions:
    """What each column adds to each row's score. `shap.Explanation(**vars(contributions))` can be plotted."""

    values: np.ndarray  # (n_rows, n_columns) for two classes, and otherwise (n_rows, n_columns, n_classes)
    base_values: np.ndarray  # (n_rows,) or (n_rows, n_classes): the score before any column is seen
    data: np.ndarray  # (n_rows, n_columns), of objects: the rows' cells
    feature_names: list[str]


class _Part(NamedTuple):
    block: tuple[int, int]  # the key of the block that held its rows
    values: np.ndarray
    data: np.ndarray


class _Parts(list[_Part]):
    @classmethod
    def total(cls, lists: Sequence["_Parts"]) -> "_Parts":
        return cls(part for parts in lists for part in parts)


def _cells_of(batch: Batch, positions: np.ndarray, columns: Sequence[Column], schema: Schema) -> np.ndarray:
    """Return the rows' numbers as the model read them, and their other cells as text. A vector's cell is empty."""
    cells = np.full((len(positions), len(columns)), "", object)
    slot_of_name = {schema.features[feature].name: slot for slot, feature in enumerate(schema.numbers)}
    numbers = batch.numbers.table(positions)
    for index, column in enumerate(columns):
        location = batch.frame.find(column.name)
        if column.name in slot_of_name:
            cells[:, index] = numbers[:, slot_of_name[column.name]]
        elif location and not (column.width or column.pairs):
            source, source_index = location
            texts = source.arrow(source_index).take(positions)
            if pa.types.is_nested(texts.type):
                continue
            texts = pc.utf8_slice_codeunits(texts.cast(pa.string()), 0, _MAX_TEXT_CHARACTERS)
            cells[:, index] = texts.fill_null("").to_numpy(zero_copy_only=False)
    return cells


class _Gatherer:
    def __init__(self, schema: Schema, model: ModelState) -> None:
        self._schema = schema
        self._model = model.additive
        self._splitter = ColumnSplitter(model.additive)
        self._parts = _Parts()

    def consumer(self) -> Consumer:
        session = self._model.session()

        def consume(batches: Iterator[UsedBatch], receipt: Receipt) -> None:
            for batch, used, _ in batches:
                positions = np.flatnonzero(used).astype(np.int32)
                values = self._splitter.split(session.rows(batch, positions))
                data = _cells_of(batch, positions, self._splitter.columns, self._schema)
                self._parts.append(_Part(receipt.key, values, data))

        return consume

    def sums(self) -> Iterable[tuple[str, Any]]:
        return [("parts", self._parts)]


@dataclass(frozen=True)
class ContributionsPass:
    """Gives ColumnContributions in place of a model. It runs in one process, where sums are merged in their order."""

    purpose: str = "predict"

    def start(self, schema: Schema, model: ModelState, threads: int) -> _Gatherer:
        prepare_model(model, schema)
        return _Gatherer(schema, model)

    def finish(self, sums: Mapping[str, Any], ledger: Ledger, schema: Schema, model: ModelState) -> Result:
        splitter = ColumnSplitter(model.additive)
        n_columns = len(splitter.columns)
        parts = sorted(sums.get("parts", ()), key=lambda part: part.block)
        values = np.concatenate([np.zeros((0, n_columns, len(splitter.base_values))), *(part.values for part in parts)])
        data = np.concatenate([np.zeros((0, n_columns), object), *(part.data for part in parts)])
        base_values = np.tile(splitter.base_values, (len(values), 1))
        if splitter.is_binary:
            values = values[:, :, 0]
            base_values = base_values[:, 0]
        return Result({}, ColumnContributions(values, base_values, data, [column.name for column in splitter.columns]))
