"""What the scikit-learn and SQL exports share about a date column: its gaps, and the error for an unreadable cell."""

from datetime import datetime

from beam_nb.errors import quoted
from beam_nb.read.frames._dates import BAD, DAY
from beam_nb.read.frames.dates import MISSING_DATES, DateStyle
from beam_nb.read.frames.zones import clock_name
from beam_nb.schema import Column, Schema

_ORDER_ADVICE = {
    "dmy": "has the day first",
    "mdy": "has the month first",
    "ymd": "must be written as 25/02/01",
    "": "needs a model trained with --date-order",
}


def date_gaps(schema: Schema, column: Column) -> tuple[list[str], list[datetime]]:
    """Return what stands for a gap: words such as NA, and moments such as 1900-01-01 however they are written."""
    texts = ["", *schema.missing_numbers]
    dates = DateStyle(column.date_order).read_texts(texts)
    words = [text for text, flags in zip(texts, dates.forms.tolist(), strict=True) if not flags or flags & BAD]
    moments = dates.moments[dates.having(DAY) & ~dates.having(BAD)]
    return [*words, *MISSING_DATES], moments.view("M8[us]").tolist()


def date_advice(column: Column) -> str:
    """Return the start of the error for an unreadable cell. The export appends the cell."""
    zone_advice = f" Times must be those of {clock_name(column)}." if clock_name(column) else ""
    return (
        f"Column {quoted(column.name)} has a cell that this export cannot read as a date. Give it a date or timestamp "
        f"type, or write it as 2025-12-31 15:04:05. A date like 01/02/2025 {_ORDER_ADVICE[column.date_order]}."
        f"{zone_advice} The cell is: "
    )
