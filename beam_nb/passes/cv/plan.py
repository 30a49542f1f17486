"""What the passes of one cross-validation share: the plan, and the sums of the first pass."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from beam_nb.counts.totals import Totals
from beam_nb.judge.goals import Goal
from beam_nb.learn.fit import Fit
from beam_nb.lifecycle.history import History
from beam_nb.passes.cv.candidates import Candidate
from beam_nb.passes.cv.fold_totals import FoldTotals
from beam_nb.passes.cv.text_variants import drop_texts_and_vectors, select_variants, variants_of, widen
from beam_nb.passes.protocol import Handover
from beam_nb.schema import Schema


@dataclass(frozen=True)
class CvPlan:
    """What to cross-validate, and what to make of it."""

    schema: Schema  # without the extra columns of `wide_schema`
    candidates: Sequence[Candidate]  # all fitted if the schema is, and otherwise all plain
    saves_model: bool  # whether the winner is written to a file
    detail: bool = False  # whether to gather the curves and mistakes of a report
    in_order: bool = False  # whether the folds are periods, each of which is trained on the earlier ones
    goal: Goal | None = None  # a recall or precision that the winner's threshold must reach
    winner: int | None = None  # a position in `candidates`, if an earlier pass has chosen one

    @property
    def needs_final_model(self) -> bool:
        """Whether the winner must be trained on all rows. A report describes that model too."""
        return self.saves_model or self.detail

    @property
    def calibrates(self) -> bool:
        """Whether to fit a temperature. With a goal, that would invalidate the threshold found on the folds."""
        return self.saves_model and not self.schema.fitted and not self.goal

    @cached_property
    def wide_schema(self) -> Schema:
        """The schema by which the rows are counted and scored. See `text_variants`."""
        return widen(self.schema, self.candidates)

    @cached_property
    def schemas(self) -> dict[Candidate, Schema]:
        """The schema of each candidate's model."""
        return {candidate: candidate.configure(self.schema) for candidate in self.candidates}

    @cached_property
    def likelihoods(self) -> dict[Candidate, list[int]]:
        """Candidates that differ only in the prior have the same likelihood, which needs to be scored only once.

        This maps the first candidate with each likelihood to the positions of all candidates that share it.
        """
        positions: dict[Candidate, list[int]] = defaultdict(list)
        for position, candidate in enumerate(self.candidates):
            positions[replace(candidate, settings=replace(candidate.settings, prior="uniform"))].append(position)
        return {self.candidates[sharing[0]]: sharing for sharing in positions.values()}

    def totals_for(self, candidate: Candidate, wide_totals: Totals) -> Totals:
        """Return the totals that counting with the candidate's schema would have given."""
        return select_variants(self.schema, wide_totals, variants_of(self.schema, self.wide_schema, candidate))

    def shared_totals(self, wide_totals: Totals) -> FoldTotals:
        """Return the totals that all candidates share. Those of plain models lack the texts and vectors."""
        if self.schema.fitted:
            return FoldTotals(wide_totals, self.in_order)
        return FoldTotals(drop_texts_and_vectors(self.schema, wide_totals), self.in_order)


@dataclass(eq=False)
class FoldSums(Handover):
    """What the counting pass hands to the later passes."""

    totals: Totals  # in the wide schema, with joint labels
    # The fits by held-out fold, with None for all rows. Each list has the fit without trees, and then any with trees.
    fits: dict[str | None, list[Fit]]
    rows: dict[str, int]  # how many were read, used and left out
    history: History
    models: Any = field(default=None, repr=False)  # a cache, in which each process builds its CompiledFolds once

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cache, which cannot be pickled. Dask may send these sums on after a worker has filled it."""
        return vars(self) | {"models": None}
