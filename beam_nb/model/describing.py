"""Describes a model for `inspect` and the report, which do not depend on how a model is learnt or stored."""

from beam_nb.judge.report.insight import Subject
from beam_nb.lifecycle.state import ModelState


def subject_of(model: ModelState) -> Subject:
    """Return the model's terms and summary. A fitted model of classes also gives its plain model, for comparison."""
    plain_model = model.plain() if model.fit and not model.schema.several_labels else None
    summary = model.summary() | {"settings": model.settings.to_json(), "made": vars(model.record)}
    return Subject(model.additive, plain_model, summary)
