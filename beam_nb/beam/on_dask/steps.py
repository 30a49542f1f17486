"""Lists a pipeline's steps in an order in which they can run, and refuses those that Dask would get wrong."""

from typing import Any

import apache_beam as beam
from apache_beam.io.iobase import BoundedSource
from apache_beam.pipeline import AppliedPTransform, PipelineVisitor

from beam_nb.beam_internals import needs_state_or_splitting
from beam_nb.errors import InputError, quoted

_PRIMITIVES = (beam.Impulse, beam.ParDo, beam.Flatten, beam.GroupByKey)


def _is_run_whole(transform: Any) -> bool:
    """Tell whether a composite transform has a translation of its own."""
    if isinstance(transform, beam.CombinePerKey):
        return not (transform.args or transform.kwargs)
    if isinstance(transform, beam.io.Read):
        return isinstance(transform.source, BoundedSource)
    return isinstance(transform, beam.Create | beam.Reshuffle)


def _fault(step: AppliedPTransform) -> str | None:
    if not all(output.is_bounded for output in step.outputs.values()):
        return "is a stream"
    if not all(output.windowing.is_default() for output in step.outputs.values()):
        return "has windows or a trigger"
    if isinstance(step.transform, beam.ParDo) and needs_state_or_splitting(step.transform.fn):
        return "is a stateful or splittable DoFn"
    return None if isinstance(step.transform, _PRIMITIVES) or _is_run_whole(step.transform) else "needs its own runner"


class _Steps(PipelineVisitor):
    def __init__(self) -> None:
        self.steps: list[AppliedPTransform] = []
        self._inside: AppliedPTransform | None = None

    def enter_composite_transform(self, step: AppliedPTransform) -> None:
        if self._inside is None and _is_run_whole(step.transform):
            self.steps.append(step)
            self._inside = step

    def leave_composite_transform(self, step: AppliedPTransform) -> None:
        if self._inside is step:
            self._inside = None

    def visit_transform(self, step: AppliedPTransform) -> None:
        if self._inside is None:
            self.steps.append(step)


def steps_of(pipeline: beam.Pipeline) -> list[AppliedPTransform]:
    pipeline.visit(found := _Steps())
    for step in found.steps:
        if fault := _fault(step):
            raise InputError(
                f"Dask cannot run the step {quoted(step.full_label, 200)}, which {fault}. Use Flink or Dataflow."
            )
    return found.steps


def inputs_of(step: AppliedPTransform) -> list[Any]:
    """Return a step's main inputs and then its side inputs."""
    return [*step.inputs, *(side.pvalue for side in step.side_inputs)]
