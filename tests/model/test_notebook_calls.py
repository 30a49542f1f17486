"""`train`, `evaluate`, `drift`, `contributions` and `export` give what their commands give, and a notebook shows it."""

import html
import json
import pickle
import re
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from customers import customers, records
from scipy.special import expit, softmax
from support import ROOT

import beam_nb
from beam_nb import InputError, InputWarning, threads
from beam_nb.keywords import with_keywords
from beam_nb.read import records as record_frames

STORED = ROOT / "tests/models/format-4"
READERS = {"pandas": pd.read_parquet, "polars": pl.read_parquet, "arrow": pq.read_table, "path": str}


def tagged(rows):
    return rows.assign(label=[[label, "old"] if age > 60 else [label] for label, age in rows[["label", "age"]].values])


KINDS = {
    "table": (lambda seed: customers(400, seed, dates=True), {}),
    "text": (lambda seed: customers(300, seed, text=True)[["note", "plan", "label"]], {}),
    "labels": (lambda seed: tagged(customers(300, seed)), {}),
    "boost": (lambda seed: customers(400, seed), {"boost": True}),
}


def rounded(value):
    return json.loads(json.dumps(value), parse_float=lambda text: round(float(text), 7))


def nb_json(nb, *arguments):
    return rounded(json.loads(nb(*arguments, "--json").out))


@pytest.fixture(scope="module")
def model():
    return beam_nb.train(customers(500), "label")


@pytest.mark.parametrize("kind", KINDS)
def test_each_call_gives_what_its_command_gives(nb, kind):
    make_rows, options = KINDS[kind]
    make_rows(0).to_parquet("train.parquet")
    make_rows(1).assign(region=lambda rows: np.arange(len(rows)) % 3).to_parquet("test.parquet")
    nb.ok("train", "train.parquet", "--target", "label", "--model", "m.nb", *(f"--{name}" for name in options))
    scores = nb_json(nb, "evaluate", "test.parquet", "--model", "m.nb", "--by", "region")
    drift = nb_json(nb, "drift", "test.parquet", "--model", "m.nb")
    for read in READERS.values():
        model = beam_nb.train(read("train.parquet"), "label", **options)
        assert rounded(model.evaluate(read("test.parquet"), by="region")) == scores
        assert rounded(model.drift(read("test.parquet"))) == drift


def test_a_comparison_and_a_goal_equal_the_commands(nb, model):
    test = customers(400, 1).assign(region=["north", "south"] * 200)
    test.to_parquet("test.parquet")
    model.save("old.nb")
    new = beam_nb.train(customers(500), "label", {"age": "ignore"})
    new.save("new.nb")
    flags = ["--against", "old.nb", "--recall", "leave=0.9", "--by", "region", "--report", "command.html"]
    expected = nb_json(nb, "evaluate", "test.parquet", "--model", "new.nb", *flags)
    assert expected["against"]["worse"]
    for rows in (test, iter(records(test)), [Path("test.parquet")]):
        scores = new.evaluate(rows, against=model, recall={"leave": 0.9}, by="region")
        assert rounded(scores) == expected
    scores.save_report("call.html")
    command_page, call_page = (Path(name).read_text().partition("</h1>")[2] for name in ("command.html", "call.html"))
    assert call_page == command_page


@pytest.mark.parametrize("as_table", [list, pd.DataFrame])
def test_the_old_model_reads_a_sparse_vector_that_the_new_one_ignores(as_table):
    rows = [{"size": n % 7, "words": {1 + (n % 4 > 1): 2, 3: 1}, "label": "ab"[n % 5 > 2]} for n in range(40)]
    old = beam_nb.train(rows, "label", plain=True)
    new = beam_nb.train(rows, "label", {"words": "ignore"}, plain=True)
    assert new.evaluate(as_table(rows), against=old)["against"]["log_loss"] == old.evaluate(rows)["log_loss"]


def test_threads_keep_the_rows_in_order(model, monkeypatch):
    rows = customers(500)
    whole = model.contributions(rows)
    monkeypatch.setattr(threads, "_MIN_PARALLEL_WORK", 0)
    monkeypatch.setattr(record_frames, "rows_by_column", lambda _: 60)
    np.testing.assert_array_equal(model.contributions(rows).values, whole.values)
    np.testing.assert_allclose(beam_nb.train(rows, "label").predict_proba(rows), model.predict_proba(rows), atol=1e-7)
    rows["age"] = rows.age.astype(object).where(~rows.index.isin([70, 400]), "old")
    with pytest.raises(InputError, match="Row 71: "):
        model.evaluate(rows)


def test_a_libsvm_file_of_gaussians_is_as_wide_as_its_largest_id(tmp_path):
    (tmp_path / "a.libsvm").write_text("a 1:0.5 2:1\nb 1:2 4:1\na 1:0.7\nb 1:2.5 2:3\n")
    model = beam_nb.train(tmp_path / "a.libsvm", family="gaussian")
    assert model.schema.features[-1].name == "features.4"


def test_rows_without_a_label_are_left_out_with_a_warning(model):
    rows = customers(50, 1)
    rows.loc[:2, "label"] = None
    with pytest.warns(UserWarning, match="Left out 3 rows without a label"):
        assert model.evaluate(rows)["rows"] == 47


@pytest.mark.filterwarnings("ignore::beam_nb.InputWarning")
@pytest.mark.parametrize("line", (STORED / "scores.jsonl").read_text().splitlines(), ids=lambda line: line[11:25])
def test_contributions_add_up_for_every_kind_of_model(line):
    stored = json.loads(line)
    model = beam_nb.load(STORED / f"{stored['model']}.nb")
    rows = stored["rows"]
    if "features" in rows[0]:
        rows = [{"features": {int(key): count for key, count in row["features"].items()}} for row in rows]
    if stored["model"] == "alpha-0":
        with pytest.raises(InputError, match="alpha=0"):
            model.contributions(rows)
        return
    parts = model.contributions(rows)
    scores = parts.base_values + parts.values.sum(axis=1)
    joint = model.predict_joint(rows)
    np.testing.assert_allclose(scores, joint if scores.ndim == 2 else joint[:, 1] - joint[:, 0], rtol=0, atol=1e-9)
    assert parts.data.shape == parts.values.shape[:2] == (len(rows), len(parts.feature_names))


def test_each_column_gets_what_its_explanation_gives_it():
    rows = customers(1500, text=True, dates=True)
    model = beam_nb.train(rows, "label", boost=True)
    parts = model.contributions(rows[:20])
    assert parts.feature_names == [name for name in rows if name != "label"]
    assert parts.data[0, [0, 2]].tolist() == [rows.age[0], rows.plan[0]]
    np.testing.assert_allclose(expit(parts.base_values + parts.values.sum(1)), model.predict_proba(rows[:20])[:, 1])
    explanations = model.explain_many(rows[:20])
    assert any(" & " in feature["column"] for feature in explanations[0]["features"])
    for values, explanation in zip(parts.values, explanations, strict=True):
        expected = dict.fromkeys(parts.feature_names, 0.0)
        for feature in explanation["features"]:
            sharers = feature["column"].split(" & ")
            for sharer in sharers:
                names = [name for name in expected if name in sharer]  # the days between two dates name both
                for name in names:
                    expected[name] += feature["weight"] / len(sharers) / len(names)
        sign = 1 if explanation["prediction"] == model.labels[1] else -1
        np.testing.assert_allclose(sign * values, list(expected.values()), atol=1e-9)


def test_contributions_follow_a_temperature_and_the_order_of_files(nb):
    trained = beam_nb.train(ROOT / "data/penguins.csv", "species", plain=True)
    model = beam_nb.Model(trained, replace(trained.settings, temperature=2.0))
    rows = pd.read_csv(ROOT / "data/penguins.csv")
    rows[:100].to_csv("a.csv", index=False)
    rows[100:].to_parquet("b.parquet")
    parts = model.contributions([Path("a.csv"), Path("b.parquet")])
    np.testing.assert_allclose(softmax(parts.base_values + parts.values.sum(1), axis=1), model.predict_proba(rows))


@pytest.mark.parametrize(("to", "options"), [("onnx", {}), ("sql", {"dialect": "postgres", "table": "t"})])
def test_an_export_equals_the_commands(nb, model, to, options):
    model.save("m.nb")
    flags = [f"--{name}={value}" for name, value in options.items()]
    expected = nb.json("export", "m.nb", "--to", to, "--output", "exported", *flags)
    expected_bytes = Path("exported").read_bytes()
    Path("exported").unlink()
    assert model.export(Path("exported"), to=to, **options) | {"warnings": []} == expected
    assert Path("exported").read_bytes() == expected_bytes


def test_no_call_imports_beam(tmp_path):
    script = f"""
import sys, beam_nb
path = {str(ROOT / "data/penguins.csv")!r}
model = beam_nb.train(path, "species")
model.evaluate(path)._repr_html_(), model.drift(path)._repr_html_(), model._repr_html_(), model.contributions(path)
model.export({str(tmp_path / "a.nb")!r}, to="nb")
assert not {{"apache_beam", "shap"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True, cwd=ROOT)


def test_a_display_is_one_sandboxed_frame_in_which_text_stays_text():
    markup = '"></iframe><script>alert(1)</script>'
    rows = customers(200).rename(columns={"label": markup}).replace({"basic": markup, "leave": markup})
    model = beam_nb.train(rows, markup)
    for shown in (model, model.evaluate(rows, by="plan"), model.drift(rows)):
        frame = re.fullmatch(r'<iframe [^<>]* sandbox [^<>]* srcdoc="([^"<>]*)"></iframe>', shown._repr_html_())
        page = html.unescape(frame[1])
        assert "&lt;/iframe&gt;" in page
        assert "<script" not in page
        assert len(frame[0]) < 100_000


def test_a_pickled_result_does_not_hold_the_model(model):
    scores = model.evaluate(customers(50, 1))
    assert pickle.loads(pickle.dumps(scores)) == scores
    assert b"beam_nb" not in pickle.dumps(scores)


def test_errors_and_warnings_name_keywords(model):
    rows = customers(200)
    with pytest.raises(InputError, match=r"boost=True adds trees .* plain=True"):
        beam_nb.train(rows, "label", boost=True, plain=True)
    with pytest.raises(InputError, match=r"^by: there is no column '--group'"):
        model.evaluate(rows, by="--group")
    with pytest.warns(InputWarning, match=r'columns=\{"a copy": "ignore"\}'):
        beam_nb.train(rows.assign(**{"a copy": rows.label + "s"}), "label")


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Give --date-order dmy or --date-order mdy.", 'Give date_order="dmy" or date_order="mdy".'),
        ("With --alpha 0, use --keep-sample.", "With alpha=0, use keep_sample=True."),
        ("--group names the groups, as --target does not.", "group= names the groups, as target= does not."),
        ("Give --cost yes=4 or --group 'patient id'.", 'Give cost={"yes": 4} or group="patient id".'),
        (
            "The model's value 'a --plain one' needs train --like.",
            "The model's value 'a --plain one' needs train --like.",
        ),
        ("  --target state    'a', 'b'", """  target="state"    'a', 'b'"""),
        ("Name it with --target. Or use --rejects FILE.", "Name it with target=. Or use --rejects FILE."),
    ],
)
def test_flags_become_keywords(message, expected):
    assert with_keywords(message) == expected


def test_a_newcomers_mistakes_are_named(model):
    rows = customers(50)
    mistakes = {
        "For X and y": lambda: beam_nb.train(rows, rows.label),
        "'no' is not True or False": lambda: beam_nb.train(rows, "label", boost="no"),
        "cost: 4 is not a dict": lambda: beam_nb.train(rows, "label", cost=4),
        "values are each one of": lambda: beam_nb.train(rows, "label", {"plan": "category"}),
        r"There are no rows\.$": lambda: beam_nb.train(rows[:0], "label"),
        r"collect\(\)": lambda: model.drift(pl.from_pandas(rows).lazy()),
        "beam_nb.load": lambda: model.evaluate(rows, against="old.nb"),
        "by: there is no column 'paln'": lambda: model.evaluate(records(rows), by="paln"),
        "one column": lambda: model.evaluate(rows, by=["plan", "colour"]),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(InputError, match=message):
            mistake()
    with pytest.warns(UserWarning, match="labels are text, in this order: '10', '2'"):
        beam_nb.train(rows.assign(label=np.where(rows.label == "stay", 2, 10)), "label")


@pytest.mark.parametrize("as_table", [list, pd.DataFrame, lambda rows: pd.DataFrame(rows).astype({"wait": "m8[ns]"})])
@pytest.mark.parametrize("step", [timedelta(seconds=25), timedelta(minutes=25), timedelta(days=2)])
def test_durations_are_left_out_with_a_warning_and_never_read_as_dates(as_table, step):
    rows = [{"wait": n * step, "size": n % 7, "label": "ab"[n % 2]} for n in range(40)]
    with pytest.warns(InputWarning, match="Column 'wait' holds durations"):
        model = beam_nb.train(as_table(rows), "label")
    assert [feature.name for feature in model.schema.features] == ["size"]
    with pytest.raises(InputError, match="'wait' holds durations, whose unit differs"):
        beam_nb.train(as_table(rows), "label", columns={"wait": "gaussian"})


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_durations_are_refused_by_a_model_that_was_trained_on_their_seconds(unit, tmp_path):
    seconds = pd.DataFrame({"wait": np.arange(40) * 2.5, "label": ["short"] * 20 + ["long"] * 20})
    model = beam_nb.train(seconds, "label")
    durations = seconds.assign(wait=pd.to_timedelta(seconds.wait, "s").dt.as_unit(unit))
    durations.to_parquet(tmp_path / "waits.parquet")
    for call, rows in ((model.predict, durations), (model.evaluate, tmp_path / "waits.parquet")):
        with pytest.raises(InputError, match="'wait' holds durations, but the model reads it as numbers"):
            call(rows)


def test_a_slice_of_a_large_table_is_previewed_whole():
    """A slice shares its table's buffers, which must not be taken for its own size."""
    is_ward_b = np.isin(np.arange(300) % 20, range(5, 15))  # Sixteen evenly spaced rows have none of these.
    rows = customers(300).assign(ward=np.where(is_ward_b, "b", (np.arange(300) % 3).astype(str)), pad=0.0)
    small = pa.Table.from_pandas(rows)
    shared = small.set_column(small.num_columns - 1, "pad", pa.array(np.zeros(1 << 26))[:300])
    assert beam_nb.train(shared, "label").schema == beam_nb.train(small, "label").schema
