"""Makes the model of a fold, for scoring the candidates and for writing predictions alike."""

from collections.abc import Sequence
from functools import cached_property

from beam_nb.learn.compiling import compile_fitted
from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.plain.compiling import Factor, compile_plain, number_factors
from beam_nb.learn.tokens import TOKEN_KINDS, CountedTokens, counted_tokens
from beam_nb.lifecycle.state import rows_have_labels
from beam_nb.passes.cv.candidates import Candidate
from beam_nb.passes.cv.fold_totals import FoldTotals
from beam_nb.passes.cv.plan import CvPlan, FoldSums
from beam_nb.score.model import AdditiveModel


class FoldCompiler:
    """Compiles the models that have not seen one fold, and caches the work that the candidates share.

    A plain model gets the number columns, and the token columns of the given `token_kinds`.
    """

    def __init__(
        self, plan: CvPlan, sums: FoldSums, totals: FoldTotals, fold: str, token_kinds: Sequence[str] = TOKEN_KINDS
    ) -> None:
        self.totals = totals.training_totals(fold)
        self.absent_labels = set(totals.labels) - set(self.totals.labels)  # the classes that its training rows lack
        self._plan = plan
        self._fits = sums.fits.get(fold, [])
        self._rows_have_labels = rows_have_labels(sums.rows)
        self._token_kinds = token_kinds
        self._number_factors: dict[tuple[str | None, str], list[Factor]] = {}

    def compile(self, candidate: Candidate, only: CountedTokens | None = None) -> AdditiveModel:
        """Return the model that `train` would make of the fold's training rows, with the candidate's settings.

        With `only`, a plain model is restricted to those tokens of one column, and has no other term.
        """
        schema = self._plan.schemas[candidate]
        settings = candidate.settings.without(self.absent_labels)
        if candidate.fitted:
            tables = CountTables(schema, self.totals, settings.min_count)
            return compile_fitted(tables, self._fits[candidate.boosted], settings, self._rows_have_labels)
        if only:
            return compile_plain(schema, self.totals, settings, [], [only])
        families = (candidate.family, settings.numbers)
        if families not in self._number_factors:
            self._number_factors[families] = number_factors(schema, self.totals, settings.numbers)
        return compile_plain(schema, self.totals, settings, self._number_factors[families], self._token_columns)

    @cached_property
    def _token_columns(self) -> list[CountedTokens]:
        min_count = self._plan.candidates[0].settings.min_count
        return list(counted_tokens(self._plan.schema, self.totals, min_count, self._token_kinds))
