"""`beam-nb evaluate`."""

from argparse import Namespace

from beam_nb.cli.job import Job
from beam_nb.cli.tables import print_evaluation
from beam_nb.model.file import load
from beam_nb.write.publish import check_outputs


def run(options: Namespace) -> None:
    job = Job(options)
    check_outputs([options.rejects, options.report], [*options.files, options.model])
    source = job.input(options.files, "evaluate", load(options.model).schema)
    with job.launcher() as launcher:
        from beam_nb.launch import jobs

        result = job.report(jobs.evaluate(launcher, source, options.model)).result
        job.write_report(options.model, "Evaluation on {}", result)
    (job.console.print_json if options.json else print_evaluation)(result)
