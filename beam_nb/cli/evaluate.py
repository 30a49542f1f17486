"""`beam-nb evaluate`."""

from argparse import Namespace

from beam_nb.cli.job import Job
from beam_nb.cli.tables import print_evaluation
from beam_nb.model.file import load
from beam_nb.write.publish import check_outputs


def run(arguments: Namespace) -> None:
    job = Job(arguments)
    check_outputs([arguments.rejects, arguments.report], [*arguments.files, arguments.model])
    model = load(arguments.model)
    model.with_decision(model.settings.decision.updated(job.options))  # refuses an unknown class at once
    source = job.input(arguments.files, "evaluate", model.schema)
    del model  # the pipeline reads it as its side input
    with job.launcher() as launcher:
        from beam_nb.launch import jobs

        result = job.report(jobs.evaluate(launcher, source, arguments.model)).result
        job.write_report(arguments.model, "Evaluation on {}", result)
    (job.console.print_json if arguments.json else print_evaluation)(result)
