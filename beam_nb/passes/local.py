"""Runs a pass in this process, on all its cores and without Beam. The input is files, or rows in memory."""

import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from beam_nb.errors import issue, warn_caller
from beam_nb.learn.settings import Settings
from beam_nb.options import Options
from beam_nb.passes.count import CountPass
from beam_nb.passes.protocol import Pass, Result, SumsByName
from beam_nb.passes.running import FrameSums, finish, sum_task
from beam_nb.passes.width import with_width
from beam_nb.read.files.audit import skipped_row_notes
from beam_nb.read.files.preview.survey import survey
from beam_nb.read.files.source import FileSource
from beam_nb.read.frames.frame import Frame
from beam_nb.read.misspelt_keys import KeyChecker
from beam_nb.read.records import frames_of
from beam_nb.schema import Column, Schema
from beam_nb.threads import cores, parallel_map


def paths_in(rows: Any, needs_labels: bool) -> tuple[str, ...]:
    """Return the paths that a caller gave in place of rows, if any. Where no labels are needed, strings are texts."""
    if isinstance(rows, str | os.PathLike):
        return (os.fspath(rows),)
    path_types = (str, os.PathLike) if needs_labels else (os.PathLike,)
    if isinstance(rows, list | tuple) and all(isinstance(item, path_types) for item in rows):
        return tuple(map(os.fspath, rows))
    return ()


class LocalInput(ABC):
    """Some rows, and the schema by which they are read. Any number of passes can be run on them.

    Both subclasses take `extra_columns`, which a pass is to find in the frames although the schema may not read them.
    """

    schema: Schema
    n_bytes: int | None  # None if there were too many files to list

    @abstractmethod
    def _sums(self, the_pass: Pass, side_input: Any) -> SumsByName: ...

    def run(self, the_pass: Pass, side_input: Any = None) -> Result:
        """Run a pass to its end. Issue its warnings, and say which rows it left out."""
        sums = self._sums(the_pass, side_input)
        ledger, result = finish(the_pass, sums, side_input, of_files=isinstance(self, LocalFiles))
        issue(result.warnings)
        for note in skipped_row_notes(ledger.rows, self.schema.several_labels):
            warn_caller(note[0].upper() + note[1:])
        return result


class LocalFiles(LocalInput):
    """Files, which are previewed and read just as by a command. Without a model's `schema`, one is detected."""

    def __init__(
        self,
        patterns: tuple[str, ...],
        options: Options,
        purpose: str,
        schema: Schema | None = None,
        labels: Sequence[str] = (),
        extra_columns: Sequence[Column] = (),
    ) -> None:
        file_survey = survey(patterns, options, purpose, schema, labels)
        extra_names = tuple(column.name for column in extra_columns)
        source = FileSource(patterns, replace(options, keep=extra_names), file_survey, purpose)
        self._source = with_width(source.on_threads(cores()), _train_sparse_model)
        self.schema = self._source.schema
        self.n_bytes = file_survey.size

    def _sums(self, the_pass: Pass, side_input: Any) -> SumsByName:
        return _sum_files(the_pass, self._source, side_input)


def _sum_files(the_pass: Pass, source: FileSource, side_input: Any) -> SumsByName:
    tasks = (task for whole_files in source.file_groups() for task in whole_files.cut())
    return SumsByName.total([sum_task(the_pass, task, side_input) for task in tasks])


def _train_sparse_model(source: FileSource) -> Any:
    """Run the pass from which `with_width` learns the largest LIBSVM id."""
    count_pass = CountPass(Settings())
    _, result = finish(count_pass, _sum_files(count_pass, source, None), None, of_files=True)
    return result.model


class LocalRows(LocalInput):
    """Rows in memory, as `collected` returns them. The other arguments are those of `frames_of`."""

    def __init__(
        self,
        rows: Any,
        schema: Schema,
        id_range: range = range(1, 1),
        key_checker: KeyChecker | None = None,
        extra_columns: Sequence[Column] = (),
    ) -> None:
        self.schema = schema
        n_rows = rows.shape[0] if hasattr(rows, "shape") else len(rows)
        self.n_bytes = 8 * len(schema.features) * n_rows  # as if every cell were a double
        self._make_frames = partial(frames_of, rows, schema, id_range, key_checker, tuple(extra_columns))

    def _sums(self, the_pass: Pass, side_input: Any) -> SumsByName:
        """Give each thread a run of consecutive frames, and add up the runs' sums in the order of the rows."""
        frames = list(self._make_frames())
        n_runs = max(min(cores(), len(frames)), 1)
        bounds = np.linspace(0, len(frames), n_runs + 1).astype(int)
        runs = [deque(frames[start:end]) for start, end in pairwise(bounds)]
        del frames  # A frame keeps what was parsed of it, so each is let go once it is summed.
        # The sums are all made before the threads start, since the first builds the model's tables.
        sums_by_run = [FrameSums(the_pass, self.schema, side_input) for _ in runs]

        def sum_run(run_and_sums: tuple[deque[Frame], FrameSums]) -> SumsByName:
            run, sums = run_and_sums
            while run:
                frame = run.popleft()
                sums.add_frame(frame)
                frame.raise_first_fault()
            return sums.sums()

        return SumsByName.total(parallel_map(sum_run, zip(runs, sums_by_run, strict=True), self.n_bytes or 0))
