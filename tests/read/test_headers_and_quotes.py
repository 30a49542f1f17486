"""Headers of two rows, names that are also classes, other quote marks, and the tables that only look like these."""

import csv
import io
from dataclasses import replace

import pytest
from support import assert_same_model, fit

from beam_nb.errors import InputError, InputWarning
from beam_nb.options import Options
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.preview.layouts import text_layout
from beam_nb.read.files.preview.lines import Preview
from beam_nb.schema import Column, Dialect, Schema

pytestmark = pytest.mark.filterwarnings("error::beam_nb.errors.InputWarning")
MESSAGES = [f"{('see you at', 'win cash by')[n % 2]} noon on day{n},{('ham', 'spam')[n % 2]}" for n in range(40)]
ANSWERS = [f"{900 - n},{('Yes', 'No')[n % 2]},{'Bike' * (n % 3 > 0)},{'Car' * (n % 5 > 1)}" for n in range(40)]
TEXTS = ["late; again", "it's fine", 'a "good" box', "two\nlines", "'tis so", "plain words here", "a, b"]
ROWS = [("label", "text"), *(("ab"[n % 2], f"{TEXTS[n % 7]} day{n}") for n in range(42))]


def layout_of(lines, schema=None, **options):
    text = "\n".join([*lines, ""]).encode()
    return text_layout(Preview(text, True, "utf-8"), Expected(Options(**options), schema))


def schema_with(names, target, header=True):
    columns = tuple(Column(name, "target" if name == target else "category") for name in names)
    return Schema(columns, Dialect("csv", ",", header))


def table_text(rows=ROWS, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


@pytest.mark.parametrize("target", ["Cycle?", "2"])
@pytest.mark.parametrize("title", [[], ["Our survey,,,"]])
@pytest.mark.parametrize(
    ("top", "last_names"),
    [
        ("Id,Cycle?,Bike?,Car? / ,Response,Response,Open-Ended Response", ("Bike?", "Car?")),
        ("Id,Cycle?,Bike?,Car? / ,Antwort,Antwort,Antwort", ("Bike?", "Car?")),
        ("Id,Cycle?,Own?, / ,Response,Bike,Car", ("Own? Bike", "Own? Car")),
        ("Id,Cycle?,Own?, / ,Antwort,Bike,Car", ("Own? Bike", "Own? Car")),
        ("Id,Cycle?,Own?, / ,,Bike,Car", ("Own? Bike", "Own? Car")),
        ("Id,Cycle?,Own?, / Id,Cycle?,Bike,Car", ("Own? Bike", "Own? Car")),
        ("Id,Cycle?,Own?,Unnamed: 3 / ,Response,Bike,Car", ("Own? Bike", "Own? Car")),
    ],
)
def test_questions_name_the_columns(top, last_names, title, target):
    lines = [*title, *top.split(" / "), *ANSWERS]
    layout = layout_of(lines, target=target)
    assert (layout.names, layout.skipped) == (("Id", "Cycle?", *last_names), len(title) + 2)
    assert layout.title == tuple(title)
    assert layout_of(lines, schema_with(layout.names, "Cycle?")).names == layout.names


def test_a_survey_has_two_classes(write):
    path = write("a.csv", "\n".join(["Id,Cycle?,Own?,", ",Response,Bike,Car", *ANSWERS]))
    assert fit(path, target="Cycle?").class_counts == {"No": 20, "Yes": 20}


@pytest.mark.parametrize("names", [("c1", "Response", "Bike", "Car"), ("Id", "Cycle?", "Own?", "c4")])
def test_a_model_that_knows_one_row_of_the_header_keeps_its_names(names):
    assert layout_of(["Id,Cycle?,Own?,", ",Response,Bike,Car", *ANSWERS], schema_with(names, names[1])).names == names


@pytest.mark.parametrize("target", ["Response", "2"])
@pytest.mark.parametrize("title", ["Our survey", "Response,,,", "Exported,today,,", "Who,,Owns,"])
@pytest.mark.parametrize("first_name", ["id", ""])
def test_a_title_above_a_header(title, first_name, target):
    layout = layout_of([title, f"{first_name},Response,bike,car", *ANSWERS], target=target)
    assert (layout.names[1:], layout.title) == (("Response", "bike", "car"), (title,))


@pytest.mark.parametrize("header", ["id,label,bike,car", "id,label,bike,"])
@pytest.mark.parametrize("first", [",Yes,Bike,Car", "901,Response,Bike,Car", ",Maybe,Bike,", ",,,Car"])
def test_an_odd_first_answer_is_data(header, first):
    assert layout_of([header, first, *ANSWERS]).skipped == 1


@pytest.mark.parametrize(
    ("header", "target"),
    [("text,spam", "spam"), ("Nachricht,spam", "spam"), ("text,spam", "2"), ("Email Body,ham", "last")],
)
def test_a_name_that_is_also_a_class(write, header, target):
    assert fit(write("a.csv", "\n".join([header, *MESSAGES])), target=target).class_counts == {"ham": 20, "spam": 20}


def test_a_name_that_is_also_a_class_beside_numbers_or_categories():
    assert layout_of(["length,spam", *(f"{n}.5,{('ham', 'spam')[n % 2]}" for n in range(20))], target="spam").skipped
    assert layout_of(["cap,stem,smell,edible", *["red,long,foul,toxic", "tan,short,mild,edible"] * 20]).skipped


@pytest.mark.parametrize("target", ["spam", "2"])
@pytest.mark.parametrize("first", ["win a car by noon,spam", "text me the spam,spam"])
def test_a_first_row_of_data_that_holds_the_targets_name(first, target):
    assert not layout_of([first, *MESSAGES], target=target).dialect.header


def test_a_short_first_text_is_data():
    assert not layout_of(["ok,spam", *MESSAGES, "thanks,ham"], target="2").dialect.header
    assert not layout_of(["ok,spam", *MESSAGES], schema_with(("text", "spam"), "spam"), target="spam").dialect.header
    with pytest.warns(InputWarning, match="--header"):
        assert not layout_of(["Nachricht,spam", *MESSAGES], target="2").dialect.header


@pytest.mark.parametrize(
    ("dialect", "options"),
    [
        ({"quotechar": "'", "delimiter": ";"}, {}),
        ({"quotechar": "'", "quoting": csv.QUOTE_ALL}, {"block_bytes": 100}),
        ({"quotechar": "'", "quoting": csv.QUOTE_ALL, "doublequote": False, "escapechar": "\\"}, {}),
        ({"quotechar": "'", "delimiter": "\t"}, {}),
        ({"quotechar": "|"}, {"quote": "|"}),
    ],
)
def test_other_quote_marks(write, dialect, options):
    model = fit(write("a.csv", table_text(**dialect).encode()), **options)
    assert model.schema.dialect.quote == dialect["quotechar"]
    assert_same_model(model, fit(write("b.csv", table_text().encode())))


@pytest.mark.parametrize("row", ["'{}','red'", "{},'dark red'"])
def test_single_quotes_around_cells_without_separators(row):
    assert layout_of(["label,colour", *map(row.format, "abababab")]).dialect.quote == "'"


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize(
    "texts",
    [
        ["it's the dogs'"],
        ["'tis the season", "see you", "for the dogs'"],
        ["'00123"],
        ["'quoted words'", "'more of them'", "'and more'", "but not these"],
        ["he said 'no'", "'no' he said"],
        ["\"'a'\"", "\"'b c'\""],
        ["'90s music", '"never closed'],
    ],
)
def test_apostrophes_in_unquoted_text(texts, separator):
    lines = [f"{'ab'[n % 2]}{separator}{text}" for n, text in enumerate(texts * 6)]
    assert layout_of([f"label{separator}text", *lines]).dialect.quote is None


def test_a_model_remembers_its_mark_but_reads_a_file_that_was_saved_again():
    schema = schema_with(("label", "text"), "label")
    for mark in ("'", ""):
        trained = replace(schema, dialect=replace(schema.dialect, quote=mark))
        assert Schema.from_json(trained.to_json()).dialect.quote == mark
        assert layout_of(["label,text", "a,hello"], trained).dialect.quote_mark == mark
        assert layout_of(table_text().splitlines(), trained).dialect.quote_mark == '"'


def test_an_older_model_keeps_single_quotes_in_its_cells():
    fields = schema_with(("label", "text"), "label").to_json()
    del fields["dialect"]["quote"]
    assert layout_of(["label,text", *["a,'red'"] * 9], Schema.from_json(fields)).dialect.quote_mark == '"'


def test_small_files_with_different_marks(write, tmp_path):
    for number in range(24):
        write(f"{number:02}.csv", table_text(quotechar="\"'"[number % 2]).encode())
    assert fit(str(tmp_path / "*.csv")).class_counts == {"a": 21 * 24, "b": 21 * 24}


def test_the_flag_and_its_refusals(write):
    path = write("a.csv", table_text(quotechar="'").replace("two\n", "two ").encode())
    with pytest.raises(InputError, match="give --quote single"):
        fit(path, quote="double")
    assert fit(write("b.csv", 'label,text / a,"open / b,shut'), quote="none").class_counts == {"a": 1, "b": 1}
    for options in ({"quote": "ab"}, {"quote": "x"}, {"quote": ";", "separator": ";"}):
        with pytest.raises(InputError, match="quote"):
            Options(**options)
