"""`beam-nb predict`."""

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
from beam_nb.errors import InputError, counted
from beam_nb.export.predictions.answering import Answerer
from beam_nb.export.predictions.escape import json_text
from beam_nb.export.predictions.output import Output
from beam_nb.export.predictions.predictions import Predictions
from beam_nb.export.predictions.publish import check_folder, check_outputs, publish_parts
from beam_nb.export.predictions.sinks import join_parts, writing
from beam_nb.export.predictions.workbook import check_columns, check_rows
from beam_nb.lifecycle.odd_cells import OddCellCounter, OddCells
from beam_nb.model.file import load
from beam_nb.model.model import Model
from beam_nb.read import storage
from beam_nb.read.detect.adapting import adapted
from beam_nb.read.features.encoder import Encoder
from beam_nb.read.files import stdin
from beam_nb.read.files.counting import count_rows
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.layout import Layout
from beam_nb.read.files.preview.layouts import located
from beam_nb.read.frames.frame import Frame
from beam_nb.schema import NameKeys, Schema, name_key
from beam_nb.score.decision import Decision

_FORMATS = {name: name for name in ("csv", "jsonl", "parquet", "xlsx")} | {
    "txt": "csv",
    "ndjson": "jsonl",
    "json": "jsonl",
}


def output_format(arguments: Namespace) -> str:
    name = (arguments.output or "").rstrip("/").rpartition("/")[2].lower()
    if "." not in name:
        return "jsonl" if arguments.json else "csv"
    if name.rpartition(".")[2] not in _FORMATS:
        raise InputError("--output must end in .csv, .jsonl, .parquet or .xlsx.")
    if arguments.output.lower().endswith(".xlsx/"):
        raise InputError("A workbook is one file, so --output cannot be a folder.")
    return _FORMATS[name.rpartition(".")[2]]


def requested(arguments: Namespace, schema: Schema, class_counts: Mapping[str, int], decision: Decision) -> Output:
    """Return what the flags and the model settle, before any input is seen."""
    output = Output(
        output_format(arguments), arguments.proba, arguments.joint, explain=arguments.explain, top=arguments.top
    )
    if output.format == "xlsx":
        numbers = frozenset(name_key(column.name) for column in schema.columns if column.kind in ("number", "weight"))
        output = replace(output, numbers=numbers, units=schema.units)
    return output.of(schema, class_counts, decision)


def with_input(output: Output, job: Job, layouts: Collection[Layout], schema: Schema) -> Output:
    key = NameKeys(*(layout.columns for layout in layouts))
    names = {key(name): name for layout in layouts for name in layout.columns}
    kept = Output.kept(job.options.keep, tuple(names.values()), schema) if names else ()
    return replace(output, keep=kept, labelled=key(schema.named("target") or "") in names)


def _destination(path: str | None) -> AbstractContextManager[BinaryIO]:
    return storage.replacing(path) if path else nullcontext(sys.stdout.buffer)


def _stretches(frame: Frame) -> Iterator[tuple[np.ndarray, int | None]]:
    """Yield a mark on the good rows before each bad one, with that one; and last those after all of them."""
    good, first = frame.good(), 0
    for row in (*sorted(frame.faults), None):
        wanted = np.zeros(frame.rows, bool)
        wanted[first:row] = good[first:row]
        yield wanted, row
        first = row or 0


def _answer_stdin(job: Job, model: Model, output: Output) -> int:
    """In JSON every line gets a reply, so that a program can pair them. A bad line's reply holds `error`."""
    schema, count, errors = adapted(model.schema, job.options), 0, list[str]()
    replies_to_all = output.format == "jsonl"
    expected = Expected(job.options, schema, labelled=False, labels=frozenset(model.labels[:1000]))
    encoder, counter, odd = Encoder(schema, "predict"), OddCellCounter(model), OddCells()
    with _destination(job.arguments.output) as file:

        def reject(line: int, reason: str, text: str) -> None:
            if job.arguments.rejects:
                job.set_aside([(stdin.NAME, line, reason, text)])
            elif replies_to_all:
                errors[:] = errors or [f"line {line}: {reason}"]
            else:
                raise InputError(f"line {line}: {reason}")
            if replies_to_all:
                file.write(f"{json_text({'line': line, 'error': reason})}\n".encode())
                file.flush()

        lines = stdin.LineStream(sys.stdin.buffer, expected, reject if replies_to_all else None)
        answerer = Answerer(model.additive, with_input(output, job, [lines.layout] if lines.layout else [], schema))
        with writing(answerer.predictions, file) as sink:
            file.flush()
            for frame in lines.frames():
                batch = encoder.encode(frame)
                batch.warn()
                counter.count(batch, frame.good(), odd)
                for good, bad_row in _stretches(frame):
                    for columns in answerer.answers(batch, good):
                        sink.write(columns)
                    file.flush()
                    count += int(good.sum())
                    if bad_row is not None:
                        reject(int(frame.lines[bad_row]) + 1, frame.faults[bad_row], frame.row_text(bad_row))
    odd.warn(model)
    job.publish_rejects()
    if errors:
        raise InputError(errors[0])
    return count


def _run_pipeline(job: Job, schema: Schema, labels: list[str], output: Output) -> int:
    arguments, path = job.arguments, job.arguments.output
    is_workbook = output.format == "xlsx"
    parts = bool(path) and not is_workbook and (job.on_cluster or path.endswith("/") or os.path.isdir(path))
    check_outputs([path, arguments.rejects], [*arguments.files, arguments.model], folders=parts)
    if parts:
        check_folder(path, arguments.files)
    source = job.input(arguments.files, "predict", schema, labels)
    output = with_input(replace(output, parts=parts), job, source.survey.layouts.values(), source.schema)
    if is_workbook:
        check_columns(Predictions(output, labels))
        check_rows(count_rows(source, limits.SHEET_ROWS))
    with job.launcher() as launcher:
        from beam_nb.beam.launch import jobs

        done = job.report(jobs.predict(launcher, source, arguments.model, output))
        if parts:
            publish_parts(done.paths, path, output.format)
        else:
            with _destination(path) as file:
                join_parts(Predictions(output, labels), done.paths, file)
    return done.ledger.rows["used"]


def run(arguments: Namespace) -> None:
    job, model = Job(arguments), load(arguments.model)
    model = model.with_decision(model.settings.decision.updated(job.options))
    output = requested(arguments, model.schema, model.class_counts, model.settings.decision)
    if arguments.files == ["-"]:
        check_outputs([arguments.output, arguments.rejects], [arguments.model])
        try:
            count = _answer_stdin(job, model, output)
        except InputError as error:
            raise located(error, stdin.NAME) from error
    else:
        schema, labels = model.schema, model.labels
        del model  # the pipeline reads it as its side input
        count = _run_pipeline(job, schema, labels, output)
    if arguments.output:
        job.console.note(f"Wrote {counted(count, 'prediction')} to {arguments.output}.")
