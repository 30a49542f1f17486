"""The public transforms give what the command line gives, and what Beam's users expect of them."""

import csv
import decimal
import pickle
import subprocess
import sys
from pathlib import Path

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from apache_beam.metrics import MetricsFilter
from apache_beam.ml.inference.base import KeyedModelHandler, KeyModelMapping, RunInference
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms import window
from support import ROOT, assert_same_model, families, fit

import beam_nb
from beam_nb.read.files.scan import Scanner

PENGUINS = ROOT / "data/penguins.csv"
ROWS = [{"label": "ab"[n % 2], "x": n % 2 * 9 + n / 20, "shop": "pq"[n % 4 // 2]} for n in range(20)]


def pipeline():
    return beam.Pipeline("FnApiRunner")


def gathered(build):
    """Run a pipeline, and return the elements of what `build` makes in it."""
    path = Path("elements")
    with pipeline() as p:
        build(p) | "Keep" >> beam.combiners.ToList() | beam.Map(lambda output: path.write_bytes(pickle.dumps(output)))
    return pickle.loads(path.read_bytes())


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model(write):
    fit(write("m.csv", "label,x\n" + "".join(f"{row['label']},{row['x']}\n" for row in ROWS))).save("m.nb")
    return "m.nb"


SETS = {
    "titanic/train.csv": "Survived",
    "sms/SMSSpamCollection": "c1",
    "adult/adult.data": "c15",
    "libsvm/a1a": "label",
}


@pytest.mark.parametrize("name", SETS)
def test_every_way_to_train_gives_the_commands_model(nb, public, name):
    path, target = public / name, SETS[name]
    nb.ok("train", path, "--target", target, "--model", "command.nb")
    expected = beam_nb.load("command.nb")
    with pipeline() as p:
        rows = p | beam_nb.ReadRows(path)
        ways = {"direct": rows, "mapped": rows | "Same" >> beam.Map(lambda batch: batch)}
        ways["dicts"] = rows | beam.FlatMap(lambda batch: batch.to_pylist())
        for way, way_rows in ways.items():
            (way_rows | way >> beam_nb.Train(target)).model | f"Write {way}" >> beam_nb.WriteModel(f"{way}.nb")
    for way in ways:
        assert_same_model(beam_nb.load(f"{way}.nb"), expected)
        assert families(beam_nb.load(f"{way}.nb")) == families(expected)
    table = pa.Table.from_batches(gathered(lambda p: p | beam_nb.ReadRows(path)))
    estimator = beam_nb.NaiveBayesClassifier().fit(table.drop(target), table[target].cast("str").to_pylist())
    assert_same_model(estimator.model_, expected)
    lines = nb.lines("predict", path, "--model", "command.nb")
    output = pa.Table.from_batches(gathered(lambda p: p | beam_nb.ReadRows(path) | beam_nb.Classify("command.nb")))
    assert output["prediction"].to_pylist() == [line["prediction"] for line in lines]
    np.testing.assert_allclose(output["probability"], [line["probability"] for line in lines], atol=1e-12)


@pytest.mark.parametrize("also_read", [False, True])
def test_files_are_parsed_once_unless_their_batches_are_used(monkeypatch, also_read):
    blocks, original = [], Scanner.batches
    monkeypatch.setattr(Scanner, "batches", lambda *arguments: blocks.append(1) or original(*arguments))
    with pipeline() as p:
        rows = p | beam_nb.ReadRows(PENGUINS)
        rows | beam_nb.Train("species")
        if also_read:
            assert_that(rows | beam.Map(len), equal_to([344]))
    assert len(blocks) == 1 + also_read


def test_classify_reads_files_by_the_models_columns(write):
    fit(
        write("a.csv", "version,label / 3.1,a / 3.10,b / 3.x,c / 3.1,a / 3.10,b"), columns={"version": "categorical"}
    ).save("m.nb")
    rows = write("b.csv", "version,label / 3.10,b / 3.1,a")
    for build in (
        lambda p: p | beam_nb.ReadRows(rows) | beam_nb.Classify("m.nb") | beam_nb.Evaluate(),
        lambda p: p | beam_nb.ReadRows(rows) | beam_nb.Evaluate("m.nb"),
        lambda p: p | beam_nb.ReadRows(rows, model="m.nb") | beam.Map(lambda batch: batch) | beam_nb.Evaluate("m.nb"),
    ):
        assert gathered(build)[0]["correct"] == 2


def test_filtered_rows_train():
    adults = beam.Map(lambda batch: batch.filter(pc.equal(batch["island"], "Dream")))
    [model] = gathered(lambda p: (p | beam_nb.ReadRows(PENGUINS) | adults | beam_nb.Train("species")).model)
    assert model.class_counts == {"Adelie": 56, "Chinstrap": 68}


def test_text_in_beam_rows_is_text_and_a_decimal_is_a_number():
    texts = ["win cash now", "see you at noon"]
    rows = [beam.Row(label="ab"[n % 2], text=f"{texts[n % 2]} {n}", sum=decimal.Decimal(n) / 8) for n in range(30)]
    [summary] = gathered(lambda p: (p | beam.Create(rows) | beam_nb.Train()).summary)
    assert [column["kind"] for column in summary["columns"]] == ["text", "number"]


def test_a_session_has_one_model_of_all_its_rows():
    times = [*range(100), *range(1000, 1010)]

    def build(p):
        rows = p | beam.Create(times) | beam.Map(lambda n: window.TimestampedValue({"label": n // 50 % 2, "x": n}, n))
        trained = rows | beam.WindowInto(window.Sessions(5)) | beam_nb.Train(columns={"x": "gaussian"})
        return trained.summary | "Global" >> beam.WindowInto(window.GlobalWindows())

    assert sorted(summary["rows"]["used"] for summary in gathered(build)) == [10, 100]


@pytest.mark.parametrize("form", ["dicts", "arrow", "pairs"])
def test_each_key_has_its_own_model(form):
    rows = [row | {"label": row["label"].upper()} if row["shop"] == "q" else row for row in ROWS]
    with pipeline() as p:
        elements = p | beam.Create([pa.RecordBatch.from_pylist(rows)] if form == "arrow" else rows)
        trained = elements | beam_nb.Train("label", key="shop")
        trained.model | beam_nb.WriteModel("{key}.nb")
        if form == "pairs":
            predictions = elements | beam.Map(lambda row: (row["shop"], row)) | beam_nb.Classify(trained.model)
            predictions |= beam.Values()
        else:
            predictions = elements | beam_nb.Classify(trained.model, key="shop")
        if form == "arrow":
            predictions |= beam.FlatMap(lambda batch: batch.to_pylist())
        assert_that(
            predictions | "Pick" >> beam.Map(lambda result: result["prediction"]), equal_to([r["label"] for r in rows])
        )
    assert beam_nb.load("q.nb").class_counts == {"A": 5, "B": 5}
    assert families(beam_nb.load("q.nb"))["shop"] == "ignore"


def test_a_keyed_row_keeps_its_key(model):
    [(key, output)] = gathered(lambda p: p | beam.Create([("k", {"x": 9.5})]) | beam_nb.Classify(model))
    assert (key, output["prediction"], output["row"]) == ("k", "b", {"x": 9.5})


def test_two_models_in_the_side_input_are_refused(model):
    with pytest.raises(Exception, match="two models"), pipeline() as p:
        models = (p | "One" >> beam_nb.ReadModel(model), p | "Two" >> beam_nb.ReadModel(model)) | beam.Flatten()
        p | beam.Create(ROWS) | beam_nb.Classify(models)


def test_misspelt_options_and_columns_are_refused():
    with pytest.raises(beam_nb.InputError, match="gausian"):
        beam_nb.Train(family="gausian")
    with pytest.raises(TypeError, match="alfa"):
        beam_nb.Train(alfa=2)
    with pytest.raises(Exception, match="no row has 'shpo'"), pipeline() as p:
        p | beam.Create(ROWS) | beam_nb.Train(columns={"x": "auto", "shpo": "categorical"})


@pytest.mark.parametrize("transform", ["Train", "Classify"])
def test_bad_rows_become_dead_letters(model, transform):
    misfits = [None, {"label": "a", "x": "1oops"}, 7]
    step = beam_nb.Train(columns={"x": "auto"}) if transform == "Train" else beam_nb.Classify(model)
    with pipeline() as p:
        good, bad = p | beam.Create([*ROWS, *misfits]) | step.with_exception_handling()
        kinds = bad | beam.MapTuple(lambda row, error: (str(row), error[0].__name__))
        assert_that(kinds, equal_to([(str(row), "InputError") for row in misfits]), "bad")
        if transform == "Train":
            assert_that(good.summary | "Used" >> beam.Map(lambda summary: summary["rows"]["used"]), equal_to([20]))
        else:
            assert_that(good | beam.combiners.Count.Globally(), equal_to([20]))


@pytest.mark.parametrize("handler", ["ReadRows", "Train", "Classify"])
def test_bad_lines_become_dead_letters(write, model, handler):
    path = write("a.csv", Path("m.csv").read_text() + "a,1,2\n")

    def build(p):
        if handler == "ReadRows":
            return (p | beam_nb.ReadRows(path).with_exception_handling()).bad
        step = beam_nb.Train() if handler == "Train" else beam_nb.Classify(model)
        return (p | beam_nb.ReadRows(path) | step.with_exception_handling()).bad

    [(row, error)] = gathered(build)
    assert (row["row"], "3 fields" in error[1]) == ("a,1,2", True)


@pytest.mark.parametrize("has_target", [False, True])
def test_a_feature_named_label_is_not_the_truth(write, has_target):
    fit(write("a.csv", "label,y / red,a / blue,b"), target="y").save("m.nb")
    batch = pa.record_batch({"label": ["red"], **({"y": ["b"]} if has_target else {})})
    [output] = gathered(lambda p: p | beam.Create([batch]) | beam_nb.Classify("m.nb"))
    [row] = output.to_pylist()
    assert (row["input_label"], row.get("label"), row["prediction"]) == ("red", "b" if has_target else None, "a")


def test_short_windows_have_files_of_their_own():
    with pipeline() as p:
        rows = p | beam.Create([0.1, 0.6]) | beam.Map(lambda at: window.TimestampedValue(ROWS[0], at))
        trained = rows | beam.WindowInto(window.FixedWindows(0.5)) | beam_nb.Train(columns={"x": "auto"})
        trained.model | beam_nb.WriteModel("{window}.nb")
    assert sorted(path.name for path in Path().glob("*.nb")) == ["19700101T000000.500000.nb", "19700101T000001.nb"]


@pytest.mark.parametrize("how", ["large", "keyed"])
def test_the_handler_works_through_a_proxy(model, how):
    handler, row = beam_nb.NaiveBayesHandler(model, large_model=how == "large"), {"x": 9.5}
    if how == "keyed":
        handler, row = KeyedModelHandler([KeyModelMapping(["k"], handler)]), ("k", row)
    [result] = gathered(lambda p: p | beam.Create([row]) | RunInference(handler))
    assert (result[1] if how == "keyed" else result).inference["prediction"] == "b"


def test_rows_with_a_schema_can_be_written(model):
    with pipeline() as p:
        typed = p | "Typed" >> beam.Create([beam.Row(x=9.5, name="Ann")]) | "One" >> beam_nb.Classify(model).as_rows()
        typed | beam.io.WriteToParquet("out.parquet", shard_name_template="")
        p | beam.Create(ROWS[:1]) | beam_nb.Classify(model).as_rows(keep=["shop"]) | beam.io.WriteToCsv("out.csv")
    [row] = pq.read_table("out.parquet").to_pylist()
    assert (row["name"], row["label"], row["prediction"]) == ("Ann", None, "b")
    [row] = csv.DictReader(next(Path().glob("out.csv*")).read_text().splitlines())
    assert (row["shop"], row["label"], row["prediction"]) == ("p", "a", "a")


def test_rows_are_counted_in_metrics(model):
    p = pipeline()
    p | beam_nb.ReadRows(PENGUINS) | beam_nb.Train("species")
    p | beam.Create(ROWS) | beam_nb.Classify(model)
    counters = p.run().metrics().query(MetricsFilter().with_namespace("beam_nb"))["counters"]
    assert {c.key.metric.name: c.result for c in counters} == {
        "rows_read": 344,
        "rows_used": 344,
        "rows_classified": 20,
    }


def test_the_top_level_names_have_types(tmp_path):
    script = "import beam_nb\nreveal_type(beam_nb.load('m.nb').labels)\nbeam_nb.Trian\n"
    command = [sys.executable, "-m", "mypy", "--follow-imports", "silent", "-c", script]
    out = subprocess.run(
        [*command[:3], "--config-file", "", "--ignore-missing-imports", "--no-site-packages", *command[3:]],
        cwd=ROOT,
        capture_output=True,
        text=True,
    ).stdout
    assert "list[str]" in out.replace("builtins.", "")
    assert 'no attribute "Trian"' in out


@pytest.fixture
def versions(write):
    return write(
        "v.csv", "Shop,ver,label\n" + "".join(f"{n % 3 + 1},{('3.10,new', '3.1,old')[n % 2]}\n" for n in range(60))
    )


@pytest.mark.parametrize("key", [None, "shop"])
@pytest.mark.parametrize("handles_errors", [False, True])
def test_a_category_keeps_its_spelling_on_every_route_from_files(versions, key, handles_errors):
    def build(p):
        read = beam_nb.ReadRows(versions)
        rows = (p | read.with_exception_handling()).good if handles_errors else p | read
        models = (rows | beam_nb.Train("label", columns={"ver": "categorical"}, key=key)).model
        models | beam_nb.WriteModel("k{key}.nb" if key else "m.nb")
        return rows | beam_nb.Classify(models, key=key) | beam_nb.Evaluate()

    assert gathered(build)[0]["correct"] == 60
    assert Path("k1.nb" if key else "m.nb").exists()


def test_a_trigger_counts_rows():
    every = beam.trigger.Repeatedly(beam.trigger.AfterCount(15))
    windowed = beam.WindowInto(window.GlobalWindows(), every, beam.trigger.AccumulationMode.ACCUMULATING)
    with pipeline() as p:
        (p | beam.Create(ROWS) | windowed | beam_nb.Train("label")).model | beam_nb.WriteModel("m.nb")
    assert beam_nb.load("m.nb").rows["used"] == 20


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda: beam_nb.Train("lable", columns={"x": "auto"}, key="shop"), "20 unlabelled"),
        (lambda: beam_nb.Train("label", columns={"x": "auto", "z": "auto"}, key="shop"), "no row has 'z'"),
        (lambda: beam_nb.Classify("m.nb").as_rows("shpo"), "no row has 'shpo'"),
        (lambda: beam_nb.Classify("m.nb").as_rows() | beam_nb.Evaluate(), "before any as_rows"),
        (lambda: beam.Map(lambda row: (1, row)) | beam_nb.Classify("m.nb").as_rows(), "lose the keys"),
    ],
)
def test_a_slip_in_a_pipeline_is_named(model, step, message):
    with pytest.raises(Exception, match=message), pipeline() as p:
        p | beam.Create(ROWS) | step()
