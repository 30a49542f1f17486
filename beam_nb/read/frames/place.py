"""Where a row stands in the input."""

from collections.abc import Callable
from typing import NamedTuple


class RowPlace(NamedTuple):
    """A row's file and line, for a report."""

    block: tuple[int, int]  # identifies the block that held the row
    file: str  # without its folder, since reports get passed on
    line: int  # counted from 0 at the start of the block, until the evaluation converts it to a line of the file
    cells: str  # the row's values in the columns that the model uses, if they were asked for


Locate = Callable[[int], RowPlace]  # gives the place of a row of the latest batch
