"""A misspelt key is refused by name wherever rows are classified, and other unknown keys are passed over."""

import io
import json
import sys

import pytest
from support import fit

from beam_nb import InputError
from beam_nb.export.predictions.output import Output
from beam_nb.model.classifying import classify_rows
from beam_nb.read.misspelt_keys import KeyChecker, ModelKeys

CLEAN = {"age": 30, "x1": 2.5, "sex": "f", "home": {"city": "Oslo"}}
# Each row, with the words of its refusal or None.
CASES = [
    (CLEAN, None),
    ({"agee": 30, "sex": "f"}, "lacks 'age', and has the unknown key 'agee'"),
    ({"agee": None, "sex": "f"}, "lacks 'age', and has the unknown key 'agee'"),
    ({"sx": "f"}, "lacks 'sex', and has the unknown key 'sx'"),
    ({"age": 30, "home": {"ctiy": "Oslo"}}, "lacks 'home.city', and has the unknown key 'home.ctiy'"),
    ({"age": 30, "home_city": "Oslo"}, "lacks 'home.city', and has the unknown key 'home_city'"),
    ({"request_id": 7}, "none of the model's columns"),
    ({"sex": "f", "request_id": 7, "page": 3, "x11": 1, "home": {"zip": 1}}, None),
    ({"age": None, "agee": 30}, None),
    ({"AGE": 30, "agee": 30}, None),
    ({"sex": "f", "ages": 30}, None),  # Training ignored this column.
    ({"sex": "f", "bonsu": 1}, None),  # Most training rows lacked bonus.
    ({}, None),
]


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def fit_rows(folder, rows, **options):
    (folder / "train.jsonl").write_text(json_lines(rows))
    return fit(folder / "train.jsonl", target="label", **options)


@pytest.fixture(scope="module", params=[True, False], ids=["plain", "fitted"])
def model(request, tmp_path_factory):
    rows = [
        {"age": 20 + i % 17, "x1": i % 7 / 3, "sex": "fm"[i % 3 % 2], "home": {"city": ["Oslo", "Rome"][i % 5 % 2]}}
        | {"ages": 1, "label": "ab"[i % 2]}
        | ({} if i % 5 else {"bonus": i % 9 / 2})
        for i in range(60)
    ]
    del rows[3]["age"]
    return fit_rows(tmp_path_factory.mktemp("keys"), rows, plain=request.param, columns={"ages": "ignore"})


def assert_refusals(reasons):
    """Compare the reason for each bad row, by its position, with CASES."""
    assert sorted(reasons) == [position for position, (_, words) in enumerate(CASES) if words]
    assert all(CASES[position][1] in reason for position, reason in reasons.items())


def test_python(model):
    for method in (model.predict_one, model.explain, lambda r: model.predict([r]), lambda r: model.classify([r])):
        reasons = {}
        for position, (row, _) in enumerate(CASES):
            try:
                method(row)
            except InputError as error:
                reasons[position] = str(error)
        assert_refusals(reasons)


def test_rows_of_classify_and_the_server(model):
    bad_rows = classify_rows(model, [row for row, _ in CASES], Output("jsonl")).bad_rows
    assert_refusals({position: reason for position, _, reason in bad_rows})


def test_extra_keys_stay_on_the_fast_path(model):
    reader, _ = model.single_row_reader()
    assert reader.read({"age": 30, "agee": 1, "request_id": 7})


def test_stdin(model, nb, monkeypatch):
    model.save("m.nb")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json_lines(row for row, _ in CASES).encode())))
    replies = map(json.loads, nb("predict", "-", "--model", "m.nb", "--json").out.splitlines())
    assert_refusals({position: reply["error"] for position, reply in enumerate(replies) if "error" in reply})


@pytest.mark.parametrize("model", [True], indirect=True)
def test_file(model, nb, write):
    model.save("m.nb")
    path = write("new.jsonl", json_lines(row for row, _ in CASES))
    nb.ok("predict", path, "--model", "m.nb", "--rejects", "bad.jsonl")
    rejects = map(json.loads, path.with_name("bad.jsonl").read_text().splitlines())
    assert_refusals({reject["line"] - 1: reject["reason"] for reject in rejects})


def test_sparse_rows_may_have_only_new_keys(tmp_path):
    rows = [{["red", "green", "blue"][i % 3]: i % 7 / 2, "label": "ab"[i % 2]} for i in range(30)]
    model = fit_rows(tmp_path, rows, plain=True)
    assert model.predict([{"gren": 1}, {"pink": 1}]) == model.predict([{}, {}])


@pytest.mark.parametrize(
    ("column", "misspellings", "other_keys"),
    [
        ("age", "aeg ag agee gae age_", "page wage id age_group user.age"),
        ("x1", "x_1 x01", "x11 x2 y1 x"),
        ("height", "heigth hieght", "weight eight"),
        ("min_temperature", "minTemperature min_temprature min_tempratrue", "max_temperature temperature"),
        ("price_a", "priceA prise_a", "price_b price"),
        ("embarked", "mbarked embarqued", "remarked"),
    ],
)
def test_resemblance(column, misspellings, other_keys):
    checker = KeyChecker(ModelKeys((column,), (column,), (column,)))
    keys = [*misspellings.split(), *other_keys.split()]
    assert [key for key in keys if checker.lookalikes(key)] == misspellings.split()
