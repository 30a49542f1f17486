"""The first pass of cross-validation: sums the rows by class and fold, and fits each fold's weights."""

import pickle
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from beam_nb import limits
from beam_nb.counts.totals import Totals
from beam_nb.errors import InputError
from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.fit import Fit
from beam_nb.learn.sample.sampler import Sampler, sample_of
from beam_nb.learn.training import first_fits
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.lifecycle.history import History
from beam_nb.lifecycle.state import check_settings
from beam_nb.lifecycle.training_warnings import training_warnings
from beam_nb.passes.count import SAMPLE_KEY, ClassCounter, audited_totals
from beam_nb.passes.cv.fold_totals import FoldTotals, JointLabeller, count_rows
from beam_nb.passes.cv.plan import CvPlan, FoldSums
from beam_nb.passes.protocol import Result
from beam_nb.read.files.audit import Ledger, lost_work_error, row_counts
from beam_nb.read.files.scan import Consumer, UsedBatch
from beam_nb.schema import Schema

# The key of the sample that `train` would take, which is stratified by class alone.
_FINAL_SAMPLE_KEY = " sample of all"
# Each fit may take some hundreds of megabytes.
_MAX_CONCURRENT_FITS = 2
# The next two estimate the memory of a compiled model.
_BYTES_PER_TABLE_CELL = 16
_SCORER_BYTES_PER_FIT_BYTE = 4


class _FoldCounter:
    """Sums and samples the rows by class and fold.

    The final fitted model, of all rows, gets a separate sample. The sample by fold would give it fewer distinct rows,
    because copies of a row that lie in several folds take several of that sample's places.
    """

    def __init__(self, plan: CvPlan, schema: Schema, threads: int) -> None:
        self._schema = schema
        self._needs_final_sample = schema.fitted and plan.needs_final_model
        self._counter = ClassCounter(schema, threads)
        self._final_samplers: list[Sampler] = []

    def consumer(self) -> Consumer:
        count = self._counter.consumer()
        labeller = JointLabeller()
        final_sampler = None
        if self._needs_final_sample:
            final_sampler = Sampler(self._schema)
            self._final_samplers.append(final_sampler)

        def with_joint_labels(batches: Iterator[UsedBatch]) -> Iterator[UsedBatch]:
            for batch, used, locate in batches:
                if final_sampler:
                    final_sampler.add(batch, used)
                yield UsedBatch(labeller.relabel(batch, used), used, locate)

        return lambda batches, receipt: count(with_joint_labels(batches), receipt)

    def sums(self) -> Iterator[tuple[str, Any]]:
        yield from self._counter.sums()
        if sample := sample_of(self._final_samplers):
            yield _FINAL_SAMPLE_KEY, sample


def _check_memory(n_bytes: int) -> None:
    if n_bytes > limits.MAX_FOLD_MODELS_BYTES:
        raise InputError(
            f"The models of all the folds would take {n_bytes / 2**30:.0f} GB, and the limit is "
            f"{limits.MAX_FOLD_MODELS_BYTES >> 30} GB. Use fewer folds, or a sample of the rows. "
            "With --plain, texts and vectors need no model for each fold."
        )


@dataclass(frozen=True)
class CountFolds:
    """Gives the FoldSums, and refuses early whatever the scoring pass could not do."""

    plan: CvPlan
    min_rows: int
    purpose: str = "cv"

    def start(self, schema: Schema, model: None, threads: int) -> _FoldCounter:
        return _FoldCounter(self.plan, schema, threads)

    def finish(self, sums: Mapping[str, Any], ledger: Ledger, schema: Schema, model: None) -> Result:
        plan = self.plan
        sums_by_fold = {key: value for key, value in sums.items() if key != _FINAL_SAMPLE_KEY}
        wide_totals = audited_totals(sums_by_fold, ledger, schema, count_rows)
        totals = plan.shared_totals(wide_totals)
        if len(totals.folds) < 2 or totals.n_rows < self.min_rows:
            raise InputError(
                "Cross-validation needs two folds or more, and a row for each. Check --folds or --fold-column."
            )
        all_rows = CountedRows(plan.schema, totals.training_totals(None), {}, History())
        check_settings(all_rows, plan.candidates[0].settings)
        if plan.goal:
            plan.goal.among(totals.class_counts, schema.several_labels)  # This refuses an unknown class.
        table_bytes = self._table_bytes_per_fold(all_rows.totals) * len(totals.tested_folds)
        _check_memory(table_bytes)
        fits = self._fit_all(totals, sums, table_bytes) if schema.fitted else {}
        fold_sums = FoldSums(wide_totals, fits, row_counts(ledger.rows), History(ledger.files))
        return Result({}, fold_sums, training_warnings(all_rows))

    def _table_bytes_per_fold(self, totals: Totals) -> int:
        """Estimate the size of a fold's token tables. Each further likelihood needs its own tables of categories."""
        is_category = np.isin(totals.tokens.features, self.plan.schema.features_of("category"))
        n_category_cells = int((totals.entries_per_token[is_category] + np.int64(1)).sum())
        n_cells = len(totals.entries) + len(totals.tokens) + (len(self.plan.likelihoods) - 1) * n_category_cells
        return _BYTES_PER_TABLE_CELL * n_cells

    def _fit_all(self, totals: FoldTotals, sums: Mapping[str, Any], table_bytes: int) -> dict[str | None, list[Fit]]:
        """Fit each fold's weights, and any final model's. The first fit shows whether there is memory for the rest."""
        if self.plan.needs_final_model and _FINAL_SAMPLE_KEY not in sums:
            raise lost_work_error("the sample did not arrive")
        fit_without = partial(self._fit_without, totals, sums)
        held_out: list[str | None] = list(totals.tested_folds)
        if self.plan.needs_final_model:
            held_out.append(None)
        fits = [fit_without(held_out[0])]
        _check_memory(table_bytes + _SCORER_BYTES_PER_FIT_BYTE * len(pickle.dumps(fits[0])) * len(totals.tested_folds))
        with ThreadPoolExecutor(_MAX_CONCURRENT_FITS) as pool:
            fits += pool.map(fit_without, held_out[1:])
        return dict(zip(held_out, fits, strict=True))

    def _fit_without(self, totals: FoldTotals, sums: Mapping[str, Any], held_out: str | None) -> list[Fit]:
        schema = self.plan.schema
        if held_out is None:
            sample = sums[_FINAL_SAMPLE_KEY]
        else:
            sample = totals.training_sample(sums[SAMPLE_KEY], held_out, len(schema.features))
        tables = CountTables(schema, totals.training_totals(held_out), self.plan.candidates[0].settings.min_count)
        return first_fits(tables, sample)[0]
