"""Dates and times as features, against Python's own calendar and the files that pandas writes."""

import datetime
import io
import random
import sys
from email.utils import format_datetime

import apache_beam as beam
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.utils.timestamp import Timestamp
from beam_nb.read.frames._dates import BAD
from support import assert_same_model, families, fit

import beam_nb
from beam_nb.errors import InputError, InputWarning
from beam_nb.estimator import NaiveBayesClassifier
from beam_nb.model.file import load
from beam_nb.read.frames.arrow import ArrowColumn
from beam_nb.read.frames.dates import DateStyle
from beam_nb.schema import DATE_PARTS

pytestmark = pytest.mark.filterwarnings("error::beam_nb.errors.InputWarning")

PARTS = dict.fromkeys(["at.weekday", "at.hour", "at.month"], "categorical")
ZONE = datetime.timezone(datetime.timedelta(hours=-5, minutes=-30))


def moments(count, seed=0, first=datetime.datetime(2024, 1, 1), days=730):
    rng = random.Random(seed)
    return [first + datetime.timedelta(minutes=rng.randrange(days * 1440)) for _ in range(count)]


def office(moment):
    return "open" if moment.weekday() < 5 and 9 <= moment.hour < 17 else "shut"


def shifts(moment):
    """Neither the weekday nor the hour says anything alone."""
    return "abc"[(moment.weekday() + moment.hour) % 3]


def table(count, rule=office, seed=0, **span):
    times = moments(count, seed, **span)
    return pd.DataFrame({"at": times, "label": list(map(rule, times))})


def parts(dates):
    return list(zip(*([(*DATE_PARTS[part], None)[n] for n in dates.part(part)] for part in DATE_PARTS), strict=True))


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%dT%H:%M:%S.%fZ", "%Y-%m-%d %H:%M:%S%z", "%Y-%m-%dT%H:%M+01:00[Europe/Paris]", "%Y%m%dT%H%M%SZ"),
        *("%Y/%m/%d", "%Y%m%d", "%Y年%-m月%-d日 %H:%M", "%Y-%m-%d %H:%M:%S,%f", "%Y-%m-%d %H:%M:%S +0000 UTC"),
        *("%d/%m/%Y", "%-m/%-d/%y %-I:%M %p", "%m/%d/%Y, %I:%M:%S\u202f%p", "%d-%m-%Y %H:%M", "%d.%m.%Y %H:%M"),
        *("%d.%m.%y", "%d-%b-%Y", "%d%b%Y:%H:%M:%S", "%-d %B %Y", "%b %-d, %Y", "%A, %B %-dth, %Y at %-I:%M%p"),
        *("[%d/%b/%Y:%H:%M:%S %z]", "%a %b %e %H:%M:%S %Y", "%a %b %d %H:%M:%S %z %Y", " %Y-%b-%d ", "mail"),
    ],
)
def test_a_spelling_reads_as_python_wrote_it(form):
    span = {"first": datetime.datetime(1969, 1, 1), "days": 36_500} if "%y" in form else {}
    times = moments(1500, **span or {"first": datetime.datetime(1600, 1, 1), "days": 300_000})
    zoned = [time.replace(tzinfo=ZONE) for time in times]
    texts = [f"{format_datetime(time)} (EST)" if form == "mail" else time.strftime(form) for time in zoned]
    dates = DateStyle("mdy" if form.startswith(("%m", "%-m")) else "dmy").read_texts(texts)
    if "M" not in form and form != "mail":
        times = [time.replace(hour=0, minute=0) for time in times]
    assert dates.moments.view("M8[us]").tolist() == times
    assert parts(dates) == [tuple(time.strftime("%a %H %b").split()) for time in times]


def test_times_alone_gaps_and_cells_that_are_no_dates():
    style = DateStyle("", ("n/a", "1900-01-01"))
    hours = {"15:04": "15", "12:00:01 am": "00", "12:30 PM": "12", "3 p.m.": "15", "23:59:60.5+02:00": "23"}
    assert parts(style.read_texts(list(hours))) == [(None, hour, None) for hour in hours.values()]
    assert not style.read_texts(["", " ", "N/A", "NaT", "0000-00-00", "1900-01-01 00:00:00"]).forms.any()
    bad = ["2025-02-29", "1900-02-29", "2025-04-31", "13/13/2025", "2025-01-01 25:00", "2025-01-01T", "1.2.10", "3:1"]
    bad += [
        "2025-01/01",
        "12",
        "May",
        "2025-12",
        "13:00 AM",
        "2025-01-01 soon",
        "10:00-18:00",
        "09:00-12:00",
        "1/2/345",
    ]
    assert [text for text in bad if not style.read_texts([text]).having(BAD)[0]] == []


@pytest.mark.parametrize("kind", [pa.timestamp("ns"), pa.timestamp("s", "Asia/Kolkata"), pa.date32(), pa.date64()])
def test_arrow_types_give_the_clock_time_of_their_zone(kind):
    times = moments(200, first=datetime.datetime(1950, 1, 1), days=30_000)
    array = pa.array([*(time.date() if pa.types.is_date(kind) else time for time in times), None], kind)
    expected = [tuple(time.strftime("%a %H %b").split()) for time in array.to_pylist()[:-1]]
    assert parts(ArrowColumn(array).dates(0, DateStyle())) == [*expected, (None, None, None)]


@pytest.mark.parametrize("rule", [office, shifts])
def test_a_timestamp_teaches_the_same_from_csv_parquet_and_a_workbook(tmp_path, rule):
    rows, test = table(3000, rule), table(1000, rule, seed=1)
    rows.loc[:40, "at"] = rows["at"][:41].dt.floor("h")  # a workbook holds these as inexact fractions of a day
    rows.loc[41:44, "at"] = rows["at"][41:45].dt.floor("D")
    rows.loc[45, "at"] = None
    rows.to_csv(tmp_path / "a.csv", index=False)
    rows.to_parquet(tmp_path / "a.parquet")
    rows.to_excel(tmp_path / "a.xlsx", index=False)
    rows.to_json(tmp_path / "a.jsonl", orient="records", lines=True, date_format="iso")
    model = fit(tmp_path / "a.csv")
    assert families(model) == PARTS
    assert np.mean(model.predict(test) == test["label"]) >= 0.97
    for name in ("a.parquet", "a.xlsx", "a.jsonl"):
        assert_same_model(model, fit(tmp_path / name))


def test_zones_pure_dates_and_times_alone_agree_between_csv_and_parquet(tmp_path):
    rows = table(300)
    rows["day"], rows["time"], rows["span"] = rows["at"].dt.floor("D"), rows["at"].dt.time, rows["at"].diff()
    rows["at"] = rows["at"].dt.tz_localize("UTC").dt.tz_convert("America/New_York")
    rows.drop(columns="span").to_csv(tmp_path / "a.csv", index=False)
    rows.to_parquet(tmp_path / "a.parquet")
    with pytest.warns(InputWarning, match="'span' holds durations"):
        model = fit(tmp_path / "a.parquet")
    assert list(families(model)) == [*PARTS, "day.weekday", "day.month", "time.hour", "span", "day.days_since_at"]
    assert_same_model(model, fit(tmp_path / "a.csv"))


def test_a_plain_model_takes_dates_only_when_asked_and_never_later(nb):
    table(200).assign(x=np.arange(200) % 3).to_csv("a.csv", index=False)
    nb.ok("train", "a.csv", "--plain", "--model", "m.nb")
    nb.ok("update", "a.csv", "--model", "m.nb", "--again")
    nb.ok("train", "a.csv", "--like", "m.nb", "--model", "like.nb")
    assert families(load("m.nb"))["at"] == families(load("like.nb"))["at"] == "ignore"
    assert PARTS.items() < families(fit("a.csv", plain=True, columns=["at=date"])).items()
    assert list(families(fit("a.csv", columns=["at.month=ignore"]))) == ["at.weekday", "at.hour", "x"]
    assert families(fit("a.csv", columns=["at=ignore"]))["at"] == "ignore"
    with pytest.raises(InputError, match="'x' holds no dates"):
        fit("a.csv", columns=["x=date"])


def test_days_in_doubt_are_not_guessed(tmp_path):
    rows, path = table(600), tmp_path / "a.csv"
    rows[rows["at"].dt.day <= 12].to_csv(path, index=False, date_format="%d/%m/%Y %H:%M")
    rows[rows["at"].dt.day <= 12].to_csv(tmp_path / "iso.csv", index=False)
    with pytest.warns(InputWarning, match="'at'.*Only their hour.*--date-order"):
        assert list(families(fit(path))) == ["at.hour"]
    assert_same_model(fit(path, date_order="dmy"), fit(tmp_path / "iso.csv"))
    rows.to_csv(path, index=False, date_format="%y/%m/%d %H:%M")
    with pytest.warns(InputWarning, match="may start with the year"):
        assert list(families(fit(path))) == ["at.hour"]


def test_another_order_is_refused_until_a_flag_confirms_it(nb):
    rows = table(400)
    for name, form in {"dmy": "%d/%m/%Y %H:%M", "mdy": "%m/%d/%Y %H:%M", "iso": None}.items():
        rows.to_csv(f"{name}.csv", index=False, date_format=form)
        rows[rows["at"].dt.day <= 12].to_csv(f"early-{name}.csv", index=False, date_format=form)
        trained = nb.ok("train", f"{name}.csv", "--model", f"{name}.nb")
        assert (f"--date-order {name}" in trained.err) == bool(form)
    pd.read_csv("mdy.csv").to_parquet("mdy.parquet")
    right = nb.ok("predict", "iso.csv", "--model", "dmy.nb").out
    for path in ("mdy.csv", "mdy.parquet"):
        assert "--date-order mdy" in nb.error("predict", path, "--model", "dmy.nb", "--rejects", "bad.csv")
    assert nb.ok("predict", "mdy.csv", "--model", "dmy.nb", "--date-order", "mdy").out == right
    assert nb.ok("predict", "mdy.csv", "--model", "iso.nb").out == right
    assert nb.ok("predict", "early-dmy.csv", "--model", "dmy.nb") == nb.ok(
        "predict", "early-iso.csv", "--model", "dmy.nb"
    )
    assert "--date-order dmy or mdy" in nb.error("predict", "early-dmy.csv", "--model", "iso.nb")
    assert "--date-order is dmy against mdy" in nb.error("merge", "dmy.nb", "mdy.nb", "--output", "both.nb")
    nb.ok("merge", "iso.nb", "dmy.nb", "--output", "both.nb")
    nb.ok("update", "mdy.csv", "--model", "both.nb", "--date-order", "mdy", "--again")
    assert load("both.nb").schema.columns[0].date_order == "dmy"


def test_words_are_gaps_and_broken_dates_are_bad_rows(tmp_path):
    rows, path = table(200).astype(str), tmp_path / "a.csv"
    rows.loc[:2, "at"] = ["never", "NA", ""]
    rows.to_csv(path, index=False)
    with pytest.warns(InputWarning, match="'never' among its dates"):
        counts = fit(path).to_arrow().to_pandas()
    assert counts[counts["column"] == "at.hour"]["count"].sum() == 197
    rows.loc[0, "at"] = "2025-02-30 10:00"
    rows.to_csv(path, index=False)
    with pytest.raises(InputError, match="line 2: column at: '2025-02-30 10:00' is not a date"):
        fit(path)


def test_the_commands_speak_of_the_column_as_the_file_has_it(nb, monkeypatch):
    table(300, days=28).assign(**{"at.hour": 1}).to_csv("a.csv", index=False)
    later = table(50, first=datetime.datetime(2024, 6, 1), days=28).assign(**{"at.hour": 1})
    later.assign(label="open").to_csv("b.csv", index=False)
    assert "at.hour_" in nb.ok("train", "a.csv", "--model", "m.nb").out
    assert "at.weekday" in nb.ok("inspect", "m.nb").out
    kept = nb.ok("predict", "b.csv", "--model", "m.nb", "--keep", "at")
    assert (kept.out.splitlines()[1].split(",")[0].strip('"'), kept.err) == (str(later["at"][0]), "")
    headless = later.assign(label="open").to_csv(index=False, header=False).encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(headless)))
    assert nb.ok("predict", "-", "--model", "m.nb", "--keep", "at").out == kept.out
    nb.ok("evaluate", "b.csv", "--model", "m.nb", "--report", "r.html", "--show-rows")
    with open("r.html", encoding="utf-8") as page:
        assert "2024-06-" in page.read()


def test_python_values_in_the_estimator_and_the_model():
    rows, times = table(1500), moments(200, seed=1)
    truth = list(map(office, times))
    estimator = NaiveBayesClassifier().fit(rows[["at"]], rows["label"])
    assert estimator.score(pd.DataFrame({"at": times}), truth) >= 0.97
    model = estimator.model_
    expected = model.predict_proba(pd.DataFrame({"at": times}))
    for convert in (np.datetime64, pd.Timestamp, str, lambda time: time.replace(tzinfo=ZONE)):
        np.testing.assert_allclose(model.predict_proba([{"at": convert(time)} for time in times]), expected)
    np.testing.assert_allclose(model.predict_proba(times), expected)
    np.testing.assert_allclose(model.predict_proba([[time] for time in times]), expected)


@pytest.mark.parametrize("columns", [None, {"at": "date"}])
def test_python_values_in_the_transforms(columns):
    rows = [{"at": Timestamp.from_rfc3339(f"{time.isoformat()}Z"), "label": office(time)} for time in moments(800)]
    times = [datetime.datetime(2030, 1, 7, 11), datetime.datetime(2030, 1, 6, 11), datetime.datetime(2030, 1, 7, 3)]
    with beam.Pipeline("FnApiRunner") as pipeline:
        model = (pipeline | beam.Create(rows) | beam_nb.Train("label", columns)).model
        answers = model | beam.Map(lambda model: list(model.predict([{"at": time} for time in times])))
        assert_that(answers, equal_to([["open", "shut", "shut"]]))


def test_files_that_a_pipeline_reads_keep_their_own_order(tmp_path):
    rows = table(600)
    rows.to_csv(tmp_path / "dmy.csv", index=False, date_format="%d/%m/%Y %H:%M")
    rows.to_csv(tmp_path / "mdy.csv", index=False, date_format="%m/%d/%Y %H:%M")
    model = fit(tmp_path / "dmy.csv")
    model.save(path := str(tmp_path / "m.nb"))
    with beam.Pipeline("FnApiRunner") as pipeline:
        scored = pipeline | beam_nb.ReadRows(str(tmp_path / "mdy.csv"), date_order="mdy") | beam_nb.Classify(path)
        assert_that(
            scored | beam.FlatMap(lambda batch: batch["prediction"].to_pylist()), equal_to(list(model.predict(rows)))
        )


def test_durations_slots_and_a_stray_date_are_no_date_columns(tmp_path):
    rows = table(200).drop(columns="at")
    rows["lap"] = [f"{n % 25}:{n % 60:02}" for n in range(200)]
    rows["call"] = [f"00:{n % 60:02}:{n % 7:02}" for n in range(200)]
    rows["slot"] = ["9:00", "9:30"] * 100
    rows["state"] = ["new", "paid", "lost", "2025-01-01"] * 50
    rows.to_csv(tmp_path / "a.csv", index=False)
    family_of = families(fit(tmp_path / "a.csv"))
    assert list(family_of) == ["lap", "call", "slot", "state"]
    assert family_of["slot"] == family_of["state"] == "categorical"
