"""Each file counts once, a request to forget is never skipped, and the model keeps no trace to guess from."""

import gzip
import io
import itertools
import json
import os
import shutil
import stat
import zipfile
from pathlib import Path

import numpy as np
import pyarrow.csv
import pytest
from beam_nb.read.files._byte_sum import MODULUS, byte_sum
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same_counts, fit

import beam_nb
from beam_nb.read.files import scan

HEAD = "plan,calls,label\n"


def rows(first, count):
    return "".join(f"{'abc'[n % 3]},{n * 7 % 11}.5,{'xy'[n % 2]}\n" for n in range(first, first + count))


def used(nb, *arguments):
    return nb.json(*arguments, "--model", "m.nb")["rows"]["used"]


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def members_but_weights(path):
    """Fitted weights keep some influence of forgotten rows. A plain model has none."""
    return {name: data for name, data in members(path).items() if not name.startswith("fit/")}


@given(st.binary(min_size=1, max_size=40), st.integers(1, 400), st.data())
def test_byte_sums_add_up_wherever_a_file_is_cut(piece, times, data):
    text = piece * times
    cut, changed = (data.draw(st.integers(0, len(text) - 1)) for _ in range(2))
    assert (byte_sum(text[:cut], 0) + byte_sum(text[cut:], cut)) % MODULUS == byte_sum(text, 0)
    assert byte_sum(text[:changed] + bytes([text[changed] ^ 128]) + text[changed + 1 :], 0) != byte_sum(text, 0)


def test_a_file_has_one_digest_however_it_is_read(write):
    path = write("in/a.csv", HEAD + rows(0, 20_000))
    [alone] = fit(path).history.files
    assert fit(path, block_bytes=7001).history.files == (alone,)
    write("in/b.csv", HEAD + rows(0, 9))
    assert fit(path.parent).history.files[0] == alone


@pytest.mark.parametrize("count", [3, 20_000])
def test_a_growing_folder_counts_once(nb, write, count):
    write("days/1.csv", HEAD + rows(0, count))
    assert used(nb, "train", "days") == count
    write("days/2.csv", HEAD + rows(1, count))
    write("days/3.csv.gz", gzip.compress((HEAD + rows(2, count)).encode()))
    assert [used(nb, "update", "days") for _ in range(2)] == [3 * count] * 2
    shutil.copytree("days", "fetched-again", copy_function=shutil.copy)
    assert used(nb, "update", "fetched-again") == 3 * count
    shutil.copy("days/2.csv", "days/4.csv")  # a day with the very same rows
    assert used(nb, "update", "days") == 4 * count
    assert_same_counts(beam_nb.load("m.nb"), fit("days"))


def test_new_content_under_an_old_name_and_time_is_added(nb, write):
    path = write("today.csv", HEAD + rows(0, 6))
    nb.ok("train", path, "--model", "m.nb")
    before = path.stat()
    path.write_text(HEAD + "".join(reversed(rows(0, 6).splitlines(keepends=True))))  # the same size and sums
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert used(nb, "update", path) == 12


@pytest.mark.parametrize("count", [4, 20_000])
@pytest.mark.parametrize("ending", ["\n", ""])
def test_a_file_that_has_grown_adds_only_the_rest(nb, write, count, ending):
    nb.ok("train", write("log.csv", HEAD + rows(0, count)[:-1] + ending), "--model", "m.nb")
    for total in (count + 5, count + 7, count + 7):
        assert used(nb, "update", write("log.csv", HEAD + rows(0, total))) == total
    assert_same_counts(beam_nb.load("m.nb"), fit("log.csv"))
    broken = write("log.csv", HEAD + rows(0, count + 8) + "a,1\n")
    assert f"line {count + 10}:" in nb.error("update", broken, "--model", "m.nb")


def test_a_compressed_file_that_has_grown_is_refused(nb, write):
    first = gzip.compress((HEAD + rows(0, 9)).encode())
    nb.ok("train", write("log.gz", first), "--model", "m.nb")
    error = nb.error("update", write("log.gz", first + gzip.compress(rows(9, 3).encode())), "--model", "m.nb")
    assert "has grown" in error
    assert "--again" in error


@pytest.mark.parametrize("change", ["compress", "edit", "rotate"])
def test_a_file_that_was_rewritten_in_its_folder_is_refused_or_warned_of(nb, write, change):
    old = write("days/1.csv", HEAD + rows(0, 30))
    nb.ok("train", "days", "--model", "m.nb")
    old.unlink()
    name = {"compress": "1.csv.gz", "edit": "1.csv", "rotate": "2.csv"}[change]
    text = (HEAD + rows(0 if change == "compress" else 30, 31 if change == "rotate" else 30)).encode()
    write(f"days/{name}", gzip.compress(text) if change == "compress" else text)
    if change == "compress":
        assert "would count twice" in nb.error("update", "days", "--model", "m.nb")
    else:
        assert len(nb.json("update", "days", "--model", "m.nb")["warnings"]) == (change != "rotate")


@pytest.mark.parametrize("change", ["compact", "delete"])
def test_a_delta_table_that_was_rewritten_is_refused(nb, change):
    deltalake = pytest.importorskip("deltalake")

    def append(first):
        deltalake.write_deltalake(
            "t", pyarrow.csv.read_csv(io.BytesIO((HEAD + rows(first, 20)).encode())), mode="append"
        )

    append(0)
    nb.ok("train", "t", "--model", "m.nb")
    append(20)
    assert used(nb, "update", "t") == 40
    table = deltalake.DeltaTable("t")
    table.optimize.compact() if change == "compact" else table.delete("plan = 'a'")
    assert "left the Delta table" in nb.error("update", "t", "--model", "m.nb")


def test_equal_documents_under_other_labels_are_new(nb, write):
    write("old/pos/1.txt", "quite fine")
    write("old/neg/1.txt", "very poor")
    nb.ok("train", "old", "--target", "@folder", "--model", "m.nb")
    write("new/neg/1.txt", "quite fine")
    write("new/neg/2.txt", "very poor")
    assert nb.json("update", "new", "--model", "m.nb")["classes"] == {"neg": 2, "pos": 1}


@pytest.mark.parametrize("names", ["request.csv", "request-{}.csv"])
def test_twelve_equal_customers_are_all_forgotten(nb, write, names):
    customer = "gold,3.25,x\n"
    nb.ok("train", write("all.csv", HEAD + rows(0, 30) + customer * 12), "--model", "m.nb")
    for number in range(12):
        assert used(nb, "forget", write(names.format(number), HEAD + customer)) == 41 - number
    assert "--again" in nb.ok("forget", names.format(11), "--model", "m.nb").err
    assert_same_counts(beam_nb.load("m.nb"), fit(write("rest.csv", HEAD + rows(0, 30))))
    assert b"gold" not in Path("m.nb").read_bytes()


def test_a_named_request_may_be_retried_from_a_copy(nb, write):
    nb.ok("train", write("all.csv", HEAD + rows(0, 1) * 9 + rows(1, 9)), "--model", "m.nb")
    requests = [("a.csv", "t1"), ("b.csv", "t1"), ("b.csv", "t2")]
    left = [used(nb, "forget", write(name, HEAD + rows(0, 1)), "--batch", batch) for name, batch in requests]
    assert left == [17, 17, 16]
    row = [{"plan": "a", "calls": 0.5, "label": "x"}]
    model = beam_nb.load("m.nb").forget(row).forget(row)
    with pytest.warns(UserWarning, match="already"):
        assert model.forget(row, batch="t2").class_counts == {"x": 9, "y": 5}


def test_a_forgotten_file_does_not_come_back_with_its_folder(nb, write):
    write("days/1.csv", HEAD + rows(0, 20))
    write("days/2.csv", HEAD + rows(20, 2))
    write("days/3.csv", HEAD + rows(30, 3))
    nb.ok("train", "days", "--model", "m.nb")
    assert used(nb, "forget", "days/2.csv") == 23
    assert used(nb, "forget", write("one.csv", HEAD + rows(5, 1))) == 22
    assert used(nb, "update", "days") == 22
    assert used(nb, "update", "days/2.csv") == 24
    assert used(nb, "forget", "days/2.csv") == 22


def test_no_guess_at_a_forgotten_row_can_be_confirmed(nb, write):
    """Whichever row came and went, the file is the same, but for fitted weights and hashes of paths and times."""
    base = fit(write("base.csv", HEAD + rows(0, 40)))
    seen = set()
    for plan, calls, label in itertools.product("az", ["0.5", "7.3", ""], "xy"):
        base.save("m.nb")
        text = f"{HEAD}{plan},{calls},{label}\n"
        os.utime(write("added.csv", text), ns=(1, 1))
        nb.ok("update", "added.csv", "--model", "m.nb")
        nb.ok("forget", write("request.csv", text.replace("\n", "\r\n")), "--model", "m.nb")
        stored = members_but_weights("m.nb")
        manifest = json.loads(stored.pop("manifest.json"))
        assert len(manifest.pop("requests")) == 1
        seen.add((json.dumps(manifest), *stored.items()))
    assert len(seen) == 1


def test_digests_of_earlier_sums_go_with_the_rows(write):
    base = fit(write("base.csv", HEAD + rows(0, 40)))
    files = set()
    for calls in (0.5, 2.25, 9.1):
        row = [{"plan": "a", "calls": calls, "label": "x"}]
        base.update(row).forget(row).save(path := write("m.nb", b""))
        files.add(tuple(members_but_weights(path).items()))
    assert len(files) == 1


@pytest.mark.parametrize("form", ["number", "term"])
def test_the_size_of_a_forgotten_outlier_is_not_kept(write, form):
    values = np.random.default_rng(0).random(50).round(3) + 1
    variants = set()
    for outlier in (3e4, 7.7e5, 1e7, 1.23e8) if form == "number" else (3e4, 1.1e5, 7.7e5):
        line = "a,{}\n" if form == "number" else "a 1:{}\n"
        model = fit(write("a", "".join(map(line.format, [*values, outlier]))), target="1")
        model.forget(
            [{"c1": "a", "c2": outlier} if form == "number" else {"label": "a", "features": {1: outlier}}]
        ).save(path := write("m.nb", b""))
        kept = members_but_weights(path)
        variants.add(tuple(data for name, data in kept.items() if name not in ("files.npy", "manifest.json")))
    assert len(variants) == 1


@pytest.mark.parametrize("offset", [0, 1e9])
@settings(max_examples=20)
@given(seed=st.integers(0, 2**32))
def test_any_rows_can_be_forgotten_one_at_a_time(write, offset, seed):
    rng = np.random.default_rng(seed)
    values = (offset + rng.choice([*rng.lognormal(size=12).round(2), 2.5, 2.5, 2.5], 16)).tolist()
    model = fit(write("a.csv", "label,x\n" + "".join(f"a,{value!r}\n" for value in values)))
    while len(values) > 1:
        model = model.forget([{"label": "a", "x": values.pop()}])
        table = model.to_arrow()
        assert table["sum"][0].as_py() == pytest.approx(sum(values), rel=1e-9)
        assert table["variance"][0].as_py() == pytest.approx(np.var(np.array(values) - offset), rel=1e-8, abs=1e-12)


def test_format_1_loses_the_digests_that_gave_forgotten_rows_away(tmp_path):
    stored = members(Path(__file__).parents[1] / "models/format-1.nb")
    manifest = json.loads(stored["manifest.json"])
    manifest["batches"] = {"1" * 32: "added", "2" * 32: "forgotten"}
    with zipfile.ZipFile(tmp_path / "old.nb", "w") as archive:
        for name, data in (stored | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, data)
    beam_nb.load(tmp_path / "old.nb").save(tmp_path / "new.nb")
    assert not any(digest.encode() in (tmp_path / "new.nb").read_bytes() for digest in manifest["batches"])


@pytest.mark.parametrize("labels", ["01", ("yes", "no")])
def test_an_update_with_only_unknown_labels_is_refused(nb, write, labels):
    nb.ok("train", write("a.csv", HEAD + rows(0, 8)), "--model", "m.nb")
    new = write("b.csv", HEAD + rows(8, 4).replace("x", labels[0]).replace(",y", f",{labels[1]}"))
    error = nb.error("update", new, "--model", "m.nb")
    assert "--relabel" in error
    assert "--new-classes" in error
    assert len(nb.json("update", new, "--model", "m.nb", "--new-classes")["classes"]) == 4


@pytest.mark.parametrize("command", ["update b.csv --model m.nb", "merge b.nb m.nb", "export m.nb --to sql"])
@pytest.mark.parametrize("exists", [False, True])
def test_what_is_made_from_a_private_model_is_private(nb, write, command, exists):
    nb.ok("train", write("a.csv", HEAD + rows(0, 8)), "--model", "m.nb")
    nb.ok("train", write("b.csv", HEAD + rows(8, 8)), "--model", "b.nb")
    os.chmod("m.nb", 0o600)
    if exists:
        write("out", b"older").chmod(0o644)
    nb.ok(*command.split(), "--output", "out")
    assert stat.S_IMODE(os.stat("out").st_mode) == 0o600


@pytest.mark.parametrize("change", ["append", "replace"])
@pytest.mark.parametrize("when", ["sampled", "reading"])
def test_a_file_that_changes_during_the_run_is_an_error(nb, write, monkeypatch, change, when):
    path = write("a.csv", HEAD + rows(0, 50))
    owner, name = (scan.FileSource, "file_groups") if when == "sampled" else (scan.Encoder, "encode")
    original = getattr(owner, name)

    def changing(*arguments):
        with open(path, "a" if change == "append" else "w") as file:
            file.write("a,1.5," if change == "append" else HEAD + rows(1, 50))
        return original(*arguments)

    monkeypatch.setattr(owner, name, changing)
    assert "changed during the run" in nb.error("train", path, "--model", "m.nb")
