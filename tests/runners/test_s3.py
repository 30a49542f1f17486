"""s3:// paths in local commands, against a real server."""

import json
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import deltalake
import pandas as pd
import pytest
from engines import free_port, program, run, wait_for
from faults import FaultyProxy
from support import ROOT, assert_same_model

import beam_nb
from beam_nb.read import storage

pytestmark = pytest.mark.usefixtures("in_own_folder")
PENGUINS = ROOT / "data/penguins.csv"


def test_inputs_models_and_predictions(s3):
    table = pd.read_csv(PENGUINS)
    s3.put("all/rows/a.csv", table[:100].to_csv(index=False).encode())
    table[100:200].to_csv("b.csv.gz", index=False)
    s3.put("all/rows/b.csv.gz", Path("b.csv.gz").read_bytes())
    s3.put("all/rows/c d+e.parquet", table[200:].to_parquet(index=False))
    s3.put("all/rows/_SUCCESS", b"")
    model = "--model=s3://bucket/all/m.nb"
    run("train", "s3://bucket/all/rows", "--target=species", model, env=s3.environment)
    run("train", PENGUINS, "--target=species", "--model=here.nb")
    Path("there.nb").write_bytes(s3.get("all/m.nb"))
    assert beam_nb.load("there.nb").class_counts == beam_nb.load("here.nb").class_counts
    assert "Adelie" in run("inspect", "s3://bucket/all/m.nb", env=s3.environment).stdout
    script = "import beam_nb; assert beam_nb.load('s3://bucket/all/m.nb').row_count == 344"
    subprocess.run([sys.executable, "-c", script], env=s3.environment, check=True)

    expected = run("predict", PENGUINS, "--model=there.nb").stdout
    run("predict", PENGUINS, model, "--output=s3://bucket/all/p.csv", env=s3.environment)
    assert s3.get("all/p.csv").decode() == expected
    s3.put("all/out/part-00007.csv", b"from an earlier run")
    run("predict", PENGUINS, model, "--output=s3://bucket/all/out/", env=s3.environment)
    assert s3.names("all/out") == ["all/out/_SUCCESS", "all/out/part-00000.csv"]
    assert (s3.get("all/out/_SUCCESS"), s3.get("all/out/part-00000.csv").decode()) == (b"", expected)


def test_updates_at_once_lose_none(s3):
    header, *rows = PENGUINS.read_bytes().splitlines(keepends=True)
    paths = [s3.put(f"race/{n}.csv", b"".join([header, *rows[n::4]])) for n in range(4)]
    model = "--model=s3://bucket/race/m.nb"
    run("train", paths[0], "--target=species", "--plain", model, env=s3.environment)
    updates = [subprocess.Popen(program("update", path, model), env=s3.environment) for path in paths[1:]]
    assert [update.wait() for update in updates] == [0, 0, 0]
    run("train", PENGUINS, "--target=species", "--plain", "--model=here.nb")
    Path("there.nb").write_bytes(s3.get("race/m.nb"))
    assert beam_nb.load("there.nb").class_counts == beam_nb.load("here.nb").class_counts
    assert json.loads(run("forget", paths[1], model, "--json", env=s3.environment).stdout)["rows"]["used"] == 258
    assert s3.names("race/m") == ["race/m.nb"]


@pytest.fixture
def in_this_process(s3, monkeypatch):
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)


def test_a_model_opens_while_it_is_replaced(s3, in_this_process):
    versions = []
    for flags in ([], ["--plain"]):
        run("train", PENGUINS, "--target=species", "--model=m.nb", *flags)
        versions.append(Path("m.nb").read_bytes())
    path = s3.put("busy/m.nb", versions[0])
    with ThreadPoolExecutor(1) as pool:
        writes = [pool.submit(s3.put, "busy/m.nb", versions[n % 2]) for n in range(200)]
        assert {beam_nb.load(path).row_count for _ in range(100)} == {344}
    assert all(write.result() for write in writes)


def test_a_partitioned_delta_table_by_flags_alone(s3):
    deltalake.write_deltalake("table", pd.read_csv(PENGUINS), partition_by=["year", "island"])
    deltalake.DeltaTable("table").delete("body_mass_g < 3500")
    for path in Path("table").rglob("*.*"):
        s3.put(f"lake/{path}", path.read_bytes())
    flags = (
        f"--s3_endpoint_url={s3.address}",
        f"--s3_access_key_id={s3.keys[0]}",
        f"--s3_secret_access_key={s3.keys[1]}",
    )
    arguments = "--target=species", "--model=m.nb", "--json"
    there = run("train", "s3://bucket/lake/table", *arguments, *flags, env=s3.bare_environment)
    assert json.loads(there.stdout)["rows"]["used"] == len(deltalake.DeltaTable("table").to_pandas()) < 300


def test_a_write_on_an_old_version_is_turned_down(s3, in_this_process):
    store = storage.store_of(path := s3.put("old/m.nb", b"first"))
    version = store.generation(path)
    assert store.replace(path, version, b"second", {})
    assert not store.replace(path, version, b"third", {})
    assert s3.get("old/m.nb") == b"second"


@pytest.fixture
def proxy(s3):
    with FaultyProxy(s3.address) as server:
        server.environment = s3.environment | {"AWS_ENDPOINT_URL": server.address}
        yield server
        server.shutdown()


def test_dropped_connections_change_nothing(s3, proxy):
    table = pd.read_csv(PENGUINS)
    Path("drops").mkdir()
    for number in range(1100):  # which takes two pages to list
        rows, path = table.sample(5, random_state=number), Path(f"drops/{number:04}")
        path.write_bytes(rows.to_parquet(index=False) if number % 50 == 7 else rows.to_csv(index=False).encode())
        s3.put(str(path), path.read_bytes())
    run("train", "s3://bucket/drops", "--target=species", "--model=there.nb", env=proxy.environment)
    run("train", "drops", "--target=species", "--model=here.nb")
    assert_same_model(beam_nb.load("here.nb"), beam_nb.load("there.nb"))
    assert min(proxy.faults.n_faults["cut"], proxy.faults.n_faults["503"]) > 50


@pytest.mark.parametrize("n_other_updates", [0, 1])
def test_a_change_whose_reply_is_lost_is_made_once(s3, proxy, n_other_updates):
    model = f"--model=s3://bucket/lost/{n_other_updates}.nb"
    update = "update", PENGUINS, model, "--again"
    run("train", PENGUINS, "--target=species", "--plain", model, env=s3.environment)
    proxy.lost_replies.append(lambda: [run(*update, env=s3.environment) for _ in range(n_other_updates)])
    assert "Added 344 rows" in run(*update, env=proxy.environment).stdout
    assert not proxy.lost_replies
    Path("there.nb").write_bytes(s3.get(f"lost/{n_other_updates}.nb"))
    assert beam_nb.load("there.nb").row_count == 344 * (2 + n_other_updates)


def test_a_lasting_fault_is_not_blamed_on_the_input(s3, proxy):
    proxy.faults.strikes = lambda kind: kind == "cut"
    path = s3.put("lasting/a.csv", PENGUINS.read_bytes())
    error = run("train", path, "--target=species", "--model=m.nb", env=proxy.environment, status=1).stderr
    assert "the connection to S3 kept failing" in error
    assert "keys" not in error


def test_what_is_missing_or_forbidden_is_named(s3):
    assert "no such file" in run("train", "s3://bucket/none*", "--model=m.nb", env=s3.environment, status=2).stderr
    assert "No such file" in run("inspect", "s3://bucket/none.nb", env=s3.environment, status=2).stderr
    assert "No such bucket" in run("train", "s3://none/a.csv", "--model=m.nb", env=s3.environment, status=2).stderr
    wrong = s3.environment | {"AWS_SECRET_ACCESS_KEY": "another"}
    for command in (["inspect"], ["train", "--model=m.nb"]):
        error = run(*command, path := s3.put("keys/a.csv", PENGUINS.read_bytes()), env=wrong, status=2).stderr
        assert path in error
        assert "Check the S3 keys" in error


def test_the_server_follows_a_model_in_a_bucket(s3):
    def target():
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/model") as reply:
            return json.load(reply)["target"]

    port, model = free_port(), "s3://bucket/served/m.nb"
    run("train", PENGUINS, "--target=species", f"--model={model}", env=s3.environment)
    with subprocess.Popen(program("serve", model, f"--port={port}"), env=s3.environment) as server:
        try:
            assert wait_for(target, "the server") == "species"
            run("train", PENGUINS, "--target=sex", f"--model={model}", env=s3.environment)
            wait_for(lambda: target() == "sex", "the new model", 30)
        finally:
            server.terminate()
