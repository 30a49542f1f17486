"""Naive Bayes on Apache Beam. Names are imported when first used, so that `load` never imports Beam."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from beam_nb.errors import InputError as InputError
    from beam_nb.errors import InputWarning as InputWarning
    from beam_nb.estimator import NaiveBayesClassifier as NaiveBayesClassifier
    from beam_nb.model.file import load as load
    from beam_nb.model.model import Model as Model
    from beam_nb.stats.statistics import Statistics as Statistics
    from beam_nb.transforms.classify import Classify as Classify
    from beam_nb.transforms.combine import NaiveBayesCombineFn as NaiveBayesCombineFn
    from beam_nb.transforms.drift import Drift as Drift
    from beam_nb.transforms.evaluate import Evaluate as Evaluate
    from beam_nb.transforms.handler import NaiveBayesHandler as NaiveBayesHandler
    from beam_nb.transforms.model_io import ReadModel as ReadModel
    from beam_nb.transforms.model_io import WriteModel as WriteModel
    from beam_nb.transforms.read_rows import ReadRows as ReadRows
    from beam_nb.transforms.train import Train as Train

__version__ = "0.2.0"

_HOMES = {
    "Train": "transforms.train",
    "Classify": "transforms.classify",
    "Evaluate": "transforms.evaluate",
    "Drift": "transforms.drift",
    "ReadRows": "transforms.read_rows",
    "ReadModel": "transforms.model_io",
    "WriteModel": "transforms.model_io",
    "NaiveBayesCombineFn": "transforms.combine",
    "Statistics": "stats.statistics",
    "NaiveBayesHandler": "transforms.handler",
    "load": "model.file",
    "Model": "model.model",
    "NaiveBayesClassifier": "estimator",
    "InputError": "errors",
    "InputWarning": "errors",
}

if not TYPE_CHECKING:  # a type checker would take every misspelt name for one of these
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'beam_nb' has no attribute {name!r}")
        return getattr(importlib.import_module(f"beam_nb.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
