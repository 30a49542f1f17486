"""The base learner behind the protocols of learn/learner.py and learn/fit.py."""

from collections.abc import Iterable
from dataclasses import replace
from typing import final

import numpy as np

from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.fit import BasePart, Fit, Forgetting, Forgotten, Update
from beam_nb.learn.learner import BaseLearner, StoredArrays, TrainingData, ValidationSet
from beam_nb.learn.remapping import Remapping
from beam_nb.learn.settings import Settings
from beam_nb.learn.solver.losses import Coefficients
from beam_nb.learn.weights.changing import forget_parameters, merge_parameters, update_parameters, with_repeating_rows
from beam_nb.learn.weights.compiling import compiler_for
from beam_nb.learn.weights.fitting import FitResult, fit_from_scratch
from beam_nb.learn.weights.parameters import Parameters
from beam_nb.learn.weights.renumbering import renumber
from beam_nb.learn.weights.storing import read_parameters, write_parameters
from beam_nb.score.term import Term


@final
class WeightsPart(BasePart):
    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self.unit = parameters.unit

    def terms(self, tables: CountTables) -> Iterable[Term]:
        return compiler_for(tables, self.parameters).terms()

    def intercept(self, tables: CountTables, settings: Settings) -> np.ndarray:
        return compiler_for(tables, self.parameters).intercept(settings)

    def arrays(self) -> dict[str, np.ndarray]:
        return write_parameters(self.parameters)

    def remapped(self, remapping: Remapping) -> "WeightsPart":
        return WeightsPart(renumber(self.parameters, remapping))

    def updated(self, update: Update) -> "WeightsPart":
        return WeightsPart(update_parameters(self.parameters, update))

    def merged(self, other: "WeightsPart | None", share: float, tables: CountTables) -> "WeightsPart":
        assert other is not None
        return WeightsPart(merge_parameters(self.parameters, other.parameters, share, tables))

    def without_rows(self, forgetting: Forgetting) -> "Forgotten[WeightsPart]":
        parameters, note = forget_parameters(self.parameters, forgetting)
        return Forgotten(WeightsPart(parameters), note)

    def with_repeats(self, other_unit: float, share: float, alike_pairs: float, tables: CountTables) -> "WeightsPart":
        return WeightsPart(with_repeating_rows(self.parameters, other_unit, share, alike_pairs, tables))

    def fallback(self, tables: CountTables) -> "WeightsPart":
        return WeightsPart(self.parameters.cautious(tables))


def parameters_of(fit: Fit) -> Parameters:
    """Return the weights, pairs and corrections of a fit."""
    assert isinstance(fit.base, WeightsPart)
    return fit.base.parameters


class _WeightsProposal:
    def __init__(self, result: FitResult, class_sizes: np.ndarray) -> None:
        self._class_sizes = class_sizes
        self._result = result
        self.part = WeightsPart(result.parameters)

    def validation_set(self, rows: np.ndarray) -> ValidationSet | None:
        _, design, coefficients = self._result
        if design is None or coefficients is None:
            return None
        examples = np.flatnonzero(np.isin(design.rows, rows))
        if not len(examples):
            return None
        loss = design.loss.subset(examples)
        predictors = design.predictors[:, :, examples]
        zeros = Coefficients(np.zeros_like(coefficients.weights), np.zeros_like(coefficients.offsets))
        scores = loss.scores(predictors, coefficients) - loss.scores(predictors, zeros)
        classes = np.broadcast_to(design.score_classes, (len(predictors), len(design.rows)))[:, examples]
        true_mix_loss = loss.reweighted(self._class_sizes[design.classes], design.loss)
        return ValidationSet(loss, true_mix_loss, design.rows[examples], classes, scores)

    def blended(self, factor: float, offsets: np.ndarray) -> WeightsPart:
        assert self._result.design is not None
        parameters = self._result.parameters.scaled(factor)
        new_offsets = parameters.offsets.copy()
        new_offsets[self._result.design.classes] += offsets
        return WeightsPart(replace(parameters, offsets=new_offsets))


class WeightLearner(BaseLearner):
    def propose(self, data: TrainingData) -> _WeightsProposal:
        return _WeightsProposal(fit_from_scratch(data.sample, data.word_pairs, data.texts), data.tables.class_sizes)

    def read(self, arrays: StoredArrays, tables: CountTables) -> WeightsPart:
        return WeightsPart(read_parameters(arrays, tables))
