"""What `inspect` and the report are told of a model."""

from beam_nb.judge.report.insight import Subject
from beam_nb.lifecycle.state import ModelState


def subject_of(model: ModelState) -> Subject:
    alone = model.plain() if model.fit and not model.schema.several_labels else None
    return Subject(
        model.additive, alone, model.summary() | {"settings": model.settings.to_json(), "made": vars(model.record)}
    )
