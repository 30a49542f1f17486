"""What is known of the input before a file is looked at."""

from dataclasses import dataclass

from beam_nb.options import Options
from beam_nb.read.files.lakes import DeltaTable
from beam_nb.schema import Schema


@dataclass(frozen=True)
class Expected:
    options: Options
    schema: Schema | None = None  # the model's, or what an earlier file showed
    labelled: bool = True  # otherwise the file may lack the target
    decimal: str | None = None  # for a file whose numbers read either way
    learning: bool = False  # the rows are to be trained on
    detected: bool = False  # the schema comes from this input's own sample, and not from a model
    splits: bool = False  # some of the rows are to be tested on
    labels: frozenset[str] = frozenset()  # some of the model's
    tables: tuple[DeltaTable, ...] = ()  # the Delta tables among the input, each at the version that the job reads

    def table_of(self, path: str) -> DeltaTable | None:
        return next((table for table in self.tables if table.holds(path)), None)

    def name_of(self, kind: str, otherwise: str) -> str:
        """Return the model's name for its column of this kind, for formats that do not name their columns."""
        columns = self.schema.columns if self.schema else ()
        names = (column.name for column in columns if column.kind == kind or (column.pairs and kind == "sparse"))
        return next(names, otherwise)
