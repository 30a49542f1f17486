"""`beam-nb forget`."""

from argparse import Namespace
from functools import partial

from beam_nb.cli.change import change_by_files
from beam_nb.cli.job import Job
from beam_nb.lifecycle.file_changes import FileForgetting

_INFLUENCE = "The fitted weights hold some influence of these rows until the model is retrained without them."


def run(arguments: Namespace) -> None:
    job = Job(arguments)
    changed = change_by_files(job, partial(FileForgetting, again=arguments.again, batch=arguments.batch))
    if changed and changed.fit and not changed.sample:
        (job.console.note if arguments.json else print)(_INFLUENCE)
