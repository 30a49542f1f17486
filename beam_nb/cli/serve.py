"""`beam-nb serve`: checks that the port is guarded, and runs the web service in server/."""

import gc
import importlib
import ipaddress
import os
import signal
import socket
import tempfile
from argparse import Namespace

from beam_nb.errors import InputError, missing_extra, printable


def run(arguments: Namespace) -> int:
    if arguments.no_token:
        os.environ.pop("BEAM_NB_TOKEN", None)
    elif not os.environ.get("BEAM_NB_TOKEN", "").strip() and not _is_loopback(arguments.host, arguments.port):
        raise InputError(
            f"Other machines can reach {printable(arguments.host)}. Set BEAM_NB_TOKEN to a secret that clients must "
            "send, or give --no-token if something else guards the port."
        )
    if arguments.workers == 1:  # One worker writes nothing, so it runs on a read-only file system.
        return _serve(arguments)
    try:
        metrics_folder = tempfile.TemporaryDirectory(prefix="beam-nb-metrics-")
    except OSError as error:
        raise InputError(
            "--workers: several workers share their metrics in a temporary folder, and none could be made. "
            "Set TMPDIR to a writable folder, or use one worker."
        ) from error
    with metrics_folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics_folder.name  # Prometheus' client reads this on import.
        return _serve(arguments)


def _is_loopback(host: str, port: int) -> bool:
    try:
        addresses = socket.getaddrinfo(host or None, port, flags=socket.AI_PASSIVE)
    except OSError as error:
        raise InputError(f"--host: {printable(host)} is no address of this machine: {error.strerror}.") from error
    return all(ipaddress.ip_address(socket_address[0]).is_loopback for *_, socket_address in addresses)


def _serve(arguments: Namespace) -> int:
    """Run the server until a signal stops it, and return the exit status."""
    try:
        importlib.import_module("uvloop")
        from beam_nb.cli.server import app, following, server
    except ModuleNotFoundError as error:
        raise missing_extra("serve", "serve") from error
    if arguments.workers > 1:
        # Fail here if the model is bad. Uvicorn's supervisor would restart the failing workers again and again.
        following.FollowedModel(arguments.model)
    os.environ[app.MODEL_VARIABLE] = arguments.model
    gc.set_threshold(20_000)  # The threshold that `main` sets suits only a short command.
    for number in (signal.SIGINT, signal.SIGTERM):  # Uvicorn raises the signal again after its orderly shutdown.
        signal.signal(number, lambda *_: None)
    log_level = "warning" if arguments.quiet else "info"
    factory = f"{app.__name__}:application"
    try:
        server.serve(factory, arguments.host, arguments.port, arguments.workers, log_level, arguments.keep_alive)
    except SystemExit as exit_request:  # For example, the port is taken. Uvicorn has logged the reason.
        return 1 if exit_request.code else 0
    return 0
