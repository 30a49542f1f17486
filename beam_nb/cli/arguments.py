"""The commands and their flags."""

import argparse
import codecs
import difflib
from collections.abc import Callable, Sequence
from typing import NoReturn

from beam_nb import __version__
from beam_nb.errors import InputError, printable
from beam_nb.export import SQL_DIALECTS, TARGETS
from beam_nb.schema import FAMILIES

FORMATS = ("csv", "mllib", "libsvm", "jsonl", "parquet", "arff", "fasttext", "xlsx", "lines")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|", "none": ""}
_TAKE_ANY_VALUE = ("--relabel", "--missing", "--prior", "--separator", "--threshold")  # such as -1=no
_BEAM = "Beam's own options, such as --runner and --direct_num_workers, pass through."


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{printable(message)}\nSee '{self.prog} --help'.")


def _checked(convert: Callable[[str], float], fits: Callable[[float], bool], wanted: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if fits(value := convert(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")

    return parse


def _whole(least: int, most: int) -> Callable[[str], float]:
    return _checked(
        int, lambda value: least <= value <= most, f"a whole number from {least}" + f" to {most}" * (most < 10**6)
    )


def _separator(text: str) -> str:
    mark = _SEPARATORS.get(text.lower(), text)
    if len(mark) > 1 or not mark.isascii() or mark in ('"', "\n", "\r"):
        raise argparse.ArgumentTypeError(f"{text!r} is not one ASCII character, or tab, space or none")
    return mark


def _encoding(text: str) -> str:
    try:
        b"".decode(codecs.lookup(text).name) + "a".encode(text).decode(text)
    except (LookupError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not an encoding, such as utf-8, cp1252 or utf-16") from error
    return text


def _column(text: str) -> tuple[str, str]:
    name, _, family = text.rpartition("=")
    if not name or family not in (allowed := ("auto", *FAMILIES, "text", "ignore")):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=F, with F one of {', '.join(allowed)}")
    return name, family


def _relabel(text: str) -> list[tuple[str, str]]:
    """Labels may hold `=` themselves, as in <=50K.=<=50K. Every reading is kept; the data picks the one it has."""
    readings = [(text[:at], text[at + 1 :]) for at in range(1, len(text)) if text[at] == "="]
    if not readings:
        raise argparse.ArgumentTypeError(f"{text!r} is not OLD=NEW")
    return readings


def _reading(parser: Parser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILES", help="paths, folders or globs, on any Beam file system")
    add = parser.add_argument_group("reading, where detection is wrong").add_argument
    add(
        "--target",
        metavar="COL",
        help="the label column: a name, a number from 1 or last; or @folder, @stem or @suffix",
    )
    add("--format", choices=FORMATS)
    add("--separator", type=_separator, metavar="CHAR", help="one character, or tab, space or none")
    add("--header", choices=("yes", "no"))
    add("--decimal", choices=("point", "comma"))
    add("--encoding", type=_encoding, metavar="NAME")
    add("--sheet", metavar="NAME", help="of a workbook (default: the one that holds the data)")
    add("--missing", action="append", metavar="WORDS", help="what means missing besides an empty cell, as in NA,-999")
    add("--case", choices=("fold", "keep"), help="whether Spam and spam are one class")
    add("--relabel", type=_relabel, action="extend", default=[], metavar="OLD=NEW", help="rename a label; repeatable")
    add("--rejects", metavar="PATH", help="set bad rows aside in this .csv or .jsonl file, instead of stopping")


def _modelling(parser: Parser) -> None:
    add = parser.add_argument_group("the model").add_argument
    add("--family", choices=("auto", *FAMILIES), help="for every column that can take it (default: auto)")
    add(
        "--column",
        type=_column,
        action="append",
        default=[],
        metavar="NAME=F",
        help="a family, text or ignore; repeatable",
    )
    add("--alpha", type=float, metavar="A", help="additive smoothing (default: 1)")
    add("--prior", metavar="P", help="smoothed (default), empirical, uniform, a pseudo-count, or spam=0.1,ham=0.9")
    add("--weight", metavar="COL", help="a column of row weights")
    add("--like", metavar="M", help="take the columns and settings from this model")
    add = parser.add_argument_group("text").add_argument
    add("--tokens", choices=("words", "whitespace", "chars"), help="(default: words)")
    add("--ngrams", type=_whole(1, 8), metavar="N", help="count runs of up to N tokens too")
    add("--binary", action="store_true", help="count a term once in a row")
    add("--min-count", type=_whole(1, 2**62), metavar="N", help="leave out terms met fewer than N times")
    add("--hash-bits", type=_whole(1, 31), metavar="N", help="hash terms into 2^N buckets, for endless vocabularies")


def _reporting(parser: Parser) -> None:
    parser.add_argument("--report", metavar="FILE.html", help="also write a self-contained page")


def _reporting_mistakes(parser: Parser) -> None:
    _reporting(parser)
    parser.add_argument("--show-rows", action="store_true", help="put the cells of the worst mistakes into the report")


def _train(parser: Parser) -> None:
    _reporting_mistakes(parser)
    _reading(parser)
    _modelling(parser)
    parser.add_argument("--model", metavar="M", help="the model file to write")
    tested = parser.add_mutually_exclusive_group()
    tested.add_argument("--test", nargs="+", metavar="FILES", help="then evaluate on these")
    share = _checked(float, lambda value: 0 < value < 1, "a share between 0 and 1, such as 0.2")
    tested.add_argument("--holdout", type=share, metavar="SHARE", help="keep this share of the rows to evaluate on")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the holdout (default: 0)")


def _with_model(parser: Parser) -> None:
    _reading(parser)
    parser.add_argument("--model", required=True, metavar="M")


def _evaluate(parser: Parser) -> None:
    _with_model(parser)
    _reporting_mistakes(parser)


def _predict(parser: Parser) -> None:
    _with_model(parser)
    parser.add_argument("--output", metavar="PATH", help="a .csv, .jsonl or .parquet file, in place of stdout")
    parser.add_argument("--keep", action="append", default=[], metavar="COL", help="copy these columns, or all")
    parser.add_argument("--proba", action="store_true", help="add the probability of every class")
    parser.add_argument("--joint", action="store_true", help="add log P(class) + log P(row given class)")
    parser.add_argument(
        "--explain", type=_whole(1, 10**9), default=0, metavar="N", help="add the N features that weighed most"
    )
    parser.add_argument("--threshold", metavar="[LABEL=]P", help="predict that class, or the second of two, from P up")


def _cv(parser: Parser) -> None:
    _reporting_mistakes(parser)
    _reading(parser)
    _modelling(parser)
    parser.add_argument("--model", metavar="M", help="write the winner here, trained on all rows and calibrated")
    dealt = parser.add_mutually_exclusive_group()
    dealt.add_argument("--folds", type=_whole(2, 100_000), default=10, metavar="K", help="(default: 10)")
    dealt.add_argument("--fold-column", metavar="COL", help="a column that names each row's fold")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the folds (default: 0)")
    parser.add_argument("--tune", action="store_true", help="compare the settings that no flag has set")


def _changing(parser: Parser) -> None:
    parser.add_argument("--again", action="store_true", help="even if this was done with the same files before")
    parser.add_argument("--alpha", type=float, metavar="A", help="change the smoothing too")
    parser.add_argument("--prior", metavar="P", help="change the prior too")


def _changing_by_rows(parser: Parser) -> None:
    _with_model(parser)
    _changing(parser)
    parser.add_argument("--weight", metavar="COL", help="a column of row weights")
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


# For each command: what it does, its flags, and whether it runs a pipeline.
_COMMANDS = {
    "train": ("Learn a model from labelled rows, in one pass.", _train, True),
    "evaluate": ("Score a model on labelled rows.", _evaluate, True),
    "predict": ("Classify rows: one line out for each row in.", _predict, True),
    "inspect": ("Show what a model holds.", _inspect, False),
    "cv": ("Cross-validate, and with --tune compare settings, in two passes.", _cv, True),
    "update": ("Add rows to a model.", _update, True),
    "forget": ("Take rows out of a model.", _forget, True),
    "merge": ("Make the model of the union of several models' rows.", _merge, False),
    "export": ("Write the model for scikit-learn, Spark ML or SQL.", _export, False),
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


def _unknown_flags(arguments: list[str], parser: Parser) -> list[str]:
    flags = arguments[: arguments.index("--")] if "--" in arguments else arguments
    names = [argument.partition("=")[0] for argument in flags if argument.startswith("--")]
    return [name for name in names if name not in parser._option_string_actions]


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    top, commands = _parsers()
    if not arguments or arguments[0] not in commands:
        top.parse_args(arguments or ["--help"])
    command, parser, rest, ours = arguments[0], commands[arguments[0]], list(arguments[1:]), []
    while rest:
        argument = rest.pop(0)
        ours.append(f"{argument}={rest.pop(0)}" if argument in _TAKE_ANY_VALUE and rest else argument)
    known, theirs = list(parser._option_string_actions), list[str]()
    unknown = _unknown_flags(ours, parser)
    if unknown and "--label" not in unknown and _COMMANDS[command][2]:
        from beam_nb.launch.options import beam_flags, split_flags

        ours, theirs = split_flags(ours)
        known, unknown = known + beam_flags(), _unknown_flags(ours, parser)
    if unknown:
        raise _unknown("--label" if "--label" in unknown else unknown[0], known)
    return parser.parse_intermixed_args(ours, argparse.Namespace(command=command, beam_flags=theirs))
