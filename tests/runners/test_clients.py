"""Other languages' standard HTTP clients, and nginx, talk to the real server on loopback."""

import contextlib
import gzip
import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import ROOT

import beam_nb

# Each program posts every file twice from one client: first in chunks, then with a length. It prints a reply a line.
JAVA = """
import java.io.ByteArrayInputStream;
import java.net.URI;
import java.net.http.*;
import java.net.http.HttpRequest.BodyPublishers;
import java.nio.file.*;

public class Client {
    public static void main(String[] args) throws Exception {
        var client = HttpClient.newHttpClient();
        for (int i = 1; i < args.length; i++) {
            var body = Files.readAllBytes(Path.of(args[i]));
            var chunks = BodyPublishers.ofInputStream(() -> new ByteArrayInputStream(body));
            for (var publisher : java.util.List.of(chunks, BodyPublishers.ofByteArray(body))) {
                var request = HttpRequest.newBuilder(URI.create(args[0])).POST(publisher).build();
                System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
            }
        }
    }
}
"""
NODE = """
import { readFileSync } from "node:fs";

const [url, ...files] = process.argv.slice(2);
for (const bytes of files.map((file) => readFileSync(file))) {
  for (const body of [new Blob([bytes]).stream(), bytes]) {
    console.log(await (await fetch(url, { method: "POST", body, duplex: "half" })).text());
  }
}
"""
GO = """
package main

import ("bytes"; "fmt"; "io"; "net/http"; "os")

func must[T any](value T, err error) T {
    if err != nil { panic(err) }
    return value
}

func main() {
    for _, file := range os.Args[2:] {
        for _, body := range []io.Reader{must(os.Open(file)), bytes.NewReader(must(os.ReadFile(file)))} {
            reply := must(http.Post(os.Args[1], "application/json", body))
            fmt.Println(string(must(io.ReadAll(reply.Body))))
            reply.Body.Close()
        }
    }
}
"""
CURL = r"""
url=$1
shift
for file; do
  curl -sS --http2 -w '\n' --data-binary "@$file" -H 'Transfer-Encoding: chunked' -H 'Expect: 100-continue' "$url"
  curl -sS --http2 -w '\n' --data-binary "@$file" "$url"
done
"""
CLIENTS = {
    "java": (["java"], "Client.java", JAVA),
    "node": (["node"], "client.mjs", NODE),
    "go": (["go", "run"], "client.go", GO),
    "curl": (["sh", "-e"], "client.sh", CURL),
}
NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    upstream beam_nb {
        server 127.0.0.1:%d;
        keepalive 4;
        keepalive_timeout 60s;
    }
    server {
        listen 127.0.0.1:%d;
        location / {
            proxy_pass http://beam_nb;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_next_upstream off;  # A retry would hide a failure.
        }
    }
}
"""
ROW = {"island": "Biscoe", "flipper_length_mm": 220}
ROWS = [{"island": "Dream", "bill_length_mm": 35 + n / 100} for n in range(2000)]
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if name != "BEAM_NB_TOKEN" and not name.lower().endswith("_proxy")
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def connect(port):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    connection.connect()
    return contextlib.closing(connection)


def post(connection, body, headers=()):
    connection.request("POST", "/predict", body, dict(headers))
    reply = connection.getresponse()
    text = reply.read()
    assert reply.status == 200, text
    return json.loads(text)


@contextlib.contextmanager
def listening(command, port, folder):
    with subprocess.Popen(command, cwd=folder, env=ENVIRONMENT) as process:
        try:
            for _ in range(600):
                with contextlib.suppress(ConnectionError), connect(port):
                    break
                assert process.poll() is None
                time.sleep(0.05)
            yield
        finally:
            process.terminate()


def client_ports(server_port):
    """Return the local ports of the open connections to the server, from Linux's table."""
    sockets = [line.split()[1:4] for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    established = "01"
    return {
        int(local.partition(":")[2], 16)
        for local, remote, state in sockets
        if remote.endswith(f":{server_port:04X}") and state == established
    }


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "m.nb"
    train = ["train", ROOT / "data/penguins.csv", "--target=species", f"--model={path}"]
    subprocess.run([sys.executable, "-m", "beam_nb", *train], cwd=path.parent, check=True)
    return path


@pytest.fixture(scope="module")
def server(model):
    port = free_port()
    with listening([sys.executable, "-m", "beam_nb", "serve", model, f"--port={port}"], port, model.parent):
        yield port


@pytest.fixture(scope="module")
def nginx(server, tmp_path_factory):
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "nginx is not installed"
    folder = tmp_path_factory.mktemp("nginx")
    port = free_port()
    (folder / "nginx.conf").write_text(NGINX % (server, port))
    with listening([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"], port, folder):
        yield port


@pytest.fixture(scope="module")
def expected(server, model):
    """The replies to ROW and ROWS over plain HTTP/1.1, whose predictions are the model's own."""
    with connect(server) as connection:
        reply, replies = (post(connection, json.dumps(body)) for body in (ROW, ROWS))
    predict = beam_nb.load(model).predict_one
    assert [each["prediction"] for each in (reply, *replies)] == [predict(row) for row in (ROW, *ROWS)]
    return reply, replies


@pytest.mark.parametrize("route", ["server", "nginx"])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_gets_right_replies(request, expected, tmp_path, client, route):
    command, name, source = CLIENTS[client]
    (tmp_path / name).write_text(source)
    (tmp_path / "row.json").write_text(json.dumps(ROW))
    (tmp_path / "rows.json").write_text(json.dumps(ROWS))
    url = f"http://127.0.0.1:{request.getfixturevalue(route)}/predict"
    output = subprocess.check_output(
        [*command, name, url, "row.json", "rows.json"], cwd=tmp_path, env=ENVIRONMENT, timeout=90
    )
    reply, replies = expected
    assert list(map(json.loads, output.splitlines())) == [reply, reply, replies, replies]


def test_a_gzip_body_passes_through_nginx(nginx, expected):
    with connect(nginx) as connection:
        assert post(connection, gzip.compress(json.dumps(ROWS).encode()), {"Content-Encoding": "gzip"}) == expected[1]


def test_idle_connections_outlast_those_of_nginx(server, nginx, expected):
    def ask(connection):
        assert post(connection, json.dumps(ROW)) == expected[0]

    with connect(nginx) as proxied:
        ask(proxied)
        upstream_ports = client_ports(server)
        assert upstream_ports
        with connect(server) as used, connect(server) as unused:
            ask(used)
            direct_ports = {connection.sock.getsockname()[1] for connection in (used, unused)}
            time.sleep(58)
            ask(proxied)
            reused_ports = client_ports(server) - direct_ports
            assert reused_ports
            assert reused_ports <= upstream_ports
            time.sleep(3)
            for connection in (proxied, used, unused):
                ask(connection)
