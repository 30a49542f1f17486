"""Says what a score means if the test rows were chosen by copies, groups or time. Reports print the same words."""

from collections.abc import Mapping
from typing import Any

from beam_nb.errors import counted, quoted

_NO_GROUP = "If the same ones will come again, give --no-group."


def split_sentence(result: Mapping[str, Any]) -> str:
    """Describe the split of an evaluation's JSON, or return "" for a plain random one."""
    if "copies_together" in result:
        return (
            "The copies of a row are all on one side of a test, so the score is on rows that the model has not seen. "
            + _NO_GROUP
        )
    if "group" in result:
        name = quoted(result["group"])
        sentence = (
            f"The rows of each {name} are all on one side of a test, so the score is on values of {name} that the "
            "model has not seen."
        )
        if n_placeholders := result.get("placeholders"):
            sentence += f" Only the rows of {counted(n_placeholders, 'very common value')} are split singly."
        return f"{sentence} {_NO_GROUP}" if "group_detected" in result else sentence
    if "time" not in result:
        return ""
    if "folds" in result:
        return f"Each period is tested on a model of all earlier rows, by {quoted(result['time'])}."
    return f"Tested on the rows whose {quoted(result['time'])} is {result['cuts'][0]} or later."
