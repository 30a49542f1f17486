"""Scores each row under every candidate, by the models that have not seen the row's fold.

A fitted model is compiled whole. A plain model's score is a sum, so it is compiled in pieces that add up to the whole:
the numbers and categories, and for each text or vector the frequent tokens and the batch's rare tokens (see
`token_subsets`). Intercepts are added last, so that candidates which differ only in the prior share everything else.
"""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from beam_nb.families import family_named
from beam_nb.learn._heap import release_free_memory
from beam_nb.learn.plain.compiling import uses_prior
from beam_nb.passes.cv.candidates import Candidate
from beam_nb.passes.cv.models import FoldCompiler
from beam_nb.passes.cv.plan import CvPlan, FoldSums
from beam_nb.passes.cv.text_variants import Variant, variants_of
from beam_nb.passes.cv.token_subsets import CvVocabulary, FoldTokenCounts, SplitBag, min_entries_to_cache
from beam_nb.read.features.batch import Bag, Batch, TokenMap, compact_ids
from beam_nb.score.index import SharedTokens, TokenIndex
from beam_nb.score.model import AdditiveModel
from beam_nb.score.scoring import RULED_OUT, Scorer, take_alpha_limit
from beam_nb.score.term import BatchRows
from beam_nb.score.tokens import TokenTerm

_ABSENT_CLASS_WEIGHT = 1e-300  # keeps the log prior finite for a class that a fold's training rows lack

# The finite part of some scores and, if alpha is 0, the vanishing part. Each has shape (n_rows, n_classes).
ScoreParts = list[np.ndarray]


def _scorers_of(model: AdditiveModel, index: TokenIndex) -> list[Scorer]:
    """Return a scorer, without the intercept, for each of the ScoreParts. Scorers hold far less memory than a model."""
    no_intercept = np.zeros(len(model.labels))
    parts = [model.terms] if model.alpha else [model.terms, model.vanishing]
    return [Scorer(no_intercept, terms, index) for terms in parts]


def _add_to(total: ScoreParts, summands: ScoreParts) -> None:
    for part, summand in zip(total, summands, strict=True):
        part += summand


def _one_column(batch: Batch, bag: Bag, known: np.ndarray, rows: np.ndarray) -> BatchRows:
    """Present a bag to a scorer as the only token column of the batch."""
    return BatchRows(replace(batch, bags=[bag], texts={}), known, rows)


class _TextSetting(NamedTuple):
    """All that the term of a text or vector column depends on. Candidates that agree in it share that term."""

    variant: Variant
    family: str
    alpha: float


class _TextScorer:
    """Scores one variant of a plain text or vector column for one fold, under several settings."""

    def __init__(
        self, compiler: FoldCompiler, counts: FoldTokenCounts, candidates: Mapping[_TextSetting, Candidate]
    ) -> None:
        self._compiler = compiler
        self._counts = counts
        self._candidates = candidates
        frequent, self._frequent_known = counts.subset(counts.vocabulary.frequent_ids)
        self._frequent_scorers = {}
        self._constants = {}  # for the families in which absent tokens count too
        for setting, candidate in candidates.items():
            model = compiler.compile(candidate, only=frequent)
            self._frequent_scorers[setting] = _scorers_of(model, model.index)
            if family_named(setting.family).presence_only:
                self._constants[setting] = self._score_of_empty_row(candidate)

    def _score_of_empty_row(self, candidate: Candidate) -> ScoreParts:
        """Return the column's constant, which depends on the whole vocabulary."""
        model = self._compiler.compile(candidate, only=self._counts.whole())
        constants = [term.scores()[1] for term in (*model.terms, *model.vanishing) if isinstance(term, TokenTerm)]
        return [constant for constant in constants if constant is not None]

    def scores(self, batch: Batch, bag: SplitBag, rows: np.ndarray) -> dict[_TextSetting, ScoreParts]:
        frequent_rows = _one_column(batch, bag.frequent, self._frequent_known, rows)
        scores = {
            setting: [scorer.scores(frequent_rows) for scorer in scorers]
            for setting, scorers in self._frequent_scorers.items()
        }
        for setting, constant in self._constants.items():
            _add_to(scores[setting], constant)
        if len(bag.rare.ids):
            for setting, rare_scores in self._rare_scores(batch, bag.rare.take(rows)):
                _add_to(scores[setting], rare_scores)
        return scores

    def _rare_scores(self, batch: Batch, bag: Bag) -> Iterator[tuple[_TextSetting, ScoreParts]]:
        """Compile models of just the tokens in the bag, and score all its rows."""
        ids, positions = compact_ids(bag.ids, len(self._counts.vocabulary))
        if not len(ids):
            return
        rare, known = self._counts.subset(ids)
        rows = _one_column(batch, bag._replace(ids=positions), known, np.arange(len(bag.offsets) - 1, dtype=np.int32))
        for setting, candidate in self._candidates.items():
            model = self._compiler.compile(candidate, only=rare)
            yield setting, [scorer.scores(rows) for scorer in _scorers_of(model, model.index)]


class _CompiledFold(NamedTuple):
    """The scorers of one fold, for all candidates."""

    classes: np.ndarray  # the classes that its training rows have, as positions among all classes
    intercepts: np.ndarray  # (n_candidates, n_classes)
    token_index: TokenIndex  # of the tokens that `scorers` know
    scorers: list[list[Scorer]]  # by likelihood: of a fitted model, or of a plain model's numbers and categories
    text_scorers: dict[Variant, _TextScorer]


class CompiledFolds:
    """The scorers of all the tested folds. It is read-only once built, so threads share it."""

    def __init__(self, plan: CvPlan, sums: FoldSums, threads: int) -> None:
        self.plan = plan
        self.totals = plan.shared_totals(sums.totals)
        self.text_settings = [self._text_settings_of(candidate) for candidate in plan.likelihoods]
        # For each variant, its distinct settings, each with a candidate that has that setting.
        self._candidates: dict[Variant, dict[_TextSetting, Candidate]] = {}
        for candidate, settings in zip(plan.likelihoods, self.text_settings, strict=True):
            for setting in settings:
                self._candidates.setdefault(setting.variant, {}).setdefault(setting, candidate)
        self._counts = {variant: variant.counts(sums.totals) for variant in self._candidates}
        self.vocabularies = self._build_vocabularies()
        self._shared_tokens = SharedTokens()  # The folds know mostly the same tokens, which are stored once.
        with ThreadPoolExecutor(threads) as pool:
            self.folds = list(pool.map(partial(self._compile_fold, sums), self.totals.tested_folds))

    @property
    def variants(self) -> list[Variant]:
        return list(self._candidates)

    def _text_settings_of(self, candidate: Candidate) -> list[_TextSetting]:
        if candidate.fitted:
            return []
        features = self.plan.schemas[candidate].features
        return [
            _TextSetting(variant, features[variant.feature].column.family, candidate.settings.alpha)
            for variant in variants_of(self.plan.schema, self.plan.wide_schema, candidate)
        ]

    def _build_vocabularies(self) -> dict[int, CvVocabulary]:
        """Return the vocabularies by wide feature. The binary and the full counts of a text share one."""
        vocabularies = {}
        for variant, counts in self._counts.items():
            if variant.wide_feature not in vocabularies:
                is_vector = not self.plan.schema.features[variant.feature].column.words
                vocabularies[variant.wide_feature] = CvVocabulary(counts, self.totals.fold_of_joint_class, is_vector)
        vocabulary_of_each_table = []
        for variant, settings in self._candidates.items():
            n_tables = sum(1 if setting.alpha else 2 for setting in settings)
            vocabulary_of_each_table += [vocabularies[variant.wide_feature]] * n_tables
        min_entries = min_entries_to_cache(vocabulary_of_each_table, len(self.totals.folds), len(self.totals.labels))
        for vocabulary in vocabularies.values():
            vocabulary.choose_frequent(min_entries)
        return vocabularies

    def _compile_fold(self, sums: FoldSums, fold: str) -> _CompiledFold:
        release_free_memory()  # Fitting or compiling the last fold may have freed hundreds of megabytes.
        compiler = FoldCompiler(self.plan, sums, self.totals, fold, token_kinds=("category",))
        classes = np.flatnonzero([label not in compiler.absent_labels for label in self.totals.labels])
        intercepts = self._log_priors(compiler)
        index = None
        scorers = []
        for (candidate, sharing), texts in zip(self.plan.likelihoods.items(), self.text_settings, strict=True):
            model = compiler.compile(candidate)
            if index is None:  # All of a fold's models know the same tokens.
                index = TokenIndex(self.plan.wide_schema, model.index.tokens.values(), self._shared_tokens).built()
            scorers.append(_scorers_of(model, index))
            if candidate.fitted:
                intercepts[sharing[0], classes] = model.intercept
            elif not uses_prior([term.form for term in model.terms] + [text.family for text in texts]):
                intercepts[sharing] = 0
        assert index is not None
        text_scorers = {variant: self._text_scorer(compiler, fold, variant) for variant in self.variants}
        return _CompiledFold(classes, intercepts, index, scorers, text_scorers)

    def _log_priors(self, compiler: FoldCompiler) -> np.ndarray:
        """Return each candidate's log prior in one fold, with shape (n_candidates, n_classes)."""
        labels = self.totals.labels
        weight_of = dict(zip(compiler.totals.labels, compiler.totals.rows.weight.tolist(), strict=True))
        class_weights = np.array([weight_of.get(label, _ABSENT_CLASS_WEIGHT) for label in labels])
        return np.array([candidate.settings.log_prior(labels, class_weights) for candidate in self.plan.candidates])

    def _text_scorer(self, compiler: FoldCompiler, fold: str, variant: Variant) -> _TextScorer:
        counts = FoldTokenCounts(
            variant,
            self.plan.schema.features[variant.feature].column,
            self._counts[variant],
            self.vocabularies[variant.wide_feature],
            self.totals.training_classes(fold),
            compiler.totals.rows.weight,
            self.plan.candidates[0].settings.min_count,
        )
        return _TextScorer(compiler, counts, self._candidates[variant])


class OutOfFoldSession:
    """Scores batches by CompiledFolds, and caches the translation of their token ids. Only one thread may use it."""

    def __init__(self, compiled: CompiledFolds) -> None:
        self._compiled = compiled
        self._model_ids = [TokenMap(fold.token_index.find) for fold in compiled.folds]
        self._text_ids = {
            feature: TokenMap(vocabulary.tokens.find) for feature, vocabulary in compiled.vocabularies.items()
        }

    def split_texts(self, batch: Batch) -> dict[Variant, SplitBag]:
        """Return the batch's frequent and rare tokens for each variant of a plain text or vector."""
        bags = {feature: batch.bags[position] for position, feature in batch.many_tokens.items()}
        split_bags = {}
        for variant in self._compiled.variants:
            feature = variant.wide_feature
            if variant.repeats_feature is not None and feature in batch.texts:
                bag = batch.texts[feature][1]  # The token sequence still has the repeats that the binary bag lacks.
            elif feature in bags:
                bag = bags[feature]
            else:  # No row of the batch has this column.
                bag = Bag.even(np.zeros(0, np.int32), batch.frame.rows)
            ids = self._text_ids[feature].of(batch.vocabulary).take(bag.ids)
            split_bags[variant] = self._compiled.vocabularies[feature].split(bag._replace(ids=ids))
        return split_bags

    def log_likelihoods(
        self, batch: Batch, texts: Mapping[Variant, SplitBag], rows: np.ndarray, rows_per_fold: np.ndarray
    ) -> np.ndarray:
        """Score rows that are sorted by fold, without intercepts, into shape (n_likelihoods, n_rows, n_classes)."""
        n_classes = len(self._compiled.totals.labels)
        out = np.full((len(self._compiled.plan.likelihoods), len(rows), n_classes), RULED_OUT)
        ends = np.cumsum(rows_per_fold)
        for number in np.flatnonzero(rows_per_fold).tolist():
            in_fold = slice(ends[number] - rows_per_fold[number], ends[number])
            classes = self._compiled.folds[number].classes
            columns = classes if len(classes) < n_classes else slice(None)  # A slice is faster.
            for likelihood, scores in enumerate(self._score_fold(number, batch, texts, rows[in_fold])):
                out[likelihood][in_fold, columns] = scores
        return out

    def _score_fold(
        self, number: int, batch: Batch, texts: Mapping[Variant, SplitBag], rows: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Yield the scores of one fold's rows under each likelihood."""
        fold = self._compiled.folds[number]
        known = self._model_ids[number].of(batch.vocabulary) if fold.token_index.tokens else np.zeros(0, np.int32)
        text_scores: dict[_TextSetting, ScoreParts] = {}
        for variant, text_scorer in fold.text_scorers.items():
            text_scores |= text_scorer.scores(batch, texts[variant], rows)
        for scorers, text_settings in zip(fold.scorers, self._compiled.text_settings, strict=True):
            parts = [scorer.scores(BatchRows(batch, known, rows)) for scorer in scorers]
            for setting in text_settings:
                _add_to(parts, text_scores[setting])
            yield parts[0] if len(parts) == 1 else take_alpha_limit(*parts)[0]
