"""`beam-nb forget`: takes the rows of some files out of a model."""

from argparse import Namespace
from functools import partial

from beam_nb.cli.change import change_by_files
from beam_nb.cli.job import Job
from beam_nb.lifecycle.file_changes import FileForgetting

_INFLUENCE_NOTE = "The fitted weights hold some influence of these rows until the model is retrained without them."


def run(arguments: Namespace) -> None:
    job = Job(arguments)
    new_model = change_by_files(job, partial(FileForgetting, again=arguments.again, batch=arguments.batch))
    if new_model and new_model.fit and not new_model.sample:  # With a kept sample, the weights are fitted anew.
        if arguments.json:
            job.console.note(_INFLUENCE_NOTE)
        else:
            print(_INFLUENCE_NOTE)
