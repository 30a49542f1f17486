"""A job reads one version of a Delta table, with the columns that its log names."""

import deltalake
import pandas as pd
import pytest
from support import ROOT, assembled, assert_same_counts, fit, source_of, summed, tasks_of

from beam_nb.learn.settings import Settings
from beam_nb.passes.count import CountPass
from beam_nb.passes.running import sum_task
from beam_nb.read.files import lakes

pytestmark = pytest.mark.usefixtures("nb")
PENGUINS = pd.read_csv(ROOT / "data/penguins.csv")


def appended(parts, folder="table", **options):
    for part in parts:
        deltalake.write_deltalake(folder, part.reset_index(drop=True), mode="append", schema_mode="merge", **options)


def test_the_log_is_read_once(nb, monkeypatch):
    appended(PENGUINS[n::8] for n in range(8))
    opened, real = [], deltalake.DeltaTable
    monkeypatch.setattr(deltalake, "DeltaTable", lambda *how: opened.append(how) or real(*how))
    assert nb.json("train", "table", "--target=species", "--holdout=0.2")["rows"]["read"] == 344
    assert len(opened) == 1


@pytest.mark.parametrize("when", ["before the listing", "after it"])
def test_a_compaction_in_mid_run_changes_nothing(when):
    appended(PENGUINS[n::4] for n in range(4))
    expected = fit("table", target="species")
    source = source_of("table", target="species")
    tasks = tasks_of(source)
    assert deltalake.DeltaTable("table").optimize.compact()["numFilesRemoved"] == 4
    appended([PENGUINS[:10]])
    lakes._file_cache.clear()  # as on another machine
    parts = (
        summed(source) if when == "before the listing" else [sum_task(CountPass(Settings()), t, None) for t in tasks]
    )
    assert_same_counts(assembled(parts), expected)


@pytest.mark.parametrize("files", [2, 45])
def test_columns_that_were_added_later(nb, files):
    """The files' names are random, so the first may be an old one or a new one."""
    later = ["sex", "body_mass_g"]
    old, new = PENGUINS[:300], PENGUINS[300:].assign(sex="male")
    appended([*(old[n :: files - 1].drop(columns=later) for n in range(files - 1)), new], partition_by="year")
    deltalake.DeltaTable("table").to_pandas().to_parquet("whole.parquet")
    model = fit("table", target="species")
    assert [column.name for column in model.schema.columns] == [
        field.name for field in deltalake.DeltaTable("table").schema().fields
    ]
    assert {column.name: column.kind for column in model.schema.columns}.items() >= {
        ("sex", "category"),
        ("body_mass_g", "number"),
    }
    assert_same_counts(model, fit("whole.parquet", like=model))
    model.save("m.nb")
    assert len(nb.lines("predict", "table", "--model=m.nb")) == 344


def test_rows_that_left_a_partition_are_not_counted_again(nb):
    appended([PENGUINS], partition_by=["island"])
    nb.ok("train", "table", "--target=species", "--model=m.nb")
    deltalake.DeltaTable("table").update({"island": "'Anvers'"}, predicate="island = 'Dream'")
    assert "have left the Delta table" in nb.error("update", "table", "--model=m.nb")


def test_the_string_views_that_a_delete_writes(nb):
    appended([PENGUINS.assign(id=[f"p{n}" for n in range(344)])])
    deltalake.DeltaTable("table").delete("island = 'Dream'")
    nb.ok("train", "table", "--target=species", "--model=m.nb")
    assert len({line["id"] for line in nb.lines("predict", "table", "--model=m.nb", "--keep=all")}) == 220
