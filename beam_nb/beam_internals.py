"""Every use of Beam's private names. setup.py allows only the versions of Beam on which these uses are tested."""

import importlib
import sys
import traceback
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from beam_nb.errors import InputError

# Beam imports these if it can, and does without them if it cannot. No pipeline of the commands uses them.
_OPTIONAL_MODULES = ("apache_beam.io.gcp.bigquery", "boto3", "bson", "pandas")
# The classes that may stand between RunInference's exception handling and a handler, and pass its results on unchanged.
_TRANSPARENT_WRAPPERS = (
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
    hidden = [name for name in _OPTIONAL_MODULES if name not in sys.modules]
    for name in hidden:
        sys.modules[name] = None  # type: ignore[assignment]  # This makes importing the module raise ImportError.
    try:
        importlib.import_module("apache_beam")
    finally:
        for name in hidden:
            del sys.modules[name]


def list_objects(file_system: Any, prefix: str) -> Iterator[Any]:
    """Stream the metadata of the objects under a prefix. The public match() would first collect them all in memory."""
    return file_system._list(prefix)


def cloud_storage_client(file_system: Any) -> Any:
    """Return the client behind gs:// paths, because Beam's own calls cannot name an object's generation."""
    return file_system._gcsIO().client


def inference_dead_letter_tag() -> str | None:
    """Return the output tag of RunInference's dead letters, or None if the calling handler may not use it.

    The handler may use it if RunInference has exception handling that catches InputError, and no wrapper between the
    two changes the handler's results. Call this directly from `run_inference`, since it searches the call stack.
    """
    caller_of_handler = sys._getframe(2)
    for frame, _ in traceback.walk_stack(caller_of_handler):
        caller: Any = frame.f_locals.get("self")
        if type(caller).__name__ == "_ExceptionHandlingWrapperDoFn":
            return caller._dead_letter_tag if issubclass(InputError, caller._exc_class) else None
        if type(caller).__name__ not in _TRANSPARENT_WRAPPERS:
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
    """Delete objects in batches of a hundred, and return the paths that could not be deleted.

    The public delete() makes a listing and a request for each object.
    """
    return [path for path, error in file_system._gcsIO().delete_batch(paths) if error]


def is_stateful_or_splittable(do_fn: Any) -> bool:
    signature = importlib.import_module("apache_beam.runners.common").DoFnSignature(do_fn)
    return signature.is_stateful_dofn() or signature.is_splittable_dofn()


class DoFnCall(NamedTuple):
    """All that is needed to run an applied ParDo, without the pipeline that it belongs to."""

    do_fn: Any
    args: Any
    kwargs: Any
    side_input_views: list[tuple[type, Any]]  # The class of each side input, such as AsIter, and its options.
    windowing: Any
    label: str


def do_fn_call_of(step: Any) -> DoFnCall:
    par_do = step.transform
    views = [(type(side_input), side_input._view_options()) for side_input in step.side_inputs]
    return DoFnCall(par_do.fn, par_do.args, par_do.kwargs, views, step.inputs[0].windowing, step.full_label)


def run_do_fn(call: DoFnCall, bundle: Iterable[Any], side_inputs: Iterable[Any]) -> dict[str | None, list[Any]]:
    """Run a DoFn from setup to teardown on one bundle of windowed values, and return its outputs by tag."""
    common = importlib.import_module("apache_beam.runners.common")
    side_input_map = importlib.import_module("apache_beam.transforms.sideinputs").SideInputMap

    class ListReceiver(common.Receiver):  # type: ignore[name-defined]
        def __init__(self) -> None:
            self.values: list[Any] = []

        def receive(self, windowed_value: Any) -> None:
            self.values.append(windowed_value)

    side_input_maps = [
        side_input_map(view_class, view_options, values)
        for (view_class, view_options), values in zip(call.side_input_views, side_inputs, strict=True)
    ]
    receivers: dict[str | None, ListReceiver] = defaultdict(ListReceiver)
    runner = common.DoFnRunner(
        call.do_fn, call.args, call.kwargs, side_input_maps, call.windowing, receivers, call.label
    )
    runner.setup()
    try:
        runner.start()
        for element in bundle:
            runner.process(element)
        runner.finish()
    finally:
        runner.teardown()
    return {tag: receiver.values for tag, receiver in receivers.items()}
