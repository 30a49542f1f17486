"""What is known about the input before a file is opened."""

import re
from dataclasses import dataclass

from beam_nb.options import Options
from beam_nb.read.files.lakes import DeltaTable
from beam_nb.read.files.layout import DeclaredField
from beam_nb.read.misspelt_keys import ModelKeys
from beam_nb.schema import Schema, name_key

# A flag may also give a column by its position, or as @folder and the like.
_NOT_A_NAME = re.compile(r"c?\d+|last|@.*")


MAX_EXPECTED_LABELS = 1000  # of a model's labels, which help to recognise the layout of a file


@dataclass(frozen=True)
class Expected:
    """What the flags, the model and the earlier files say about the next file. Detection starts from this."""

    options: Options
    schema: Schema | None = None  # the model's schema, or the one that an earlier file showed
    labelled: bool = True  # If False, the file may lack the target.
    decimal: str | None = None  # the decimal mark of a file whose numbers read either way
    learning: bool = False  # The rows are for training.
    detected: bool = False  # The schema comes from this input's own preview, and not from a model.
    splits: bool = False  # Some of the rows are for testing.
    labels: frozenset[str] = frozenset()  # some of the model's labels
    tables: tuple[DeltaTable, ...] = ()  # the Delta tables among the input, each at the version that the job reads
    fields: tuple[DeclaredField, ...] = ()  # the columns of all the previewed Avro files, if their schemas differ
    model_keys: ModelKeys | None = None  # for rows to predict: what their JSON keys are checked against

    def table_of(self, path: str) -> DeltaTable | None:
        """Return the Delta table that a file lies in, if any."""
        return next((table for table in self.tables if table.holds(path)), None)

    def name_of(self, kind: str, default: str) -> str:
        """Return the model's name for its column of this kind, for formats that do not name their columns."""
        columns = self.schema.columns if self.schema else ()
        names = (column.name for column in columns if column.kind == kind or (column.pairs and kind == "sparse"))
        return next(names, default)

    def known_names(self) -> set[str]:
        """Return the keys of the column names that the model or the flags mention, which a header would hold."""
        model_names = [column.name for column in self.schema.inputs] if self.schema else []
        flag_names = [name for name in self.options.names if not _NOT_A_NAME.fullmatch(name)]
        return {name_key(name) for name in model_names + flag_names}
