"""Lists a pipeline's steps in an order in which they can run, and refuses those that Dask would get wrong."""

from typing import Any

import apache_beam as beam
from apache_beam.io.iobase import BoundedSource
from apache_beam.pipeline import AppliedPTransform, PipelineVisitor

from beam_nb.beam_internals import is_stateful_or_splittable
from beam_nb.errors import InputError, quoted

_PRIMITIVES = (beam.Impulse, beam.ParDo, beam.Flatten, beam.GroupByKey)


def _has_own_translation(transform: Any) -> bool:
    """Tell whether a composite transform is translated as one step, and not through its parts."""
    if isinstance(transform, beam.CombinePerKey):
        return not (transform.args or transform.kwargs)
    if isinstance(transform, beam.io.Read):
        return isinstance(transform.source, BoundedSource)
    return isinstance(transform, beam.Create | beam.Reshuffle)


def _why_unsupported(step: AppliedPTransform) -> str | None:
    """Say why Dask cannot run a step, or return None if it can."""
    if not all(output.is_bounded for output in step.outputs.values()):
        return "is a stream"
    if not all(output.windowing.is_default() for output in step.outputs.values()):
        return "has windows or a trigger"
    if isinstance(step.transform, beam.ParDo) and is_stateful_or_splittable(step.transform.fn):
        return "is a stateful or splittable DoFn"
    if not isinstance(step.transform, _PRIMITIVES) and not _has_own_translation(step.transform):
        return "needs its own runner"
    return None


class _StepCollector(PipelineVisitor):
    """Collects the primitive transforms, and the composites that have their own translation without their parts."""

    def __init__(self) -> None:
        self.steps: list[AppliedPTransform] = []
        self._enclosing_step: AppliedPTransform | None = None

    def enter_composite_transform(self, step: AppliedPTransform) -> None:
        if self._enclosing_step is None and _has_own_translation(step.transform):
            self.steps.append(step)
            self._enclosing_step = step

    def leave_composite_transform(self, step: AppliedPTransform) -> None:
        if self._enclosing_step is step:
            self._enclosing_step = None

    def visit_transform(self, step: AppliedPTransform) -> None:
        if self._enclosing_step is None:
            self.steps.append(step)


def steps_of(pipeline: beam.Pipeline) -> list[AppliedPTransform]:
    """Return the steps in an order in which they can run, or raise InputError if Dask cannot run one."""
    collector = _StepCollector()
    pipeline.visit(collector)
    for step in collector.steps:
        if reason := _why_unsupported(step):
            raise InputError(
                f"Dask cannot run the step {quoted(step.full_label, 200)}, which {reason}. Use Flink or Dataflow."
            )
    return collector.steps


def inputs_of(step: AppliedPTransform) -> list[Any]:
    """Return a step's main inputs and then its side inputs."""
    return [*step.inputs, *(side_input.pvalue for side_input in step.side_inputs)]
