"""Rewords messages for callers in Python, who give keywords where the command line has flags.

Each message is written once, with flags. The public functions and methods run under `naming_keywords`.
"""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeVar

from beam_nb.errors import InputError, InputWarning, warning_hook
from beam_nb.options import OPTIONS, Option

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")

# The keywords that belong to single methods, and so are not in OPTIONS: those without a value, and those with one.
_SWITCHES = ("again", "new_classes", "proba")
_WITH_VALUES = ("against", "by", "dialect", "ignore", "precision", "recall", "table", "to", "tolerance")
_MAPPINGS = ("columns", "cost", "relabel", "threshold", "precision", "recall")  # whose flags take NAME=VALUE
_KEYWORD_OF_FLAG = {
    **{"--" + name.replace("_", "-"): name for name in (*_SWITCHES, *_WITH_VALUES)},
    **{option.flag or "--" + name.replace("_", "-"): name for name, option in OPTIONS.items()},
}
_PARTS = re.compile(
    r"""
    (?<!\w)'.*?'(?!\w)                          # the user's own text, which stays as it is
    | \b(?:cv|train|predict|export)\ --[a-z-]+  # a command with its flag
    | (?P<flag>--[a-z][a-z-]*)
      (?:\ (?:'(?P<quoted>.*?)'(?!\w) | (?P<word>(?!--)[^\s,;)]*[^\s,;).])))?
    """,
    re.VERBOSE,
)


def _accepts(option: Option, word: str) -> bool:
    try:
        option.parse(word)
    except ValueError:
        return False
    return True


def _is_value(word: str, option: Option | None, text_after: str) -> bool:
    """Tell whether the word after a flag is its value, as in "--case fold", or prose, as in "--group names the"."""
    is_in_mid_sentence = re.match(r" \S", text_after)
    if not is_in_mid_sentence or not word.isalpha() or word.isupper():
        return True
    if option is None or _accepts(option, "anything"):  # Without fixed choices, any word could be prose.
        return False
    return _accepts(option, word)


def _literal(text: str) -> str:
    return text if re.fullmatch(r"\d+(\.\d+)?", text) else f'"{text}"'


def _reworded(match: re.Match[str]) -> str:
    keyword = _KEYWORD_OF_FLAG.get(match["flag"])
    if not keyword:
        return match[0]
    option = OPTIONS.get(keyword)
    following_text = match[0].removeprefix(match["flag"])
    if keyword in _SWITCHES or (option and not option.metavar):
        return f"{keyword}=True{following_text}"
    value = match["quoted"]
    text_after = match.string[match.end() :]
    if match["word"] and _is_value(match["word"], option, text_after):
        value = match["word"]
    if value is None:
        return f"{keyword}{'' if text_after.startswith(':') else '='}{following_text}"
    name, equals, item = value.rpartition("=")
    return (
        f'{keyword}={{"{name}": {_literal(item)}}}'
        if equals and keyword in _MAPPINGS
        else f"{keyword}={_literal(value)}"
    )


def with_keywords(message: str) -> str:
    """Replace a message's flags: `--column age=ignore` becomes `columns={"age": "ignore"}`."""
    return _PARTS.sub(_reworded, message)


@contextlib.contextmanager
def recording_warnings() -> Iterator[list[InputWarning]]:
    """Give a list, to which each InputWarning is added as it is issued. It is issued all the same."""
    recorded: list[InputWarning] = []
    outer_hook = warning_hook.get()

    def record(warning: InputWarning) -> InputWarning:
        recorded.append(outer_hook(warning))
        return recorded[-1]

    token = warning_hook.set(record)
    try:
        yield recorded
    finally:
        warning_hook.reset(token)


def _reword_warning(warning: InputWarning) -> InputWarning:
    return InputWarning(with_keywords(str(warning)), warning.column)


def naming_keywords(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Make a function's InputErrors and InputWarnings name keywords."""

    @functools.wraps(function)
    def call(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Returned:
        token = warning_hook.set(_reword_warning)
        try:
            return function(*arguments, **keywords)
        except InputError as error:
            error.args = (with_keywords(str(error)),)
            raise
        finally:
            warning_hook.reset(token)

    return call
