"""`beam-nb update`: adds the rows of some files to a model."""

from argparse import Namespace
from functools import partial

from beam_nb.cli.change import change_by_files
from beam_nb.cli.job import Job
from beam_nb.lifecycle.file_changes import FileUpdate


def run(arguments: Namespace) -> None:
    change_by_files(Job(arguments), partial(FileUpdate, again=arguments.again, new_classes=arguments.new_classes))
