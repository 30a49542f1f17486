"""Beam's own flags, and what we make of them."""

import argparse
import os
from collections.abc import Sequence
from typing import NoReturn

from apache_beam.options.pipeline_options import PipelineOptions

from beam_nb.errors import InputError

_LOCAL_RUNNERS = ("", "direct", "switchingdirect", "bundlebaseddirect", "fnapi")

# Flink's job server declares these once it is reached, so Beam's Python lacks them. These few bear on a batch job.
_FLINK_VALUES = (
    "--execution_mode_for_batch",
    "--execution_retry_delay",
    "--flink_conf_dir",
    "--max_bundle_size",
    "--max_bundle_time_mills",
    "--number_of_execution_retries",
)
_FLINK_SWITCHES = ("--disable_metrics", "--faster_copy", "--object_reuse")


class _Parser(argparse.ArgumentParser):
    def add_value_provider_argument(self, *args: str, **kwargs: object) -> None:
        self.add_argument(*args)

    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def _parser() -> _Parser:
    parser = _Parser(allow_abbrev=False, add_help=False, conflict_handler="resolve")
    for flag in (*_FLINK_VALUES, *_FLINK_SWITCHES):
        parser.add_argument(flag, action="store" if flag in _FLINK_VALUES else "store_true")
    for group in PipelineOptions.__subclasses__():
        group._add_argparse_args(parser)
    return parser


def beam_flags() -> list[str]:
    return list(_parser()._option_string_actions)


def split_flags(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The arguments that are not Beam's, and those that are. Beam itself would only warn of a misspelt flag."""
    actions, theirs = (parser := _parser())._option_string_actions, []
    ours, rest = [], list(arguments)
    while rest and rest[0] != "--":
        argument = rest.pop(0)
        if action := actions.get(argument.partition("=")[0]):
            theirs.append(argument)
            if "=" not in argument and action.nargs != 0 and rest and not rest[0].startswith("--"):
                theirs.append(rest.pop(0))
        else:
            ours.append(argument)
    parser.parse_args(theirs)
    return ours + rest, theirs


def runner_name(options: PipelineOptions) -> str:
    """As in `flink`; empty for the runners that run in this process."""
    name = (options.get_all_options()["runner"] or "").rpartition(".")[2].lower().removesuffix("runner")
    return "" if name in _LOCAL_RUNNERS else name


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
