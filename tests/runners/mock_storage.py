"""As much of Cloud Storage's JSON API as Beam's client uses, in memory."""

import base64
import hashlib
import json
import re
from email import message_from_bytes
from urllib.parse import parse_qsl, unquote, urlsplit

import google_crc32c

PAGE = 30


class Storage:
    def __init__(self, address):
        self.address, self.objects, self.uploads = address, {}, {}
        self.served = 0  # bytes of object data
        self.conflicts = 0  # conditional writes that are to fail
        self.lost_replies = 0  # conditional writes that are to succeed, but be answered with a 503
        self.generations = {}
        self.metadata = {}
        self.is_forbidden = False
        self.written = []  # names, in the order that they appeared

    def put(self, bucket, name, data, metadata=None):
        self.objects[bucket, name] = bytes(data)
        self.metadata[bucket, name] = metadata
        self.written.append(name)
        self.generations[bucket, name] = len(self.written)
        return self.describe(bucket, name)

    def describe(self, bucket, name):
        data = self.objects[bucket, name]
        return {
            "bucket": bucket,
            "name": name,
            "size": str(len(data)),
            "generation": str(self.generations[bucket, name]),
            **({"metadata": self.metadata[bucket, name]} if self.metadata[bucket, name] else {}),
            "updated": "2024-07-01T12:00:00.123Z",
            "crc32c": base64.b64encode(google_crc32c.value(data).to_bytes(4)).decode(),
            "md5Hash": base64.b64encode(hashlib.md5(data).digest()).decode(),
        }

    def handle(self, method, url, headers, body):
        """The status, the body as bytes or JSON, and the headers."""
        address = urlsplit(url)
        path, query = address.path, dict(parse_qsl(address.query))
        if self.is_forbidden:
            return 403, {"error": {"code": 403, "message": "The account lacks storage.objects.get"}}, {}
        if path.startswith("/batch"):
            return self._batch(headers, body)
        if path.startswith("/resume/"):
            bucket, name, data = self.uploads[path]
            data += body
            if headers["Content-Range"].endswith("/*"):
                return 308, b"", {"Range": f"bytes=0-{len(data) - 1}"}
            return 200, self.put(bucket, name, data), {}
        bucket, *rest = map(unquote, path.partition("/v1/b/")[2].split("/"))
        if "ifGenerationMatch" in query and path.startswith("/upload"):
            if self.conflicts:
                self.conflicts -= 1
                return 412, {"error": {"code": 412, "message": "Somebody else wrote first"}}, {}
            form = message_from_bytes(f"Content-Type: {headers['Content-Type']}\n\n".encode() + body)
            details, content = (part.get_payload(decode=True) for part in form.get_payload())
            details = json.loads(details)
            if int(query["ifGenerationMatch"]) != self.generations.get((bucket, details["name"]), 0):
                return 412, {"error": {"code": 412, "message": "The generation does not match"}}, {}
            written = self.put(bucket, details["name"], content, details.get("metadata"))
            if self.lost_replies:
                self.lost_replies -= 1
                return 503, {"error": {"code": 503, "message": "The backend timed out"}}, {}
            return 200, written, {}
        if path.startswith("/upload"):
            session = f"/resume/{len(self.uploads)}"
            self.uploads[session] = bucket, query.get("name") or json.loads(body)["name"], bytearray()
            return 200, {}, {"Location": self.address + session}
        if not rest:
            return 200, {"name": bucket}, {}
        if len(rest) == 1:
            return 200, self._page(bucket, query), {}
        if (bucket, rest[1]) not in self.objects:
            return 404, {"error": {"code": 404, "message": "No such object"}}, {}
        return self._object(method, bucket, rest, query, headers)

    def _page(self, bucket, query):
        names = sorted(n for b, n in list(self.objects) if b == bucket and n.startswith(query.get("prefix", "")))
        first = int(query.get("pageToken", 0))
        more = {"nextPageToken": str(first + PAGE)} if first + PAGE < len(names) else {}
        return {"items": [self.describe(bucket, name) for name in names[first : first + PAGE]], **more}

    def _object(self, method, bucket, rest, query, headers):
        data = self.objects[bucket, rest[1]]
        if method == "DELETE":
            del self.objects[bucket, rest[1]]
            return 204, b"", {}
        if method == "POST":  # o/NAME/rewriteTo/b/BUCKET/o/NAME, which takes two calls, as it may between regions
            progress = {"totalBytesRewritten": "0", "objectSize": str(len(data))}
            if "rewriteToken" not in query:
                return 200, progress | {"done": False, "rewriteToken": "half"}, {}
            return 200, progress | {"done": True, "resource": self.put(rest[4], rest[6], data)}, {}
        if query.get("alt") != "media":
            return 200, self.describe(bucket, rest[1]), {}
        first, last = re.fullmatch(r"bytes=(\d+)-(\d*)", headers.get("Range", "bytes=0-")).groups()
        piece = data[int(first) : int(last or len(data)) + 1]
        if not piece:
            return 416, b"", {}
        self.served += len(piece)
        details = {"x-goog-generation": self.generations[bucket, rest[1]]}
        if "Range" not in headers:
            return 200, piece, details | {"x-goog-hash": f"crc32c={self.describe(bucket, rest[1])['crc32c']}"}
        return 206, piece, details | {"Content-Range": f"bytes {first}-{int(first) + len(piece) - 1}/{len(data)}"}

    def _batch(self, headers, body):
        answer = ""
        for part in message_from_bytes(f"Content-Type: {headers['Content-Type']}\n\n".encode() + body).get_payload():
            method, url, _ = part.get_payload().split(None, 2)
            status, content, _ = self.handle(method, url, {}, b"")
            answer += f"--end\nContent-Type: application/http\nContent-ID: <0>\n\nHTTP/1.1 {status} X\n"
            answer += f"Content-Type: application/json\n\n{json.dumps(content or {})}\n"
        return 200, f"{answer}--end--".encode(), {"Content-Type": "multipart/mixed; boundary=end"}
