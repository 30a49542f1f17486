"""Warnings from a pass or a trained model, and what a report may show."""

from pathlib import Path

import numpy as np
import pytest

import beam_nb


def table(**columns):
    return "\n".join([",".join(columns), *(",".join(map(str, row)) for row in zip(*columns.values(), strict=True))])


def warned(result):
    return [warning["column"] for warning in result["warnings"]]


@pytest.fixture
def plans(nb, write):
    rng = np.random.default_rng(0)
    columns = {
        "plan": rng.choice(["Month-to-month", "One year"], 300),
        "city": [f"town {n}" for n in rng.zipf(1.3, 300)],  # new ones keep coming
        "label": rng.choice(["stay", "go"], 300),
    }
    nb.ok("train", write("a.csv", table(**{name: cells[:200] for name, cells in columns.items()})), "--model", "m.nb")
    return table(**{name: cells[200:] for name, cells in columns.items()})


@pytest.mark.parametrize("command", ["evaluate", "update"])
def test_respelt_categories_are_named(nb, write, plans, command):
    assert warned(nb.json(command, write("same.csv", plans), "--model", "m.nb")) == []
    result = nb.json(command, write("b.csv", plans.replace("Month-to-month", "Monthly")), "--model", "m.nb")
    assert warned(result) == ["plan"]
    assert f"{plans.count('Month-to-month')}%" in result["warnings"][0]["message"]
    assert "'Monthly'" in result["warnings"][0]["message"]


def test_a_warning_reaches_stderr_the_report_and_python(nb, write, plans):
    path = write("b.csv", plans.replace("One year", "12 months"))
    assert "'12 months'" in nb.ok("predict", path, "--model", "m.nb", "--quiet").err
    nb.ok("evaluate", path, "--model", "m.nb", "--report", "r.html")
    assert "the model never saw" in Path("r.html").read_text()
    with pytest.warns(UserWarning, match="12 months"):
        beam_nb.load("m.nb").predict([{"plan": "12 months"}])


def test_a_label_that_the_model_lacks(nb, write, plans):
    [warning] = nb.json("evaluate", write("b.csv", plans.replace("stay", "stay.", 2)), "--model", "m.nb")["warnings"]
    assert "no class 'stay.', so it is wrong on 2 rows" in warning["message"]


def test_gaps_and_other_cases_are_not_unseen(nb, write, plans):
    path = write("b.csv", plans.replace("One year", "?").replace("Month-to-month", " MONTH-TO-MONTH"))
    assert warned(nb.json("evaluate", path, "--model", "m.nb")) == []


@pytest.mark.parametrize("command", [["train", "--model", "m.nb"], ["cv"]])
@pytest.mark.parametrize(
    ("stayed", "left", "leaks"),
    [
        ([""], ["price", "moved"], True),
        ([""], ["12.5", "3.25", "80.5"], True),
        (["open"], ["closed"], True),
        (["0.5", "0.7", "0.9"], ["5.5", "6.5", "7.1"], True),
        (["", "a", "b"], ["", "a", "a"], False),
    ],
)
def test_a_column_that_gives_the_label_away(nb, write, command, stayed, left, leaks):
    rng = np.random.default_rng(1)
    labels = rng.choice(["stay", "go"], 300)
    cells = [rng.choice(stayed if label == "stay" else left) for label in labels]
    path = write("a.csv", table(why=cells, plan=rng.choice(["p", "q"], 300), label=labels))
    assert warned(nb.json(command[0], path, *command[1:])) == ["why"] * leaks


@pytest.mark.parametrize(("odd", "slip"), [("male.", True), ("male;", True), ("Male", False), ("male+", False)])
def test_a_rare_spelling_of_a_common_value(nb, write, odd, slip):
    cells = ["male", "female"] * 150 + [odd]
    path = write("a.csv", table(sex=cells, label=[n % 3 for n in range(301)]))
    assert warned(nb.json("train", path, "--model", "m.nb")) == ["sex"] * slip


@pytest.mark.parametrize("command", [["train", "--holdout", "0.3"], ["cv"]])
def test_a_report_shows_no_column_that_the_model_leaves_out(nb, write, command):
    rng = np.random.default_rng(2)
    amounts = [f"{n}.125" for n in rng.permutation(200)]
    labels = rng.choice(["a", "b"], 200)
    secrets = [f"hunter{n % 7}" for n in range(200)]
    write("in/a.csv", table(email=[f"u{n}@example.org" for n in range(200)], pin=secrets, x=amounts, label=labels))
    for flags in ([], ["--show-rows"]):
        nb.ok(command[0], "in/a.csv", *command[1:], "--column", "pin=ignore", "--report", "r.html", *flags)
        page = Path("r.html").read_text()
        assert "hunter" not in page
        assert "example.org" not in page
        mistakes = page.partition('id="mistakes"')[2].split("<tr>")[2:]
        assert len(mistakes) == 15
        for mistake in mistakes:
            line = int(mistake.partition("a.csv, line ")[2].partition("<")[0])
            assert mistake.startswith(f'<td class="class">{labels[line - 2]}<')
            assert (f">{amounts[line - 2]}<" in mistake) == bool(flags)
