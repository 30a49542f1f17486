"""Every use of Beam that is not its public interface. setup.py allows only the versions on which these are tested."""

import importlib
import sys
import traceback
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from beam_nb.errors import InputError

# Beam imports these if it can, and does without them if it cannot. No pipeline of the commands uses them.
_OPTIONAL = ("apache_beam.io.gcp.bigquery", "boto3", "bson", "pandas")
_PASS_RESULTS_ON = (
    "_RunInferenceDoFn",
    "OOMProtectedFn",
    "_PrebatchedModelHandler",
    "_PreProcessingModelHandler",
    "_PostProcessingModelHandler",
)


def import_beam_lightly() -> None:
    """Import Beam without its optional modules, which are most of what a small local job costs.

    They are hidden only while the import lasts, and nothing happens if Beam is imported already.
    """
    hidden = [name for name in _OPTIONAL if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        importlib.import_module("apache_beam")
    finally:
        for name in hidden:
            del sys.modules[name]


def list_objects(file_system: Any, prefix: str) -> Iterator[Any]:
    """Stream the metadata of what lies under a prefix. The public match() would hold a million names first."""
    return file_system._list(prefix)


def cloud_storage_client(file_system: Any) -> Any:
    """Return the client behind gs:// paths, since Beam's own calls know no generations."""
    return file_system._gcsIO().client


def inference_dead_letter_tag() -> str | None:
    """Return the tag under which the handler that calls this may give RunInference's dead letters, if there is one.

    There is if RunInference has exception handling, and nothing between the two changes the handler's results.
    """
    for frame, _ in traceback.walk_stack(sys._getframe(2)):
        caller = frame.f_locals.get("self")
        if type(caller).__name__ == "_ExceptionHandlingWrapperDoFn":
            return caller._dead_letter_tag if issubclass(InputError, caller._exc_class) else None  # type: ignore[union-attr]
        if type(caller).__name__ not in _PASS_RESULTS_ON:
            break
    return None


def job_id(result: Any) -> str:
    """Return a running job's id, for which portable runners have no public method."""
    return str(result.job_id() if hasattr(result, "job_id") else getattr(result, "_job_id", ""))


def s3_settings(file_system: Any) -> dict[str, Any]:
    """Return what Beam's --s3_* and --aws_* flags say, as the keywords of a boto3 client."""
    client_options = importlib.import_module("apache_beam.io.aws.clients.client_options")
    options = importlib.import_module("apache_beam.options.pipeline_options")
    return client_options.get_client_kwargs(file_system._options or {}, options.S3Options)


def delete_in_cloud_storage(file_system: Any, paths: list[str]) -> list[str]:
    """Delete a hundred objects a call, and return those that stay. The public delete() lists and calls for each."""
    return [path for path, error in file_system._gcsIO().delete_batch(paths) if error]


def needs_state_or_splitting(do_fn: Any) -> bool:
    signature = importlib.import_module("apache_beam.runners.common").DoFnSignature(do_fn)
    return signature.is_stateful_dofn() or signature.is_splittable_dofn()


def do_fn_call(step: Any) -> tuple[Any, ...]:
    """Return all that `run_do_fn` needs of an applied ParDo, without the pipeline that it is in."""
    views = [(type(side), side._view_options()) for side in step.side_inputs]
    par_do = step.transform
    return par_do.fn, par_do.args, par_do.kwargs, views, step.inputs[0].windowing, step.full_label


def run_do_fn(call: tuple[Any, ...], bundle: Iterable[Any], side_inputs: Iterable[Any]) -> dict[str | None, list[Any]]:
    """Take a DoFn through its life on one bundle of windowed values, and return its outputs by tag."""
    common = importlib.import_module("apache_beam.runners.common")
    side_input_map = importlib.import_module("apache_beam.transforms.sideinputs").SideInputMap

    class Output(common.Receiver):  # type: ignore[name-defined]
        def __init__(self) -> None:
            self.values: list[Any] = []

        def receive(self, windowed_value: Any) -> None:
            self.values.append(windowed_value)

    do_fn, args, kwargs, views, windowing, label = call
    sides = [side_input_map(*view, values) for view, values in zip(views, side_inputs, strict=True)]
    outputs: dict[str | None, Output] = defaultdict(Output)
    runner = common.DoFnRunner(do_fn, args, kwargs, sides, windowing, outputs, label)
    runner.setup()
    try:
        runner.start()
        for element in bundle:
            runner.process(element)
        runner.finish()
    finally:
        runner.teardown()
    return {tag: output.values for tag, output in outputs.items()}
