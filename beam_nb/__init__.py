"""Naive Bayes on Apache Beam. Names are imported when first used, so that `load` never imports Beam."""

import importlib
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "load": "model.file",
    "Model": "model.model",
    "NaiveBayesClassifier": "estimator",
    "InputError": "errors",
    "Statistics": "stats.statistics",
    "NaiveBayesCombineFn": "transforms.combine",
    "ReadModel": "transforms.model_io",
    "WriteModel": "transforms.model_io",
    "ReadRows": "transforms.read_rows",
    "Train": "transforms.train",
    "Classify": "transforms.classify",
    "Evaluate": "transforms.evaluate",
    "NaiveBayesHandler": "transforms.handler",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'beam_nb' has no attribute {name!r}")
    return getattr(importlib.import_module(f"beam_nb.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
