"""One table gives one model, however it was saved."""

import bz2
import csv
import gzip
import io
import json
import unicodedata

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import assert_same_model, families, fit

import beam_nb
from beam_nb import limits
from beam_nb.errors import InputError

NAMES = ["id", "city", "amount", "age", "joined", "note", "label"]
COMPRESS = {"gz": gzip.compress, "bz2": bz2.compress, "zst": lambda data: pa.compress(data, "zstd", asbytes=True)}


def table(rows=40):
    rng, words = np.random.default_rng(0), 'the café was very good, slow rude "lovely" price too high'.split()  # noqa: SIM905
    return [
        [
            n + 1,
            str(rng.choice(["Zürich", "New York", "São Paulo"])),
            round(rng.uniform(5, 5000), 2),
            None if n % 7 == 3 else int(rng.integers(18, 80)),
            f"2024-03-{n % 28 + 1:02d}",
            " ".join(rng.choice(words, 8)),
            str(rng.choice(["yes", "no"])),
        ]
        for n in range(rows)
    ]


def text(rows=None, names=NAMES, change=lambda cell: cell, **options):
    csv.writer(out := io.StringIO(), **{"lineterminator": "\n", **options}).writerows(
        [names, *([change(cell) for cell in row] for row in rows or table())]
    )
    return out.getvalue()


def amounts(form):
    return lambda cell: form(cell) if isinstance(cell, float) else cell


def records(rows=None):
    return [dict(zip(NAMES, row, strict=True)) for row in rows or table()]


def parquet(rows=None, **options):
    pq.write_table(pa.Table.from_pylist(records(rows)), out := io.BytesIO(), **options)
    return out.getvalue()


def workbook():
    book = openpyxl.Workbook()
    book.active.append(["Notes on the next sheet"])
    sheet = book.create_sheet("Data")
    for row in [["Customers"], [], NAMES, *table()]:
        sheet.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


def arff():
    kinds = ["integer", "{x}", "REAL", "numeric", "date yyyy-MM-dd", "string", "{yes,no}"]
    head = "".join(f"@ATTRIBUTE '{name}' {kind}\n" for name, kind in zip(NAMES, kinds, strict=True))
    return f"% about\n@relation r\n{head}@data\n" + "".join(
        ", ".join("?" if c is None else repr(c) for c in row) + "\n" for row in table()
    )


SAVED = {
    "bom": lambda: text().encode("utf-8-sig"),
    "utf-16": lambda: text(delimiter="\t").encode("utf-16"),
    "cp1252": lambda: text().encode("cp1252"),
    "decomposed": lambda: unicodedata.normalize("NFD", text()),
    "crlf": lambda: text(lineterminator="\r\n"),
    "cr": lambda: text(lineterminator="\r").encode(),
    "blank rows": lambda: text().replace("\n", "\n\n ,,,,,,\n", 3) + "\n\n",
    "title": lambda: "Customers\nExported,2024-01-01\n\n" + text(),
    "padded title": lambda: "Customers,,,,,,\n" + text(),
    "units row": lambda: text().replace("\n", "\n,,EUR,years,,,\n", 1),
    "sep line": lambda: "sep=|\n" + text(delimiter="|"),
    "total": lambda: text() + "Total,,99999.5,,,,\n",
    "decimal commas": lambda: text(
        change=amounts(lambda x: f"{x:,.2f}".translate(str.maketrans(",.", ".,"))), delimiter=";"
    ),
    "dollars": lambda: text(change=amounts("${:,.2f}".format)),
    "units": lambda: text(change=amounts("{} kg".format)),
    "padded": lambda: text(change=amounts("{:08.2f}".format)),
    "quoted": lambda: text(quoting=csv.QUOTE_ALL),
    "line breaks": lambda: text(
        change=lambda cell: cell.replace("very ", "very\r\n") if isinstance(cell, str) else cell
    ),
    "bare quotes": lambda: text(
        change=lambda c: '"' + c if " " in str(c) and len(c) > 20 else c, delimiter="\t", quotechar="~"
    ),
    "NA": lambda: text(change=lambda cell: "NA" if cell is None else cell),
    "trailing columns": lambda: text().replace("\n", ",,\n"),
    "reversed": lambda: text([row[::-1] for row in table()], NAMES[::-1]),
    "joined files": lambda: text(table()[:20]) + text(table()[20:]),
    "row names": lambda: text(names=NAMES[1:]),
    "json lines": lambda: "".join(
        json.dumps({k: v for k, v in row.items() if v is not None}) + "\n" for row in records()
    ),
    "parquet": lambda: parquet(row_group_size=7),
    "workbook": workbook,
    "arff": arff,
    **{
        name: lambda pack=pack: pack(text().encode()[:999]) + pack(text().encode()[999:])
        for name, pack in COMPRESS.items()
    },
}


@pytest.fixture
def clean(write):
    return fit(write("clean.csv", text()))


def test_the_clean_table(clean):
    found = families(clean)
    assert [found[name] for name in ("id", "city", "joined.weekday", "note")] == [
        "ignore",
        "categorical",
        "categorical",
        "multinomial",
    ]
    assert (clean.rows["used"], len(clean.schema.numbers)) == (40, 2)


@pytest.mark.parametrize("block_bytes", [150, 1 << 20])
@pytest.mark.parametrize("way", SAVED)
def test_however_it_was_saved(write, way, block_bytes):
    tokens = "words" if way == "bare quotes" else None  # as a symbol, the added quote would count
    model = fit(write("saved", SAVED[way]()), block_bytes=block_bytes, tokens=tokens)
    assert_same_model(model, fit(write("clean.csv", text()), tokens=tokens))
    assert model.rows["read"] == 40


def test_a_folder_of_mixed_files(write, clean, tmp_path):
    rows = table()
    write("in/a.csv", text(rows[:10]))
    write(
        "in/b [2].csv", text([row[::-1] for row in rows[10:20]], [name.upper() for name in NAMES[::-1]], delimiter=";")
    )
    write("in/deep/c.parquet", parquet(rows[20:30]))
    write("in/deep/d.csv.gz", gzip.compress(text(rows[30:]).encode()))
    for name in ("_SUCCESS", ".hidden", "_logs/x.csv"):
        write(f"in/{name}", "not data")
    write("in/empty.csv", b"")
    assert_same_model(fit(tmp_path / "in"), clean)


def test_many_small_files(write, tmp_path):
    rows = table(400)
    for n in range(200):
        write(f"in/{n:03d}.csv", text(rows[2 * n : 2 * n + 2], delimiter=";" if n == 77 else ",").rstrip())
    assert_same_model(fit(tmp_path / "in"), fit(write("one.csv", text(rows))))
    write("in/123.csv", text(rows[:2]) + "\n1,Oslo,lots,2,,x,no\n")
    with pytest.raises(InputError, match=r"123\.csv, line 5: column amount: 'lots'"):
        fit(tmp_path / "in")


def test_one_file_shows_how_to_read_the_others_numbers(write):
    files = [write("1.csv", "a;label / 1.250;y / 2.000;y"), write("2.csv", "a;label / 1,5;x / 1.200,5;x")]
    assert fit(files).to_arrow()["sum"].to_pylist() == [1202, 3250]


def test_joined_files_of_text_alone(write):
    assert fit(write("a.csv", "text,label\nwin cash right now,spam\nsee you at noon,ham\n" * 2)).class_counts == {
        "ham": 2,
        "spam": 2,
    }


def test_hive_folders(clean, tmp_path):
    pq.write_to_dataset(pa.Table.from_pylist(records()), tmp_path / "run=1", partition_cols=["label", "city"])
    assert_same_model(fit(tmp_path / "run=1"), clean)


def test_a_late_quoted_line_break(write, nb):
    rows = table(300) * 700
    rows[100_000] = [*rows[0][:5], "fake rows\n" + text(rows[:300]) * 350, "yes"]  # spans the first block's end
    expected = fit(write("a.parquet", parquet(rows)), columns=(("id", "ignore"),))
    nb.ok("train", write("a.csv", text(rows)), "--column", "id=ignore", "--model", "m.nb")
    assert_same_model(beam_nb.load("m.nb"), expected)


@pytest.mark.parametrize("kind", [*COMPRESS, "parquet"])
@pytest.mark.parametrize("cut", [3, 200])
def test_a_cut_off_file(write, kind, cut):
    with pytest.raises(InputError, match="cut off"):
        fit(write("a", (parquet() if kind == "parquet" else COMPRESS[kind](text().encode()))[:-cut]))


@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_nested_keys_vectors_and_tokens(write, tmp_path, form):
    rows = [
        {"label": 1, "user": {"age": 30.5, "plan": "x"}, "v": [1, 0, 2], "tags": ["New York", "a"]},
        {"label": 0, "user": {"age": 41.0, "plan": None}, "v": [0, 3, 1], "tags": []},
        {"label": 1, "user": None, "v": None, "tags": ["a"]},
    ]
    path = write("a", "".join(json.dumps(row) + "\n" for row in rows))
    if form == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    model = fit(path)
    found = {
        (row["column"], row["value"], row["label"]): row["sum"] for row in model.to_arrow().to_pylist() if row["sum"]
    }
    assert found == {
        **{("user.age", None, "1"): 30.5, ("user.age", None, "0"): 41, ("user.plan", "x", "1"): 1},
        **{("v.1", None, "1"): 1, ("v.3", None, "1"): 2, ("v.2", None, "0"): 3, ("v.3", None, "0"): 1},
        **{("tags", "new york", "1"): 1, ("tags", "a", "1"): 2},
    }
    assert model.predict(rows) == model.predict(pa.Table.from_pylist(rows)) == ["1", "0", "1"]


def test_labelled_text(write, tmp_path):
    texts = {"pos": ["Good, café film", "loved it"], "neg": ["dull as it gets"]}
    expected = fit(write("a.ft", "".join(f"__label__{label} {one}\n" for label in texts for one in texts[label])))
    for label, some in texts.items():
        write(f"stems/{label}.txt.gz", gzip.compress("\n\n".join(some).encode()))
        write(f"suffixes/reviews.{label}", "\r\n".join(some).encode("utf-16"))
        for n, one in enumerate(some):
            write(f"folders/{label}/{n}.txt", one.replace(" ", "\n") + "\n")
    for folder, target in (("stems", "@stem"), ("suffixes", "@suffix"), ("folders", "@folder")):
        assert_same_model(fit(tmp_path / folder, target=target), expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"label":"a","x":1}\n{"label":"b","x":2}\n{"label":"b","x":2,}\n', "line 3: the line is not one JSON object"),
        ('{"label":"a","x":1}\n{"label":"b","x":' + "[" * 64 + "]" * 64 + "}\n", "line 2: .* nested more than 64 deep"),
        ('label,x\na,p\nb,q\nb,"r\na,s\n', "line 4: a quote opens here"),
        ("__label__a text __label__b more\n", "line 1: a row's labels must come at its start"),
        ("label,x\nSpam,p\nspam,q\n", "--case"),
        (
            "label," + ",".join(f"x{n}" for n in range(limits.MAX_COLUMNS)) + "\n" + "1," * limits.MAX_COLUMNS + "1\n",
            "100,000 columns",
        ),
        ("label,x\n" + "".join(f"k{n},p\n" for n in range(limits.MAX_CLASSES + 1)), "100,000 classes"),
        (b"label,x\na,p\nb," + b"x" * (limits.MAX_ROW_BYTES + 10_000) + b"\n", "64 MB"),
        (b"PK\x03\x04 some other zip", "no workbook"),
    ],
    ids=range(9),
)
def test_refusals_name_the_cause(write, content, message):
    with pytest.raises(InputError, match=message):
        fit(write("a", content))


def test_the_model_size_limit(write, monkeypatch):
    monkeypatch.setattr(limits, "MAX_MODEL_BYTES", 1000)
    with pytest.raises(InputError, match="larger than the limit"):
        fit(write("a.csv", text(table(400)).replace("was", " ".join(f"w{n}" for n in range(300)))))


def test_late_bytes_in_another_encoding(write):
    lines = [b"label,x\n", *[b"a,plain\nb,words\n"] * 600_000]
    lines[310_000] = b"a,caf\xe9\n"
    with pytest.raises(InputError, match=r"line 620000: .*--encoding"):
        fit(write("a.csv", b"".join(lines)))


def test_categories_fold_case_and_na_may_be_namibia(write):
    model = fit(write("a.csv", "land,n,label / NA,1.5,a / Peru,2.5,b / peru ,,b / Peru,3,b"), plain=True)
    assert sorted(model.plain().terms[1].tokens.names()) == ["NA", "Peru"]
    assert model.predict([{"land": "na"}, {"land": " PERU"}]) == ["a", "b"]
    assert fit(write("b.csv", "land,n,label / NA,1.5,a / Peru,NA,b / Peru,3,b")).plain().terms[1].tokens.names() == [
        "Peru"
    ]


@pytest.mark.parametrize("header", ["label,2019,2020,2022", "species,400,410,420"])
def test_columns_named_by_numbers(write, header):
    rows = "".join(f"{'ab'[n % 2]},{n}.5,{n % 3}.25,7.5\n" for n in range(20))
    assert fit(write("a.csv", f"{header}\n{rows}"), target="1").class_counts == {"a": 10, "b": 10}


@pytest.mark.parametrize("key", ['size 5"', "C:\\"])
def test_json_lines_whose_first_key_has_an_escape(write, key):
    rows = "".join(json.dumps({key: n, "label": "ab"[n % 2]}) + "\n" for n in range(6))
    assert [feature.name for feature in fit(write("a", rows.encode())).schema.features] == [key]
