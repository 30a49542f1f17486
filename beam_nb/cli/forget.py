"""`beam-nb forget`."""

from argparse import Namespace

from beam_nb.cli.change import change_by_rows
from beam_nb.model.combining import without


def run(options: Namespace) -> None:
    change_by_rows(options, without, "These rows, or others with the very same sums, were forgotten already.")
