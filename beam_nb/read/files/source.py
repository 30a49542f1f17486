"""The input of one pass, small enough to travel in the job graph, and how it becomes tasks."""

import contextlib
import math
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from beam_nb.errors import FileChanged, InputError
from beam_nb.options import Options
from beam_nb.read import storage
from beam_nb.read.files.audit import Listing, Progress
from beam_nb.read.files.blocks import BLOCK_BYTES, Block, bundle, cut, cut_at_rows, grouped
from beam_nb.read.files.formats import format_of
from beam_nb.read.files.formats.base import TextFormat
from beam_nb.read.files.identity import context_of, place_of, stamp_of
from beam_nb.read.files.lakes import Lakes
from beam_nb.read.files.layout import File, Layout
from beam_nb.read.files.listing import list_files
from beam_nb.read.files.preview.layouts import sample_file
from beam_nb.read.files.preview.survey import Survey
from beam_nb.read.files.splits import Folds, Holdout
from beam_nb.schema import Schema, name_key


@dataclass(frozen=True)
class FileSource:
    """Some files, what their sample showed, and how they are to be read."""

    patterns: tuple[str, ...]
    options: Options
    survey: Survey
    purpose: str  # train, cv, evaluate or predict
    split: Holdout | Folds | None = None
    exact: bool = False  # cut files where rows are known to start, at the cost of reading them once more
    block_bytes: int = BLOCK_BYTES
    task_bytes: float = math.inf
    threads: int = 1
    detail: bool = False  # an evaluation is to gather the curves and mistakes of a report
    rejects: str | None = None  # a folder for the bad rows; without one, the first stops the work
    held: Mapping[int, Progress] = field(default_factory=dict)  # by stamp: how much of a file to pass over
    show_rows: bool = False  # a report's mistakes are to have their cells
    outcome: str | None = None  # where the pass is to leave its report or its failure, for a launcher

    @property
    def schema(self) -> Schema:
        return self.survey.schema

    @property
    def is_spread(self) -> bool:
        """Whether there are several tasks, and not one for the threads of this machine."""
        return not math.isinf(self.task_bytes)

    @property
    def needs_width(self) -> bool:
        """Whether a family takes each LIBSVM id as a column, and the largest id is not known yet."""
        return any(column.pairs and column.kind != "sparse" and not column.width for column in self.schema.columns)

    def _knowing_line_breaks(self) -> "FileSource":
        return replace(self, exact=self.exact or any(layout.multiline for layout in self.survey.layouts.values()))

    def on_threads(self, threads: int) -> "FileSource":
        """Make it one task, whose threads share one set of counts."""
        return replace(self._knowing_line_breaks(), threads=threads, task_bytes=math.inf)

    def on_workers(self, tasks: int = 256) -> "FileSource":
        """Make it about so many tasks. Each sends its own statistics, so there are no more than the workers need."""
        task_bytes = min(max((self.survey.size or 1 << 40) // tasks, BLOCK_BYTES), 1 << 30)
        return replace(self._knowing_line_breaks(), threads=1, task_bytes=task_bytes)

    def with_schema(self, schema: Schema) -> "FileSource":
        return replace(self, survey=replace(self.survey, schema=schema))

    @property
    def task_count(self) -> int:
        """About how many tasks there are."""
        return max(math.ceil((self.survey.size or 1 << 40) / self.task_bytes), 1)

    @property
    def usual_layout(self) -> Layout | None:
        return next(iter(self.survey.layouts.values()), None)

    @property
    def wanted(self) -> set[str] | None:
        """The columns that must be read, or None for all."""
        others = [*self.options.keep, self.survey.key.name if self.survey.key else ""]
        others += [self.schema.group] if self.purpose in ("train", "cv") else []
        return None if "all" in self.options.keep else self.counted_columns | set(map(name_key, filter(None, others)))

    @property
    def counted_columns(self) -> set[str]:
        """The columns that the model reads, whose bytes identify a file that keeps its columns apart."""
        return {name_key(column.name) for column in self.schema.inputs if column.kind != "ignored"}

    def files(self) -> Iterator[File]:
        """List the input, with each Delta table as it was when it was sampled."""
        return list_files(self.patterns, Lakes(self.survey.expected.tables))

    def layout_of(self, file: File) -> Layout | None:
        if self.survey.versions.get(file.path) not in (None, (file.size, file.modified)):
            raise FileChanged
        if file.path in self.survey.layouts or not file.size:
            return self.survey.layouts.get(file.path)
        sampled = sample_file(file, replace(self.survey.expected, schema=self.schema))
        return sampled.layout if sampled else None

    def can_resume(self, file: File) -> bool:
        """Tell whether a file can be read from where an earlier reading ended."""
        layout = self.layout_of(file)
        return bool(
            layout
            and not layout.whole
            and layout.dialect.format != "documents"
            and issubclass(format_of(layout), TextFormat)
        )

    def file_groups(self) -> Iterator["Task"]:
        """Yield whole files, a task's worth at a time; and last the listing that the receipts must match."""
        sizes, stamps, contexts, places = (array("Q") for _ in range(4))
        resumed: dict[int, Progress] = {}
        rests: list[Block] = []
        target = self.schema.named("target")

        def whole_files() -> Iterator[File]:
            for file in self.files():
                held = self.held.get(stamp := stamp_of(file))
                if held and held.offset >= file.size:
                    continue
                file = file._replace(number=len(sizes))
                sizes.append(file.size)
                stamps.append(stamp)
                contexts.append(context_of(file, target))
                places.append(place_of(file))
                if held:
                    resumed[file.number] = held
                    rests.append(Block((file,), held.offset, file.size, exact=True))
                else:
                    yield file

        try:
            yield from (
                Task(self, group) for group in grouped(bundle(whole_files(), self.block_bytes), self.task_bytes)
            )
            yield from (Task(self, group) for group in grouped(rests, self.task_bytes))
            listing = Listing(sizes, stamps, contexts, places, resumed, any(map(storage.is_remote, self.patterns)))
        except InputError as error:
            hint = " So says a worker. Are the inputs where every worker can reach them?" * self.is_spread
            listing = Listing(error=f"{error}{hint}")
        yield Task(self, listings=[listing])

    def blocks_of(self, whole: Block) -> list[Block]:
        """Cut a large file into blocks."""
        if len(whole.files) > 1 or whole.start or whole.size <= self.block_bytes or whole.files[0].archive:
            return [whole]
        with contextlib.suppress(InputError):  # reading the file will fail alike, and say why in a receipt
            if self.exact and (layout := self.layout_of(whole.files[0])):
                return cut_at_rows(whole, self.block_bytes, layout)
        return cut(whole, self.block_bytes)

    def recut(self, task: "Task") -> "Task":
        """Cut anew the files of a task that has all their blocks."""
        starts = [block for block in task.blocks if block.start == 0 or block.exact]
        wholes = [b._replace(end=b.files[0].size) if len(b.files) == 1 else b for b in starts]
        return Task(self, [block for whole in wholes for block in self.blocks_of(whole)])


@dataclass(frozen=True, eq=False)
class Task:
    """The element that Beam hands to a worker: blocks to read, or else the listing of all the files."""

    source: FileSource
    blocks: Sequence[Block] = ()
    listings: Sequence[Listing] = ()

    def cut(self) -> Iterator["Task"]:
        """Cut a group of whole files into tasks of the source's size."""
        blocks = (block for whole in self.blocks for block in self.source.blocks_of(whole))
        yield from (Task(self.source, group) for group in grouped(blocks, self.source.task_bytes))
        if self.listings:
            yield self
