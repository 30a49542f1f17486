"""Starts `beam-nb` in a process that has already imported Beam, which is most of what a small command costs.

`warm_start.py listen SOCKET` imports the libraries and waits. `warm_start.py run SOCKET ARGUMENT...` has it fork a
process, which takes over the caller's streams, folder and environment, and then runs the program as usual.
"""

import marshal
import os
import socket
import sys

STREAMS = [0, 1, 2]
PRELOADED = [
    "apache_beam.runners.portability.fn_api_runner.fn_runner",
    "beam_nb.beam.launch.launcher",
    "beam_nb.cli.train",
    "chardet",
    "IPython",  # Beam imports it, if it is installed, to see whether it runs in a notebook.
]


def run(address, arguments):
    # The listener's Beam has done without pandas, as the program's does unless it exports or is given a runner.
    if any(argument in ("export", "serve") or argument.startswith("--runner") for argument in arguments):
        os.execv(sys.executable, [sys.executable, "-m", "beam_nb", *arguments])
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        socket.send_fds(connection, [b"."], STREAMS)
        connection.sendall(marshal.dumps((arguments, os.getcwd(), dict(os.environ))))
        connection.shutdown(socket.SHUT_WR)
        sys.exit(int(connection.recv(16)))


def listen(address):
    import contextlib
    import gc
    import importlib
    import runpy

    from beam_nb.beam_internals import import_beam_lightly

    gc.disable()
    import_beam_lightly()
    for name in PRELOADED:
        with contextlib.suppress(ModuleNotFoundError):
            importlib.import_module(name)
    assert "pandas" not in sys.modules
    gc.freeze()
    gc.enable()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        print("ready", flush=True)
        connection = fork_for_each_caller(listener)
    if child := os.fork():  # This process only reports the exit status.
        connection.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        os._exit(0)
    take_over_from_caller(connection)
    runpy.run_module("beam_nb", run_name="__main__")


def fork_for_each_caller(listener):
    """Returns only in a child, with the connection to its caller. Several run at once, as in a shell's pipeline."""
    while True:
        connection, _ = listener.accept()
        if not os.fork():
            return connection
        connection.close()
        os.waitpid(-1, os.WNOHANG)


def take_over_from_caller(connection):
    with connection, connection.makefile("rb") as request:
        _, descriptors, _, _ = socket.recv_fds(connection, 1, len(STREAMS))
        sys.argv[1:], folder, environment = marshal.loads(request.read())
    for descriptor, stream in zip(descriptors, STREAMS, strict=True):
        os.dup2(descriptor, stream)
        os.close(descriptor)
    # The old objects remember whether the listener's streams could seek.
    sys.stdin, sys.stdout, sys.stderr = os.fdopen(0), os.fdopen(1, "w"), os.fdopen(2, "w", buffering=1)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)


if __name__ == "__main__":
    if sys.argv[1] == "listen":
        listen(sys.argv[2])
    else:
        run(sys.argv[2], sys.argv[3:])
