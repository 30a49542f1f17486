"""Runs on Dask clusters of this machine, each worker a process with one thread.

`speed` times one worker against two on the scale 3 files, `tasks` runs eight workers on a thousand tasks, and `model`
trains and evaluates ever larger models until one is refused.
"""

import argparse
import contextlib
import logging
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from apache_beam.options.pipeline_options import PipelineOptions
from distributed import Client, LocalCluster

import beam_nb
from beam_nb.beam.launch import jobs
from beam_nb.beam.launch.launcher import launching
from beam_nb.beam.launch.runners.dask import Dask
from beam_nb.cli.progress import JobProgress
from beam_nb.learn.settings import Settings
from beam_nb.options import Options
from beam_nb.read.files.preview.survey import survey
from beam_nb.read.files.source import FileSource
from benchmarks.timing import CommandError, time_command, warm_page_cache
from benchmarks.tools import OTHER_COMMANDS, TRAIN
from benchmarks.workloads import DEFAULT_FOLDER, WORKLOADS, Workload

_SCALE = 3
_TASKS = 1000
_IDS_A_ROW = 100
_MORE_IDS = 25_000_000  # in each model than in the last


@contextlib.contextmanager
def _cluster(workers: int) -> Iterator[Client]:
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.ERROR}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, memory_limit=0, **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def _flags(client: Client, scratch: Path) -> list[str]:
    return ["--runner=DaskRunner", f"--dask_client_address={client.scheduler.address}", f"--temp_location={scratch}"]


def _peak_megabytes(client: Client) -> float:
    """Return the largest worker's peak so far."""
    peak = max(usage.ru_maxrss for usage in client.run(resource.getrusage, resource.RUSAGE_SELF).values())
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


def _file(workload: Workload, folder: Path) -> Path:
    path = workload.cached(folder, _SCALE)
    warm_page_cache(path)
    return path


def speed(workloads: list[Workload], folder: Path, scratch: Path) -> None:
    print("| File | Model | One worker | Two workers | Speed-up |\n| --- | --- | ---: | ---: | ---: |")
    with _cluster(1) as one, _cluster(2) as two:
        for workload in workloads:
            file = _file(workload, folder)
            for name, own in (("fitted", OTHER_COMMANDS["fitted"]), ("plain", TRAIN)):
                command = own.command(workload, file, file, scratch / "m.nb", scratch)
                runs = [[time_command([*command, *_flags(c, scratch)]).seconds for c in (one, two)] for _ in range(3)]
                first, second = map(statistics.median, zip(*runs, strict=True))
                print(f"| {workload.name} | {name} | {first:.1f} | {second:.1f} | {first / second:.2f}× |", flush=True)


class _InSmallTasks(Dask):
    def size_tasks(self, source: FileSource) -> FileSource:
        size = -(-(source.survey.size or 0) // _TASKS)
        return replace(source.on_workers(), block_bytes=size, task_bytes=size)


def tasks(workloads: list[Workload], folder: Path, scratch: Path) -> None:
    print("| File | Tasks | Seconds | A worker's peak MB | Counts |\n| --- | ---: | ---: | ---: | --- |")
    for workload in workloads:
        file = _file(workload, folder)
        time_command(OTHER_COMMANDS["fitted"].command(workload, file, file, scratch, scratch))
        options = Options(target="1") if workload.family else Options()
        source = FileSource((str(file),), options, survey([str(file)], options, "train"), "train")
        with _cluster(8) as client:
            runner = _InSmallTasks(PipelineOptions(_flags(client, scratch)))
            with launching(
                runner, lambda title, _: contextlib.nullcontext(JobProgress(title, lambda _: None)), []
            ) as launcher:
                start = time.perf_counter()
                done = jobs.train(launcher, source, Settings())
                seconds, model = time.perf_counter() - start, beam_nb.load(done.paths[0])
            here, there = (
                own.to_arrow()
                .select(keys := ["column", "value", "label", "count"])
                .sort_by([(key, "ascending") for key in keys])
                for own in (beam_nb.load(scratch / "m.nb"), model)
            )
            figures = f"{len(done.ledger.blocks):,} | {seconds:.0f} | {_peak_megabytes(client):,.0f}"
            print(f"| {workload.name} | {figures} | {'local' if here.equals(there) else 'DIFFERENT'} |", flush=True)


def model(scratch: Path) -> None:
    """No LIBSVM id occurs twice, so the model is as large as its input allows."""
    print(
        "| Ids | Model MB | Seconds to train | To evaluate | A worker's peak MB |\n| ---: | ---: | ---: | ---: | ---: |"
    )
    file, path, written = scratch / "ids.svm", scratch / "m.nb", 0
    program = [sys.executable, "-m", "beam_nb"]
    while True:
        with file.open("a") as rows:
            for number, ids in enumerate(
                np.arange(written, written := written + _MORE_IDS).reshape(-1, _IDS_A_ROW) + 1
            ):
                rows.write(f"{number % 2} {':1 '.join(map(str, ids.tolist()))}:1\n")
        with _cluster(2) as client:
            flags = [str(file), f"--model={path}", *_flags(client, scratch)]
            try:
                trained = time_command([*program, "train", "--plain", *flags])
                evaluated = time_command([*program, "evaluate", *flags])
            except CommandError as error:
                print(f"\n{written:,} ids: {str(error).splitlines()[-1]}")
                return
            figures = f"{trained.seconds:.0f} | {evaluated.seconds:.0f} | {_peak_megabytes(client):,.0f}"
            print(f"| {written:,} | {beam_nb.load(path).totals.nbytes / 1e6:,.0f} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("trial", choices=("speed", "tasks", "model"))
    parser.add_argument("--files", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--folder", type=Path, default=DEFAULT_FOLDER, help="where the files are kept between runs")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        if options.trial == "model":
            model(Path(scratch))
        else:
            trial = speed if options.trial == "speed" else tasks
            trial([WORKLOADS[name] for name in options.files], options.folder, Path(scratch))


if __name__ == "__main__":
    main()
