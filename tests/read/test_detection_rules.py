"""A case for each rule that decides a column's kind, and for each step of the survey."""

import datetime
import inspect
import logging
import os
import random
import re
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_nb.errors import InputError, InputWarning
from beam_nb.options import Options
from beam_nb.read.detect import rules
from beam_nb.read.files.preview import survey as survey_module
from beam_nb.read.files.preview.survey import SURVEY_STEPS, survey

pytestmark = [pytest.mark.usefixtures("nb"), pytest.mark.filterwarnings("error::beam_nb.errors.InputWarning")]
RULES = (*rules.COLUMN_RULES, *rules.TABLE_RULES)


def table(cells, name="v", alone=False):
    """A CSV file of this column, another feature unless it is to be alone, and labels that alternate."""
    rows = [(name, "other", "label"), *((cell, "pqr"[n % 3], "ab"[n % 2]) for n, cell in enumerate(cells))]
    return "".join(",".join(f'"{cell}"' for cell in (row[::2] if alone else row)) + "\n" for row in rows)


def typed(cells):
    """The same as an Arrow table, whose types declare the columns' kinds."""
    return pa.table({"v": cells, "other": ["p", "q"] * (len(cells) // 2), "label": ["a", "b"] * (len(cells) // 2)})


def shuffled(cells):
    return random.Random(0).sample(list(cells), len(cells))


def surnames(count):
    """Names that all differ, and whose endings follow the labels of `table`."""
    generator = random.Random(0)
    return ["".join(generator.choices("bdklmnaeiou", k=7)) + ("berg", "ucci")[n % 2] for n in range(count)]


class Case(NamedTuple):
    """The rule must decide the column `name` of this input, and give it this kind and note."""

    content: str | pa.Table
    kind: str
    note: str = ""
    options: Options = Options()
    name: str = "v"


DAYS = [datetime.date(2024, 1, 1) + datetime.timedelta(3 * n) for n in range(40)]
AMOUNTS = [n * 7 % 40 + 0.5 for n in range(40)]
CASES = {
    rules.target_weight_or_fold: Case(table(AMOUNTS), "weight", options=Options(weight="v")),
    rules.named_group: Case(table(range(40)), "id", "--group", Options(group="v")),
    rules.flagged_ignore: Case(table(AMOUNTS), "ignored", "--column", Options(columns={"v": "ignore"})),
    rules.flagged_date: Case(table(f"{day:%Y%m%d}" for day in DAYS), "date", options=Options(columns={"v": "date"})),
    rules.flagged_text: Case(table("xyxy"), "text", options=Options(columns={"v": "text"})),
    rules.readable_dates: Case(table(DAYS), "date"),
    rules.declared_dates: Case(typed(DAYS), "ignored", "dates", Options(plain=True)),
    rules.declared_durations: Case(typed([day - DAYS[0] for day in DAYS]), "ignored", "durations"),
    rules.declared_bytes: Case(typed([b"\xff", b"\xfe"]), "ignored", "bytes"),
    rules.declared_map_union_or_interval: Case(
        typed(pa.array([{"a": 1}, {"b": 2}], pa.map_(pa.string(), pa.int8()))), "ignored", "a map"
    ),
    rules.declared_id: Case("v\tx\tlabel\nd\tc\td\nignore\t\tclass\np\t1.5\ta\np\t2.5\tb\n", "id", "an id"),
    rules.declared_text: Case("__label__a yes\n__label__b no\n", "text", name="text"),
    rules.sparse_measurements: Case("0 1:-0.5 2:1\n1 1:2 3:1\n", "number", name="features"),
    rules.sparse_counts: Case("0 1:3 2:1\n1 1:2 3:1\n", "sparse", name="features"),
    rules.lists_of_numbers: Case(table(["[1, 2]", "[3, 4]"] * 3), "number"),
    rules.unnamed_and_nearly_empty: Case(
        table(["see above"] + [""] * 39, name=""), "ignored", "unnamed and nearly empty", name="c1"
    ),
    rules.empty: Case(table([""] * 6), "ignored", "empty"),
    rules.spreadsheet_day_numbers: Case(table([45292, 45300, 45310] * 3, "date"), "ignored", "dates", name="date"),
    rules.unused_dates: Case(table(DAYS), "ignored", "dates", Options(plain=True)),
    rules.declared_category: Case(
        "@relation r\n@attribute v {1,2}\n@attribute label {a,b}\n@data\n1,a\n2,b\n", "category"
    ),
    rules.lists_of_tokens: Case(typed([["milk"], ["bread", "jam"]]), "text"),
    rules.sentences: Case(table(f"a note on case {n}" for n in range(40)), "text"),
    rules.numbers_for_a_family: Case(table(range(40)), "number", options=Options(family="gaussian")),
    rules.id_with_many_rows_per_value: Case(
        table(shuffled([n % 100 for n in range(20_000)]), "shop_id"), "category", name="shop_id"
    ),
    rules.names_that_predict_the_label: Case(table(surnames(200)), "text"),
    rules.id_name_and_many_values: Case(
        table([f"C{n // 3}" for n in range(120)], "customer"), "id", "an id", name="customer"
    ),
    rules.id_name_and_unique_values: Case(table([7, 3, 9, 4], "id"), "id", "an id", name="id"),
    rules.dataframe_index: Case(table([5, 1, 5, 9], "Unnamed: 0"), "id", "an id", name="Unnamed: 0"),
    rules.id_name_and_counting_up: Case(table([1, 2, 3, 4] * 2, "row"), "id", "an id", name="row"),
    rules.running_numbers: Case(table(shuffled(range(40))), "id", "an id"),
    rules.email_addresses: Case(table(f"u{n % 30}@example.org" for n in range(90)), "id", "an id"),
    rules.nearly_unique_words: Case(table(f"k{n}x{n}" for n in range(40)), "id", "an id"),
    rules.version_numbers: Case(table(["1.1", "1.10"] * 30), "category"),
    rules.numbers_named_like_codes: Case(table([10, 20, 30] * 4, "zip"), "number", "like a code", name="zip"),
    rules.numbers: Case(table(AMOUNTS), "number"),
    rules.no_values_in_the_preview: Case(table([""] * 6), "number", options=Options(columns={"v": "auto"})),
    rules.categories: Case(table(["red", "blue"] * 3), "category"),
    rules.ids_if_nothing_else: Case(table(range(40), alone=True), "number"),
    rules.short_phrases_as_text: Case(table(["very good", "quite bad"] * 3, alone=True), "text"),
}


def name_of(function):
    return function.__name__


def decide(case, caplog):
    """Return the case's column, and the name of the last rule that decided it."""
    if isinstance(case.content, str):
        Path("rows").write_text(case.content)
    else:
        pq.write_table(case.content, "rows")
    with caplog.at_level(logging.DEBUG, rules.__name__):
        schema = survey(["rows"], case.options, "train").schema
    [column] = [column for column in schema.columns if column.name == case.name]
    decisions = dict(record.args for record in caplog.records if record.name == rules.__name__)
    return column, decisions[case.name]


@pytest.mark.parametrize("rule", RULES, ids=name_of)
def test_each_rule_decides_its_case(rule, caplog):
    assert rule in CASES, "Add a case for this rule to CASES."
    with pytest.warns(InputWarning, match="durations") if rule is rules.declared_durations else nullcontext():
        column, deciding_rule = decide(CASES[rule], caplog)
    assert (deciding_rule, column.kind, column.note) == (rule.__name__, CASES[rule].kind, CASES[rule].note)


def test_each_case_is_of_a_listed_rule_or_step():
    assert CASES.keys() <= set(RULES)
    assert STEP_CASES.keys() <= set(SURVEY_STEPS)


def test_each_rule_and_step_gives_its_reason():
    assert [function.__name__ for function in (*RULES, *SURVEY_STEPS) if not function.__doc__] == []


def test_the_list_shows_the_reason_that_train_prints():
    comments = dict(re.findall(r"^    (\w+),  # left out: (.+)$", inspect.getsource(rules), re.MULTILINE))
    reasons = {rule.__name__: case.note for rule, case in CASES.items() if case.kind in ("id", "ignored")}
    assert comments.keys() == reasons.keys()
    assert all(reason in comments[name].split(", ") for name, reason in reasons.items())


@pytest.mark.parametrize("rule", [rule for rule in RULES if hasattr(rule, "__wrapped__")], ids=name_of)
def test_a_flag_overrules_a_guess(rule, caplog):
    case = CASES[rule]
    column, deciding_rule = decide(case._replace(options=Options(columns={case.name: "categorical"})), caplog)
    assert (column.kind, column.note) == ("category", "")
    assert deciding_rule != rule.__name__


# The steps of the survey. Each case must pass with all the steps, and fail without its own.

STEP_CASES = {}
ROWS = "x,label / 1.5,a / 2.5,b"


def case_of(*steps):
    def register(case):
        STEP_CASES.update(dict.fromkeys(steps, case))
        return case

    return register


def surveyed(*paths, purpose="train", schema=None, splits=False, **options):
    return survey(list(map(str, paths)), Options(**options), purpose, schema, splits=splits)


@case_of(survey_module.list_first_files, survey_module.preview_chosen_files, survey_module.detect_schema)
def one_file(write):
    result = surveyed(path := write("a.csv", ROWS))
    assert (result.size, result.rows, result.schema.name_of_role("target")) == (path.stat().st_size, 2, "label")


@case_of(survey_module.choose_files_evenly)
def many_files(write):
    paths = [str(write(f"many/{n:02}.csv", ROWS)) for n in range(63)]
    assert list(surveyed(Path(paths[0]).parent).layouts) == paths[::2]


@case_of(survey_module.choose_newest_delta_files)
def a_delta_table(write):
    deltalake = pytest.importorskip("deltalake")
    rows = pa.table({"x": [n / 2 for n in range(63)], "part": [f"{n:02}" for n in range(63)], "label": ["a"] * 63})
    deltalake.write_deltalake("lake", rows, partition_by="part", mode="ignore")
    for commit in Path("lake/_delta_log").glob("*.json"):  # the second file, which an even choice skips, is the newest
        commit.write_text(re.sub(r'(part=01/.*?"modificationTime":)\d+', r"\g<1>4000000000000", commit.read_text()))
    [second] = Path("lake/part=01").iterdir()
    os.utime(second, (4e9, 4e9))
    assert any("part=01" in path for path in surveyed("lake").layouts)


@case_of(survey_module.share_decimal_comma)
def files_with_two_decimal_marks(write):
    commas = write("a.csv", "x;label / 1,5;a / 2,25;b")
    ambiguous = write("b.csv", "x;label / 1.250;a / 2.500;b")
    assert surveyed(ambiguous, commas).layouts[str(ambiguous)].dialect.decimal == ","


@case_of(survey_module.require_rows)
def a_blank_file(write):
    with pytest.raises(InputError, match="there are no rows"):
        surveyed(write("a.csv", "\n\n"))


@case_of(survey_module.adopt_declared_row_weights)
def weighted_arff(write):
    path = write("a.arff", "@relation r\n@attribute x numeric\n@attribute y {a,b}\n@data\n1,a,{2}\n2,b,{3}\n")
    schema = surveyed(path, target="last").schema
    assert [column.kind for column in schema.columns] == ["number", "target", "weight"]


@case_of(survey_module.add_flagged_json_keys)
def a_key_that_the_preview_lacks(write):
    paths = [write(f"json/{n:02}.jsonl", '{"x": 1.5, "label": "a"}') for n in range(40)]
    schema = surveyed(paths[0].parent, columns={"rare": "categorical"}).schema
    assert "rare" in [column.name for column in schema.feature_inputs]


@case_of(survey_module.mark_partition_columns)
def partition_folders(write):
    paths = [write(f"lake/shop={shop}/a.csv", ROWS) for shop in ("north", "south")]
    assert [column.name for column in surveyed(paths[0].parents[1]).schema.columns if column.in_path] == ["shop"]


@case_of(survey_module.reread_json_with_all_keys)
def json_files_with_different_keys(write):
    first = write("a.jsonl", '{"x": 1.5, "label": "a"}')
    second = write("b.jsonl", '{"z": 2.5, "label": "b"}')
    assert set(surveyed(first, second).layouts[str(first)].names) == {"x", "z", "label"}


@case_of(survey_module.warn_of_newly_filled_columns)
def a_column_that_was_empty(write):
    schema = surveyed(write("a.csv", "x,z,label / 1.5,,a / 2.5,,b")).schema
    with pytest.warns(InputWarning, match="'z' was empty in training"):
        surveyed(write("b.csv", "x,z,label / 1.5,p,a / 2.5,q,b"), schema=schema)


@case_of(survey_module.require_needed_columns)
def a_file_without_a_feature(write):
    schema = surveyed(write("a.csv", "x,z,label / 1.5,p,a / 2.5,q,b")).schema
    with pytest.raises(InputError, match=r"b\.csv.*'z'"):
        surveyed(write("b.csv", ROWS), purpose="evaluate", schema=schema)


@case_of(survey_module.settle_date_orders)
def files_with_two_date_orders(write):
    schema = surveyed(write("a.csv", "day,label / 25/01/2024,a / 26/02/2024,b")).schema
    with pytest.raises(InputError, match="have the month first, where the day was expected"):
        surveyed(write("b.csv", "day,label / 01/25/2024,a / 02/26/2024,b"), purpose="evaluate", schema=schema)


@case_of(survey_module.choose_split_key)
def rows_in_groups(write):
    path = write("a.csv", table([f"C{n // 3}" for n in range(120)], "customer"))
    assert surveyed(path, group="customer", splits=True).key.name == "customer"


@pytest.mark.parametrize("step", SURVEY_STEPS, ids=name_of)
def test_each_step_of_the_survey_is_needed_for_its_case(step, write, monkeypatch):
    assert step in STEP_CASES, "Add a case for this step, with @case_of."
    STEP_CASES[step](write)
    monkeypatch.setattr(survey_module, "SURVEY_STEPS", [other for other in SURVEY_STEPS if other is not step])
    with pytest.raises((Exception, pytest.fail.Exception)):
        STEP_CASES[step](write)
