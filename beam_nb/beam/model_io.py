"""Moves models into and out of a pipeline: from files, to files, and as a side input."""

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

from beam_nb.beam.buffering import key_text
from beam_nb.beam.coder import pass_by_reference, scope_of
from beam_nb.beam.on_dask import replace_beams_dask_runner
from beam_nb.errors import InputError, printable
from beam_nb.model.file import load, save
from beam_nb.model.model import Model
from beam_nb.model.types import FilePath
from beam_nb.read import storage

_KEY_PLACEHOLDER = "{key}"


def fires_once(windowing: Any) -> bool:
    """Tell whether each window gives exactly one result: it has the default trigger, and takes no late rows."""
    return isinstance(windowing.triggerfn, DefaultTrigger) and windowing.allowed_lateness == 0


# Reading models.


class ReadModel(beam.PTransform):
    """Gives a PCollection of the one model in a file. A worker opens the file, so it is no part of the job graph.

    Args:
        path: A path on any Beam file system. With `{key}` or one `*` in it, the result has a (key, model) pair for each
            file that matches, and the key is the text that stands there.
        opener: The function that reads the file.
    """

    _yaml_requires_inputs = False

    def __init__(self, path: FilePath, opener: Callable[[str], Any] = load) -> None:
        super().__init__()
        path = os.fspath(path)
        self._path = storage.absolute(path)
        if path.count("*") == 1 and _KEY_PLACEHOLDER not in path and not os.path.exists(path):
            self._path = _KEY_PLACEHOLDER.join(self._path.rsplit("*", 1))
        self._opener = opener

    def expand(self, start: Any) -> beam.PCollection:
        replace_beams_dask_runner(start.pipeline)
        opener = self._opener  # A local, so that the lambdas below do not pickle the whole transform.
        scope = scope_of(start.pipeline)
        paths = start | beam.Create([self._path])
        if _KEY_PLACEHOLDER not in self._path:
            load_model = beam.Map(lambda path: pass_by_reference(opener(path), scope))
            return paths | "Load" >> load_model.with_output_types(Model)
        keyed_paths = paths | "List" >> beam.FlatMap(_list_keyed_paths)
        load_keyed_model = beam.MapTuple(lambda key, path: (key, pass_by_reference(opener(path), scope)))
        return keyed_paths | "Load" >> load_keyed_model.with_output_types(Tuple[str, Model])


def _list_keyed_paths(pattern: str) -> list[tuple[str, str]]:
    """Return the key and the path of each file that a pattern with {key} matches, except for hidden files."""
    prefix, _, suffix = pattern.partition(_KEY_PLACEHOLDER)
    suffix_regex = re.escape(suffix).replace(re.escape(_KEY_PLACEHOLDER), "[^/]*")
    path_regex = re.compile(f"{re.escape(prefix)}([^/]*){suffix_regex}")
    keyed_paths = []
    for entry in storage.store_of(pattern).entries(prefix):
        match = path_regex.fullmatch(entry.path)
        if match and not match[1].startswith("."):
            keyed_paths.append((unquote(match[1]), entry.path))
    if not keyed_paths:
        raise InputError(f"{printable(pattern)}: no model file matches.")
    return keyed_paths


def as_models(model: beam.PCollection | FilePath | None, pipeline: beam.Pipeline, label: str = "ReadModel") -> Any:
    """Return a PCollection of models, given either such a PCollection or the path of a file. None stays None."""
    if model is None or isinstance(model, beam.PCollection):
        return model
    return pipeline | label >> ReadModel(model)


# Writing models.


class WriteModel(beam.PTransform):
    """Writes each model to a file, whole or not at all, and gives the path.

    Args:
        path: `{window}` in it stands for the end of the model's window, and `{key}` for the key of a (key, model)
            pair. Without `{window}`, a later model replaces the earlier one.
        durable: Whether to wait until the file is on the disk.
    """

    def __init__(self, path: FilePath, durable: bool = True) -> None:
        super().__init__()
        self._path = storage.absolute(os.fspath(path))
        self._durable = durable

    def expand(self, models: beam.PCollection) -> beam.PCollection:
        replace_beams_dask_runner(models.pipeline)
        paths = models | "Save" >> beam.Map(_save, self._path, self._durable).with_output_types(str)
        if _KEY_PLACEHOLDER in self._path and fires_once(models.windowing):
            paths | beam.combiners.Count.PerElement() | "Check the keys" >> beam.MapTuple(_refuse_shared_path)
        return paths


def _save(element: Any, pattern: str, durable: bool, window: Any = beam.DoFn.WindowParam) -> str:
    """Write a model or a (key, model) pair, and return the path."""
    has_key = isinstance(element, tuple)
    if has_key != (_KEY_PLACEHOLDER in pattern):
        raise InputError("WriteModel's path must have {key} if the models have keys, and only then.")
    path = pattern.replace("{window}", _window_name(window))
    model = element
    if has_key:
        path = path.replace(_KEY_PLACEHOLDER, _escape_key(element[0]))
        model = element[1]
    if isinstance(model, Model):
        save(model, path, durable)
    else:  # The sums that one pass of a command hands to the next.
        model.save(path, durable)
    return path


def _window_name(window: Any) -> str:
    if isinstance(window, GlobalWindow):
        return "global"
    return window.end.to_utc_datetime().strftime("%Y%m%dT%H%M%S.%f").removesuffix(".000000")


def _escape_key(key: Any) -> str:
    """Percent-encode a key for a file name. A key comes from the data, and must not name another folder."""
    return quote(str(key_text(key)), safe="").replace(".", "%2E")


def _refuse_shared_path(path: str, n_models: int) -> None:
    if n_models > 1:
        raise InputError(f"{n_models} models were written to {printable(path)}. Keys such as 7 and '7' are one key.")


# Models as a side input.


def as_side_input(models: beam.PCollection | None, name: str = "Model") -> Any:
    """Return models as a side input, without their samples. Only the worker that trains or reads one sees those."""
    if models is None:
        return None
    drop_sample = beam.Map(_drop_sample, scope_of(models.pipeline)).with_output_types(models.element_type or Any)
    return beam.pvalue.AsIter(models | f"{name} without its sample" >> drop_sample)


def _drop_sample(element: Any, scope: str | None) -> Any:
    if isinstance(element, tuple):  # A (key, model) pair.
        return element[0], _drop_sample(element[1], scope)
    if isinstance(element, Model) and element.sample:
        return pass_by_reference(element.without_sample(), scope)
    return element


def no_model_message(key: Any) -> str:
    return f"there is no model for the key {key!r}. fallback= names one for such rows."


class ModelsByKey(dict[str | None, Any]):
    """The latest model of each key, by the key's text. A model without a key is under None."""

    fallback: Any = None

    def for_key(self, key: Any) -> Any:
        """Return a key's own model, or else the fallback, or else None."""
        return self.get(key_text(key), self.fallback)

    def unkeyed(self, window: Any) -> Any:
        """Return the model that has no key. `window` is named in the error if there is none."""
        if None not in self:
            hint = " The models have keys, so give key=." if self else ""
            raise InputError(f"There is no model for the rows of {window}.{hint}")
        return self[None]


class ModelPicker:
    """Takes the models out of their side inputs, and caches them in each process unless a trigger can replace them.

    By default a cluster has no cache of side inputs, and would decode the model again for each batch.
    """

    def __init__(self, models: beam.PCollection, fallback: beam.PCollection | None = None) -> None:
        windowings = [collection.windowing for collection in (models, fallback) if collection is not None]
        self._fires_once = all(map(fires_once, windowings))
        self._is_global = all(isinstance(windowing.windowfn, GlobalWindows) for windowing in windowings)
        self._cache = Shared()

    def pick(self, models: Iterable[Any], fallback: Iterable[Any] | None, window: Any) -> ModelsByKey:
        """Return the models for the rows of a window, given the values of the side inputs."""

        def read_side_inputs() -> ModelsByKey:
            models_by_key = self._latest(models)
            if fallback is not None:
                models_by_key.fallback = self._latest(fallback).unkeyed(window)
            return models_by_key

        if not self._fires_once:
            return read_side_inputs()
        cache_tag = None if self._is_global else str(window)
        return self._cache.acquire(read_side_inputs, cache_tag)

    def _latest(self, elements: Iterable[Any]) -> ModelsByKey:
        """Keep the newest model of each key. A key has several if its trigger has fired several times."""
        models = ModelsByKey()
        for element in elements:
            pair: tuple[Any, Any] = element if isinstance(element, tuple) else (None, element)
            key = key_text(pair[0])
            model = pair[1]
            earlier = models.setdefault(key, model)
            if earlier is model:
                continue
            if self._fires_once and earlier.token != model.token:
                raise InputError("The side input holds two models for the same rows. Give one, or one for each key.")
            if model.created_at >= earlier.created_at:
                models[key] = model
        return models
