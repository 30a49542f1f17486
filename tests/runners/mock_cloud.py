"""One loopback server that stands in for Cloud Storage, Dataflow and the token service."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from faults import Faults
from mock_dataflow import Dataflow
from mock_storage import Storage


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        cloud, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        cloud.requests += 1
        if self.path == "/token":
            status, content, headers = 200, {"access_token": "token", "expires_in": 3600}, {}
        elif "/storage/v1" in self.path or self.path.startswith("/resume/"):
            status, content, headers = cloud.storage.handle(self.command, self.path, self.headers, body)
        elif self.path.startswith("/v1b3/"):
            status, content, headers = cloud.dataflow.handle(self.command, self.path, body)
        else:
            status, content, headers = 403, {}, {}
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(content), **headers}
        faults = cloud.faults if "/storage/v1" in self.path else Faults(period=0)
        faults.send(self, status, headers, content, is_data="alt=media" in self.path and status < 300)

    do_GET = do_POST = do_PUT = do_DELETE = do_CONNECT = answer

    def log_message(self, *_):
        pass


class Cloud(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"http://localhost:{self.server_port}"  # Beam speaks REST only to this name
        self.requests = 0
        self.faults = Faults()
        self.storage = Storage(self.address)
        self.dataflow = Dataflow(self.storage, folder)
        key = rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        account = {"type": "service_account", "project_id": "my-project", "client_email": "test@example.invalid"}
        account |= {"private_key": key.decode(), "token_uri": f"{self.address}/token"}
        (folder / "account.json").write_text(json.dumps(account))
        # With these credentials no library looks for a metadata server, and the proxy refuses every other host.
        self.environment = self.dataflow.environment = os.environ | {
            "STORAGE_EMULATOR_HOST": self.address,
            "GOOGLE_APPLICATION_CREDENTIALS": str(folder / "account.json"),
            "GCE_METADATA_HOST": f"localhost:{self.server_port}",
            "GCE_METADATA_IP": f"localhost:{self.server_port}",
            "TZ": "Europe/Berlin",
            "NO_GCE_CHECK": "True",
            "http_proxy": self.address,
            "https_proxy": self.address,
            "no_proxy": "localhost,127.0.0.1",
        }
        threading.Thread(target=self.serve_forever, daemon=True).start()
