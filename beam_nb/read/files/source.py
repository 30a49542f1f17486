"""The input files of one pass, in a form that is small enough to travel in the job graph, and their tasks."""

import contextlib
import math
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from beam_nb.errors import FileChanged, InputError
from beam_nb.options import Options
from beam_nb.read import storage
from beam_nb.read.files.anchors import anchors_of
from beam_nb.read.files.audit import Listing, Progress
from beam_nb.read.files.blocks import BLOCK_BYTES, Block, bundle_files, cut_at_rows, cut_evenly, pack_into_tasks
from beam_nb.read.files.formats import format_of
from beam_nb.read.files.formats.base import TextFormat
from beam_nb.read.files.identity import NO_ANCHORS, Anchors, context_of, location_hash, stamp_of
from beam_nb.read.files.lakes import Lakes
from beam_nb.read.files.layout import File, Layout
from beam_nb.read.files.listing import list_files
from beam_nb.read.files.preview.layouts import preview_file
from beam_nb.read.files.preview.survey import MAX_PREVIEWED_FILES, Survey
from beam_nb.read.files.splits import Folds, Holdout
from beam_nb.schema import Schema, name_key

_ASSUMED_INPUT_BYTES = 1 << 40  # the size that is assumed if there are too many files to list before the job starts
_MAX_TASK_BYTES = 1 << 30


@dataclass(frozen=True)
class FileSource:
    """Some files, what their preview showed, and how they are to be read."""

    patterns: tuple[str, ...]
    options: Options
    survey: Survey
    purpose: str  # train, cv, evaluate or predict
    split: Holdout | Folds | None = None
    exact: bool = False  # Files are cut where rows are known to start, at the cost of reading them once more.
    block_bytes: int = BLOCK_BYTES
    task_bytes: float = math.inf
    threads: int = 1
    detail: bool = False  # An evaluation is to gather the curves and mistakes for a report.
    rejects: str | None = None  # a folder for the bad rows; without one, the first bad row stops the work
    held: Mapping[int, Progress] = field(default_factory=dict)  # how much of each file to skip, by the file's stamp
    show_rows: bool = False  # A report is to show the cells of misclassified rows.
    outcome: str | None = None  # the path at which the pass leaves its report or its failure, for a launcher

    @property
    def schema(self) -> Schema:
        return self.survey.schema

    @property
    def is_spread(self) -> bool:
        """Whether the work is spread over several tasks, rather than being one task for this machine's threads."""
        return not math.isinf(self.task_bytes)

    @property
    def needs_width(self) -> bool:
        """Whether a family takes each LIBSVM id as a column, and the largest id is not known yet."""
        return any(column.pairs and column.kind != "sparse" and not column.width for column in self.schema.columns)

    def _exact_if_multiline(self) -> "FileSource":
        return replace(self, exact=self.exact or any(layout.multiline for layout in self.survey.layouts.values()))

    def on_threads(self, threads: int) -> "FileSource":
        """Return the source as one task, whose threads share one set of counts."""
        return replace(self._exact_if_multiline(), threads=threads, task_bytes=math.inf)

    def on_workers(self, tasks: int = 256) -> "FileSource":
        """Return the source as about `tasks` tasks. Each sends its own statistics, so more tasks cost more traffic."""
        task_bytes = min(max((self.survey.size or _ASSUMED_INPUT_BYTES) // tasks, BLOCK_BYTES), _MAX_TASK_BYTES)
        return replace(self._exact_if_multiline(), threads=1, task_bytes=task_bytes)

    def with_schema(self, schema: Schema) -> "FileSource":
        return replace(self, survey=replace(self.survey, schema=schema))

    @property
    def task_count(self) -> int:
        """The approximate number of tasks."""
        return max(math.ceil((self.survey.size or _ASSUMED_INPUT_BYTES) / self.task_bytes), 1)

    @property
    def usual_layout(self) -> Layout | None:
        """The layout of the first previewed file, which the others are likely to share."""
        return next(iter(self.survey.layouts.values()), None)

    @property
    def needed_columns(self) -> set[str] | None:
        """The keys of the columns that must be read, or None for all columns."""
        if "all" in self.options.keep:
            return None
        extra_names = list(self.options.keep)
        if self.survey.key:
            extra_names.append(self.survey.key.name)
        if self.purpose in ("train", "cv"):
            extra_names.append(self.schema.group)
        return self.counted_columns | {name_key(name) for name in extra_names if name}

    @property
    def counted_columns(self) -> set[str]:
        """The keys of the columns that the model reads. A columnar file is identified by the bytes of these alone."""
        return {name_key(column.name) for column in self.schema.inputs if column.kind != "ignored"}

    def files(self) -> Iterator[File]:
        """List the input, with each Delta table at the version that the preview saw."""
        return list_files(self.patterns, Lakes(self.survey.expected.tables))

    def layout_of(self, file: File) -> Layout | None:
        """Return a file's layout, or None if the file is blank. A file that the survey passed over is previewed now."""
        if self.survey.versions.get(file.path) not in (None, (file.size, file.modified)):
            raise FileChanged
        if file.path in self.survey.layouts or not file.size:
            return self.survey.layouts.get(file.path)
        file_preview = preview_file(file, replace(self.survey.expected, schema=self.schema))
        return file_preview.layout if file_preview else None

    def can_resume(self, file: File) -> bool:
        """Tell whether a file can be read from where an earlier reading ended."""
        layout = self.layout_of(file)
        return bool(
            layout
            and not layout.is_sequential
            and layout.dialect.format != "documents"
            and issubclass(format_of(layout), TextFormat)
        )

    def _takes_anchors(self, file: File) -> bool:
        """Tell whether a file is among the few whose opening is read once more, for its anchors.

        These are the previewed files. An update that skips files may have previewed only those, so it adds its first.
        """
        is_early_in_update = bool(self.held) and file.number < MAX_PREVIEWED_FILES
        return self.purpose in ("train", "cv") and (file.path in self.survey.layouts or is_early_in_update)

    def _anchors_of(self, file: File) -> Anchors:
        with contextlib.suppress(InputError):  # Reading the file will fail in the same way, and report it in a receipt.
            if layout := self.layout_of(file):
                return anchors_of(file, layout, self.schema)
        return NO_ANCHORS

    def file_groups(self) -> Iterator["Task"]:
        """Yield tasks of files that are not cut yet, and lastly a task with the listing that receipts must match."""
        sizes = array("Q")
        stamps = array("Q")
        contexts = array("Q")
        location_hashes = array("Q")
        anchors: dict[int, Anchors] = {}
        resumed: dict[int, Progress] = {}
        resumed_blocks: list[Block] = []
        target = self.schema.name_of_role("target")

        def list_whole_files() -> Iterator[File]:
            """Record each file that has rows to read, and yield those that are read from their start."""
            for file in self.files():
                stamp = stamp_of(file)
                progress = self.held.get(stamp)
                if progress and progress.offset >= file.size:
                    continue
                file = file._replace(number=len(sizes))
                sizes.append(file.size)
                stamps.append(stamp)
                contexts.append(context_of(file, target))
                location_hashes.append(location_hash(file))
                if self._takes_anchors(file):
                    anchors[file.number] = self._anchors_of(file)
                if progress:
                    resumed[file.number] = progress
                    resumed_blocks.append(Block((file,), progress.offset, file.size, exact=True))
                else:
                    yield file

        try:
            for blocks in pack_into_tasks(bundle_files(list_whole_files(), self.block_bytes), self.task_bytes):
                yield Task(self, blocks)
            for blocks in pack_into_tasks(resumed_blocks, self.task_bytes):
                yield Task(self, blocks)
            is_remote = any(map(storage.is_remote, self.patterns))
            listing = Listing(sizes, stamps, contexts, location_hashes, resumed, is_remote, anchors)
        except InputError as error:
            hint = " So says a worker. Are the inputs where every worker can reach them?" if self.is_spread else ""
            listing = Listing(error=f"{error}{hint}")
        yield Task(self, listings=[listing])

    def cut_block(self, uncut: Block) -> list[Block]:
        """Cut a block that is one large file into several. Any other block is returned as it is."""
        if len(uncut.files) > 1 or uncut.start or uncut.size <= self.block_bytes or uncut.files[0].archive:
            return [uncut]
        with contextlib.suppress(InputError):  # Reading the file will fail in the same way, and report it in a receipt.
            if self.exact and (layout := self.layout_of(uncut.files[0])):
                return cut_at_rows(uncut, self.block_bytes, layout)
        return cut_evenly(uncut, self.block_bytes)

    def recut(self, task: "Task") -> "Task":
        """Cut a task's files again, by this source's settings. The task must hold all blocks of those files."""
        blocks = []
        for block in task.blocks:
            if block.start == 0 or block.exact:
                uncut = block._replace(end=block.files[0].size) if len(block.files) == 1 else block
                blocks += self.cut_block(uncut)
        return Task(self, blocks)


@dataclass(frozen=True, eq=False)
class Task:
    """The element that Beam hands to a worker: blocks to read, or else the listing of all the files."""

    source: FileSource
    blocks: Sequence[Block] = ()
    listings: Sequence[Listing] = ()

    def cut(self) -> Iterator["Task"]:
        """Cut a task of whole files into tasks of the source's size."""
        blocks = (block for uncut in self.blocks for block in self.source.cut_block(uncut))
        yield from (Task(self.source, task_blocks) for task_blocks in pack_into_tasks(blocks, self.source.task_bytes))
        if self.listings:
            yield self
