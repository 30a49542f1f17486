"""The commands and their flags."""

import argparse
import difflib
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

from beam_nb import __version__
from beam_nb.beam_internals import import_beam_lightly
from beam_nb.errors import InputError, printable
from beam_nb.export import SQL_DIALECTS, TARGETS
from beam_nb.options import DECIDING, MODEL, OPTIONS, READING, TEXT, Option, number

# Their values may start with a dash, as -1=no does.
_TAKE_ANY_VALUE = (
    "--relabel",
    "--missing",
    "--prior",
    "--separator",
    "--threshold",
    "--cost",
    "--recall",
    "--precision",
)
_BEAM = "Beam's own options, such as --runner and --direct_num_workers, pass through."


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{printable(message)}\nSee '{self.prog} --help'.")


def _typed(parse: Callable[[Any], Any]) -> Callable[[str], Any]:
    """Turn an option's parser into a type for argparse."""

    def convert(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"{text!r} is not {error}") from error

    return convert


def _whole(least: int, most: int) -> Callable[[str], Any]:
    return _typed(number(int, least, most))


def _add_options(parser: Any, *names: str) -> None:
    """Add the flags that set these fields of Options."""
    for name in names:
        option = OPTIONS[name]
        details: dict[str, Any] = {"metavar": option.metavar, "type": _typed(option.parse)}
        if option.repeatable:
            details |= {"action": "extend", "type": _typed(partial(_parse_one, option))}
        if option.metavar is None:
            details = {"action": "store_true"}
        parser.add_argument(option.flag or f"--{name.replace('_', '-')}", dest=name, help=option.help, **details)


def _parse_one(option: Option, text: str) -> Any:
    return option.parse([text])


def _add_group(parser: Parser, title: str) -> Any:
    group = parser.add_argument_group(title)
    _add_options(group, *(name for name, option in OPTIONS.items() if option.group == title))
    return group


def _reading(parser: Parser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILES", help="paths, folders or globs, on any Beam file system")
    add = _add_group(parser, READING).add_argument
    add("--rejects", metavar="PATH", help="set bad rows aside in this .csv or .jsonl file, instead of stopping")


def _modelling(parser: Parser) -> None:
    _add_group(parser, MODEL).add_argument("--like", metavar="M", help="take the columns and settings from this model")
    _add_group(parser, TEXT)
    _add_group(parser, DECIDING)


def _reporting(parser: Parser) -> None:
    parser.add_argument("--report", metavar="FILE.html", help="also write a self-contained page")


def _reporting_mistakes(parser: Parser) -> None:
    _reporting(parser)
    parser.add_argument("--show-rows", action="store_true", help="put the cells of the worst mistakes into the report")


def _goal(text: str) -> tuple[str | None, float]:
    label, _, least = text.rpartition("=")
    return label or None, number(float, 1e-9, 1, "LABEL=P, with P above 0 and up to 1, such as 0.8")(least)


def _testing(parser: Parser) -> None:
    _reporting_mistakes(parser)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--recall", type=_typed(_goal), metavar="LABEL=R", help="find the threshold that catches this share of a class")
    add("--precision", type=_typed(_goal), metavar="[LABEL=]P", help="find the threshold at which this share is right")


def _train(parser: Parser) -> None:
    _testing(parser)
    _reading(parser)
    _modelling(parser)
    parser.add_argument("--model", metavar="M", help="the model file to write")
    tested = parser.add_mutually_exclusive_group()
    tested.add_argument("--test", nargs="+", metavar="FILES", help="then evaluate on these")
    share = _typed(number(float, 1e-300, 1 - 1e-16, "a share between 0 and 1, such as 0.2"))
    tested.add_argument("--holdout", type=share, metavar="SHARE", help="keep this share of the rows to evaluate on")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the holdout (default: 0)")
    _add_options(parser, "group", "time")


def _with_model(parser: Parser) -> None:
    _reading(parser)
    parser.add_argument("--model", required=True, metavar="M")


def _evaluate(parser: Parser) -> None:
    _with_model(parser)
    _testing(parser)
    parser.add_argument("--by", metavar="COL", help="also score each value of this column, or each month of a date")
    parser.add_argument("--against", metavar="OLD", help="compare with this model, and exit with 3 if OLD is better")
    parser.add_argument(
        "--tolerance",
        type=_typed(number(float, 0, 1e9)),
        metavar="LOSS",
        help="how much more log loss is not yet worse (default: 1%% of the old model's)",
    )
    _add_group(parser, DECIDING)


def _drift(parser: Parser) -> None:
    _with_model(parser)
    _reporting(parser)


def _writing_predictions(parser: Parser, output: str) -> None:
    parser.add_argument("--output", metavar="PATH", help=f"a .csv, .jsonl, .parquet or .xlsx file{output}")
    _add_options(parser, "keep")
    parser.add_argument("--proba", action="store_true", help="add the probability of every class")
    parser.add_argument(
        "--explain", type=_whole(1, 10**9), default=0, metavar="N", help="add the N features that weighed most"
    )


def _predict(parser: Parser) -> None:
    _with_model(parser)
    _writing_predictions(parser, ", in place of stdout")
    parser.add_argument("--joint", action="store_true", help="add log P(class) + log P(row given class)")
    parser.add_argument(
        "--top",
        type=_whole(1, 10**9),
        default=0,
        metavar="K",
        help="add the K likeliest labels and their probabilities",
    )
    _add_group(parser, DECIDING)


def _cv(parser: Parser) -> None:
    _testing(parser)
    _writing_predictions(parser, " for each row's out-of-fold prediction")
    parser.set_defaults(joint=False, top=0)
    _reading(parser)
    _modelling(parser)
    parser.add_argument("--model", metavar="M", help="write the winner here, trained on all rows")
    dealt = parser.add_mutually_exclusive_group()
    dealt.add_argument("--folds", type=_whole(2, 100_000), default=10, metavar="K", help="(default: 10)")
    _add_options(dealt, "fold")
    _add_options(parser, "group", "time")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the folds (default: 0)")
    parser.add_argument(
        "--tune", action="store_true", help="try --boost; or with --plain, the settings that no flag has set"
    )


def _changing(parser: Parser) -> None:
    parser.add_argument("--again", action="store_true", help="even if this was done with the same files before")
    _add_options(parser, "alpha", "prior", "cost", "threshold")


def _changing_by_rows(parser: Parser) -> None:
    _with_model(parser)
    _changing(parser)
    _add_options(parser, "weight")
    parser.add_argument("--output", metavar="M", help="write a new file, instead of replacing the model")


def _update(parser: Parser) -> None:
    _changing_by_rows(parser)
    parser.add_argument("--new-classes", action="store_true", help="even if the model knows none of the labels")


def _forget(parser: Parser) -> None:
    _changing_by_rows(parser)
    parser.add_argument("--batch", metavar="NAME", help="name this request, so that a retry from a copy is harmless")


def _merge(parser: Parser) -> None:
    parser.add_argument("models", nargs="+", metavar="M")
    parser.add_argument("--output", required=True, metavar="M")
    _changing(parser)


def _inspect(parser: Parser) -> None:
    parser.add_argument("model", metavar="M")
    parser.add_argument("--parameters", action="store_true", help="print labels, pi and theta as JSON")
    parser.add_argument(
        "--top", type=_whole(1, 10**6), default=10, metavar="N", help="values for each class (default: 10)"
    )
    _reporting(parser)


def _export(parser: Parser) -> None:
    parser.add_argument("model", metavar="M")
    parser.add_argument("--to", required=True, choices=TARGETS)
    parser.add_argument("--output", required=True, metavar="PATH")
    parser.add_argument(
        "--dialect", type=lambda name: name.removesuffix("ql"), choices=SQL_DIALECTS, help="(default: duckdb)"
    )
    parser.add_argument("--table", metavar="NAME", help="the table to score (default: data)")
    parser.add_argument("--proba", action="store_true", help="make the SQL give the probability of every class")
    _add_group(parser, DECIDING)


def _serve(parser: Parser) -> None:
    parser.add_argument("model", metavar="M", help="a local path, or one in s3:// or gs://")
    parser.add_argument("--host", default="127.0.0.1", help="any but loopback needs BEAM_NB_TOKEN (default: 127.0.0.1)")
    parser.add_argument("--port", type=_whole(1, 65535), default=8080, help="(default: 8080)")
    parser.add_argument("--workers", type=_whole(1, 1024), default=1, metavar="N", help="processes (default: 1)")
    parser.add_argument("--no-token", action="store_true", help="answer anyone who can reach the port")


# For each command: what it does, its flags, and whether it runs a pipeline.
_COMMANDS = {
    "train": ("Learn a model from labelled rows, in one pass.", _train, True),
    "evaluate": ("Score a model on labelled rows.", _evaluate, True),
    "predict": ("Classify rows: one line out for each row in.", _predict, True),
    "drift": ("Tell how far rows have moved from the training rows. They need no labels.", _drift, True),
    "inspect": ("Show what a model holds.", _inspect, False),
    "cv": ("Cross-validate, and with --tune compare settings, in two passes.", _cv, True),
    "update": ("Add rows to a model.", _update, True),
    "forget": ("Take rows out of a model.", _forget, True),
    "merge": ("Make the model of the union of several models' rows.", _merge, False),
    "export": ("Write the model for ONNX, scikit-learn, Spark ML or SQL, or without its sample.", _export, False),
    "serve": ("Answer HTTP requests with a model, and follow changes to its file.", _serve, False),
}


def _parsers() -> tuple[Parser, dict[str, Parser]]:
    top = Parser(prog="beam-nb", description="Naive Bayes on Apache Beam.", allow_abbrev=False)
    top.add_argument("--version", action="version", version=f"beam-nb {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (about, add_flags, runs) in _COMMANDS.items():
        parser = commands.add_parser(name, help=about, description=about, epilog=_BEAM * runs, allow_abbrev=False)
        add_flags(parser)
        parser.add_argument("--json", action="store_true", help="print the result as JSON")
        parser.add_argument("--quiet", action="store_true", help="no progress and no notes")
        parser.add_argument("--debug", action="store_true", help="show Beam's log, and the traceback of an error")
    return top, commands.choices


def _unknown(flag: str, known: Sequence[str]) -> InputError:
    near = ["--target"] if flag == "--label" else difflib.get_close_matches(flag, known, 1)
    return InputError(f"There is no flag {printable(flag)}." + (f" Did you mean {near[0]}?" if near else ""))


def _flags_of(parser: Parser) -> list[str]:
    return ["--help", *re.findall(r"--[\w-]+", parser.format_usage())]


def _unknown_flags(arguments: list[str], parser: Parser) -> list[str]:
    flags = arguments[: arguments.index("--")] if "--" in arguments else arguments
    names = [argument.partition("=")[0] for argument in flags if argument.startswith("--")]
    known = _flags_of(parser)
    return [name for name in names if name not in known]


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    top, commands = _parsers()
    if not arguments or arguments[0] not in commands:
        top.parse_args(arguments or ["--help"])
    command, parser, rest, ours = arguments[0], commands[arguments[0]], list(arguments[1:]), []
    while rest:
        argument = rest.pop(0)
        ours.append(f"{argument}={rest.pop(0)}" if argument in _TAKE_ANY_VALUE and rest else argument)
    known, theirs = _flags_of(parser), list[str]()
    unknown = _unknown_flags(ours, parser)
    if unknown and "--label" not in unknown and _COMMANDS[command][2]:
        if any(argument.endswith("DaskRunner") for argument in ours):
            import_beam_lightly()
        from beam_nb.beam.launch.options import beam_flags, split_flags

        ours, theirs = split_flags(ours, unknown)
        known, unknown = known + beam_flags(), _unknown_flags(ours, parser)
    if unknown:
        raise _unknown("--label" if "--label" in unknown else unknown[0], known)
    return parser.parse_intermixed_args(ours, argparse.Namespace(command=command, beam_flags=theirs))
