"""A store that now and then drops a connection or answers 503."""

import http.client
import itertools
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Faults:
    """Cuts one body of object data in `period` short, and turns down one other read in as many."""

    def __init__(self, period=20):
        self.period, self.n_faults, self._counts = (
            period,
            Counter(),
            {"cut": itertools.count(1), "503": itertools.count(7)},
        )

    def strikes(self, kind):
        struck = bool(self.period) and next(self._counts[kind]) % self.period == 0
        self.n_faults[kind] += struck
        return struck

    def send(self, handler, status, headers, content, is_data):
        if handler.command in ("GET", "HEAD") and self.strikes("503"):
            status, headers, content, is_data = 503, {"Content-Length": 0}, b"", False
        handler.send_response_only(status)
        for name, value in headers.items():
            handler.send_header(name, value)
        handler.end_headers()
        is_cut = is_data and len(content) > 1 and self.strikes("cut")
        handler.wfile.write(content[: len(content) // 2] if is_cut else content)


class _Forward(BaseHTTPRequestHandler):
    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        connection = http.client.HTTPConnection(self.server.target)
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        connection.request(self.command, self.path, body, headers)
        reply = connection.getresponse()
        content = reply.read()
        connection.close()
        self.server.paths.append(self.path)
        if self.command == "PUT" and "If-Match" in self.headers and reply.status < 300 and self.server.lost_replies:
            self.server.lost_replies.pop()()
            return
        headers = {name: value for name, value in reply.getheaders() if name != "Transfer-Encoding"}
        is_data = self.command == "GET" and "?" not in self.path and reply.status < 300
        self.server.faults.send(self, reply.status, headers, content, is_data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward


class FaultyProxy(ThreadingHTTPServer):
    """Stands on loopback in front of an S3 server."""

    request_queue_size = 64

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.target, self.faults, self.paths = target.removeprefix("http://"), Faults(), []
        self.lost_replies = []  # for each conditional write that is to get no reply: what happens meanwhile
        self.address = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()
