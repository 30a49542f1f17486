"""The format of the model file: one zip of a JSON manifest and NumPy arrays. It holds no pickle."""

import io
import json
import os
import zipfile
import zlib
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from beam_nb import limits
from beam_nb.counts.entries import Entries
from beam_nb.counts.histograms import Histograms
from beam_nb.counts.kernels._moments import FIELDS
from beam_nb.counts.moments import Moments
from beam_nb.counts.totals import Totals
from beam_nb.errors import InputError, printable
from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.learners import read_fit
from beam_nb.learn.settings import Settings
from beam_nb.lifecycle import sample_arrays
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.lifecycle.history import History
from beam_nb.lifecycle.record import Record
from beam_nb.lifecycle.state import AnyModel, ModelState
from beam_nb.read import storage
from beam_nb.read.features.token_list import TokenList
from beam_nb.read.files.identity import FileRecord
from beam_nb.schema import Schema

FORMAT_VERSION = 4
_MANIFEST = "manifest.json"
_FIT = "fit/"
_SAMPLE = "sample/"
_DAMAGE = (zipfile.BadZipFile, zlib.error, LookupError, ValueError, TypeError, EOFError, RuntimeError, OSError)
_ENTRY_NAMES = {"classes": "classes", "counts": "counts", "packed_sums": "sums", "slack": "slack"}


def write(model: ModelState, file: BinaryIO) -> None:
    totals = model.totals
    manifest = {
        "format": "beam-nb",
        "version": FORMAT_VERSION,
        "labels": totals.labels,
        "rows": model.rows,
        "batches": sorted(model.history.batches),
        "requests": {salt: sorted(hashes) for salt, hashes in model.history.requests.items()},
        "settings": model.settings.to_json(),
        "schema": model.schema.to_json(),
        "made": vars(model.record),
    }
    arrays = {
        "files": np.array(model.history.files, np.uint64).reshape(-1, len(FileRecord._fields)),
        "rows": totals.rows.cells,
        "moments": totals.moments.cells,
        "term_bytes": totals.tokens.data,
        "term_sizes": totals.tokens.sizes,
        "term_features": totals.tokens.features,
        "term_entries": totals.entries_per_token,
        "bucket_keys": totals.histograms.keys,
        "bucket_shifts": totals.histograms.shifts,
    }
    for prefix, entries in (("entry", totals.entries), ("bucket", totals.histograms.entries)):
        arrays |= {f"{prefix}_{_ENTRY_NAMES[field]}": array for field, array in entries.arrays.items()}
    if model.fit:
        arrays |= {f"{_FIT}{name}": array for name, array in model.fit.arrays().items()}
    if model.sample:
        arrays |= {
            f"{_SAMPLE}{name}": array for name, array in sample_arrays.write_sample(model.sample, totals.labels).items()
        }
    manifest["members"] = list(arrays)
    with zipfile.ZipFile(file, "w") as archive:  # members carry no date, so equal models are equal files
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, indent=1))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                array = np.ascontiguousarray(array)  # NumPy's write_array would copy it
                np.lib.format.write_array_header_1_0(member, np.lib.format.header_data_from_array_1_0(array))
                member.write(array.reshape(-1).view(np.uint8).data)


def _are_sound(entries: Entries, size: int, classes: int) -> bool:
    return (
        all(array.shape == (size,) for array in entries.arrays.values())
        and entries.classes.dtype.kind == entries.counts.dtype.kind == "u"
        and (entries.sums.dtype.kind == "u" or entries.sums.dtype == np.float64)
        and entries.classes.max(initial=0) < classes
    )


def _check_totals(totals: Totals, schema: Schema) -> None:
    """The kernels trust these sizes and ranges, so a damaged file must not get past here."""
    tokens = totals.tokens
    classes = len(totals.labels)
    histograms = totals.histograms
    unsigned_arrays = (
        tokens.data,
        tokens.sizes,
        tokens.features,
        totals.entries_per_token,
        histograms.keys,
        histograms.shifts,
    )
    if not (
        all(array.dtype.kind == "u" and array.ndim == 1 for array in unsigned_arrays)
        and tokens.data.itemsize == 1
        and totals.rows.cells.shape == (classes, FIELDS)
        and totals.moments.cells.shape == (classes, len(schema.numbers), FIELDS)
        and totals.rows.cells.dtype == totals.moments.cells.dtype == np.float64
        and classes > 0
        and (totals.rows.weight > 0).all()
        and len(tokens) == len(tokens.features) == len(totals.entries_per_token)
        and tokens.sizes.max(initial=0) <= len(tokens.data) == tokens.sizes.sum()
        and tokens.features.max(initial=0) < len(schema.features)
        and totals.entries_per_token.max(initial=0) <= classes
        and _are_sound(totals.entries, int(totals.entries_per_token.sum()), classes)
        and _are_sound(histograms.entries, len(histograms.keys), classes)
        and len(histograms.shifts) == len(schema.numbers)
    ):
        raise ValueError("its arrays do not fit together")


def _history_of_format_1(batches: dict[str, str], totals: Totals) -> History:
    """Format 1 knew each input by a digest of its sums. If rows were forgotten, those could reveal them, and go."""
    return History.of_batch(totals) if "forgotten" in batches.values() else History(batches=frozenset(batches))


def _settings_of_format_2(settings: Settings, schema: Schema) -> Settings:
    """In format 2, a threshold on one label stopped rows from falling back on any label. Keep that meaning."""
    decision = settings.decision
    if not (schema.several_labels and decision.threshold_label):
        return settings
    others = [(label, 1 / (1 + cost)) for label, cost in decision.costs if label != decision.threshold_label]
    return replace(settings, decision=replace(decision, thresholds=(*decision.thresholds, *others, (None, 0.5))))


class _Members:
    """The arrays of an archive whose names start with `prefix`. Reading one takes it off the list of `unread` ones."""

    def __init__(self, archive: zipfile.ZipFile, unread: list[str], prefix: str = "") -> None:
        self._archive = archive
        self._unread = unread
        self._prefix = prefix
        self._names = {name.removeprefix(prefix) for name in unread if name.startswith(prefix)}

    def __bool__(self) -> bool:
        return bool(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> np.ndarray:
        self._unread.remove(self._prefix + name)
        with self._archive.open(f"{self._prefix}{name}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)


def _read_entries(arrays: _Members, prefix: str) -> Entries:
    names = {field: f"{prefix}_{name}" for field, name in _ENTRY_NAMES.items()}
    return Entries(**{field: arrays[name] for field, name in names.items() if name in arrays})


def _read_totals(arrays: _Members, labels: list[str]) -> Totals:
    return Totals(
        tuple(labels),
        Moments(arrays["rows"]),
        Moments(arrays["moments"]),
        TokenList(arrays["term_bytes"], arrays["term_sizes"], arrays["term_features"]),
        arrays["term_entries"],
        _read_entries(arrays, "entry"),
        Histograms(arrays["bucket_keys"], _read_entries(arrays, "bucket"), arrays["bucket_shifts"]),
    )


def _read_history(arrays: _Members, manifest: dict[str, Any], totals: Totals) -> History:
    if manifest["version"] == 1:
        return _history_of_format_1(manifest["batches"], totals)
    files = tuple(FileRecord(*fields) for fields in arrays["files"].tolist())  # formats 2 and 3 have no anchors
    requests = {salt: frozenset(hashes) for salt, hashes in manifest["requests"].items()}
    return History(files, frozenset(manifest["batches"]), requests)


def _read(archive: zipfile.ZipFile, model_class: type[AnyModel]) -> AnyModel:
    if sum(member.file_size for member in archive.infolist()) > 1.1 * limits.MAX_MODEL_BYTES:
        raise InputError(f"it is larger than the limit of {limits.MAX_MODEL_BYTES >> 30} GB.")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["version"] > FORMAT_VERSION:
        raise InputError(f"its format is version {manifest['version']}, from a later beam-nb. Upgrade to open it.")
    unread = [name.removesuffix(".npy") for name in archive.namelist() if name != _MANIFEST]
    if sorted(unread) != sorted(manifest.get("members", unread)):
        raise ValueError("it has other members than its manifest lists")

    arrays = _Members(archive, unread)
    schema = Schema.from_json(manifest["schema"])
    totals = _read_totals(arrays, manifest["labels"])
    _check_totals(totals, schema)
    counts = CountedRows(schema, totals, manifest["rows"], _read_history(arrays, manifest, totals))
    settings = Settings.from_json(manifest["settings"])
    if manifest["version"] == 2:
        settings = _settings_of_format_2(settings, schema)

    fit = tables = None
    if schema.fitted:
        fit_arrays = _Members(archive, unread, _FIT)
        if not fit_arrays:
            raise ValueError("it has lost its weights")
        tables = CountTables(schema, totals, settings.min_count)
        fit = read_fit(fit_arrays, tables)
    record = Record(**manifest.get("made", {}))
    if kept_sample := _Members(archive, unread, _SAMPLE):
        counts.sample = sample_arrays.read_sample(kept_sample, counts)
        if manifest["version"] == 3 and schema.group:
            counts.sample = sample_arrays.sample_of_format_3(counts.sample, was_changed=record.changes > 0)
    if unread:
        raise ValueError(f"it has the unknown member {unread[0]}")
    model = model_class(counts, settings, fit, tables)
    model.record = record
    return model


def read(file: BinaryIO, name: str, model_class: type[AnyModel]) -> AnyModel:
    """Read a model from an open file, which errors call `name`."""
    try:
        with zipfile.ZipFile(file) as archive:
            return _read(archive, model_class)
    except InputError as error:
        raise InputError(f"{printable(name)}: {error}") from error
    except _DAMAGE as error:
        raise InputError(
            f"{printable(name)} is not a beam-nb model, or is damaged: {printable(str(error))}."
        ) from error


def save(model: ModelState, path: str | os.PathLike[str], durable: bool = True) -> None:
    with storage.owner_only(bool(model.sample)), storage.replacing(os.fspath(path), durable) as file:
        write(model, file)


def to_bytes(model: ModelState) -> bytes:
    write(model, file := io.BytesIO())
    return file.getvalue()
