"""The real server process, on loopback."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from customers import customers, records, saved
from support import ROOT, fit, libsvm_text

TOKEN = {"Authorization": "Bearer s3cret"}


class Server:
    def __init__(self, model, *flags):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.model, self.log = model, model.with_suffix(".log")
        command = [
            sys.executable,
            "-X",
            "importtime",
            "-m",
            "beam_nb",
            "serve",
            model,
            "--port",
            str(self.port),
            *flags,
        ]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, cwd=ROOT, env=os.environ | {"BEAM_NB_TOKEN": "s3cret"}, stderr=log)
        self.until(lambda: self.ask("/health")[0] == 200)

    def until(self, condition):
        for _ in range(1200):
            with contextlib.suppress(ConnectionError):
                if condition():
                    return
            assert self.process.poll() is None, self.log.read_text()[-2000:]
            time.sleep(0.05)
        pytest.fail("the server never got there")

    def ask(self, path, body=None, headers=TOKEN):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            data = body if body is None or isinstance(body, bytes) else json.dumps(body)
            connection.request("GET" if body is None else "POST", path, data, headers)
            reply = connection.getresponse()
            return reply.status, reply.read().decode() if path == "/metrics" else json.load(reply)

    def count(self, series):
        return sum(float(line.split()[-1]) for line in self.ask("/metrics")[1].splitlines() if line.startswith(series))

    def take_up(self, model):
        before = self.count('beam_nb_reloads_total{outcome="loaded"}')
        model.save(self.model)
        self.until(lambda: self.count('beam_nb_reloads_total{outcome="loaded"}') > before)

    def half_sent(self, start):
        (client := socket.create_connection(("127.0.0.1", self.port), 60)).sendall(start)
        return client


@pytest.fixture(scope="module")
def table_model(tmp_path_factory):
    return fit(saved(customers(600), tmp_path_factory.mktemp("table") / "a.csv"))


@pytest.fixture(scope="module")
def server(tmp_path_factory, table_model):
    table_model.save(path := tmp_path_factory.mktemp("served") / "m.nb")
    yield (server := Server(path))
    server.process.terminate()
    assert server.process.wait() == 0
    assert "apache_beam" not in (log := server.log.read_text())
    assert "confidential" not in log


def assert_alike(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        ours, theirs = [ours[key] for key in theirs], list(theirs.values())
    if not isinstance(theirs, list):
        assert ours == (pytest.approx(theirs, rel=1e-12, abs=1e-13) if isinstance(theirs, float) else theirs)
        return
    for one, other in zip(ours, theirs, strict=True):
        assert_alike(one, other)


@pytest.mark.parametrize(
    "kind", ["plain", "fitted", "boosted", "text", "dates", "several labels", "vectors", "undecided"]
)
def test_replies_are_those_of_predict(server, nb, write, kind):
    rows = customers(400, text=kind == "text", dates=kind == "dates").assign(
        customer_id=[f"C{n:05}" for n in range(400)]
    )
    rows = rows.astype(dict.fromkeys(rows.select_dtypes("datetime"), str))
    if kind in ("several labels", "undecided"):
        rows["label"] += np.where(rows.age > 60, "|50% sénior", "")
    options = {
        "plain": kind == "plain",
        "boost": kind == "boosted",
        "target_separator": "|" if kind == "several labels" else None,
    }
    model, new = fit(saved(rows, "a.csv"), **options), records(rows[:12].assign(plan=["gold", None, *rows.plan[2:12]]))
    if kind == "vectors":
        model = fit(
            write(
                "a.svm",
                libsvm_text(rows.label == "stay", rows[["age", "shoe"]].to_numpy())
                .replace("True", "1")
                .replace("False", "0"),
            )
        )
        new = [{model.schema.feature_inputs[0].name: f"1:{age} 2:40"} for age in (20, 70)]
    server.take_up(model.deciding(threshold=0.6) if kind == "undecided" else model)
    write("new.jsonl", "".join(json.dumps(row) + "\n" for row in new))
    for query, flags in (("", []), ("?explain=3&top=2", ["--explain", 3, "--top", 2])):
        expected = nb.lines("predict", "new.jsonl", "--model", server.model, "--proba", *flags)
        assert_alike(server.ask(f"/predict{query}", new)[1], expected)
        assert_alike([server.ask(f"/predict{query}", row)[1] for row in new], expected)


def test_bad_requests_are_refused_while_others_are_served(server, table_model):
    server.take_up(table_model)
    head = b"POST /predict HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer s3cret\r\n"
    slow = [server.half_sent(start) for start in (b"", head, head + b"Content-Length: 90\r\n\r\n{")]
    deep = b'{"plan": ' + b"[" * 900 + b"]" * 900 + b"}"
    for body, status, words in (
        (b'{"plan": "confidential', 400, "not JSON"),
        (b"\xff\xfe\xfd", 400, "not JSON"),
        (b"[" * 100_000, 400, "nested too deeply"),
        (deep, 400, "nested too deeply"),
        (b"7", 400, "JSON object"),
        ({"age": "confidential"}, 400, "is not a number"),
        ({"nothing": 1}, 400, "none of the model's columns"),
        (b" " * (17 << 20), 413, "16 MB"),
    ):
        refusal = server.ask("/predict", body)
        assert (refusal[0], words in refusal[1]["error"]) == (status, True), refusal
    assert server.ask("/predict?explain=x", {})[0] == 400
    assert server.ask("/elsewhere") == (404, {"error": "Not Found"})
    assert [server.ask(path, None, {"Authorization": "Bearer é"})[0] for path in ("/model", "/health")] == [401, 200]
    status, replies = server.ask("/predict", [{"age": 30}, {"age": "old"}, 5, {"age": 70}])
    assert (status, ["error" in reply for reply in replies]) == (200, [False, True, True, False])
    for client in slow:
        with client:
            assert client.recv(100).startswith(b"HTTP/1.1 408")


def test_cells_are_counted_and_no_training_value_is_shown(server, table_model):
    server.take_up(table_model)
    series = 'beam_nb_missing_cells_total{column="bill"}', 'beam_nb_unseen_cells_total{column="plan"}'
    before = list(map(server.count, series))
    for body in (row := {"age": 30, "plan": "gold"}, [row, row]):
        server.ask("/predict", body)
    assert list(map(server.count, series)) == [count + 3 for count in before]
    assert server.count('beam_nb_request_seconds_count{path="/predict"}') >= 2
    assert server.ask("/model")[1]["classes"] == table_model.class_counts
    assert "basic" not in json.dumps(server.ask("/model")[1])


def test_a_damaged_file_leaves_the_old_model_and_a_long_batch_holds_nothing_up(server, table_model):
    server.take_up(table_model)
    before = server.ask("/predict", {"age": 30})
    server.model.write_bytes(server.model.read_bytes()[:500])
    server.until(lambda: server.count('beam_nb_reloads_total{outcome="failed"}'))
    with ThreadPoolExecutor() as pool:
        batch, answered = pool.submit(server.ask, "/predict?explain=3", records(customers(20_000))), 0
        while not batch.done():
            answered += server.ask("/predict", {"age": 30}) == before and not batch.done()
        assert len(batch.result()[1]) == 20_000
    assert answered > 5


def test_workers_share_their_counts_and_finish_their_requests_when_stopped(tmp_path, table_model):
    table_model.save(tmp_path / "m.nb")
    server = Server(tmp_path / "m.nb", "--workers", "2")
    try:
        for _ in range(20):
            server.ask("/predict", {"age": 30})
        assert server.count("beam_nb_rows_total") == 20
        head = b"POST /predict HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer s3cret\r\nExpect: 100-continue\r\n"
        with server.half_sent(head + b"Content-Length: 11\r\n\r\n") as client:
            assert b"100 Continue" in client.recv(100)
            server.process.send_signal(signal.SIGTERM)
            server.until(lambda: "Waiting for connections to close" in server.log.read_text())
            client.sendall(b'{"age": 30}')
            assert client.recv(100).startswith(b"HTTP/1.1 200")
    finally:
        server.process.terminate()
    assert server.process.wait() == 0


def test_an_open_host_needs_a_token_and_a_model_must_exist(nb, monkeypatch):
    monkeypatch.delenv("BEAM_NB_TOKEN", raising=False)
    assert "BEAM_NB_TOKEN" in nb.error("serve", "absent.nb", "--host", "0.0.0.0")
    ran = subprocess.run(
        [sys.executable, "-m", "beam_nb", "serve", "absent.nb"], cwd=ROOT, capture_output=True, text=True
    )
    assert (ran.returncode, ran.stderr) == (2, "beam-nb: absent.nb: No such file.\n")
