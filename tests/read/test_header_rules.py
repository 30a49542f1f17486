"""Each header rule, on a table in which it is the rule that decides."""

from typing import NamedTuple

import pytest

from beam_nb.options import Options
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats.tables.candidates import CandidateRow, PreviewTable
from beam_nb.read.files.formats.tables.grid import Grid
from beam_nb.read.files.formats.tables.header_rules import CONTINUATION_RULES, HEADER_RULES
from beam_nb.read.files.formats.tables.layout import table_layout
from beam_nb.read.files.layout import Layout
from beam_nb.schema import Column, Dialect, Schema

WORDS = ["red,yes", "blue,no"] * 10
ONE_NUMBER = ["1.5,yes", "2.5,no"] * 10
THREE_NUMBERS = ["oak,1.5,0.5,7.5", "elm,2.5,0.25,6.5"] * 10
NUMBERED = [f"{n},{row}" for n, row in enumerate(["oak,3,4", "elm,5,6"] * 10)]


class Case(NamedTuple):
    rule: str
    verdict: bool
    top: str  # the first lines, between " / "; the last of them is judged
    body: list[str]
    target: str | None = None
    model_header: bool | None = None  # whether the model's training file had a header; None if there is no model
    n_subheadings: int = 0  # how many rows at the start of the body belong to the header


HEADER_CASES = [
    Case("column_numbers", True, "0,1", ONE_NUMBER),
    Case("known_names", True, "red,answer", WORDS, target="answer"),
    Case("flagged_name_that_is_a_value", True, "colour,yes", WORDS, target="yes"),
    Case("names_beside_a_value", True, "text,spam", ["see you at noon,ham", "win a new car,spam"] * 10),
    Case("headings_merged_downwards", True, "n,tree,size,", ["n,tree,a,b", *NUMBERED], n_subheadings=1),
    Case("familiar_names", True, "colour,label", [*WORDS[:4], "colour,label"] * 3),
    Case("words_above_numbers", True, "size,answer", ONE_NUMBER),
    Case("words_above_numbers", False, "oops,yes", ONE_NUMBER),
    Case("ascending_integers_beside_target", True, "label,2015,2019,2020", THREE_NUMBERS),
    Case("evenly_spaced_integers", True, "tree,400,410,420", THREE_NUMBERS),
    Case("evenly_spaced_integers", False, "oak,400,410,420", THREE_NUMBERS),
    Case("names_beside_unnamed_index", True, ",colour,answer", [f"{n},{row}" for n, row in enumerate(WORDS)]),
    Case("other_row_of_number_table", False, "3.5,maybe", ONE_NUMBER),
    Case("other_row_of_number_table", False, "y,2015,2019,2020", THREE_NUMBERS),
    Case("not_only_words", False, "NA,maybe", WORDS),
    Case("model_trained_without_header", False, "green,maybe", WORDS, model_header=False),
    Case("unknown_words_for_model", True, "shade,reply", WORDS, model_header=True),
    Case("unknown_words_for_model", False, "green,maybe", WORDS[:2], model_header=True),
    Case("sentence_beside_label", False, "we all went to the old town by bus,rare", WORDS),
    Case("words_that_never_recur", True, "colour,answer", WORDS),
    Case("words_that_never_recur", False, "green,yes", WORDS),
]

CONTINUATION_CASES = [
    Case("ruler", True, "size,label / ----+----", ONE_NUMBER),
    Case("subheadings", True, "size,label / ,Response", ONE_NUMBER),
    Case("too_few_rows_below", False, "size,label / cm,text", ONE_NUMBER[:1]),
    Case("any_number", False, "label,a,b,c / tree,cm,kg,3", THREE_NUMBERS),
    Case("dashes_for_units", True, "size,label / [-],[-]", ONE_NUMBER),
    Case("dashes_for_units", False, "size,label / -,-", [*ONE_NUMBER, "-,yes", "1.5,-"]),
    Case("recurring_word", False, "label,a,b,c / oak,cm,kg,m", THREE_NUMBERS),
    Case("names_below_headings", True, "input,input / colour,label", WORDS),
    Case("no_word_above_numbers", False, "colour,label / green,maybe", WORDS),
    Case("units_above_numbers", True, "label,a,b,c / ,cm,kg,m", THREE_NUMBERS),
    Case("unusual_in_low_cardinality_columns", True, "size,label / How big is it?,Was it good?", ONE_NUMBER),
    Case("unusual_in_low_cardinality_columns", False, "size,label / oops,", [f"{n}.5,text{n}" for n in range(20)]),
]


def check(case, rules):
    """Check that the case's rule is the first to decide, and that the layout follows its verdict."""
    top = case.top.split(" / ")
    text = "\n".join([*top, *case.body, ""]).encode()
    schema = None
    if case.model_header is not None:
        columns = (Column("colour", "category"), Column("answer", "target"))
        schema = Schema(columns, Dialect("csv", ",", case.model_header))
    expected = Expected(Options(target=case.target), schema)
    grid = Grid(text, ",", case.body[0].count(",") + 1, expected.options.missing_numbers)
    row = CandidateRow(PreviewTable(grid, expected.known_names(), schema), len(top) - 1)

    deciding_rule = next(rule for rule in rules if rule(row) is not None)
    assert (deciding_rule.__name__, deciding_rule(row)) == (case.rule, case.verdict)
    layout = table_layout(text, Layout(Dialect("csv", ","), ()), expected)
    assert layout.skipped == (len(top) if case.verdict else len(top) - 1) + case.n_subheadings


def name_of(case):
    return f"{case.rule}-{case.verdict}"


@pytest.mark.parametrize("case", HEADER_CASES, ids=name_of)
def test_header_rule(case):
    check(case, HEADER_RULES)


@pytest.mark.parametrize("case", CONTINUATION_CASES, ids=name_of)
def test_continuation_rule(case):
    check(case, CONTINUATION_RULES)


@pytest.mark.parametrize(("rules", "cases"), [(HEADER_RULES, HEADER_CASES), (CONTINUATION_RULES, CONTINUATION_CASES)])
def test_every_rule_has_a_case_and_a_reason(rules, cases):
    assert {rule.__name__ for rule in rules} == {case.rule for case in cases}
    assert all(rule.__doc__ for rule in rules)
