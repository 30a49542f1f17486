"""Beam's own flags, and what we make of them."""

import contextlib
import importlib
import io
from collections.abc import Collection, Sequence
from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions

from beam_nb.errors import InputError, missing_extra

_LOCAL_RUNNERS = ("", "direct", "switchingdirect", "bundlebaseddirect", "fnapi")

# Flink's job server declares these once it is reached, so Beam's Python lacks them. These few bear on a batch job.
_FLINK_VALUES = (
    "--execution_retry_delay",
    "--flink_conf_dir",
    "--max_bundle_size",
    "--max_bundle_time_mills",
    "--number_of_execution_retries",
)
_FLINK_SWITCHES = ("--disable_metrics", "--faster_copy", "--object_reuse")


def import_dask_runner() -> None:
    """Import Beam's DaskRunner, until which Beam does not know its flags."""
    try:
        for module in ("distributed", "apache_beam.runners.dask.dask_runner"):
            importlib.import_module(module)
    except ImportError as error:
        raise missing_extra("Dask", "dask") from error


def _parsed(arguments: Sequence[str], **how: bool) -> dict[str, Any]:
    """Return what Beam makes of some arguments, or raise its complaint."""
    with contextlib.redirect_stderr(complaint := io.StringIO()):
        try:
            return PipelineOptions(list(arguments)).get_all_options(drop_default=True, **how)
        except SystemExit:
            raise InputError(complaint.getvalue().rpartition("error: ")[2].strip()) from None


def _takes_a_value(flag: str) -> bool | None:
    """Tell whether one of Beam's flags takes a value, or return None if it is not Beam's."""
    if flag in (*_FLINK_VALUES, *_FLINK_SWITCHES):
        return flag in _FLINK_VALUES
    try:
        known = _parsed([flag])
    except InputError:
        return True
    return False if known == _parsed([flag], retain_unknown_options=True) else None


def beam_flags() -> list[str]:
    """List Beam's flags, for suggesting one."""
    return [*(f"--{name}" for name in PipelineOptions([]).get_all_options()), *_FLINK_VALUES, *_FLINK_SWITCHES]


def split_flags(arguments: Sequence[str], unknown: Collection[str]) -> tuple[list[str], list[str]]:
    """Take Beam's arguments out from among the `unknown` flags. Beam itself would only warn of a misspelt one."""
    if any(flag.startswith("--dask_") for flag in unknown):
        import_dask_runner()
    ours: list[str] = []
    theirs: list[str] = []
    rest = list(arguments)
    while rest and rest[0] != "--":
        argument = rest.pop(0)
        flag = argument.partition("=")[0]
        takes_a_value = _takes_a_value(flag) if flag in unknown else None
        (ours if takes_a_value is None else theirs).append(argument)
        if takes_a_value and "=" not in argument and rest and not rest[0].startswith("--"):
            theirs.append(rest.pop(0))
    _parsed(theirs)
    return ours + rest, theirs


def runner_name(options: PipelineOptions) -> str:
    """As in `flink`; empty for the runners that run in this process."""
    name = (options.get_all_options()["runner"] or "").rpartition(".")[2].lower().removesuffix("runner")
    return "" if name in _LOCAL_RUNNERS else name
