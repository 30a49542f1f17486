"""Tells the user how the rows were split into training and test rows, if that was by copies, groups or time."""

from typing import Any

from beam_nb.judge.splits import split_sentence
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
        detected = {"group_detected": True, "placeholders": len(key.placeholders)}
        return {"group": key.name} if source.options.group else {"group": key.name, **detected}
    return {"time": key.name, "cuts": [key.shown(cut) for cut in source.split.cuts]}


def print_split(result: dict[str, Any]) -> None:
    if sentence := split_sentence(result):
        print(sentence)
