"""The real server process, on loopback."""

import contextlib
import gzip
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from customers import customers, records, saved
from support import fit, libsvm_text

from beam_nb.cli import serve

TOKEN = {"Authorization": "Bearer s3cret"}
POST = b"POST /predict HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer s3cret\r\n"
H2C_POST = POST + b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"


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
        environment = os.environ | {"BEAM_NB_TOKEN": "s3cret"}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, cwd=model.parent, env=environment, stderr=log)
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
    yield (server := Server(path, "--keep-alive", "2"))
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
    slow = [server.half_sent(start) for start in (b"P", head, head + b"Content-Length: 90\r\n\r\n{")]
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


def read_reply(stream):
    status = int(stream.readline().split()[1])
    length = int(http.client.parse_headers(stream).get("content-length", 0))
    return status, json.loads(stream.read(length) or "null")


def with_length(head, body):
    return head + b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


def chunked(head, body):
    chunks = [b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in (body[:4], body[4:], b"")]
    return head + b"Transfer-Encoding: chunked\r\n\r\n" + b"".join(chunks)


@pytest.mark.parametrize("frame", [with_length, chunked])
def test_an_offer_to_upgrade_is_ignored(server, table_model, frame):
    server.take_up(table_model)
    bodies = [b'{"age": %d}' % age for age in (20, 45, 70, 80)]
    expected = [server.ask("/predict", body) for body in bodies]
    assert [status for status, _ in expected] == [200] * 4
    pipelined = b"".join(map(frame, (H2C_POST, POST, H2C_POST, H2C_POST), bodies))
    with server.half_sent(pipelined) as client, client.makefile("rb") as stream:
        assert [read_reply(stream) for _ in bodies] == expected

        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in frame(H2C_POST, bodies[0]):
            client.sendall(bytes([byte]))
            time.sleep(0.0005)
        assert read_reply(stream) == expected[0]

        head, blank_line, body = frame(H2C_POST + b"Expect: 100-continue\r\n", bodies[1]).partition(b"\r\n\r\n")
        client.sendall(head + blank_line)
        assert read_reply(stream) == (100, None)
        client.sendall(body)
        assert read_reply(stream) == expected[1]

        client.sendall(H2C_POST.replace(b"POST /predict", b"GET /health") + b"\r\n")
        assert read_reply(stream) == (200, {"status": "ok"})

        client.sendall(frame(H2C_POST + b"Connection: close\r\n", bodies[2]) + frame(POST, bodies[3]))
        assert (read_reply(stream), stream.read()) == (expected[2], b"")
    assert "upgrade" not in server.log.read_text().lower()


def test_bad_heads_are_refused(server):
    for request, status in (
        (b"CONNECT /predict HTTP/1.1\r\nHost: x\r\n\r\n", 405),
        (H2C_POST + b"Content-Length: many\r\n\r\n", 400),
        (H2C_POST + b"Padding: " + b"x" * (1 << 16), 431),
    ):
        with server.half_sent(request) as client, client.makefile("rb") as stream:
            assert read_reply(stream)[0] == status


def test_a_pipelined_body_does_not_count_towards_the_next_head(server, table_model):
    server.take_up(table_model)
    first, second = with_length(POST, b'{"age": 30}'.ljust(100_000)), with_length(POST, b'{"age": 30}')
    with server.half_sent(first + second[:20]) as client, client.makefile("rb") as stream:
        assert read_reply(stream)[0] == 200
        client.sendall(second[20:])
        assert read_reply(stream)[0] == 200


def test_idle_connections_close_without_a_reply(server):
    start = time.monotonic()
    unused, blank_line = server.half_sent(b""), server.half_sent(b"\r\n")
    used = server.half_sent(b"GET /health HTTP/1.1\r\nHost: x\r\n\r\n")
    refused = server.half_sent(b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n")
    for client, status in ((used, 200), (refused, 401)):
        with client.makefile("rb") as stream:
            assert read_reply(stream)[0] == status
    refused.sendall(b"{}")
    for client in (unused, blank_line, used, refused):
        with client:
            assert client.recv(100) == b""
            assert 1.9 < time.monotonic() - start < 30


def test_compressed_bodies_are_read_or_refused(server, table_model):
    server.take_up(table_model)
    row = b'{"age": 30}'
    packed = gzip.compress(row)
    two_members = gzip.compress(row[:4]) + gzip.compress(row[4:])
    for coding, body in (("gzip", packed), ("X-Gzip", packed), ("gzip", two_members), ("identity", row)):
        assert server.ask("/predict", body, TOKEN | {"Content-Encoding": coding}) == server.ask("/predict", row)
    for coding, body, status, words in (
        ("gzip", gzip.compress(b" " * (1 << 20)) * 17, 413, "16 MB"),
        ("gzip", packed[:-3], 400, "damaged"),
        ("gzip", packed[:10] + b"\xff" * 20, 400, "damaged"),
        ("gzip", row, 400, "not gzip"),
        ("br", row, 415, "gzip"),
        ("gzip, gzip", gzip.compress(packed), 415, "once"),
    ):
        refusal = server.ask("/predict", body, TOKEN | {"Content-Encoding": coding})
        assert (refusal[0], words in refusal[1]["error"]) == (status, True), refusal
    assert server.ask("/predict", packed)[0] == 415


def test_a_trailing_slash_does_not_redirect(server):
    assert server.ask("/predict/", {"age": 30}) == (404, {"error": "Not Found"})


def test_only_several_workers_need_a_temporary_folder(nb, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    served = []
    monkeypatch.setattr(serve, "_serve", lambda arguments: served.append(arguments.workers) or 0)
    nb("serve", "m.nb")
    assert "TMPDIR" in nb.error("serve", "m.nb", "--workers", "2")
    assert served == [1]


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
    ran = subprocess.run([sys.executable, "-m", "beam_nb", "serve", "absent.nb"], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (2, "beam-nb: absent.nb: No such file.\n")
