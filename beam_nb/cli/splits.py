"""Says how groups or times split the rows of a test."""

from typing import Any

from beam_nb.errors import quoted
from beam_nb.read.features.keys import CopyKey, GroupKey
from beam_nb.read.files.source import FileSource


def described(source: FileSource) -> dict[str, Any]:
    """Return what an evaluation's JSON says of the split."""
    key = source.survey.key
    if not (key and source.split):
        return {}
    if isinstance(key, CopyKey):
        return {"copies_together": True}
    if isinstance(key, GroupKey):
        return {"group": key.name}
    return {"time": key.name, "cuts": [key.shown(cut) for cut in source.split.cuts]}


def print_split(result: dict[str, Any]) -> None:
    if "copies_together" in result:
        print("The copies of a row are all on one side of a test.")
    elif "group" in result:
        print(f"The rows of each {quoted(result['group'])} are all on one side of a test.")
    elif "time" in result and "folds" not in result:
        print(f"Tested on the rows whose {quoted(result['time'])} is {result['cuts'][0]} or later.")
    elif "time" in result:
        print(f"Each period is tested on a model of all earlier rows, by {quoted(result['time'])}.")
