"""Tells Beam's own flags from ours, validates them, and finds the runner that they name."""

import contextlib
import importlib
import io
from collections.abc import Collection, Sequence
from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions

from beam_nb.errors import InputError, missing_extra

_LOCAL_RUNNERS = ("", "direct", "switchingdirect", "bundlebaseddirect", "fnapi")

# Beam's Python SDK learns Flink's flags only once it reaches the job server. These few matter to a batch job.
_FLINK_VALUE_FLAGS = (
    "--execution_retry_delay",
    "--flink_conf_dir",
    "--max_bundle_size",
    "--max_bundle_time_mills",
    "--number_of_execution_retries",
    "--state_backend",
    "--state_backend_storage_path",
)
_FLINK_SWITCHES = ("--disable_metrics", "--faster_copy", "--object_reuse")


def import_dask_runner() -> None:
    """Import Beam's DaskRunner. Beam does not know the --dask_* flags until then."""
    try:
        for module in ("distributed", "apache_beam.runners.dask.dask_runner"):
            importlib.import_module(module)
    except ImportError as error:
        raise missing_extra("Dask", "dask") from error


def _parse_with_beam(arguments: Sequence[str], retain_unknown_options: bool = False) -> dict[str, Any]:
    """Return the options that Beam parses from some arguments, or raise its complaint as an InputError."""
    complaint = io.StringIO()
    with contextlib.redirect_stderr(complaint):
        try:
            options = PipelineOptions(list(arguments))
            return options.get_all_options(drop_default=True, retain_unknown_options=retain_unknown_options)
        except SystemExit:
            raise InputError(complaint.getvalue().rpartition("error: ")[2].strip()) from None


def _takes_a_value(flag: str) -> bool | None:
    """Tell whether one of Beam's flags takes a value, or return None if it is not Beam's."""
    if flag in (*_FLINK_VALUE_FLAGS, *_FLINK_SWITCHES):
        return flag in _FLINK_VALUE_FLAGS
    try:
        known_options = _parse_with_beam([flag])
    except InputError:  # Beam knows the flag, and complains that its value is missing.
        return True
    is_known = known_options == _parse_with_beam([flag], retain_unknown_options=True)
    return False if is_known else None


def beam_flags() -> list[str]:
    """List Beam's flags, so that one can be suggested for a misspelt flag."""
    return [*(f"--{name}" for name in PipelineOptions([]).get_all_options()), *_FLINK_VALUE_FLAGS, *_FLINK_SWITCHES]


def split_flags(arguments: Sequence[str], unknown: Collection[str]) -> tuple[list[str], list[str]]:
    """Split the arguments into (ours, Beam's). `unknown` are the flags that our own parser does not have.

    A flag that Beam does not have either stays with ours, to be refused there. Beam would only warn of it.
    """
    if any(flag.startswith("--dask_") for flag in unknown):
        import_dask_runner()
    our_arguments: list[str] = []
    beam_arguments: list[str] = []
    rest = list(arguments)
    while rest and rest[0] != "--":
        argument = rest.pop(0)
        flag = argument.partition("=")[0]
        takes_a_value = _takes_a_value(flag) if flag in unknown else None
        if takes_a_value is None:
            our_arguments.append(argument)
            continue
        beam_arguments.append(argument)
        if takes_a_value and "=" not in argument and rest and not rest[0].startswith("--"):
            beam_arguments.append(rest.pop(0))
    _parse_with_beam(beam_arguments)  # This validates their values.
    return our_arguments + rest, beam_arguments


def runner_name(options: PipelineOptions) -> str:
    """Return the runner's short name, such as "flink", or "" for any runner that runs in this process."""
    name = (options.get_all_options()["runner"] or "").rpartition(".")[2].lower().removesuffix("runner")
    return "" if name in _LOCAL_RUNNERS else name
