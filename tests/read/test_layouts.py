"""Which lines of a file are rows, and which cells are whose."""

import csv
import gzip
import io
import json
import sys
from dataclasses import replace

import pytest
from beam_nb.read.files._split import Splitter
from support import assert_same_model, families, fit, tasks_of

from beam_nb.errors import InputError, InputWarning
from beam_nb.options import Options
from beam_nb.read.files import rows as row_reading
from beam_nb.read.files.audit import audit
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.preview import survey as surveying
from beam_nb.read.files.rows import Misaligned, RowReader
from beam_nb.read.files.scan import scan
from beam_nb.read.files.source import FileSource
from beam_nb.read.files.stdin import LineStream

pytestmark = pytest.mark.filterwarnings("error::beam_nb.errors.InputWarning")
BLOCKS = pytest.mark.parametrize("block_bytes", [60, 1 << 20])
MESSAGES = [f"{('ham', 'spam')[n % 2]},{('see you at', 'win cash by')[n % 2]} noon on day{n}\n" for n in range(40)]
MEASURES = "".join(f"{n % 2 * 5 + n / 100 + 1.005},{('red', 'blue')[n % 3 > 0]},{'ab'[n % 2]}\n" for n in range(12))


@pytest.mark.parametrize(
    ("content", "counts"),
    [
        ("0,1,2 / 1.5,0.25,0 / 6.5,0.75,1 / 1.0,0.5,0", {"0": 2, "1": 1}),
        ("0;1 / red;no / blue;yes / red;no", {"no": 2, "yes": 1}),
        (",0,1 / 0,1.5,a / 1,2.5,b / 2,3.5,a", {"a": 2, "b": 1}),
        ("0,1,2" + " / 3,1,0 / 0,4,1" * 5, {"0": 5, "1": 5}),
        ("0,1,2\n" + MEASURES + "0,1,2\n" + MEASURES, {"a": 12, "b": 12}),
        ("1,2,3 / 4,2,1 / 1,5,3", {"1": 1, "3": 2}),
        ("0,1 / 0.5,0 / 2,1", {"0": 1, "1": 2}),
    ],
)
def test_a_numbered_header_and_rows_like_one(write, content, counts):
    assert fit(write("a.csv", content), target="last").class_counts == counts


def test_a_first_row_that_could_be_a_numbered_header(write):
    path = write("a.csv", "0,1,2 / 3,1,0 / 0,4,2 / 0,1,2")
    with pytest.warns(InputWarning, match="--header"):
        assert fit(path, target="last").rows["used"] == 4
    assert fit(path, target="last", header=False).rows["used"] == 4
    assert fit(path, target="last", header=True).rows["used"] == 3


@BLOCKS
@pytest.mark.parametrize("second", ["\ufeff{},{}", '\ufeff"{}","{}"', " {} , {} ", "{},{},", "upper"])
@pytest.mark.parametrize("names", [("label", "text"), ("Stimmung", "Äusserung")])
def test_a_repeated_header_however_it_is_spelt(write, names, second, block_bytes):
    first, rows = ",".join(names), "".join(MESSAGES)
    again = first.upper() if second == "upper" else second.format(*names)
    model = fit(write("a.csv", f"\ufeff{first}\n{rows}{again}\n{rows}"), target="1", block_bytes=block_bytes)
    assert (model.class_counts, model.rows["headers"]) == ({"ham": 40, "spam": 40}, 1)


def test_joined_files_without_headers_or_in_another_order(write):
    rows = "".join(MESSAGES)
    assert fit(write("a.csv", f"\ufeff{rows}\ufeff{rows}"), target="1").class_counts == {"ham": 40, "spam": 40}
    with pytest.raises(InputError, match="line 42: the header comes again in another order"):
        fit(write("a.csv", f"label,text\n{rows}text,label\nhello you,ham\n"))


@pytest.mark.parametrize(
    "header",
    [
        "feature,feature,outcome\nx,colour,label\n",
        "Size,Look,Result\nx,colour,label\n",
        "x,colour,label\nHow big is the thing that you saw?,Which colour is it?,What came of it?\n",
        "x,colour,label\ncm,,\n",
        "x,colour,label\n-,------,-----\n",
        "x,colour,label\nc,d,d\n,,class\n",
        "x,colour,label\ncontinuous,red blue,discrete\n,,class\n",
        "x,colour,label\nc,d,d\n,,\n",
    ],
)
def test_further_header_rows(write, header):
    assert_same_model(fit(write("a.csv", header + MEASURES)), fit(write("b.csv", "x,colour,label\n" + MEASURES)))


def test_headers_above_words_alone(write):
    orange = fit(write("a.tab", "kind\tsize\tcode\nd\td\td\nclass\t\tignore\n" + "yes\thi\tp\nno\tlo\tq\n" * 2))
    assert (orange.class_counts, families(orange)["code"]) == ({"no": 2, "yes": 2}, "ignore")
    assert fit(write("a.csv", "in,in,out\nu,v,label\n" + "p,q,yes\nr,s,no\n" * 2)).class_counts == {"no": 2, "yes": 2}


@pytest.mark.parametrize("first", ["green,rare", "d,d / c,c", "class,yes"])
def test_an_unusual_first_row_is_data(write, first):
    model = fit(write("a.csv", f"colour,label / {first}" + " / red,yes / blue,no" * 3))
    assert model.rows["used"] == 7 + first.count("/")


@pytest.mark.parametrize("mark", [",", ", ", " , ", ";", "|", "\t"])
def test_a_mark_after_a_fasttext_label(write, mark):
    rows = [("yes", "good film"), ("no", "poor film"), ("yes", "film was good"), ("no", "film was poor")]
    plain, marked = (
        fit(write("a.txt", "".join(f"__label__{label}{end}{text}\n" for label, text in rows)), tokens="words")
        for end in (" ", mark)
    )
    assert_same_model(marked, plain)


def test_a_comma_inside_fasttext_labels(write):
    path = write("a.txt", "__label__Paris,FR old town\n__label__Paris,TX small town\n" * 3)
    with pytest.warns(InputWarning, match="--separator"):
        assert fit(path).class_counts == {"Paris,FR": 3, "Paris,TX": 3}
    assert fit(path, separator=" ").class_counts == {"Paris,FR": 3, "Paris,TX": 3}
    assert fit(path, separator=",").class_counts == {"Paris": 6}


@BLOCKS
@pytest.mark.parametrize(("opening", "last"), [('ham,"hello\n', 30), ('ham,"hello, you\n', 39), ('ham,"hi\n', 12)])
def test_two_stray_quotes(write, opening, last, block_bytes):
    lines = [*MESSAGES[:4], opening, *MESSAGES[5:last], 'spam,a tv of 32"\n', *MESSAGES[last + 1 :]]
    with pytest.raises(InputError, match=f"line 6: a quote opens here and runs over {last - 3} lines"):
        fit(write("a.csv", "label,text\n" + "".join(lines)), block_bytes=block_bytes)


def test_ditto_marks_on_neighbouring_rows(write):
    with pytest.raises(InputError, match="line 14: a quote opens here"):
        fit(write("a.csv", f'x;colour;label\n{MEASURES.replace(",", ";")}1.5;";a\n2.5;";b\n'))


@BLOCKS
@pytest.mark.parametrize("order", [1, -1])
def test_true_cells_of_several_lines(write, order, block_bytes):
    texts = ["Thanks\nBest, Ann", "12 Main St\nSpringfield, IL", "Hi, Bob\nso long", "1,2\n3,4\n5,6\n7,8"]
    texts.append("\n".join(f"verse {n}, and its echo" for n in range(12)))
    rows = [["label", "text"], *([("ham", "spam")[n % 2], text] for n, text in enumerate([*texts, "a b c"] * 3))]
    csv.writer(out := io.StringIO()).writerows(row[::order] for row in rows)
    assert fit(write("a.csv", out.getvalue()), block_bytes=block_bytes).class_counts == {"ham": 9, "spam": 9}


@pytest.mark.parametrize("chunk_bytes", [16, 1 << 16])
@pytest.mark.parametrize("escaped", [False, True])
def test_backslashes_beside_quotes(monkeypatch, escaped, chunk_bytes):
    monkeypatch.setattr(row_reading, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(row_reading, "TAIL_BYTES", 3)
    texts = ['said "great", and left', '"hi"', 'a 32"', 'a 32", black', '"', 'two\n"lines"']
    texts += ['C:\\ "x"'] if escaped else ["C:\\dir\\", "\\", 'say \\"hi\\"', "one\nC:\\"]
    table = [[one, "x", other] for one in texts for other in texts]
    dialect = {"doublequote": False, "escapechar": "\\"} if escaped else {}
    csv.writer(out := io.StringIO(), quoting=csv.QUOTE_ALL, **dialect).writerows(table)
    batches = RowReader().rows(io.BytesIO(out.getvalue().encode()), Splitter(3, ",", '"', max_rows=5))
    assert [rows.texts(row) for rows in batches for row in range(rows.cells.rows)] == table


def test_a_table_as_spark_quotes_it(write):
    model = fit(write("a.csv", "label,text\n" + 'yes,"she said \\"fine\\", and left"\nno,"slow, dull and late"\n' * 2))
    assert model.class_counts == {"no": 2, "yes": 2}


@BLOCKS
@pytest.mark.parametrize(
    "footer", ["(12 rows)", "\n(12 rows affected)\n", "12 rows selected.", "(12 Zeilen)", "(12 rows),,"]
)
def test_a_count_of_rows_at_the_end(write, footer, block_bytes):
    model = fit(write("a.csv", f"x,colour,label\n{MEASURES}{footer}\n"), block_bytes=block_bytes)
    assert (model.rows["read"], model.rows["used"], model.rows["totals"]) == (12, 12, 1)


def test_psql_aligned_output_and_a_count_that_is_data(write):
    aligned = f" x | colour | label\n---+---+---\n{MEASURES.replace(',', ' | ')}(12 rows)\n\nTime: 0.4 ms\n"
    assert fit(write("a.txt", aligned)).class_counts == {"a": 6, "b": 6}
    assert fit(write("a.csv", "seats,label / (2 rows),car / (9 rows),bus")).rows["used"] == 2


def scored_lines(model, path, **options):
    """The lines that get a prediction, from 1."""
    source = FileSource(
        (str(path),), Options(), surveying.survey([str(path)], Options(), "predict", model.schema), "predict"
    )
    source, lines = replace(source, **options), {}

    def consume(batches, receipt):
        lines[receipt.key] = [line for batch, used, _ in batches for line in batch.frame.lines[used].tolist()]

    *tasks, last = tasks_of(source)
    blocks = [block for task in tasks for block in task.blocks]
    try:
        ledger = audit(last.listings, scan(source, blocks, lambda: consume))
    except Misaligned:
        return scored_lines(model, path, exact=True, **options)
    return [block.first_line + line for block in ledger.blocks for line in lines[block.key]]


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        ("x,colour\n,\n1.5,red\n\n,\n,\n6.5,blue\n" + ",\n" * 20, [2, 3, 5, 6, 7]),
        ('x\tcolour\r\n1.5\tred\r\n\t\r\n""\t""\r\n6.5\tblue\r\n\t', [2, 3, 4, 5]),
        (",\n1.5,red\n,\n6.5,blue\n", [1, 2, 3, 4]),
    ],
)
def test_rows_of_separators_get_a_prediction(write, content, lines):
    model = fit(write("a.csv", "x,colour,label\n,,\n" + MEASURES))
    assert model.rows["read"] == 12
    for block_bytes in (5, 1 << 20):
        assert scored_lines(model, write("b.csv", content), block_bytes=block_bytes) == lines
    stream = LineStream(io.BytesIO(content.encode()), Expected(Options(), model.schema, labelled=False))
    assert [line + 1 for frame in stream.frames() for line in frame.lines.tolist()] == lines


def test_a_row_of_separators_gets_the_prior(nb, write, monkeypatch):
    nb.ok("train", write("a.csv", f"x,colour,label\n{MEASURES}6.25,red,b\n"), "--model", "m.nb")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"x,colour\n1.1,red\n,\n1.0,red\n,\n")))
    assert [row["prediction"] for row in nb.lines("predict", "-", "--model", "m.nb")] == ["a", "b", "a"]


def objects(count, **more):
    return "".join(json.dumps({"label": "ab"[n % 2], "x": n % 7 + 0.5, **more}) + "\n" for n in range(count))


@pytest.fixture(params=["gzip", "file outside the preview"])
def late_key(request, write, monkeypatch):
    """An input whose 4 rows with `user.plan` are out of the preview's reach."""
    late = objects(4, user={"plan": "gold"}, unused=None)
    if request.param == "gzip":
        monkeypatch.setattr("beam_nb.read.files.preview.lines._MAX_UNPACKED_BUDGETS", 1)
        monkeypatch.setattr(surveying, "PREVIEW_BYTES", 1)
        return write("a.jsonl.gz", gzip.compress((objects(100) * 250 + late).encode()))
    monkeypatch.setattr(surveying, "MAX_PREVIEWED_FILES", 2)
    return [write(f"{n}.jsonl", text) for n, text in enumerate([objects(30), late, objects(30)])]


def test_a_json_key_that_the_preview_missed(write, late_key):
    with pytest.raises(InputError, match=r"line \d+: the key 'user.plan' .* --column user.plan="):
        fit(late_key)
    cells = fit(late_key, columns=(("user.plan", "categorical"),)).to_arrow().to_pylist()
    assert [(cell["value"], cell["sum"]) for cell in cells if cell["column"] == "user.plan"] == [("gold", 2)] * 2
    without = fit(late_key, like=fit(write("known.jsonl", objects(30))))
    for name in ("user.plan", "user"):
        assert fit(late_key, columns=((name, "ignore"),)).class_counts == without.class_counts


def test_json_keys_that_flags_name(write):
    path = write("a.jsonl", objects(4, user={"plan": "gold"}) + objects(2, user="nobody"))
    assert set(families(fit(path))) >= {"x", "user", "user.plan"}
    assert [feature.name for feature in fit(path, columns=(("user", "ignore"),)).schema.features] == ["x"]
    assert fit(path, target="user.plan", columns=(("user", "ignore"),)).class_counts == {"gold": 4}
    with pytest.raises(InputError, match="there is no column 'usr'"):
        fit(path, columns=(("usr", "ignore"),))


@pytest.mark.parametrize("target", [None, "label"])
@pytest.mark.parametrize("header", ["label,x,label", "label,x, label"])
def test_the_targets_name_twice(write, header, target):
    path = write("a.csv", f"{header} / red,1.5,a / blue,6.5,b / blue,1.1,a")
    with pytest.raises(InputError, match="columns 1 and 3 are both called"):
        fit(path, target=target)
    assert fit(path, target="3").class_counts == {"a": 2, "b": 1}
    model = fit(write("b.csv", "x,x,label / 1.5,2.5,a / 6.5,3.5,b"), columns=(("c2", "ignore"),))
    with pytest.raises(InputError, match="columns 1 and 3 are both called"):
        surveying.survey([str(path)], Options(), "evaluate", model.schema)


ARFF = "@relation r\n@attribute x numeric\n@attribute c {'a b', 'd,'}\n@attribute label {no,yes}\n@data\n"


@BLOCKS
def test_sparse_arff(write, block_bytes):
    sparse = "{0 1.5}\n% {1}\n{1 'd,', 2 yes} % it's late\n{}\n2.5,'d,',yes\n{ 0 ?,2 yes }\n"
    dense = "1.5,'a b',no\n0,'d,',yes\n0,'a b',no\n2.5,'d,',yes\n?,'a b',yes\n"
    assert_same_model(fit(write("a", ARFF + sparse), block_bytes=block_bytes), fit(write("b", ARFF + dense)))
    with pytest.raises(InputError, match=r"line 12: .* indexes from 0 to 2"):
        fit(write("a", ARFF + sparse + "{3 1}\n"), block_bytes=block_bytes)


@pytest.mark.parametrize("target", [None, "last"])
@pytest.mark.parametrize("row", ["5.5,'a b',yes,{3}", "5.5,'a b',yes {3} % heavy", "{0 5.5,2 yes}, {3}"])
def test_arff_instance_weights(write, row, target):
    plain = write("a", ARFF + "1.5,'{2}',no\n")
    weighted = write("b", f"{ARFF}2.5,'d,',no\n{row}\n")
    expected = fit(write("c.csv", 'x,c,label,w / 1.5,{2},no,1 / 2.5,"d,",no,1 / 5.5,a b,yes,3'), weight="w")
    assert_same_model(fit([plain, weighted], target=target), expected)
    with pytest.raises(InputError, match=r"line 7: .*--weight instance_weight"):
        fit(weighted, like=fit(plain))
