"""Single-row requests a second under `wrk`, beside the same server with a handler that only parses the JSON.

It also replaces the model ten times in mid-load, and reports the failed requests and the server's memory.
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from beam_nb.cli.server.server import serve
from benchmarks.public_sets import read_split, write_splits

_SCRIPT = """
local requests, turn = {}, 0
init = function()
  for body in io.lines("%s") do requests[#requests + 1] = wrk.format("POST", "/predict", nil, body) end
end
request = function() turn = turn %% #requests + 1; return requests[turn] end
"""


def parsing_only() -> Starlette:
    async def parse(request: Request) -> Response:
        json.loads(await request.body())
        return Response("{}", media_type="application/json")

    return Starlette(routes=[Route("/predict", parse, methods=["POST"])])


@contextlib.contextmanager
def _running(*arguments: str) -> Iterator[tuple[str, int]]:
    """Give the address of a server on loopback, and its process."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([sys.executable, "-m", *arguments, "--port", str(port)]) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/predict", b"{}"):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}", server.pid
        finally:
            server.terminate()


def _load(url: str, script: Path, seconds: int) -> "subprocess.Popen[str]":
    return subprocess.Popen(
        ["wrk", "-t1", "-c8", f"-d{seconds}s", "--latency", f"-s{script}", url], stdout=subprocess.PIPE, text=True
    )


def _figures(load: "subprocess.Popen[str]") -> tuple[float, list[str], int]:
    """Return the requests a second, the median and the 99th percentile, and the failures."""
    report = load.communicate()[0]
    failures = re.findall(r"\d+", " ".join(re.findall(r"(?:Socket errors|3xx responses):(.*)", report)))
    [rate] = re.findall(r"Requests/sec:\s+(\S+)", report)
    return float(rate), re.findall(r"(?:50|99)%\s+(\S+)\n", report), sum(map(int, failures))


def _resident_mb(process: int) -> int:
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 10**6


def _measure(name: str, data: Path, folder: Path, seconds: int) -> None:
    [(train, test)] = write_splits(name, data, folder)
    model, bodies, script = folder / "m.nb", folder / "bodies", folder / "load.lua"
    subprocess.run(
        [sys.executable, "-m", "beam_nb", "train", train, "--target=y", f"--model={model}"],
        check=True,
        capture_output=True,
    )
    read_split(test)[0][:3000].to_json(bodies, orient="records", lines=True)
    script.write_text(_SCRIPT % bodies)
    with _running("benchmarks.serving", "--parse-only") as (url, _):
        parsing = _figures(_load(url, script, seconds))[0]
    with _running("beam_nb", "serve", str(model), "--quiet") as (url, process):
        rate, latencies, failures = _figures(_load(url, script, seconds))
        load, memory = _load(url, script, 8), []
        for _ in range(10):
            os.replace(shutil.copy(model, folder / "next.nb"), model)
            time.sleep(0.7)
            memory.append(_resident_mb(process))
        failures += _figures(load)[2]
    cells = (
        f"{rate:,.0f}",
        f"{parsing:,.0f}",
        f"{rate / parsing:.0%}",
        *latencies,
        failures,
        f"{memory[1]} to {memory[-1]}",
    )
    print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of the public sets")
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--parse-only", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--port", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.parse_only:
        serve("benchmarks.serving:parsing_only", "127.0.0.1", options.port, 1, "warning")
        return
    print("| Rows | Requests a second | Only parsing | Ratio | Median | 99th percentile | Failed | MB, first to last |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        for name in ("adult", "sms"):
            _measure(name, options.data, Path(folder), options.seconds)


if __name__ == "__main__":
    main()
