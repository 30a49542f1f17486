"""Where a row stands in the input."""

from collections.abc import Callable
from typing import NamedTuple


class RowPlace(NamedTuple):
    """A row's file and line, for a report."""

    block: tuple[int, int]
    file: str  # its name alone, since a report gets passed on
    line: int  # from 0 at the start of its block, until the evaluation is located
    cells: str  # of the columns that the model uses, if they were asked for


Locate = Callable[[int], RowPlace]  # finds a row of the latest batch
