"""Naive Bayes on Apache Beam.

Where to start reading:

    beam/combine.py   NaiveBayesCombineFn, which adds up each class's (count, sum vector)
    beam/train.py     Train, pipeline 1: parse, CombinePerKey, and the model as a side output
    beam/classify.py  Classify, pipeline 2: classify rows with the model as a side input
    model/model.py    Model, the trained classifier as programs use it

docs/architecture.md describes every folder. The public names are imported on first use, so that `load` never imports
Beam.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from beam_nb.beam.classify import Classify as Classify
    from beam_nb.beam.combine import NaiveBayesCombineFn as NaiveBayesCombineFn
    from beam_nb.beam.drift import Drift as Drift
    from beam_nb.beam.evaluate import Evaluate as Evaluate
    from beam_nb.beam.handler import NaiveBayesHandler as NaiveBayesHandler
    from beam_nb.beam.model_io import ReadModel as ReadModel
    from beam_nb.beam.model_io import WriteModel as WriteModel
    from beam_nb.beam.read_rows import ReadRows as ReadRows
    from beam_nb.beam.train import Train as Train
    from beam_nb.counts.statistics import Statistics as Statistics
    from beam_nb.errors import InputError as InputError
    from beam_nb.errors import InputWarning as InputWarning
    from beam_nb.estimator import NaiveBayesClassifier as NaiveBayesClassifier
    from beam_nb.model.file import load as load
    from beam_nb.model.model import Model as Model
    from beam_nb.model.training import train as train

__version__ = "0.4.0.dev0"

# The module of each public name, in the order of the API reference.
_MODULE_OF_NAME = {
    "Train": "beam.train",
    "Classify": "beam.classify",
    "Evaluate": "beam.evaluate",
    "Drift": "beam.drift",
    "ReadRows": "beam.read_rows",
    "ReadModel": "beam.model_io",
    "WriteModel": "beam.model_io",
    "NaiveBayesCombineFn": "beam.combine",
    "Statistics": "counts.statistics",
    "NaiveBayesHandler": "beam.handler",
    "train": "model.training",
    "load": "model.file",
    "Model": "model.model",
    "NaiveBayesClassifier": "estimator",
    "InputError": "errors",
    "InputWarning": "errors",
}

if not TYPE_CHECKING:  # A type checker that saw __getattr__ would accept every misspelt name.
    __all__ = list(_MODULE_OF_NAME)

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF_NAME:
            raise AttributeError(f"module 'beam_nb' has no attribute {name!r}")
        module = importlib.import_module(f"beam_nb.{_MODULE_OF_NAME[name]}")
        return getattr(module, name)

    def __dir__() -> list[str]:
        return __all__
