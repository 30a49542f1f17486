"""Models in and out of a pipeline: from files, to files, and as a side input."""

import os
import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote, unquote

import apache_beam as beam
from apache_beam.transforms.trigger import DefaultTrigger
from apache_beam.transforms.window import GlobalWindow, GlobalWindows
from apache_beam.typehints import Tuple
from apache_beam.utils.shared import Shared

from beam_nb.beam.buffering import as_text
from beam_nb.beam.coder import hold, scope_of
from beam_nb.beam.on_dask import complete_dask_runner
from beam_nb.errors import InputError, printable
from beam_nb.model.file import load, save
from beam_nb.model.model import Model
from beam_nb.read import storage

Path = str | os.PathLike[str]
_KEY = "{key}"


def _key_as_name(key: Any) -> str:
    """A key is the user's text, and must not name another folder."""
    return quote(str(as_text(key)), safe="").replace(".", "%2E")


def _keyed_paths(pattern: str) -> list[tuple[str, str]]:
    """Return the key and the path of each file that a pattern with {key} matches."""
    before, _, after = pattern.partition(_KEY)
    name = re.compile(f"{re.escape(before)}([^/]*){re.escape(after).replace(re.escape(_KEY), '[^/]*')}")
    matches = (name.fullmatch(entry.path) for entry in storage.store_of(pattern).entries(before))
    if not (found := [(unquote(match[1]), match[0]) for match in matches if match and not match[1].startswith(".")]):
        raise InputError(f"{printable(pattern)}: no model file matches.")
    return found


class ReadModel(beam.PTransform):
    """Gives a PCollection of the one model in a file. A worker opens it, so it is no part of the job graph.

    Args:
        path: A path on any Beam file system. With `{key}` or one `*` in it, the result has a (key, model) pair for each
            file that matches, and the key is the text that stands there.
        opener: The function that reads the file.
    """

    _yaml_requires_inputs = False

    def __init__(self, path: Path, opener: Callable[[str], Any] = load) -> None:
        super().__init__()
        self._path = storage.absolute(path := os.fspath(path))
        if path.count("*") == 1 and _KEY not in path and not os.path.exists(path):
            self._path = _KEY.join(self._path.rsplit("*", 1))
        self._opener = opener

    def expand(self, start: Any) -> beam.PCollection:
        complete_dask_runner(start.pipeline)
        opener, scope = self._opener, scope_of(start.pipeline)
        paths = start | beam.Create([self._path])
        if _KEY not in self._path:
            return paths | "Load" >> beam.Map(lambda path: hold(opener(path), scope)).with_output_types(Model)
        read = beam.MapTuple(lambda key, path: (key, hold(opener(path), scope)))
        return paths | "List" >> beam.FlatMap(_keyed_paths) | "Load" >> read.with_output_types(Tuple[str, Model])


def _window_name(window: Any) -> str:
    if isinstance(window, GlobalWindow):
        return "global"
    return window.end.to_utc_datetime().strftime("%Y%m%dT%H%M%S.%f").removesuffix(".000000")


def _save(element: Any, path: str, durable: bool, window: Any = beam.DoFn.WindowParam) -> str:
    keyed = isinstance(element, tuple)
    if keyed != (_KEY in path):
        raise InputError("WriteModel's path must have {key} if the models have keys, and only then.")
    path = path.replace("{window}", _window_name(window))
    if keyed:
        path = path.replace(_KEY, _key_as_name(element[0]))
    model = element[1] if keyed else element
    if isinstance(model, Model):
        save(model, path, durable)
    else:
        model.save(path, durable)
    return path


def fires_once(windowing: Any) -> bool:
    return isinstance(windowing.triggerfn, DefaultTrigger) and windowing.allowed_lateness == 0


def _refuse_twins(path: str, models: int) -> None:
    if models > 1:
        raise InputError(f"{models} models were written to {printable(path)}. Keys such as 7 and '7' are one key.")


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
        paths = models | "Save" >> beam.Map(_save, self._path, self._durable).with_output_types(str)
        if _KEY in self._path and fires_once(models.windowing):
            paths | beam.combiners.Count.PerElement() | "Check the keys" >> beam.MapTuple(_refuse_twins)
        return paths


def as_models(model: beam.PCollection | Path | None, pipeline: beam.Pipeline, label: str = "ReadModel") -> Any:
    """Return a PCollection of models, given one or the path of a file."""
    return model if model is None or isinstance(model, beam.PCollection) else pipeline | label >> ReadModel(model)


def _for_scoring(element: Any, scope: str | None) -> Any:
    if isinstance(element, tuple):
        return element[0], _for_scoring(element[1], scope)
    return hold(element.without_sample(), scope) if isinstance(element, Model) and element.sample else element


def as_side_input(models: beam.PCollection | None, name: str = "Model") -> Any:
    """Only the worker that trains or reads a model sees its sample."""
    if models is None:
        return None
    step = beam.Map(_for_scoring, scope_of(models.pipeline)).with_output_types(models.element_type or Any)
    return beam.pvalue.AsIter(models | f"{name} without its sample" >> step)


def no_model_for(key: Any) -> str:
    return f"there is no model for the key {key!r}. fallback= names one for such rows."


class ModelsByKey(dict[str | None, Any]):
    """The latest model of each key, as text. A model without a key is under None."""

    fallback: Any = None

    def for_key(self, key: Any) -> Any:
        """Return a key's own model, or else the fallback, or else None."""
        return self.get(as_text(key), self.fallback)

    def only(self, window: Any) -> Any:
        """Return the one model that has no key."""
        if None not in self:
            hint = " The models have keys, so give key=." if self else ""
            raise InputError(f"There is no model for the rows of {window}.{hint}")
        return self[None]


class ModelPicker:
    """Takes the models out of their side inputs, once in each process where they cannot change.

    A cluster has no cache of side inputs by default, and would decode the model for each batch.
    """

    def __init__(self, models: beam.PCollection, fallback: beam.PCollection | None = None) -> None:
        windowings = [own.windowing for own in (models, fallback) if own is not None]
        self._fires_once = all(map(fires_once, windowings))
        self._is_global = all(isinstance(windowing.windowfn, GlobalWindows) for windowing in windowings)
        self._shared = Shared()

    def _latest(self, elements: Iterable[Any]) -> ModelsByKey:
        models = ModelsByKey()
        for element in elements:
            pair: tuple[Any, Any] = element if isinstance(element, tuple) else (None, element)
            key, model = as_text(pair[0]), pair[1]
            earlier = models.setdefault(key, model)
            if earlier is not model and self._fires_once and earlier.token != model.token:
                raise InputError("The side input holds two models for the same rows. Give one, or one for each key.")
            if earlier is not model and model.created_at >= earlier.created_at:  # the trigger has fired again
                models[key] = model
        return models

    def models(self, elements: Iterable[Any], fallback: Iterable[Any] | None, window: Any) -> ModelsByKey:
        def read() -> ModelsByKey:
            models = self._latest(elements)
            models.fallback = None if fallback is None else self._latest(fallback).only(window)
            return models

        return self._shared.acquire(read, None if self._is_global else str(window)) if self._fires_once else read()
