"""Models in and out of a pipeline: from files, to files, and as a side input."""

import os
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote

import apache_beam as beam
from apache_beam.transforms.trigger import DefaultTrigger
from apache_beam.transforms.window import GlobalWindow, GlobalWindows
from apache_beam.utils.shared import Shared

from beam_nb import storage
from beam_nb.errors import InputError
from beam_nb.model.file import load, save
from beam_nb.model.model import Model
from beam_nb.transforms.buffering import as_text
from beam_nb.transforms.coder import hold, scope_of
from beam_nb.transforms.on_dask import complete_dask_runner

Path = str | os.PathLike[str]


class ReadModel(beam.PTransform):
    """Gives a PCollection of the one model in a file. A worker opens it, so it is no part of the job graph.

    Args:
        path: A path on any Beam file system.
        opener: The function that reads the file.
    """

    def __init__(self, path: Path, opener: Callable[[str], Any] = load) -> None:
        super().__init__()
        self._path = storage.absolute(os.fspath(path))
        self._opener = opener

    def expand(self, start: Any) -> beam.PCollection:
        complete_dask_runner(start.pipeline)
        read = beam.Map(lambda path, opener, scope: hold(opener(path), scope), self._opener, scope_of(start.pipeline))
        return start | beam.Create([self._path]) | "Load" >> read.with_output_types(Model)


def _window_name(window: Any) -> str:
    if isinstance(window, GlobalWindow):
        return "global"
    return window.end.to_utc_datetime().strftime("%Y%m%dT%H%M%S.%f").removesuffix(".000000")


def _save(element: Any, path: str, durable: bool, window: Any = beam.DoFn.WindowParam) -> str:
    keyed = isinstance(element, tuple)
    if keyed != ("{key}" in path):
        raise InputError("WriteModel's path must have {key} if the models have keys, and only then.")
    path = path.replace("{window}", _window_name(window))
    if keyed:  # a key is the user's text, and must not name another folder
        path = path.replace("{key}", quote(str(as_text(element[0])), safe="").replace(".", "%2E"))
    model = element[1] if keyed else element
    if isinstance(model, Model):
        save(model, path, durable)
    else:
        model.save(path, durable)
    return path


class WriteModel(beam.PTransform):
    """Writes each model to a file, whole or not at all, and gives the path.

    Args:
        path: `{window}` in it stands for the end of the model's window, and `{key}` for the key of a (key, model)
            pair. Without `{window}`, a later model replaces the last.
        durable: Whether to wait until the file is on the disk.
    """

    def __init__(self, path: Path, durable: bool = True) -> None:
        super().__init__()
        self._durable = durable
        self._path = storage.absolute(os.fspath(path))

    def expand(self, models: beam.PCollection) -> beam.PCollection:
        complete_dask_runner(models.pipeline)
        return models | "Save" >> beam.Map(_save, self._path, self._durable).with_output_types(str)


def as_models(model: beam.PCollection | Path, pipeline: beam.Pipeline) -> beam.PCollection:
    """Return a PCollection of models, given one or the path of a file."""
    return model if isinstance(model, beam.PCollection) else pipeline | ReadModel(model)


class _ModelsByKey(dict[Any, Any]):
    """Beam's Shared needs an object that can be weakly referenced."""


class ModelPicker:
    """Takes the models out of a side input, once in each process where they cannot change.

    A cluster has no cache of side inputs by default, and would decode the model for each batch.
    """

    def __init__(self, models: beam.PCollection) -> None:
        windowing = models.windowing
        self._fires_once = isinstance(windowing.triggerfn, DefaultTrigger) and windowing.allowed_lateness == 0
        self._is_global = isinstance(windowing.windowfn, GlobalWindows)
        self._shared = Shared()

    def _read(self, elements: Iterable[Any]) -> _ModelsByKey:
        models = _ModelsByKey()
        for element in elements:
            pair: tuple[Any, Any] = element if isinstance(element, tuple) else (None, element)
            key, model = as_text(pair[0]), pair[1]
            earlier = models.setdefault(key, model)
            if earlier is not model and self._fires_once and earlier.token != model.token:
                raise InputError("The side input holds two models for the same rows. Give one, or one for each key.")
            if earlier is not model and model.created_at >= earlier.created_at:  # the trigger has fired again
                models[key] = model
        return models

    def by_key(self, elements: Iterable[Any], window: Any) -> dict[Any, Any]:
        """Return the latest model of each key, as text. A model without a key is under None."""
        if not self._fires_once:
            return self._read(elements)
        return self._shared.acquire(lambda: self._read(elements), None if self._is_global else str(window))

    def only(self, elements: Iterable[Any], window: Any) -> Any:
        """Return the one model that has no key."""
        models = self.by_key(elements, window)
        if None not in models:
            hint = " The models have keys, so use Classify(models, key=...)." if models else ""
            raise InputError(f"There is no model for the rows of {window}.{hint}")
        return models[None]
