"""Surveys without ids, Unicode spaces after fastText labels, and numbers with a trailing minus."""

import sys

import pytest
from support import fit

from beam_nb.errors import InputError
from beam_nb.lifecycle.training_warnings import training_warnings
from beam_nb.read.detect.measures import trailing_minus_cells


@pytest.mark.parametrize(
    ("top", "row"),
    [("Go?,Own?,\nResponse,Bike,Car", "{0},{1},{2}"), ("Own?,,Go?\nBike,Car,Response", "{1},{2},{0}")],
)
def test_a_survey_without_ids(write, top, row):
    rows = [row.format(("Yes", "No")[n % 2], "Bike" * (n % 3 > 0), "Car" * (n % 5 > 1)) for n in range(40)]
    assert fit(write("a.csv", "\n".join([top, *rows])), target="Go?").class_counts == {"No": 20, "Yes": 20}


@pytest.mark.parametrize("line", ["__label__{0}{1}day{2}{1}late", "day{2} late{1}__label__{0}{1}"])
def test_a_label_ends_at_any_unicode_space(write, line):
    spaces = [space for space in map(chr, range(128, sys.maxunicode)) if space.isspace()]
    lines = [line.format(label, space, n) for n, space in enumerate(spaces) for label in ("à", "b")]
    assert fit(write("a.txt", "\n".join(lines).encode())).class_counts == {"à": len(spaces), "b": len(spaces)}


def test_a_trailing_minus_among_few_integers_is_warned_of(write):
    rows = [f"{('1', '2', '3-', '4', '5')[n % 5]},{'ab'[n % 2]}" for n in range(40)]
    (warning,) = training_warnings(fit(write("a.csv", "\n".join(["calls,label", *rows]))))
    assert warning.column == "calls"
    assert "trailing minus, such as '3-'" in str(warning)


def test_a_trailing_minus_among_amounts_is_refused(write):
    rows = [f"{n}.25{'-' * (n % 3 == 2)},{'ab'[n % 2]}" for n in range(40)]
    with pytest.raises(InputError, match=r"2\.25-"):
        fit(write("a.csv", "\n".join(["amount,label", *rows])))


@pytest.mark.parametrize("cells", ["1 2+ 2-", "18-29 30-49 50-", "A- B", "1 2 -"])
def test_grades_and_ranges_have_no_trailing_minus(cells):
    assert not trailing_minus_cells(cells.split())
