"""Runs the command line for `python -m beam_nb`."""

from beam_nb.cli.main import main

main()
