"""Tells the user how the rows were split into training and test rows, if that was by copies, groups or time."""

from typing import Any

from beam_nb.errors import quoted
from beam_nb.read.features.keys import CopyKey, GroupKey
from beam_nb.read.files.source import FileSource


def describe_split(source: FileSource) -> dict[str, Any]:
    """Return the keys that an evaluation's JSON gets for the split, which are none for a plain random split."""
    key = source.survey.key
    if not (key and source.split):
        return {}
    if isinstance(key, CopyKey):
        return {"copies_together": True}
    if isinstance(key, GroupKey):
        return {"group": key.name}
    return {"time": key.name, "cuts": [key.shown(cut) for cut in source.split.cuts]}


def print_split(result: dict[str, Any]) -> None:
    """Put what an evaluation's JSON says of the split into a sentence."""
    if "copies_together" in result:
        print("The copies of a row are all on one side of a test.")
    elif "group" in result:
        print(f"The rows of each {quoted(result['group'])} are all on one side of a test.")
    elif "time" in result and "folds" not in result:
        print(f"Tested on the rows whose {quoted(result['time'])} is {result['cuts'][0]} or later.")
    elif "time" in result:
        print(f"Each period is tested on a model of all earlier rows, by {quoted(result['time'])}.")
