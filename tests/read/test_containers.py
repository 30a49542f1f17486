"""Encodings, workbooks, JSON documents, table folders, globs, documents and Parquet's own types."""

import gzip
import io
import json
import os
import sys
import zipfile
from email.message import EmailMessage
from types import SimpleNamespace

import deltalake
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.naive_bayes import BernoulliNB, MultinomialNB
from support import assert_same_model, fit

from beam_nb import limits
from beam_nb.errors import InputError, InputWarning
from beam_nb.read import storage
from beam_nb.read.files.listing import list_files
from beam_nb.read.storage.beam_store import BeamStore

pytestmark = pytest.mark.filterwarnings("error::beam_nb.errors.InputWarning")

TABLE = [["age", "city", "loan"], *([20.5 + n, ["Oslo", "Köln", "Rome"][n % 3], "ab"[n % 2]] for n in range(6))]
RECORDS = [dict(zip(TABLE[0], row, strict=True)) for row in TABLE[1:]]


@pytest.fixture
def clean(write):
    return fit(write("clean.csv", "".join(",".join(map(str, row)) + "\n" for row in TABLE)), target="loan")


@pytest.mark.parametrize("labels", [("да", "нет"), ("no", "₹"), ("no", "sí")])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_unicode_is_never_taken_for_a_code_page(write, labels, encoding):
    text = "x,label\n" + "".join(f"{n % 3}.5,{labels[n % 2]}\n" for n in range(8))
    assert fit(write("a.csv", text.encode(encoding))).class_counts == dict.fromkeys(labels, 4)


@pytest.mark.parametrize("cell", ["p", "<meta charset='windows-1251'>", "\x01\x02"])
def test_utf8_far_into_a_file(write, cell):
    text = "x,label\n" + f"{cell},a\n" * (250_000 // len(cell)) + "q,é\n"
    assert fit(write("a.csv", text)).class_counts["é"] == 1
    assert list(fit(write("b.csv", text[:-4])).class_counts) == ["a"]


@pytest.mark.parametrize(("encoding", "labels"), [("cp1251", ("здоров", "болен")), ("cp1252", ("grün", "schön"))])
def test_a_code_page_is_a_warning_unless_it_is_named(write, encoding, labels):
    path = write("a.csv", ("x,label\n" + "".join(f"{n % 3}.5,{labels[n % 2]}\n" for n in range(8))).encode(encoding))
    with pytest.warns(InputWarning, match=f"a.csv: .*{encoding}.*--encoding"):
        assert set(fit(path).class_counts) == set(labels)
    assert set(fit(path, encoding=encoding).class_counts) == set(labels)


def workbook(sheets, hidden=(), merged=()):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    for cells in merged:
        sheet.merge_cells(cells)
    book.save(out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize(
    ("rows", "merged", "counts"),
    [
        ([["label", "x"], ["a", 1.5], [None, 2.5], ["b", 4], [None, 7], [None, 1]], ["A2:A3", "A4:A5"], (2, 2)),
        (
            [[], [None, "Title"], [None, "x", "z", "label"], [None, 1.5, 2, "a"], [None, 2.5, 4], [None, 7, 1, "b"]],
            ["B2:D2", "D4:D5"],
            (2, 1),
        ),
        ([["label", "x"], ["a", 1.5], [], ["b", 4]], ["A2:A3", "B2:B3"], (1, 1)),
    ],
)
def test_merged_cells_reach_down(write, rows, merged, counts):
    assert fit(write("a", workbook({"s": rows}, merged=merged))).class_counts == dict(zip("ab", counts, strict=True))


LEGEND = [["Variable", "Label", "Unit"], *([name, "What it means", "none"] for name in TABLE[0])] + [
    ["x", "y", "z"]
] * 9


@pytest.mark.parametrize(
    ("first", "hidden", "target"),
    [
        (LEGEND, (), "last"),
        ([[name, "what it means"] for name in TABLE[0][::-1]], (), "loan"),
        ([["code", "town"], *([n, "x"] for n in range(50))], (), "loan"),
        (TABLE[:3], ("First",), "last"),
        ([], (), "3"),
    ],
)
def test_the_sheet_that_holds_the_data(write, clean, first, hidden, target):
    assert_same_model(fit(write("a", workbook({"First": first, "Data": TABLE}, hidden)), target=target), clean)


def test_the_sheet_is_named_and_binds_no_other_workbook(nb, write):
    write("a.xlsx", workbook({"About": LEGEND, "My data": TABLE}))
    write("b.xlsx", workbook({"My data": LEGEND, "New": TABLE[:5]}))
    assert "--sheet 'My data'" in nb.ok("train", "a.xlsx", "--target", "loan", "--model", "m").err
    assert len(nb.lines("predict", "b.xlsx", "--model", "m")) == 4


@pytest.mark.parametrize("second", [TABLE, [["February"], *(row[::-1] for row in TABLE[:3])], TABLE[1:]])
def test_sheets_that_are_alike_are_refused(write, clean, second):
    path = write("a", workbook({"Jan": TABLE, "Feb": second}))
    with pytest.raises(InputError, match=r"'Jan', 'Feb'.*--sheet"):
        fit(path, target="loan")
    assert_same_model(fit(path, target="loan", sheet="Jan"), clean)


def test_an_unrelated_table_is_a_warning_if_no_name_settles_it(write, clean):
    path = write("a", workbook({"Counts": [["kind", "n"], ["p", 3], ["q", 3]], "Data": TABLE}))
    with pytest.warns(InputWarning, match="'Counts'.*--sheet"):
        assert_same_model(fit(path, target="last"), clean)


def test_an_opendocument_workbook(write, clean):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in TABLE)
    with zipfile.ZipFile(out := io.BytesIO(), "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", f'<table:table table:name="s">{rows}</table:table>')
    assert_same_model(fit(write("a", out.getvalue()), target="loan"), clean)


JSON_DOCUMENTS = {
    "array": lambda: json.dumps(RECORDS).encode(),
    "pretty": lambda: json.dumps(RECORDS, indent=2, ensure_ascii=False).encode("utf-8-sig"),
    "utf-16": lambda: json.dumps(RECORDS, indent=2, ensure_ascii=False).encode("utf-16"),
    "gzip": lambda: gzip.compress(json.dumps(RECORDS, indent=1).encode()),
    "joined": lambda: f"{json.dumps(RECORDS[:2])}\n[]\n{json.dumps(RECORDS[2:])}".encode(),
    "pandas": lambda: pd.DataFrame(RECORDS).to_json().encode(),
    "pandas, pretty": lambda: pd.DataFrame(RECORDS, index=range(12, 0, -2)).to_json(indent=2).encode(),
}


@pytest.mark.parametrize("form", JSON_DOCUMENTS)
def test_json_documents(write, clean, form):
    assert_same_model(fit(write("a", JSON_DOCUMENTS[form]()), target="loan", block_bytes=100), clean)


def test_json_documents_that_are_refused(write, monkeypatch):
    for text in (json.dumps(RECORDS)[:-1], json.dumps(RECORDS)[:-9], json.dumps(RECORDS) + "x"):
        with pytest.raises(InputError, match="line 1: the JSON array is cut off"):
            fit(write("a", text.encode()), target="loan")
    with pytest.raises(InputError, match='orient="records"'):
        fit(write("a", pd.DataFrame(RECORDS, index=list("uvwxyz")).to_json()), target="last")
    monkeypatch.setattr(limits, "MAX_JSON_DOCUMENT_BYTES", 100)
    with pytest.raises(InputError, match="larger than the limit"):
        fit(write("a", json.dumps(RECORDS)), target="loan")


@pytest.mark.parametrize("count", [1, 2])
def test_json_lines_with_numbered_keys_stay_rows(write, count):
    assert fit(write("a", '{"x": {"0": 1.5, "1": 2.5}, "label": "a"}\n' * count)).class_counts == {"a": count}


def delta_table(folder, **options):
    rows = [*RECORDS, {"age": 1.5, "city": "Oslo", "loan": "gone"}]
    deltalake.write_deltalake(folder, pa.Table.from_pylist(rows), **options)
    deltalake.DeltaTable(folder).delete("loan = 'gone'")


@pytest.mark.parametrize("partitions", [None, ["city", "loan"]])
@pytest.mark.parametrize("pattern", ["lake/t", "lake", "lake/*", "lake/**/*.parquet"])
def test_a_delta_table_is_its_latest_version(tmp_path, clean, partitions, pattern):
    delta_table(tmp_path / "lake/t", partition_by=partitions)
    assert_same_model(fit(tmp_path / pattern, target="loan"), clean)


def test_delta_partitions_with_escapes(tmp_path):
    rows = {"x": [1.5, 2.5, 4.0], "label": ["a b", "50%/c", None]}
    deltalake.write_deltalake(tmp_path / "my t", pa.table(rows), partition_by=["label"])
    assert fit(tmp_path / "my t").class_counts == {"a b": 1, "50%/c": 1}


def test_delta_tables_that_are_refused(tmp_path, monkeypatch):
    delta_table(tmp_path / "t")
    with pytest.raises(InputError, match="no current file"):
        fit(list(tmp_path.glob("t/*.parquet")), target="loan")
    os.remove(deltalake.DeltaTable(tmp_path / "t").file_uris()[0])
    with pytest.raises(InputError, match="is missing"):
        fit(tmp_path / "t", target="loan")
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match=r"\.\[delta\]"):
        fit(tmp_path / "t", target="loan")


def test_delta_features_that_change_what_a_file_means(tmp_path, clean):
    table = pa.Table.from_pylist(RECORDS)
    deltalake.write_deltalake(tmp_path / "mapped", table, configuration={"delta.columnMapping.mode": "name"})
    with pytest.raises(InputError, match="column mapping"):
        fit(tmp_path / "mapped", target="loan")
    deltalake.write_deltalake(tmp_path / "t", table, configuration={"delta.enableDeletionVectors": "true"})
    assert_same_model(fit(tmp_path / "t", target="loan"), clean)
    log = tmp_path / "t/_delta_log" / f"{0:020}.json"
    actions = [json.loads(line) for line in log.read_text().splitlines()]
    [added] = [action["add"] for action in actions if "add" in action]
    # A bitmap of row 0, in the log itself.
    bitmap = "^Bg9^0rr910000000000iXQKl0rr91000005c8Xg00000"
    added["deletionVector"] = {"storageType": "i", "pathOrInlineDv": bitmap, "sizeInBytes": 34, "cardinality": 1}
    log.write_text("\n".join(map(json.dumps, actions)))
    with pytest.raises(InputError, match="deletion vectors"):
        fit(tmp_path / "t", target="loan")


@pytest.fixture(params=["disk", "store"])
def tree(request, write, tmp_path, monkeypatch):
    """Makes files of these names, on the disk or in a stand-in for an object store, and gives their folder."""

    def on_disk(names):
        for name in names:
            os.utime(write(name, b"x"), (7, 7))
        return f"{tmp_path}/"

    def in_store(names):
        paths = sorted(f"gs://b/{name}" for name in names)
        objects = {path: SimpleNamespace(path=path, size_in_bytes=1, last_updated_in_seconds=7.0) for path in paths}
        system = SimpleNamespace(
            exists=objects.__contains__,
            metadata=objects.get,
            has_dirs=lambda: False,
            _list=lambda prefix: (objects[path] for path in paths if path.startswith(prefix)),
        )
        monkeypatch.setattr(storage, "store_of", lambda _: BeamStore(system))
        return "gs://b/"

    return on_disk if request.param == "disk" else in_store


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("rows/**/*.csv", "a.csv d/b.csv d/e/f.csv"),
        ("rows/**", "a.csv d/b.csv d/e/f.csv g.txt"),
        ("rows", "a.csv d/b.csv d/e/f.csv g.txt"),
        ("rows/*/*.csv", "d/b.csv"),
        ("rows/*/", "d/b.csv d/e/f.csv"),
        ("rows/**.csv", "a.csv"),
        ("rows/[a-c].csv", "a.csv"),
        ("rows/a.csv", "a.csv"),
        ("rows/_temporary/*.csv", "_temporary/c.csv"),
        ("row?/_t*/*.csv", "_temporary/c.csv"),
    ],
)
def test_a_glob_names_the_same_files_everywhere(tree, pattern, expected):
    names = ["a.csv", "d/b.csv", "d/e/f.csv", "g.txt", "_temporary/c.csv", "d/.h/i.csv", "d/_j.csv"]
    folder = tree([f"rows/{name}" for name in names])
    files = list(list_files([folder + pattern]))
    assert sorted(file.path.removeprefix(f"{folder}rows/") for file in files) == expected.split()
    assert {file.modified for file in files} == {7_000_000_000}


@pytest.mark.parametrize(("mark", "kind"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/x.commit", "Hudi")])
def test_other_tables_are_refused_by_name(tree, mark, kind):
    folder = tree([f"t/{mark}", "t/data/day=1/a.parquet", "plain/metadata/notes.json", "plain/a.parquet"])
    for pattern in ("t", "t/data", "*/data/*/*.parquet"):
        with pytest.raises(InputError, match=kind):
            list(list_files([folder + pattern]))
    assert len(list(list_files([folder + "plain"]))) == 2


@pytest.mark.parametrize("loose", ["README", "urls.txt"])
def test_a_file_beside_the_class_folders_has_no_label(write, tmp_path, loose):
    for name in (loose, "pos/1.txt", "pos/old/2.txt", "neg/1.txt", "neg/README"):
        write(f"in/{name}", "some words")
    for paths in (tmp_path / "in", tmp_path / "in/*", list(tmp_path.glob("in/*"))):
        model = fit(paths, target="@folder")
        assert (model.class_counts, model.rows["unlabelled"]) == ({"pos": 1, "old": 1, "neg": 2}, 1)


def words_of(write, document):
    return set(fit(write("in/a/1", document).parents[1], target="@folder").plain().terms[0].tokens.names())


@pytest.mark.parametrize("transfer", ["base64", "quoted-printable", "8bit"])
@pytest.mark.parametrize(("charset", "multipart"), [("utf-8", False), ("latin-1", True)])
def test_mail_is_its_subject_and_body(write, transfer, charset, multipart):
    message = EmailMessage()
    message["From"] = "ann@example.org"
    message["Subject"] = "Grüße now"
    message.set_content("cheap café", charset=charset, cte=transfer)
    if multipart:
        message.add_alternative("<div>cheap café</div>", subtype="html")
        message.add_attachment(b"\x00\x01 binary", "image", "png")
    document = message.as_bytes(policy=message.policy.clone(linesep="\r\n"), unixfrom=False)
    assert words_of(write, document) == {"grüße", "now", "cheap", "café"}


@pytest.mark.parametrize(
    "text", ["from: ann\nsubject: lunch\n\nsee you\n", "note: this\nreceived: today\n\nok\n", "subject: hi\nthere\n"]
)
def test_what_only_looks_like_mail_loses_nothing(write, text):
    assert words_of(write, text) == set(text.replace(":", " : ").split())


@pytest.mark.parametrize("dictionary", [True, False])
def test_a_page_that_fails_its_checksum(write, dictionary):
    table = pa.Table.from_pylist(RECORDS)
    options = {"compression": "none", "write_statistics": False, "use_dictionary": dictionary}
    pq.write_table(table, out := io.BytesIO(), write_page_checksum=True, **options)
    assert fit(write("a", out.getvalue()), target="loan").rows["used"] == 6
    with pytest.raises(InputError, match="damaged"):
        fit(write("a", out.getvalue().replace(b"Rome", b"Home")), target="loan")


@pytest.mark.parametrize(("family", "oracle"), [("auto", MultinomialNB), ("bernoulli", BernoulliNB)])
@pytest.mark.parametrize("dense_every", [1, 2, 99])
@pytest.mark.parametrize("margin", [0, 2])
def test_spark_vectors(tmp_path, family, oracle, dense_every, margin):
    matrix = np.pad(np.random.default_rng(0).poisson(0.8, (30, 6)).astype(float), ((0, 0), (margin, margin)))
    vectors = [
        {"type": 1, "size": None, "indices": None, "values": row}
        if (n + 1) % dense_every == 0
        else {"type": 0, "size": len(row), "indices": np.flatnonzero(row), "values": row[row != 0]}
        for n, row in enumerate(matrix)
    ]
    fields = {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
    table = pa.table({"label": [n % 2 for n in range(30)], "features": pa.array(vectors, pa.struct(fields))})
    pq.write_table(table, tmp_path / "a", row_group_size=7)
    model = fit(tmp_path / "a", prior="empirical", family=family, plain=True)
    expected = oracle().fit(matrix, table["label"].to_pylist()).predict_proba(matrix)
    np.testing.assert_allclose(model.predict_proba(table), expected)
    np.testing.assert_allclose(model.predict_proba(matrix), expected)


@pytest.mark.parametrize("item", [pa.int32(), pa.float64()])
@pytest.mark.parametrize("kind", [pa.list_, pa.large_list])
def test_number_lists_of_unequal_length_are_tokens_as_in_json(write, tmp_path, item, kind):
    table = pa.table({"label": list("ababa"), "v": pa.array([[1, 2], [3], [1, 2, 3], [], None], kind(item))})
    pq.write_table(table, tmp_path / "a", row_group_size=2)
    model = fit(tmp_path / "a")
    assert len(model.plain().terms[0].tokens.names()) == 3
    assert_same_model(model, fit(write("b", "".join(json.dumps(row) + "\n" for row in table.to_pylist()))))


@pytest.mark.parametrize("totals", [True, False])
def test_the_totals_row_of_an_excel_table_is_no_data(tmp_path, totals):
    table = pytest.importorskip("polars").DataFrame({"x": [1.5, 2.5, 8.5, 9.5], "label": [1, 1, 2, 2]})
    table.write_excel(tmp_path / "a.xlsx", column_totals=totals)
    assert fit(tmp_path / "a.xlsx").class_counts == {"1": 2, "2": 2}
