"""Prints docs/api.md, from the docstrings of the package's public names."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from typing import Any

import beam_nb

_HIDDEN = {
    "thread_scorer",
    "thread_cell_counter",
    "predictions_of",
    "single_row_reader",
    "expand",
    "to_json",
    "from_json",
}


def _signature(function: Any) -> str:
    parameters = [
        p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values() if p.name != "self"
    ]
    return re.sub(r"<function (\w+) at \w+>", r"\1", str(inspect.Signature(parameters)))


def _markdown(docstring: str) -> str:
    text, _, example = re.sub(r"Example::?\n", "Example::", docstring).partition("Example::")
    text, _, arguments = text.partition("Args:\n")
    arguments, _, rest = arguments.partition("\n\n")
    items = re.sub(r"^(\S+):", r"- `\1`:", textwrap.dedent(arguments), flags=re.MULTILINE).replace("\n    ", "\n  ")
    code = f"```python\n{textwrap.dedent(example).strip()}\n```" if example else ""
    return "\n\n".join(piece.strip() for piece in (text, items, rest, code) if piece.strip())


def _entries(name: str) -> Iterator[str]:
    thing = getattr(beam_nb, name)
    is_made_by_users = name not in ("Model", "Statistics", "InputError", "InputWarning", "NaiveBayesCombineFn")
    yield f"## {name}"
    if is_made_by_users:
        yield f"`{name}{_signature(thing.__init__ if inspect.isclass(thing) else thing)}`"
    yield _markdown(inspect.getdoc(thing) or "")
    classes = [
        kind for kind in getattr(thing, "__mro__", ()) if kind is thing or kind.__name__ == "ErrorHandlingTransform"
    ]
    for member, value in (pair for kind in classes for pair in vars(kind).items()):
        is_public = not member.startswith("_")
        if is_public and member not in _HIDDEN and isinstance(value, property | type(_entries)) and value.__doc__:
            yield f"### `{member}{'' if isinstance(value, property) else _signature(value)}`"
            yield _markdown(inspect.cleandoc(value.__doc__))


def page() -> str:
    head = ["# API reference", "`make docs` writes this page from the docstrings. [Python](python.md) is the guide."]
    return "\n\n".join([*head, *(entry for name in vars(beam_nb)["__all__"] for entry in _entries(name))]) + "\n"


if __name__ == "__main__":
    print(page(), end="")
