"""`beam-nb predict`: classifies files in a pipeline, or the lines of stdin as they arrive, without Beam."""

import os
import sys
from argparse import Namespace
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from beam_nb import limits
from beam_nb.cli.job import Job
from beam_nb.errors import InputError, counted, issue
from beam_nb.export.predictions.answering import Answerer
from beam_nb.export.predictions.escape import json_text
from beam_nb.export.predictions.output import Output
from beam_nb.export.predictions.predictions import Predictions
from beam_nb.export.predictions.publish import check_folder, check_outputs, publish_parts
from beam_nb.export.predictions.sinks import join_parts, writing
from beam_nb.export.predictions.workbook import check_columns, check_rows
from beam_nb.judge.drift.counter import WARNING_STRIDE, CellCounter
from beam_nb.judge.drift.sums import CellSums
from beam_nb.judge.drift.warning import cell_warnings
from beam_nb.model.file import load
from beam_nb.model.model import Model
from beam_nb.model.usual_columns import model_keys
from beam_nb.read import storage
from beam_nb.read.detect.adapting import adapt_schema
from beam_nb.read.features.encoder import Encoder
from beam_nb.read.files import stdin
from beam_nb.read.files.counting import count_rows
from beam_nb.read.files.expected import MAX_EXPECTED_LABELS, Expected
from beam_nb.read.files.layout import Layout
from beam_nb.read.files.preview.layouts import name_file_in_error
from beam_nb.read.files.source import FileSource
from beam_nb.read.frames.frame import Frame
from beam_nb.read.misspelt_keys import ModelKeys
from beam_nb.schema import NameKeys, Schema, name_key
from beam_nb.score.decision import Decision

_FORMAT_OF_EXTENSION = {
    "csv": "csv",
    "txt": "csv",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "json": "jsonl",
    "parquet": "parquet",
    "xlsx": "xlsx",
}


def run(arguments: Namespace) -> None:
    job = Job(arguments)
    model = load(arguments.model)
    model = model.with_decision(model.settings.decision.updated(job.options))
    output = requested_output(arguments, model.schema, model.class_counts, model.settings.decision)
    if arguments.files == ["-"]:
        check_outputs([arguments.output, arguments.rejects], [arguments.model])
        try:
            n_predictions = _predict_stdin(job, model, output)
        except InputError as error:
            raise name_file_in_error(error, stdin.NAME) from error
    else:
        schema = model.schema
        labels = model.labels
        keys = model_keys(model)
        del model  # The pipeline reads its own copy as a side input, so this one is freed.
        n_predictions = _predict_files(job, schema, labels, keys, output)
    if arguments.output:
        job.console.note(f"Wrote {counted(n_predictions, 'prediction')} to {arguments.output}.")


# What to write, and where.


def output_format(arguments: Namespace) -> str:
    """Return the format that the extension of --output names. Without one, it is CSV unless --json is given."""
    file_name = (arguments.output or "").rstrip("/").rpartition("/")[2].lower()
    if "." not in file_name:
        return "jsonl" if arguments.json else "csv"
    extension = file_name.rpartition(".")[2]
    if extension not in _FORMAT_OF_EXTENSION:
        raise InputError("--output must end in .csv, .jsonl, .parquet or .xlsx.")
    if arguments.output.lower().endswith(".xlsx/"):
        raise InputError("A workbook is one file, so --output cannot be a folder.")
    return _FORMAT_OF_EXTENSION[extension]


def requested_output(
    arguments: Namespace, schema: Schema, class_counts: Mapping[str, int], decision: Decision
) -> Output:
    """Describe the output as far as the flags and the model settle it, before any input is seen."""
    output = Output(
        output_format(arguments), arguments.proba, arguments.joint, explain=arguments.explain, top=arguments.top
    )
    if output.format == "xlsx":
        numbers = frozenset(name_key(column.name) for column in schema.columns if column.kind in ("number", "weight"))
        output = replace(output, numbers=numbers, units=schema.units)
    return output.of(schema, class_counts, decision)


def with_input_columns(output: Output, job: Job, layouts: Collection[Layout], schema: Schema) -> Output:
    """Complete the output from the input's columns: which of them to copy, and whether the true label is among them."""
    key_of = NameKeys(*(layout.columns for layout in layouts))
    name_of_key = {key_of(name): name for layout in layouts for name in layout.columns}
    kept_columns = Output.kept(job.options.keep, tuple(name_of_key.values()), schema) if name_of_key else ()
    has_target = key_of(schema.name_of_role("target") or "") in name_of_key
    return replace(output, keep=kept_columns, labelled=has_target)


def _open_destination(path: str | None) -> AbstractContextManager[BinaryIO]:
    return storage.replacing(path) if path else nullcontext(sys.stdout.buffer)


# Predicting files.


def _with_model_keys(source: FileSource, keys: ModelKeys) -> FileSource:
    """Have the keys of JSON rows checked against the model's, in the previewed files and in all others."""
    survey = source.survey
    layouts = {path: replace(layout, model_keys=keys) for path, layout in survey.layouts.items()}
    return replace(source, survey=replace(survey, layouts=layouts, expected=replace(survey.expected, model_keys=keys)))


def _predict_files(job: Job, schema: Schema, labels: list[str], keys: ModelKeys, output: Output) -> int:
    """Run the pipeline, publish its parts as one file or as a folder, and return the number of predictions."""
    arguments = job.arguments
    path = arguments.output
    is_workbook = output.format == "xlsx"
    writes_folder = bool(path) and not is_workbook and (job.on_cluster or path.endswith("/") or os.path.isdir(path))
    check_outputs([path, arguments.rejects], [*arguments.files, arguments.model], folders=writes_folder)
    if writes_folder:
        check_folder(path, arguments.files)
    source = _with_model_keys(job.preview_files(arguments.files, "predict", schema, labels), keys)
    output = with_input_columns(
        replace(output, parts=writes_folder), job, source.survey.layouts.values(), source.schema
    )
    if is_workbook:
        check_columns(Predictions(output, labels))
        check_rows(count_rows(source, limits.MAX_SHEET_ROWS))

    with job.launcher() as launcher:
        from beam_nb.beam.launch import jobs

        done = job.report_outcome(jobs.predict(launcher, source, arguments.model, output))
        if writes_folder:
            publish_parts(done.paths, path, output.format)
        else:
            with _open_destination(path) as file:
                join_parts(Predictions(output, labels), done.paths, file)
    return done.ledger.rows["used"]


# Predicting stdin.


class _BadLineHandler:
    """Deals with the bad lines of stdin.

    In JSON every line gets a reply, so that a program can pair replies with lines, and a bad line's reply holds
    `error`. Without --rejects a bad line is also an error of the command: at the end in JSON, and otherwise at once.
    """

    def __init__(self, job: Job, file: BinaryIO, replies_to_every_line: bool) -> None:
        self._job = job
        self._file = file
        self._replies_to_every_line = replies_to_every_line
        self.first_error: str | None = None

    def reject(self, line_number: int, reason: str, text: str) -> None:
        if self._job.arguments.rejects:
            self._job.add_reject((stdin.NAME, line_number, reason, text))
        elif not self._replies_to_every_line:
            raise InputError(f"line {line_number}: {reason}")
        elif self.first_error is None:
            self.first_error = f"line {line_number}: {reason}"
        if self._replies_to_every_line:
            self._file.write(f"{json_text({'line': line_number, 'error': reason})}\n".encode())
            self._file.flush()


def _predict_stdin(job: Job, model: Model, output: Output) -> int:
    """Write and flush the predictions for the lines of stdin as they arrive, and return their number."""
    schema = adapt_schema(model.schema, job.options)
    labels = frozenset(model.labels[:MAX_EXPECTED_LABELS])
    expected = Expected(job.options, schema, labelled=False, labels=labels, model_keys=model_keys(model))
    encoder = Encoder(schema, "predict")
    cell_counter = CellCounter(model.drift_baseline, WARNING_STRIDE)
    cells = CellSums.zeros(model.drift_baseline.layout)
    replies_to_every_line = output.format == "jsonl"
    n_predictions = 0
    with _open_destination(job.arguments.output) as file:
        bad_lines = _BadLineHandler(job, file, replies_to_every_line)
        lines = stdin.LineStream(sys.stdin.buffer, expected, bad_lines.reject if replies_to_every_line else None)
        layouts = [lines.layout] if lines.layout else []
        answerer = Answerer(model.additive, with_input_columns(output, job, layouts, schema))
        with writing(answerer.predictions, file) as sink:
            file.flush()
            for frame in lines.frames():
                batch = encoder.encode(frame)
                batch.warn()
                cell_counter.add(batch, frame.good(), cells)
                for good_rows, bad_row in _split_at_bad_rows(frame):
                    for columns in answerer.answers(batch, good_rows):
                        sink.write(columns)
                    file.flush()
                    n_predictions += int(good_rows.sum())
                    if bad_row is not None:
                        bad_lines.reject(int(frame.lines[bad_row]) + 1, frame.faults[bad_row], frame.row_text(bad_row))
    issue(cell_warnings(model.drift_baseline, cells))
    job.publish_rejects()
    if bad_lines.first_error:
        raise InputError(bad_lines.first_error)
    return n_predictions


def _split_at_bad_rows(frame: Frame) -> Iterator[tuple[np.ndarray, int | None]]:
    """Cut a frame into runs of good rows, so that the replies keep the order of the lines.

    Yield each run as a mask of shape (n_rows,), with the index of the bad row that ends it, or None for the last run.
    """
    is_good = frame.good()
    start = 0
    for bad_row in (*sorted(frame.faults), None):
        in_run = np.zeros(frame.rows, bool)
        in_run[start:bad_row] = is_good[start:bad_row]
        yield in_run, bad_row
        if bad_row is not None:
            start = bad_row
