"""Defines the commands and their flags, and parses a command line. Flags that set Options come from options.py."""

import argparse
import difflib
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

from beam_nb import __version__
from beam_nb.beam_internals import import_beam_lightly
from beam_nb.cli.server import DEFAULT_KEEP_ALIVE_SECONDS
from beam_nb.errors import InputError, printable
from beam_nb.export import SQL_DIALECTS, TARGETS
from beam_nb.options import DECIDING, MODEL, OPTIONS, READING, TEXT, Option, number

# The value of these flags may start with a dash, as in --relabel -1=no, which argparse would take for another flag.
_FLAGS_WITH_ANY_VALUE = (
    "--relabel",
    "--missing",
    "--prior",
    "--separator",
    "--threshold",
    "--cost",
    "--recall",
    "--precision",
)
_BEAM_EPILOG = "Beam's own options, such as --runner and --direct_num_workers, pass through."


class _Parser(argparse.ArgumentParser):
    """Raises InputError where argparse would print its usage and exit."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{printable(message)}\nSee '{self.prog} --help'.")


def _argument_type(parse: Callable[[Any], Any]) -> Callable[[str], Any]:
    """Turn an option's parser into a type for argparse."""

    def convert(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"{text!r} is not {error}") from error

    return convert


def _integer_type(minimum: int, maximum: int) -> Callable[[str], Any]:
    return _argument_type(number(int, minimum, maximum))


def _add_options(parser: Any, *names: str) -> None:
    """Add the flags that set these fields of Options."""
    for name in names:
        option = OPTIONS[name]
        details: dict[str, Any]
        if option.metavar is None:
            details = {"action": "store_true"}
        elif option.repeatable:
            parse_value = partial(_parse_single_value, option)
            details = {"action": "extend", "metavar": option.metavar, "type": _argument_type(parse_value)}
        else:
            details = {"metavar": option.metavar, "type": _argument_type(option.parse)}
        parser.add_argument(option.flag or f"--{name.replace('_', '-')}", dest=name, help=option.help, **details)


def _parse_single_value(option: Option, text: str) -> Any:
    """Parse one occurrence of a repeatable flag, whose parser takes the list of all its values."""
    return option.parse([text])


def _add_section(parser: _Parser, title: str) -> Any:
    """Add a section of the help with all the options that belong to it, and return it."""
    section = parser.add_argument_group(title)
    _add_options(section, *(name for name, option in OPTIONS.items() if option.group == title))
    return section


# Flags that several commands share.


def _add_reading_flags(parser: _Parser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILES", help="paths, folders or globs, on any Beam file system")
    section = _add_section(parser, READING)
    section.add_argument(
        "--rejects", metavar="PATH", help="set bad rows aside in this .csv or .jsonl file, instead of stopping"
    )


def _add_model_flags(parser: _Parser) -> None:
    section = _add_section(parser, MODEL)
    section.add_argument("--like", metavar="M", help="take the columns and settings from this model")
    _add_section(parser, TEXT)
    _add_section(parser, DECIDING)


def _add_report_flag(parser: _Parser) -> None:
    parser.add_argument("--report", metavar="FILE.html", help="also write a self-contained page")


def _add_report_with_rows_flags(parser: _Parser) -> None:
    _add_report_flag(parser)
    parser.add_argument("--show-rows", action="store_true", help="put the cells of the worst mistakes into the report")


def _parse_goal(text: str) -> tuple[str | None, float]:
    """Parse [LABEL=]P into the label, if there is one, and the minimum recall or precision."""
    label, _, minimum = text.rpartition("=")
    parse_minimum = number(float, 1e-9, 1, "LABEL=P, with P above 0 and up to 1, such as 0.8")
    return label or None, parse_minimum(minimum)


def _add_evaluation_flags(parser: _Parser) -> None:
    _add_report_with_rows_flags(parser)
    goals = parser.add_mutually_exclusive_group()
    goals.add_argument(
        "--recall",
        type=_argument_type(_parse_goal),
        metavar="LABEL=R",
        help="find the threshold that catches this share of a class",
    )
    goals.add_argument(
        "--precision",
        type=_argument_type(_parse_goal),
        metavar="[LABEL=]P",
        help="find the threshold at which this share of the predictions is right",
    )


def _add_input_and_model_flags(parser: _Parser) -> None:
    _add_reading_flags(parser)
    parser.add_argument("--model", required=True, metavar="M")


def _add_prediction_flags(parser: _Parser, output_help: str) -> None:
    parser.add_argument("--output", metavar="PATH", help=f"a .csv, .jsonl, .parquet or .xlsx file{output_help}")
    _add_options(parser, "keep")
    parser.add_argument("--proba", action="store_true", help="add the probability of every class")
    parser.add_argument(
        "--explain", type=_integer_type(1, 10**9), default=0, metavar="N", help="add the N largest contributions"
    )


def _add_change_flags(parser: _Parser) -> None:
    parser.add_argument("--again", action="store_true", help="even if this was done with the same files before")
    _add_options(parser, "alpha", "prior", "cost", "threshold")


def _add_change_by_files_flags(parser: _Parser) -> None:
    _add_input_and_model_flags(parser)
    _add_change_flags(parser)
    _add_options(parser, "weight")
    parser.add_argument("--output", metavar="M", help="write a new file, instead of replacing the model")


# Each command's flags.


def _define_train(parser: _Parser) -> None:
    _add_evaluation_flags(parser)
    _add_reading_flags(parser)
    _add_model_flags(parser)
    parser.add_argument("--model", metavar="M", help="the model file to write")
    test_rows = parser.add_mutually_exclusive_group()
    test_rows.add_argument("--test", nargs="+", metavar="FILES", help="then evaluate on these")
    share = _argument_type(number(float, 1e-300, 1 - 1e-16, "a share between 0 and 1, such as 0.2"))
    test_rows.add_argument("--holdout", type=share, metavar="SHARE", help="keep this share of the rows to evaluate on")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the holdout (default: 0)")
    _add_options(parser, "group", "no_group", "time")


def _define_evaluate(parser: _Parser) -> None:
    _add_input_and_model_flags(parser)
    _add_evaluation_flags(parser)
    parser.add_argument("--by", metavar="COL", help="also score each value of this column, or each month of a date")
    parser.add_argument("--against", metavar="OLD", help="compare with this model, and exit with 3 if OLD is better")
    parser.add_argument(
        "--tolerance",
        type=_argument_type(number(float, 0, 1e9)),
        metavar="LOSS",
        help="the rise in log loss that --against accepts (default: 1%% of the old model's)",
    )
    _add_section(parser, DECIDING)


def _define_drift(parser: _Parser) -> None:
    _add_input_and_model_flags(parser)
    _add_report_flag(parser)
    parser.add_argument(
        "--tolerance",
        type=_argument_type(number(float, 0, 1e9)),
        metavar="EFFECT",
        help="also raise the alarm for a column whose shift changes the log odds by this much",
    )
    parser.add_argument("--ignore", action="append", default=[], metavar="COL", help="raise no alarm for this column")


def _define_predict(parser: _Parser) -> None:
    _add_input_and_model_flags(parser)
    _add_prediction_flags(parser, ", in place of stdout")
    parser.add_argument("--joint", action="store_true", help="add each class's score before it becomes a probability")
    parser.add_argument(
        "--top",
        type=_integer_type(1, 10**9),
        default=0,
        metavar="K",
        help="add the K likeliest labels and their probabilities",
    )
    _add_section(parser, DECIDING)


def _define_cv(parser: _Parser) -> None:
    _add_evaluation_flags(parser)
    _add_prediction_flags(parser, " for each row's out-of-fold prediction")
    parser.set_defaults(joint=False, top=0)
    _add_reading_flags(parser)
    _add_model_flags(parser)
    parser.add_argument("--model", metavar="M", help="write the model here, trained on all rows")
    folding = parser.add_mutually_exclusive_group()
    folding.add_argument("--folds", type=_integer_type(2, 100_000), default=10, metavar="K", help="(default: 10)")
    _add_options(folding, "fold")
    _add_options(parser, "group", "no_group", "time")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the folds (default: 0)")
    parser.add_argument(
        "--tune", action="store_true", help="try --boost; or with --plain, the settings that no flag has set"
    )


def _define_update(parser: _Parser) -> None:
    _add_change_by_files_flags(parser)
    parser.add_argument("--new-classes", action="store_true", help="even if the model knows none of the labels")


def _define_forget(parser: _Parser) -> None:
    _add_change_by_files_flags(parser)
    parser.add_argument("--batch", metavar="NAME", help="name this request, so that a retry from a copy is harmless")


def _define_merge(parser: _Parser) -> None:
    parser.add_argument("models", nargs="+", metavar="M")
    parser.add_argument("--output", required=True, metavar="M")
    _add_change_flags(parser)


def _define_inspect(parser: _Parser) -> None:
    parser.add_argument("model", metavar="M")
    parser.add_argument("--parameters", action="store_true", help="print labels, pi and theta as JSON")
    parser.add_argument(
        "--top", type=_integer_type(1, 10**6), default=10, metavar="N", help="values for each class (default: 10)"
    )
    _add_report_flag(parser)


def _resolve_dialect_alias(name: str) -> str:
    return "postgres" if name == "postgresql" else name


def _define_export(parser: _Parser) -> None:
    parser.add_argument("model", metavar="M")
    parser.add_argument("--to", required=True, choices=TARGETS)
    parser.add_argument("--output", required=True, metavar="PATH")
    parser.add_argument("--dialect", type=_resolve_dialect_alias, choices=SQL_DIALECTS, help="(default: duckdb)")
    parser.add_argument("--table", metavar="NAME", help="the table to score (default: data)")
    parser.add_argument("--proba", action="store_true", help="make the SQL give the probability of every class")
    _add_section(parser, DECIDING)


def _define_serve(parser: _Parser) -> None:
    parser.add_argument("model", metavar="M", help="a local path, or one in s3:// or gs://")
    parser.add_argument("--host", default="127.0.0.1", help="any but loopback needs BEAM_NB_TOKEN (default: 127.0.0.1)")
    parser.add_argument("--port", type=_integer_type(1, 65535), default=8080, help="(default: 8080)")
    parser.add_argument("--workers", type=_integer_type(1, 1024), default=1, metavar="N", help="processes (default: 1)")
    parser.add_argument(
        "--keep-alive",
        type=_integer_type(1, 86_400),
        default=DEFAULT_KEEP_ALIVE_SECONDS,
        metavar="SECONDS",
        help=f"how long an idle connection stays open (default: {DEFAULT_KEEP_ALIVE_SECONDS})",
    )
    parser.add_argument("--no-token", action="store_true", help="answer anyone who can reach the port")


class _Command(NamedTuple):
    description: str
    define_flags: Callable[[_Parser], None]
    runs_pipeline: bool  # Such a command also takes Beam's flags.


_COMMANDS = {
    "train": _Command("Learn a model from labelled rows, in one pass.", _define_train, runs_pipeline=True),
    "evaluate": _Command("Score a model on labelled rows.", _define_evaluate, runs_pipeline=True),
    "predict": _Command("Classify rows: one line out for each row in.", _define_predict, runs_pipeline=True),
    "drift": _Command(
        "Tell whether rows are unlike any in training. They need no labels.", _define_drift, runs_pipeline=True
    ),
    "inspect": _Command("Show what a model holds.", _define_inspect, runs_pipeline=False),
    "cv": _Command("Cross-validate, and with --tune compare settings, in two passes.", _define_cv, runs_pipeline=True),
    "update": _Command("Add rows to a model.", _define_update, runs_pipeline=True),
    "forget": _Command("Take rows out of a model.", _define_forget, runs_pipeline=True),
    "merge": _Command("Make the model of the union of several models' rows.", _define_merge, runs_pipeline=False),
    "export": _Command(
        "Write the model for ONNX, scikit-learn, Spark ML or SQL, or without its sample.",
        _define_export,
        runs_pipeline=False,
    ),
    "serve": _Command(
        "Answer HTTP requests with a model, and follow changes to its file.", _define_serve, runs_pipeline=False
    ),
}


# Parsing.


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """Parse a command line. The result also has the `command`, and the `beam_flags` that are to be passed to Beam."""
    main_parser, parser_of_command = _build_parsers()
    if not arguments or arguments[0] not in parser_of_command:
        main_parser.parse_args(arguments or ["--help"])  # This prints the help or the version, or raises.
    command = arguments[0]
    parser = parser_of_command[command]
    our_arguments = _attach_values(arguments[1:])
    beam_arguments: list[str] = []

    known_flags = _flags_of(parser)
    unknown_flags = _unknown_flags(our_arguments, parser)
    if "--label" in unknown_flags:  # The user means --target, but Beam would take it for its own --labels.
        raise _unknown_flag_error("--label", "--target")
    if unknown_flags and _COMMANDS[command].runs_pipeline:
        if any(argument.endswith("DaskRunner") for argument in our_arguments):
            import_beam_lightly()
        from beam_nb.beam.launch.options import beam_flags, split_flags  # Beam is slow to import.

        our_arguments, beam_arguments = split_flags(our_arguments, unknown_flags)
        known_flags += beam_flags()
        unknown_flags = _unknown_flags(our_arguments, parser)
    if unknown_flags:
        close_matches = difflib.get_close_matches(unknown_flags[0], known_flags, 1)
        raise _unknown_flag_error(unknown_flags[0], close_matches[0] if close_matches else None)
    return parser.parse_intermixed_args(our_arguments, argparse.Namespace(command=command, beam_flags=beam_arguments))


def _build_parsers() -> tuple[_Parser, dict[str, _Parser]]:
    """Return the parser of the program, and that of each command."""
    main_parser = _Parser(prog="beam-nb", description="Naive Bayes on Apache Beam.", allow_abbrev=False)
    main_parser.add_argument("--version", action="version", version=f"beam-nb {__version__}")
    subparsers = main_parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in _COMMANDS.items():
        epilog = _BEAM_EPILOG if command.runs_pipeline else ""
        parser = subparsers.add_parser(
            name, help=command.description, description=command.description, epilog=epilog, allow_abbrev=False
        )
        command.define_flags(parser)
        parser.add_argument("--json", action="store_true", help="print the result as JSON")
        parser.add_argument("--quiet", action="store_true", help="no progress and no notes")
        parser.add_argument("--debug", action="store_true", help="show Beam's log, and the traceback of an error")
    return main_parser, subparsers.choices


def _attach_values(arguments: Sequence[str]) -> list[str]:
    """Rewrite `--flag value` as `--flag=value`, for each flag whose value may start with a dash."""
    remaining = list(arguments)
    rewritten = []
    while remaining:
        argument = remaining.pop(0)
        if argument in _FLAGS_WITH_ANY_VALUE and remaining:
            argument = f"{argument}={remaining.pop(0)}"
        rewritten.append(argument)
    return rewritten


def _flags_of(parser: _Parser) -> list[str]:
    return ["--help", *re.findall(r"--[\w-]+", parser.format_usage())]


def _unknown_flags(arguments: list[str], parser: _Parser) -> list[str]:
    """List the flags that the parser does not have. Whatever follows `--` is not a flag."""
    if "--" in arguments:
        arguments = arguments[: arguments.index("--")]
    flags = [argument.partition("=")[0] for argument in arguments if argument.startswith("--")]
    known_flags = _flags_of(parser)
    return [flag for flag in flags if flag not in known_flags]


def _unknown_flag_error(flag: str, suggestion: str | None) -> InputError:
    hint = f" Did you mean {suggestion}?" if suggestion else ""
    return InputError(f"There is no flag {printable(flag)}.{hint}")
