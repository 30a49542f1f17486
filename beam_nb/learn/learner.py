"""The protocol of a learner: it fits on the sample, and proposes scores for the validation rows to the blend.

What it has fitted is a Part; see fit.py. tests/learn/toy_learner.py is a whole example.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from beam_nb.learn._heap import release_free_memory
from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.encoded_sample import EncodedSample
from beam_nb.learn.fit import BasePart, Fit, Part
from beam_nb.learn.sample.sample import Sample
from beam_nb.learn.solver.losses import Loss

# A larger validation set gives a steadier blend, but the learners that it judges see fewer rows.
_VALIDATION_SHARE = 1 / 4
_LARGE_VALIDATION_SHARE = 1 / 7  # of a sample of more than _MANY_ROWS
_MANY_ROWS = 20_000
_MAX_ROWS_TO_CROSS_VALIDATE = 2000
_N_FOLDS = 5
_LARGE_SAMPLE_BYTES = 16 << 20  # Each stage of work on a larger sample frees hundreds of megabytes.


class TrainingData:
    """What every learner is given."""

    def __init__(self, tables: CountTables, sample: Sample) -> None:
        self.tables = tables
        self._whole_sample = sample
        self.release_free_memory()
        self.sample = EncodedSample(tables, sample.usual_part(tables.schema))
        self.word_pairs, self.texts = self.sample.count_texts({}, self.sample.unit)
        self.release_free_memory()

    def release_free_memory(self) -> None:
        """Hand back to the system what the last stage has freed, so that the next does not add to the peak."""
        if self._whole_sample.nbytes > _LARGE_SAMPLE_BYTES:
            release_free_memory()

    @cached_property
    def large_sample(self) -> EncodedSample:
        """The larger sample that `--boost` draws, which includes the rows of `sample`."""
        is_larger = len(self._whole_sample.hashes) > self.sample.n_rows
        return EncodedSample(self.tables, self._whole_sample) if is_larger else self.sample

    def is_validation(self, sample: EncodedSample) -> np.ndarray:
        """Mark the rows of either sample that are held out for the blend. Groups are held out whole."""
        share = _VALIDATION_SHARE if self.sample.n_rows <= _MANY_ROWS else _LARGE_VALIDATION_SHARE
        return sample.uniform_hash < share

    @cached_property
    def folds(self) -> np.ndarray | None:
        """Each row's fold, if the sample is so small that a quick learner should score every row out of fold.

        The rows are dealt class by class, or else group by group.
        """
        sample = self.sample
        if sample.n_rows > _MAX_ROWS_TO_CROSS_VALIDATE:
            return None
        if sample.is_grouped:
            return sample.groups % _N_FOLDS
        folds = np.empty(sample.n_rows, int)
        folds[np.argsort(sample.labels, kind="stable")] = sample.all_rows % _N_FOLDS
        return folds


class StoredArrays(Protocol):
    """Some arrays of a model file, by name. Each can be read once."""

    def __contains__(self, name: object, /) -> bool: ...

    def __getitem__(self, name: str, /) -> np.ndarray: ...


class BlendPrior(NamedTuple):
    """How the blend is regularised. Where several proposals are blended, the last one's prior is used."""

    base_factor: float  # towards which the factor of the base learner is shrunk
    factor_penalty: float  # the ridge penalty on each factor
    offset_penalty: float  # the ridge penalty on the change to each class's offset
    earlier_share: float = 1.0  # of their usual factors, towards which the earlier proposals are shrunk


class Proposal(NamedTuple):
    """A learner's scores for validation rows that it was not fitted on, and the way to add it to a fit."""

    rows: np.ndarray  # sorted positions in TrainingData.sample: its validation rows, the first of them, or all rows
    scores: np.ndarray  # (len(rows), n_classes), in log odds, without a prior
    usual_factor: float  # towards which its factor in the blend is shrunk
    prior: BlendPrior
    add_to: Callable[[Fit, float], Fit]  # adds its parameters, times the factor that the blend has found
    unblended_factor: float = 0.0  # its factor if there are no rows to fit a blend on


class Learner(ABC):
    """A learner whose scores are blended with the base learner's."""

    needs_boost = False  # it runs only under --boost
    has_own_columns = False  # it learns from columns that the base learner leaves alone, so it runs on few rows too

    @abstractmethod
    def applies_to(self, tables: CountTables) -> bool:
        """Tell whether the model has columns that it can learn from."""

    @abstractmethod
    def propose(self, data: TrainingData) -> Proposal | None:
        """Fit on the sample, or return None if nothing could be learnt. It may run beside other learners."""

    @abstractmethod
    def read(self, arrays: StoredArrays, tables: CountTables) -> Part | None:
        """Return its part of a stored model, if there is one. Raise ValueError if the arrays do not suit the counts."""


class ValidationSet(NamedTuple):
    """The examples on which the blend is fitted, in the layout of the solver."""

    loss: Loss
    true_mix_loss: Loss  # with the rows weighted to the mix of classes in all the training rows
    rows: np.ndarray  # (n_examples,), each example's position in TrainingData.sample
    classes: np.ndarray  # (n_outputs, n_examples), the class of each score
    base_scores: np.ndarray  # (n_outputs, n_examples), the base learner's, without the prior


class BaseProposal(Protocol):
    """What the base learner has fitted."""

    @property
    def part(self) -> BasePart:
        """The parameters as they are without a blend."""

    def validation_set(self, rows: np.ndarray) -> ValidationSet | None:
        """Return its examples among these rows, or None if it has none."""

    def blended(self, factor: float, offsets: np.ndarray) -> BasePart:
        """Return the parameters times a factor, with `offsets` added to the classes of the validation set's loss."""


class BaseLearner(ABC):
    """The learner that every fitted model has. Its leave-one-out scores let it fit on the validation rows too."""

    @abstractmethod
    def propose(self, data: TrainingData) -> BaseProposal: ...

    @abstractmethod
    def read(self, arrays: StoredArrays, tables: CountTables) -> BasePart:
        """Return its part of a stored model. Raise ValueError if the arrays do not suit the counts."""
