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
from beam_nb.learn.fitted.arrays import arrays_of, fit_of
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

FORMAT_VERSION = 3
_MANIFEST = "manifest.json"
_FIT, _SAMPLE = "fit/", "sample/"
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
        arrays |= {f"{_FIT}{name}": array for name, array in arrays_of(model.fit).items()}
    if model.sample:
        arrays |= {
            f"{_SAMPLE}{name}": array for name, array in sample_arrays.arrays_of(model.sample, totals.labels).items()
        }
    manifest["members"] = list(arrays)
    with zipfile.ZipFile(file, "w") as archive:  # members carry no date, so equal models are equal files
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, indent=1))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                array = np.ascontiguousarray(array)  # NumPy's write_array would copy it
                np.lib.format.write_array_header_1_0(member, np.lib.format.header_data_from_array_1_0(array))
                member.write(array.reshape(-1).view(np.uint8).data)


def _fits(entries: Entries, size: int, classes: int) -> bool:
    return (
        all(array.shape == (size,) for array in entries.arrays.values())
        and entries.classes.dtype.kind == entries.counts.dtype.kind == "u"
        and (entries.sums.dtype.kind == "u" or entries.sums.dtype == np.float64)
        and entries.classes.max(initial=0) < classes
    )


def _check(totals: Totals, schema: Schema) -> None:
    """The kernels trust these sizes and ranges, so a damaged file must not get past here."""
    terms, classes, histograms = totals.tokens, len(totals.labels), totals.histograms
    whole = (terms.data, terms.sizes, terms.features, totals.entries_per_token, histograms.keys, histograms.shifts)
    if not (
        all(array.dtype.kind == "u" and array.ndim == 1 for array in whole)
        and terms.data.itemsize == 1
        and totals.rows.cells.shape == (classes, FIELDS)
        and totals.moments.cells.shape == (classes, len(schema.numbers), FIELDS)
        and totals.rows.cells.dtype == totals.moments.cells.dtype == np.float64
        and classes > 0
        and (totals.rows.weight > 0).all()
        and len(terms) == len(terms.features) == len(totals.entries_per_token)
        and terms.sizes.max(initial=0) <= len(terms.data) == terms.sizes.sum()
        and terms.features.max(initial=0) < len(schema.features)
        and totals.entries_per_token.max(initial=0) <= classes
        and _fits(totals.entries, int(totals.entries_per_token.sum()), classes)
        and _fits(histograms.entries, len(histograms.keys), classes)
        and len(histograms.shifts) == len(schema.numbers)
    ):
        raise ValueError("its arrays do not fit together")


def _history_of_format_1(batches: dict[str, str], totals: Totals) -> History:
    """Format 1 knew every input by a digest of its sums, which gives forgotten rows away. Then none is kept."""
    return History.of_batch(totals) if "forgotten" in batches.values() else History(batches=frozenset(batches))


def _settings_of_format_2(settings: Settings, schema: Schema) -> Settings:
    """In format 2, one label's threshold kept rows from falling back on any label. So give the others theirs."""
    decision = settings.decision
    if not (schema.several_labels and decision.wanted):
        return settings
    others = [(label, 1 / (1 + cost)) for label, cost in decision.costs if label != decision.wanted]
    return replace(settings, decision=replace(decision, thresholds=(*decision.thresholds, *others, (None, 0.5))))


def _read(archive: zipfile.ZipFile, make: type[AnyModel]) -> AnyModel:
    if sum(member.file_size for member in archive.infolist()) > 1.1 * limits.MODEL_BYTES:
        raise InputError(f"it is larger than the limit of {limits.MODEL_BYTES >> 30} GB.")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["version"] > FORMAT_VERSION:
        raise InputError(f"its format is version {manifest['version']}, from a later beam-nb. Upgrade to open it.")

    unread = [name.removesuffix(".npy") for name in archive.namelist() if name != _MANIFEST]
    if sorted(unread) != sorted(manifest.get("members", unread)):
        raise ValueError("it has other members than its manifest lists")

    def array(name: str) -> Any:
        unread.remove(name)
        with archive.open(f"{name}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    def entries(prefix: str) -> Entries:
        names = {field: f"{prefix}_{name}" for field, name in _ENTRY_NAMES.items()}
        return Entries(**{field: array(name) for field, name in names.items() if f"{name}.npy" in archive.namelist()})

    schema = Schema.from_json(manifest["schema"])
    totals = Totals(
        tuple(manifest["labels"]),
        Moments(array("rows")),
        Moments(array("moments")),
        TokenList(array("term_bytes"), array("term_sizes"), array("term_features")),
        array("term_entries"),
        entries("entry"),
        Histograms(array("bucket_keys"), entries("bucket"), array("bucket_shifts")),
    )
    _check(totals, schema)
    if manifest["version"] == 1:
        history = _history_of_format_1(manifest["batches"], totals)
    else:
        requests = {salt: frozenset(hashes) for salt, hashes in manifest["requests"].items()}
        history = History(
            tuple(map(FileRecord._make, array("files").tolist())), frozenset(manifest["batches"]), requests
        )
    counts, settings = CountedRows(schema, totals, manifest["rows"], history), Settings.from_json(manifest["settings"])
    if manifest["version"] == 2:
        settings = _settings_of_format_2(settings, schema)
    fit = basis = None
    if schema.fitted:
        if not (names := [name.removeprefix(_FIT) for name in unread if name.startswith(_FIT)]):
            raise ValueError("it has lost its weights")
        basis = CountTables(schema, totals, settings.min_count)
        fit = fit_of(lambda name: array(_FIT + name), names, basis)
    if names := [name.removeprefix(_SAMPLE) for name in unread if name.startswith(_SAMPLE)]:
        counts.sample = sample_arrays.sample_of(lambda name: array(_SAMPLE + name), names, counts)
    if unread:
        raise ValueError(f"it has the unknown member {unread[0]}")
    model = make(counts, settings, fit, basis)
    model.record = Record(**manifest.get("made", {}))
    return model


def read(file: BinaryIO, name: str, make: type[AnyModel]) -> AnyModel:
    try:
        with zipfile.ZipFile(file) as archive:
            return _read(archive, make)
    except InputError as error:
        raise InputError(f"{printable(name)}: {error}") from error
    except _DAMAGE as error:
        raise InputError(
            f"{printable(name)} is not a beam-nb model, or is damaged: {printable(str(error))}."
        ) from error


def save(model: ModelState, path: str | os.PathLike[str], durable: bool = True) -> None:
    with storage.for_its_owner(bool(model.sample)), storage.replacing(os.fspath(path), durable) as file:
        write(model, file)


def to_bytes(model: ModelState) -> bytes:
    write(model, file := io.BytesIO())
    return file.getvalue()
