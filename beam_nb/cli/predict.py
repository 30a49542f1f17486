"""`beam-nb predict`."""

import sys
from argparse import Namespace

from beam_nb import storage
from beam_nb.cli.job import Job
from beam_nb.errors import InputError, counted
from beam_nb.model.file import load
from beam_nb.schema import name_key
from beam_nb.write.predictions import Output, Predictions
from beam_nb.write.publish import check_outputs, concatenate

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
    schema, labels = model.schema, model.labels
    del model  # the pipeline reads it as its side input
    check_outputs([options.output], [*options.files, options.model])
    source = job.input(options.files, "predict", schema)
    names = tuple({name_key(name): name for layout in source.survey.layouts.values() for name in layout.names}.values())
    labelled = name_key(source.schema.named("target") or "") in map(name_key, names)
    output = Output(_format(options), options.proba, options.joint, Output.kept([], names, source.schema), labelled)
    with job.launcher() as launcher:
        from beam_nb.launch import jobs

        done = job.report(jobs.predict(launcher, source, options.model, output))
        header = Predictions(output, labels).header()
        if not options.output:
            concatenate(header, done.paths, sys.stdout.buffer)
            return
        with storage.replacing(options.output) as file:
            concatenate(header, done.paths, file)
    job.console.note(f"Wrote {counted(done.ledger.rows['used'], 'prediction')} to {options.output}.")
