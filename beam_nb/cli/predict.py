"""`beam-nb predict`."""

import os
import sys
from argparse import Namespace
from contextlib import nullcontext

from beam_nb import storage
from beam_nb.cli.job import Job
from beam_nb.errors import InputError, counted
from beam_nb.model.file import load
from beam_nb.schema import name_key
from beam_nb.write.predictions import Output, Predictions
from beam_nb.write.publish import check_folder, check_outputs, concatenate, publish_parts

_FORMATS = {"csv": "csv", "txt": "csv", "jsonl": "jsonl", "ndjson": "jsonl", "json": "jsonl"}


def _format(options: Namespace) -> str:
    name = (options.output or "").rstrip("/").rpartition("/")[2].lower()
    if "." not in name:
        return "jsonl" if options.json else "csv"
    if name.rpartition(".")[2] not in _FORMATS:
        raise InputError("--output must end in .csv or .jsonl.")
    return _FORMATS[name.rpartition(".")[2]]


def run(options: Namespace) -> None:
    job, model = Job(options), load(options.model)
    schema, labels, path = model.schema, model.labels, options.output
    del model  # the pipeline reads it as its side input
    parts = bool(path) and (job.on_cluster or path.endswith("/") or os.path.isdir(path))
    check_outputs([path], [*options.files, options.model], folders=parts)
    if parts:
        check_folder(path, options.files)
    source = job.input(options.files, "predict", schema)
    names = {name_key(name): name for layout in source.survey.layouts.values() for name in layout.names}
    kept, labelled = (
        Output.kept([], tuple(names.values()), source.schema),
        name_key(source.schema.named("target") or "") in names,
    )
    output = Output(_format(options), options.proba, options.joint, kept, labelled, parts)
    with job.launcher() as launcher:
        from beam_nb.launch import jobs

        done = job.report(jobs.predict(launcher, source, options.model, output))
        if parts:
            publish_parts(done.paths, path, output.format)
        else:
            with storage.replacing(path) if path else nullcontext(sys.stdout.buffer) as file:
                concatenate(Predictions(output, labels).header(), done.paths, file)
    if path:
        job.console.note(f"Wrote {counted(done.ledger.rows['used'], 'prediction')} to {path}.")
