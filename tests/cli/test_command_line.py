import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from beam_nb.read.features._deal import assign_holdout
from support import ROOT

import beam_nb
from beam_nb.cli.arguments import parse

SAMPLE = ROOT / "data/mllib.txt"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--alhpa", "1"], "Did you mean --alpha"),
        (["--runer", "x"], "Did you mean --runner"),
        (["--label", "x"], "Did you mean --target"),
        (["--alpha", "-1"], "--alpha"),
        (["--alpha", "nan"], "--alpha"),
        (["--holdout", "1"], "between 0 and 1"),
        (["--prior", "often"], "--prior"),
        (["--prior", "0=0.5,7=0.5"], "the classes are '0', '1', '2'"),
        (["--target", "c9"], "no column 'c9'"),
        (["--test", "nowhere*.csv"], "no such file"),
        (["--direct_num_workers", "many"], "--direct_num_workers"),
    ],
)
def test_bad_usage(nb, flags, words):
    assert words in nb.error("train", SAMPLE, "--model", "m.nb", *flags)
    assert not os.listdir()


def test_beam_flags_may_stand_anywhere(nb):
    assert (
        nb.json("train", "--direct_num_workers", "1", SAMPLE, "--runner=DirectRunner", "--model", "m.nb")["rows"][
            "used"
        ]
        == 18
    )


@pytest.mark.parametrize("content", [b"", b"\n \n", b"x,label\n", b"x,label\n1,\n2,?\n"])
def test_no_usable_row(nb, write, content):
    assert "row" in nb.error("train", write("a.csv", content), "--model", "m.nb")


def test_ambiguous_target_lists_both_ends(nb):
    error = nb.error("train", ROOT / "data/weather.csv", "--model", "m.nb")
    assert "--target 1" in error
    assert "--target last" in error


def test_outputs_never_replace_inputs(nb, write):
    data = write("in/a.csv", SAMPLE.read_bytes())
    os.symlink(data, "link.csv")
    nb.ok("train", "in", "--model", "m.nb")
    assert "one of the inputs" in nb.error("train", "in", "--model", "link.csv")
    assert "one of the inputs" in nb.error("predict", "in/*.csv", "--model", "m.nb", "--output", data)
    assert data.read_bytes() == SAMPLE.read_bytes()


def test_outputs_never_replace_an_archive_of_inputs(nb, tmp_path):
    archive = tmp_path / "a.zip"
    with zipfile.ZipFile(archive, "w") as file:
        file.write(SAMPLE, "a.csv")
    before = archive.read_bytes()
    assert "one of the inputs" in nb.error("train", archive, "--model", archive)
    assert archive.read_bytes() == before


def test_unlabelled_rows_are_counted(nb, write):
    result = nb.ok("train", write("a.txt", "a,1 0 / ?,1 1 / ,2 2 / b,0 1"), "--model", "m.nb", "--json")
    assert json.loads(result.out)["rows"] == {"read": 4, "used": 2, "held_out": 0, "unlabelled": 2, "rejected": 0}
    assert "2 rows without a label" in result.err
    assert [row["label"] for row in nb.lines("predict", "a.txt", "--model", "m.nb")] == ["a", None, None, "b"]


def test_predict_without_the_target_and_in_order(nb, write):
    nb.ok("train", SAMPLE, "--model", "m.nb")
    classes = np.random.default_rng(0).integers(0, 3, 3_500_000)  # more than one block
    write("rows.txt", np.array([b"9 0 0\n", b"0 9 0\n", b"0 0 9\n"])[classes].tobytes())
    nb.ok("predict", "rows.txt", "--model", "m.nb", "--output", "out.csv")
    with open("out.csv") as file:
        assert next(file) == "prediction,probability\n"
        assert [int(line[0]) for line in file] == classes.tolist()


@pytest.mark.parametrize("share", [0.01, 0.2, 0.5, 0.9])
@pytest.mark.parametrize("rows", [2, 18, 1000])
def test_holdout_is_even_and_leaves_no_side_empty(share, rows):
    for seed in range(20):
        held = assign_holdout(seed, 0, rows, share, rows)
        assert 0 < held.sum() < rows
        assert abs(held.sum() - share * rows) <= 1
        assert [
            *assign_holdout(seed, 0, 1, share, rows),
            *assign_holdout(seed, 1, rows - 1, share, rows),
        ] == held.tolist()


def test_holdout_rows_are_the_ones_not_trained_on(nb, write):
    write("a.svm", "".join(f"k{n} {n}:1\n" for n in range(1, 101)))
    reports = [nb.json("train", "a.svm", "--holdout", "0.3", "--seed", seed) for seed in (1, 1, 2)]
    tested = {label for label, scores in reports[0]["evaluation"]["classes"].items() if scores["support"]}
    assert (len(tested), len(tested | set(reports[0]["classes"])), reports[0]["rows"]["used"]) == (30, 100, 70)
    assert reports[0] == reports[1] != reports[2]


def test_damaged_and_later_models_are_refused(nb, write):
    nb.ok("train", write("a.svm", "a 1:1 / b 2:1"), "--model", "m.nb")
    with zipfile.ZipFile("m.nb") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    changes = {
        "later beam-nb": {"manifest.json": members["manifest.json"].replace(b'"version": 4', b'"version": 9')},
        "damaged": {"entry_classes.npy": members["entry_classes.npy"][:-1] + b"\x07"},
    }
    for words, change in changes.items():
        with zipfile.ZipFile("bad.nb", "w") as archive:
            for name, data in (members | change).items():
                archive.writestr(name, data)
        assert words in nb.error("inspect", "bad.nb")
    assert "not a beam-nb model" in nb.error("evaluate", "a.svm", "--model", "a.svm")


def test_loading_and_inspecting_do_not_import_beam(nb):
    nb.ok("train", SAMPLE, "--model", "m.nb")
    assert beam_nb.load("m.nb").labels == ["0", "1", "2"]
    script = (
        "import sys, beam_nb; from beam_nb.cli.main import run; assert run(['inspect', 'm.nb']) == 0;"
        "assert beam_nb.load('m.nb').predict([[0, 3, 0]]) == ['1']; assert 'apache_beam' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_local_run_leaves_beams_optional_modules_unimported_but_importable():
    script = (
        "import sys; from beam_nb.cli.main import run; assert run(sys.argv[1:]) == 0;"
        "assert 'apache_beam' in sys.modules and 'pymongo' not in sys.modules; import pymongo"
    )
    subprocess.run([sys.executable, "-c", script, "train", SAMPLE, "--holdout", "0.2"], check=True)


@pytest.mark.parametrize("runner", ["flink", "dataflow"])
def test_every_flag_of_an_options_file_reaches_beam(runner):
    flags = (ROOT / f"pipelines/{runner}.args").read_text().split()
    options = parse(["train", *flags, "a.csv", "--model", "m.nb"])
    assert (options.beam_flags, options.files) == (flags, ["a.csv"])


def test_a_dialect_is_refused_as_it_was_typed_and_postgresql_is_an_alias(nb):
    exporting = ["export", "m.nb", "--to", "sql", "--output", "m.sql", "--dialect"]
    assert "'mysql'" in nb.error(*exporting, "mysql")
    assert parse([*exporting, "postgresql"]).dialect == "postgres"


def test_measurements_with_gaps_are_not_offered_as_labels(nb):
    message = nb.error("train", ROOT / "data/penguins.csv", "--holdout", "0.2")
    assert [line.split()[1] for line in message.splitlines()[1:]] == ["species", "island", "sex", "year"]


def test_a_quiet_run_prints_nothing_but_its_result():
    command = [sys.executable, "-m", "beam_nb", "train", SAMPLE, "--holdout", "0.2", "--quiet", "--json"]
    result = subprocess.run(command, capture_output=True, check=True)
    assert (result.stderr, json.loads(result.stdout)["evaluation"]["rows"]) == (b"", 4)
