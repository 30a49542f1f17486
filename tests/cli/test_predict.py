"""What `predict` reads and writes, and the flags for rows that do not fit."""

import csv
import io
import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
from support import assert_same_model

import beam_nb

TEXTS = 'label,text\nham,see you at lunch\nham,"lunch, then, at noon"\nspam,win cash right now\n'
NASTY = ["=1+1", "-5", "@cmd", "\x1b[31mred", 'a,"b"\nc', "[bold]<script>", "é\u2028\\"]


@pytest.fixture
def spam(nb, write):
    nb.ok("train", write("train.csv", TEXTS), "--model", "m.nb")
    return "--model", "m.nb"


def test_kept_text_stays_text(nb, write, spam):
    write("new.jsonl", "".join(json.dumps({"ref": ref, "text": "cash"}) + "\n" for ref in NASTY))
    for name in ("out.csv", "out.jsonl", "out.parquet"):
        nb.ok("predict", "new.jsonl", *spam, "--keep", "ref", "--proba", "--output", name)
    with open("out.csv", newline="") as file:
        assert [row["ref"] for row in csv.DictReader(file)] == ["'=1+1", "-5", "'@cmd", "\\x1b[31mred", *NASTY[4:]]
    with open("out.jsonl") as file:
        assert [json.loads(line)["ref"] for line in file] == NASTY
    table = pq.read_table("out.parquet").to_pydict()
    assert list(table) == ["ref", "prediction", "probability", "p_ham", "p_spam"]
    assert (table["ref"], set(table["prediction"]), table["probability"]) == (NASTY, {"spam"}, table["p_spam"])


def test_kept_json_values_keep_their_types(nb, write, spam):
    given = {"n": 7, "tags": ["a", "b"], "flag": True, "none": None}
    [row] = nb.lines("predict", write("new.jsonl", json.dumps(given | {"text": "cash"})), *spam, "--keep", "all")
    assert {key: row[key] for key in given} == given


def test_a_header_with_other_names_is_no_row(nb, write, spam):
    assert "no column 'text'" in nb.error("predict", write("new.csv", "id,message / 1,cash / 2,lunch"), *spam)


def test_keep_all_and_unknown(nb, write, spam):
    write("new.csv", "prediction,text,label / x,cash,spam")
    assert nb.ok("predict", "new.csv", *spam, "--keep", "all").out.startswith("input_prediction,text,label,prediction,")
    assert "no column 'txet'" in nb.error("predict", "new.csv", *spam, "--keep", "txet")


@pytest.mark.parametrize(
    "lines", ["cash, now\nlunch, maybe\n", "cash\nlunch, then, or not\n", "spam,cash\nham,lunch\n", "text\ncash\nlunch"]
)
@pytest.mark.parametrize("piped", [False, True])
def test_bare_lines_of_text(nb, write, spam, monkeypatch, lines, piped):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(lines.encode())))
    rows = nb.lines("predict", "-" if piped else write("new.txt", lines), *spam)
    assert [row["prediction"] for row in rows] == ["spam", "ham"]
    assert ("label" in rows[0]) == lines.startswith("spam")


def test_stdin_is_answered_line_by_line_without_beam(spam):
    script = "import sys; sys.modules['apache_beam'] = None; from beam_nb.cli.main import main; main()"
    command = [sys.executable, "-c", script, "predict", "-", *spam, "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for line, label in (("win cash", "spam"), ("at noon, then", "ham")):
            print(line, file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["prediction"] == label
    assert process.returncode == 0


def test_the_first_row_of_a_file_without_a_header_is_data(nb, write):
    nb.ok("train", write("a.csv", "no,sunny,hot\nyes,rain,cool\n" * 5), "--target", "1", "--model", "m.nb")
    assert (
        nb.json("evaluate", write("b.csv", "no,sunny,hot\n" + "yes,rain,cool\n" * 19), "--model", "m.nb")["correct"]
        == 20
    )
    assert nb.json("evaluate", write("c.csv", "sunny,hot,no"), "--model", "m.nb", "--target", "last")["correct"] == 1


def test_a_category_called_total_is_data(nb, write):
    nb.ok(
        "train",
        write("a.csv", "cover,n,label / Partial,3.5,a / Total,1,b / Total,2,b / Partial,4,a"),
        "--model",
        "m.nb",
    )
    assert len(nb.lines("predict", write("b.csv", "cover,n / Partial,3 / Total,3"), "--model", "m.nb")) == 2


def test_a_folder_of_parts(nb, write, spam, tmp_path):
    write("out/part-00009.csv", "from an earlier run")
    nb.ok("predict", "train.csv", *spam, "--output", "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["_SUCCESS", "part-00000.csv"]
    assert (tmp_path / "out/part-00000.csv").read_text() == nb.ok("predict", "train.csv", *spam).out
    write("out/mine.txt", "keep")
    assert "holds something else" in nb.error("predict", "train.csv", *spam, "--output", "out")


def test_rejects(nb, write):
    good = [f"{n % 13}.5,{'ab'[n % 2]}" for n in range(40)]
    write("a.csv", "\n".join(["x,label", *good[:5], "=oops,a", *good[5:], "1,2,3", ""]))
    summary = nb.json("train", "a.csv", "--rejects", "bad.csv", "--model", "m.nb", "--holdout", "0.25")
    assert summary["rows"] == {"read": 42, "used": 30, "held_out": 10, "unlabelled": 0, "rejected": 2}
    with open("bad.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["file"], row["line"], row["row"]) for row in rows] == [
        ("a.csv", "7", "'=oops,a"),
        ("a.csv", "43", "1,2,3"),
    ]
    assert "is not a number" in rows[0]["reason"]
    assert len(nb.lines("predict", "a.csv", "--model", "m.nb", "--rejects", "bad.jsonl")) == 40


def test_the_plain_model_takes_weights_as_repeats(nb, write):
    nb.ok(
        "train",
        write("w.csv", "x,k,w,label / 1.5,p,3,a / 2,q,1,a / 7,q,2,b / 8,p,1,b / 9,z,0,c"),
        "--weight",
        "w",
        "--plain",
        "--model",
        "w.nb",
    )
    nb.ok(
        "train",
        write("r.csv", "x,k,label / 1.5,p,a / 1.5,p,a / 1.5,p,a / 2,q,a / 7,q,b / 7,q,b / 8,p,b"),
        "--plain",
        "--model",
        "r.nb",
    )
    weighted, repeated = (beam_nb.load(name).predict_joint([{"x": 4, "k": "q"}]) for name in ("w.nb", "r.nb"))
    assert weighted == pytest.approx(repeated, rel=1e-12)
    assert "not a weight" in nb.error(
        "train", write("n.csv", "x,w,label / 1,-1,a / 2,1,b"), "--weight", "w", "--model", "n.nb"
    )


def test_like_case_and_column(nb, write):
    write("a.csv", "code,label / 1,Spam / 2,spam / 3,ham")
    nb.ok("train", "a.csv", "--case", "fold", "--column", "code=categorical", "--alpha", "2", "--model", "m.nb")
    nb.ok("train", "a.csv", "--like", "m.nb", "--model", "like.nb")
    first, second = beam_nb.load("m.nb"), beam_nb.load("like.nb")
    assert_same_model(first, second)
    assert (second.class_counts, second.settings.alpha) == ({"ham": 1, "spam": 2}, 2)
    assert len(nb.json("train", "a.csv", "--case", "keep", "--model", "k.nb")["classes"]) == 3


def test_strings_in_python_are_read_as_in_training(nb, write):
    nb.ok("train", write("a.csv", "x;label / 1,5;a / 1,7;a / 1500,5;b / 1600;b"), "--model", "m.nb")
    model = beam_nb.load("m.nb")
    assert model.predict([{"x": "1,600"}, {"x": 1.6}, {"x": 1600.0}]) == ["a", "a", "b"]
    with pytest.raises(beam_nb.InputError, match="none of the model's columns"):
        model.predict([{"xx": 1, "label": "a"}])


@pytest.mark.parametrize("header", ["text,other,label", "other,text,label"])
def test_a_comma_in_a_sentence_does_not_cut_it(nb, write, header):
    rows = [{"text": text, "other": "7", "label": text[-4:]} for text in ("we want our cash", "we want our line")]
    write("a.csv", "\n".join([header, *(",".join(row[name] for name in header.split(",")) for row in rows * 5), ""]))
    nb.ok("train", "a.csv", "--column", "other=ignore", "--column", "text=text", "--model", "m.nb")
    texts = ["Hello, we want our cash", "We want our line, thanks"]
    lines = nb.lines("predict", write("new.txt", "\n".join(texts)), "--model", "m.nb", "--keep", "text")
    assert [(line["text"], line["prediction"]) for line in lines] == [(texts[0], "cash"), (texts[1], "line")]
    table = write("new.csv", header.removesuffix(",label").replace("text", '"cash, now"').replace("other", "8"))
    assert nb.lines("predict", table, "--model", "m.nb", "--keep", "text")[0]["text"] == "cash, now"
