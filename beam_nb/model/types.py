"""The types that a model's methods take. pandas, Polars and SciPy are optional, so a protocol stands for them."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Protocol, TypeAlias


class Table(Protocol):
    """A DataFrame, an Arrow table, an array or a sparse matrix."""

    @property
    def shape(self) -> tuple[int, ...]: ...


class NamedRow(Protocol):
    """A Beam row."""

    def as_dict(self) -> dict[str, Any]: ...


class Dataclass(Protocol):
    @property
    def __dataclass_fields__(self) -> dict[str, Any]: ...


FilePath: TypeAlias = str | os.PathLike[str]
Row: TypeAlias = Iterable[Any] | NamedRow | Dataclass | Table  # such as a dict, a named tuple, a list or a text
Rows: TypeAlias = Table | Iterable[Row]
RowsOrPaths: TypeAlias = Rows | FilePath | Iterable[FilePath]
Prediction: TypeAlias = str | list[str] | None
Probabilities: TypeAlias = float | Mapping[Any, float]  # one, or one for each of some labels
ExportTarget: TypeAlias = Literal["sklearn", "spark", "sql", "onnx", "nb"]
