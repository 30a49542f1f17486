"""The same messy rows go to every way of scoring, and all the ways that accept a row must give it one answer."""

import csv
import io
import json
import pickle
from pathlib import Path

import duckdb
import numpy as np
import onnxruntime
import pyarrow as pa
import pytest
from exports import plain
from support import fit

import beam_nb
from beam_nb.cli.server.app import _DEFAULT_OUTPUT, _answer
from beam_nb.cli.server.replies import Replier
from beam_nb.export.onnx import to_onnx
from beam_nb.export.sklearn import to_sklearn
from beam_nb.export.sql import to_sql
from beam_nb.read.records import frame_of_records

pytestmark = pytest.mark.filterwarnings("ignore::beam_nb.InputWarning")

# Each column's cells in training, and the further cells of the rows to score.
TRAINED = {
    "plan": [
        " Pro",
        "Basic ",
        "\tGold",
        "PRO",
        "New\xa0York",
        "Cafe\u0301 ",
        "\u3000東京",
        "ＶＩＰ",
        "a.b (c)",
        "İzmir",
        "",
        " ? ",
    ],
    "code": ["+3", "4.0", "+5.0", "007", "+1.5", "2134", "5more", "K1A", "B2"],
    "member": ["Yes", " no", "YES ", ""],
    "age": [*map(str, range(20, 50, 3)), " 51 ", "５２", "+53", "5.4e1", "<18", "(7)", "$60", "NA", "?", ""],
    "flag": ["0", "1", "1.0"],
}
NEW = {
    "plan": ["pro", "  bAsIc\r\n", "new york ", "CAFÉ", "\ufeffGold", " vip", "axb (c)", "Pr o",
             "Pro Basic", " ", "#n/a ", "new"],
    "code": ["3", " 4 ", "5", "7", "1.5", "02134", " k1a", "2134.0", "1.50", "0.15", "9"],
    "member": ["true", " False ", "y", "0", "TRUE", "maybe"],
    "age": ["true", " FALSE", "yes", "about 50", "20s", "1,250", "1,5", "(3", "3)", "1_0",
            "12%", "97\u3000", "-$+1", ">= 90", "inf", "n/a", "-"],
    "flag": ["true", "No", " y ", "2", "perhaps"],
}  # fmt: skip
WORDS = ["about 50", "20s", "9 months", "18 or 20", "adult", "teen"]


def training_rows(words=()):
    """Return rows to whose label every cell matters, so that a misread cell changes the probabilities."""
    random = np.random.default_rng(0)
    rows = []
    for number in range(600):
        choices = {name: random.integers(len(cells)) for name, cells in TRAINED.items()}
        row = {name: TRAINED[name][choice] for name, choice in choices.items()}
        if words and number % 25 == 0:
            row["age"] = words[number // 25 % len(words)]
        score = sum(np.sin(2.0 * choice + 1) for choice in choices.values()) + choices["age"] / 8 - 1
        rows.append(row | {"label": "yes" if score + random.normal() > 0.5 else "no"})
    return rows


def csv_of(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def accepted(score, rows, errors):
    """Return the probability that `score` gives each row, or NaN if it refuses the row. Bisection finds those rows."""
    try:
        return list(score(rows))
    except errors:
        if len(rows) == 1:
            return [np.nan]
        half = len(rows) // 2
        return accepted(score, rows[:half], errors) + accepted(score, rows[half:], errors)


def by_command(nb, path, rows):
    numbered = [{"row": number, **row} for number, row in enumerate(rows)]
    Path(path).write_text(csv_of(numbered) if path.endswith("csv") else "\n".join(map(json.dumps, numbered)))
    flags = ["--model", "m.nb", "--proba", "--keep", "row", "--rejects", f"rejects.{path}"]
    answers = {int(line["row"]): line["probabilities"]["yes"] for line in nb.lines("predict", path, *flags)}
    return [answers.get(number, np.nan) for number in range(len(rows))]


def by_server(model, rows, singly):
    """Answer as the handler of /predict does, once it has parsed the body."""
    replier = Replier(model)
    if singly:
        replies = [json.loads(replier.quick_reply(row) or _answer(replier, row, _DEFAULT_OUTPUT).body) for row in rows]
    else:
        replies = json.loads(_answer(replier, rows, _DEFAULT_OUTPUT).body)
    return [reply["probabilities"]["yes"] if "error" not in reply else np.nan for reply in replies]


def run_onnx(model, columns):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(to_onnx(model.additive).SerializeToString(), options)
    return session.run(["probabilities"], columns)[0]


def by_onnx(model, rows):
    """The graph takes categories as they are spelt, and numbers as doubles, which the model's encoder supplies here."""
    schema = model.schema
    frame = frame_of_records(rows, schema)
    numbers = model.thread_scorer()[0].encode(frame).numbers.table()
    columns = {name: np.array([str(row[name]) for row in rows], object) for name in TRAINED}
    columns |= {schema.features[feature].name: numbers[:, slot].copy() for slot, feature in enumerate(schema.numbers)}
    return np.where(frame.good(), run_onnx(model, columns)[:, 1], np.nan)


def by_sql(model, rows):
    query = to_sql(model.additive, "rows", "duckdb", ["p_no", "p_yes"])
    connection = duckdb.connect(config={"threads": 1})

    def score(some_rows):
        texts = [{name: str(row[name]) for name in TRAINED} | {"place": n} for n, row in enumerate(some_rows)]
        connection.register("rows", pa.Table.from_pylist(texts))
        return connection.sql(f"SELECT p_yes FROM ({query}) ORDER BY place").fetchnumpy()["p_yes"]

    return score(rows)


def by_sklearn(model, rows):
    pipeline = pickle.loads(pickle.dumps(to_sklearn(model.additive)))
    return pipeline.predict_proba({name: [row[name] for row in rows] for name in TRAINED})[:, 1]


def answers_of(nb, model, rows):
    """Return, for each way that can refuse a single row, the probability of yes that it gives each row or NaN."""
    error = beam_nb.InputError
    return {
        "predict a.csv": by_command(nb, "a.csv", rows),
        "predict a.jsonl": by_command(nb, "a.jsonl", rows),
        "predict_proba": accepted(lambda rows: model.predict_proba(rows)[:, 1], rows, error),
        "classify": accepted(lambda rows: [row["probabilities"]["yes"] for row in model.classify(rows)], rows, error),
        "server, a list": by_server(model, rows, singly=False),
        "server, one row": by_server(model, rows, singly=True),
        "onnx": by_onnx(model, rows),
    }


def assert_all_agree(nb, model, rows):
    """Return the rows that are accepted. An export fails as a whole, so it gets those rows and must accept them all."""
    answers = answers_of(nb, model, rows)
    expected = np.array(answers["predict_proba"])
    good_rows = [row for row, probability in zip(rows, expected, strict=True) if not np.isnan(probability)]
    for way, score in (("sql", by_sql), ("sklearn", by_sklearn)):
        answers[way] = expected.copy()
        answers[way][~np.isnan(expected)] = score(model, good_rows)
    for way, actual in answers.items():
        differs = ~np.isclose(actual, expected, rtol=0, atol=1e-6, equal_nan=True)
        assert not differs.any(), (way, [rows[number] for number in np.flatnonzero(differs)[:5]])
    assert [model.predict_one(row) for row in good_rows] == model.predict(good_rows)
    return good_rows


@pytest.mark.parametrize("flags", [[], ["--family", "binned", "--case", "keep"], ["--words-as-gaps"]], ids=" ".join)
def test_every_way_of_scoring_agrees(nb, write, flags):
    has_words = "--words-as-gaps" in flags
    training = training_rows(WORDS if has_words else ())
    nb.ok("train", write("train.csv", csv_of(training)), "--model", "m.nb", "--decimal", "point", *flags)
    model = beam_nb.load("m.nb")
    assert [feature.column.kind for feature in model.schema.features] == ["category"] * 3 + ["number"] * 2

    usual = {"plan": "Basic", "code": "K1A", "member": "Yes", "age": 30, "flag": 1, "label": "no"}
    new = [usual | {name: cell} for name in TRAINED for cell in TRAINED[name] + NEW[name]]
    new += [usual | {name: cell} for name in ("member", "age", "flag") for cell in (True, False)]
    good_rows = assert_all_agree(nb, model, training + new)

    assert good_rows[: len(training)] == training
    refused_ages = {row["age"] for row in new if row not in good_rows} - {30}
    assert refused_ages == (
        {"inf"} if has_words else {"inf", "yes", "about 50", "20s", "1,5", "(3", "3)", "1_0", "-$+1"}
    )


def test_a_boolean_that_marks_gaps_is_a_gap_everywhere(nb, write):
    training = training_rows(["false"])
    nb.ok("train", write("train.csv", csv_of(training)), "--model", "m.nb")
    model = beam_nb.load("m.nb")
    rows = [training[1] | {"age": cell} for cell in (False, "false", "", True, "true", 1)]
    assert assert_all_agree(nb, model, rows) == rows
    probabilities = model.predict_proba(rows)[:, 1]
    assert len(set(probabilities[:3])) == len(set(probabilities[3:])) == 1


def test_onnx_matches_padded_cells_among_thousands_of_categories(write):
    lines = [f"town {number},{'ab'[number * 7 % 11 % 2]}" for number in range(2000)]
    model = plain(write("a.csv", "\n".join(["v,label", *lines])), columns=(("v", "categorical"),))
    cells = [f" TOWN {number}\t" for number in range(0, 2100, 3)]
    actual = run_onnx(model, {"v": np.array(cells, object)})
    np.testing.assert_allclose(actual, model.predict_proba(cells), atol=1e-8)
    assert run_onnx(model, {"v": np.array([], object)}).shape == (0, 2)


def test_the_refusal_of_a_word_names_the_flag_that_keeps_its_row(nb, write):
    path = write("train.csv", csv_of(training_rows(WORDS)))
    assert "--words-as-gaps" in nb.error("train", path, "--model", "m.nb")
    result = nb.ok("train", path, "--model", "m.nb", "--words-as-gaps")
    assert "600 rows" in result.out
    assert "among its numbers" not in result.err


def test_words_as_gaps_hides_no_other_bad_cell(nb, write):
    path = write("a.csv", "x,y,label / 1.5,2.5,a / 2.5,3.5,b / 3.5,4.5,a / 4.5,1.5,b")
    model = fit(path, plain=True, words_as_gaps=True)
    assert model.predict_proba([{"x": "old", "y": "20s"}]).tolist() == model.predict_proba([{"x": None}]).tolist()
    with pytest.raises(beam_nb.InputError, match="column y: 'inf' is not finite"):
        model.predict([{"x": "old", "y": "inf"}])

    fit(path, plain=True).save("m.nb")
    assert len(nb.lines("predict", write("b.csv", "x,y / old,2.5"), "--model", "m.nb", "--words-as-gaps")) == 1

    frame = frame_of_records([{"x": "old", "y": "4,512"}], model.schema)
    frame.thousands = False  # as in a file whose preview had no thousands separator
    model.thread_scorer()[0].encode(frame)
    assert "reads either way" in frame.faults[0]
