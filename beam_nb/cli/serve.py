"""`beam-nb serve`."""

import gc
import importlib
import ipaddress
import os
import signal
import socket
import tempfile
from argparse import Namespace

from beam_nb.errors import InputError, missing_extra, printable


def _is_loopback(host: str, port: int) -> bool:
    try:
        addresses = socket.getaddrinfo(host or None, port, flags=socket.AI_PASSIVE)
    except OSError as error:
        raise InputError(f"--host: {printable(host)} is no address of this machine: {error.strerror}.") from error
    return all(ipaddress.ip_address(address[4][0]).is_loopback for address in addresses)


def run(arguments: Namespace) -> int:
    if arguments.no_token:
        os.environ.pop("BEAM_NB_TOKEN", None)
    elif not os.environ.get("BEAM_NB_TOKEN", "").strip() and not _is_loopback(arguments.host, arguments.port):
        raise InputError(
            f"Other machines can reach {printable(arguments.host)}. Set BEAM_NB_TOKEN to a secret that clients must "
            "send, or give --no-token if something else guards the port."
        )
    with tempfile.TemporaryDirectory(prefix="beam-nb-metrics-") as folder:
        if arguments.workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        try:
            importlib.import_module("uvloop")
            from beam_nb.cli.server import app, following, server
        except ModuleNotFoundError as error:
            raise missing_extra("serve", "serve") from error
        if arguments.workers > 1:  # whose supervisor would start failing workers again and again
            following.FollowedModel(arguments.model)
        os.environ[app.MODEL] = arguments.model
        gc.set_threshold(20_000)
        for number in (signal.SIGINT, signal.SIGTERM):  # Uvicorn raises them again, once it has stopped in good order
            signal.signal(number, lambda *_: None)
        level = "warning" if arguments.quiet else "info"
        try:
            server.serve(f"{app.__name__}:application", arguments.host, arguments.port, arguments.workers, level)
        except SystemExit as stop:  # as when the port is taken, which Uvicorn has logged
            return int(bool(stop.code))
    return 0
