import functools
import gc
import json
import os
from pathlib import Path
from types import MethodType
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from beam_nb.cli import arguments as cli_arguments
from beam_nb.cli.main import run

# As the program does, before NumPy is imported: idle BLAS threads spin, and take a core from the other test process.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# The tests start the program many times. With this set, each start would compile every edited module anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

gc.set_threshold(200_000)

settings.register_profile(
    "seeded", derandomize=True, max_examples=40, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


class Result(NamedTuple):
    status: int
    out: str
    err: str


class Program:
    """The command line, run in this process."""

    def __init__(self, capture):
        self._capture = capture

    def __call__(self, *arguments):
        self._capture.readouterr()
        status = run([str(argument) for argument in arguments])
        return Result(status, *self._capture.readouterr())

    def ok(self, *arguments):
        result = self(*arguments)
        assert result.status == 0, result.err
        return result

    def json(self, *arguments):
        return json.loads(self.ok(*arguments, "--json").out)

    def lines(self, *arguments):
        return [json.loads(line) for line in self.ok(*arguments, "--json").out.splitlines()]

    def error(self, *arguments):
        result = self(*arguments)
        assert (result.status, result.out) == (2, ""), result
        assert "Traceback" not in result.err
        return result.err


@pytest.fixture(scope="session", autouse=True)
def signatures_are_read_once():
    """Beam inspects every method of every DoFn several times, which is a third of a small pipeline's time."""
    from apache_beam.transforms import core

    inspect = core.get_function_args_defaults
    of_method = functools.cache(lambda function: inspect(MethodType(function, object())))

    def arguments(function):
        return tuple(map(list, of_method(function.__func__))) if type(function) is MethodType else inspect(function)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(core, "get_function_args_defaults", arguments)
        yield


@pytest.fixture(scope="session", autouse=True)
def state_is_looked_for_once():
    """Beam searches DoFns for state and timers a hundred times a pipeline. Only their methods decide the answer."""
    from apache_beam.transforms import userstate

    search = userstate.get_dofn_specs
    found = {}

    def specs(do_fn):
        delegates = type(do_fn).__getattribute__ is not object.__getattribute__
        if delegates or any(type(value) is MethodType for value in getattr(do_fn, "__dict__", {}).values()):
            return search(do_fn)  # Its class does not tell which methods it has.
        if type(do_fn) not in found:
            found[type(do_fn)] = search(do_fn)
        return tuple(map(set, found[type(do_fn)]))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(userstate, "get_dofn_specs", specs)
        yield


@pytest.fixture(scope="session", autouse=True)
def parsers_are_built_once():
    """The program builds the parsers of all its commands once a process, and the tests run thousands in one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cli_arguments, "_build_parsers", functools.cache(cli_arguments._build_parsers))
        yield


@pytest.fixture
def nb(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Program(capsys)


@pytest.fixture
def write(tmp_path):
    """Writes a file. In a one-line text, ` / ` separates rows."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = (content if "\n" in content else content.replace(" / ", "\n") + "\n").encode()
        path.write_bytes(content)
        return path

    return write


@pytest.fixture(scope="session")
def public():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return folder
