"""The steps of a query that read a date column, typed or as text, and give its weekday, hour and month."""

from datetime import datetime
from typing import NamedTuple

from sqlglot import exp

from beam_nb.errors import quoted
from beam_nb.export.dates import date_advice, date_gaps
from beam_nb.export.sql.date_patterns import FIELDS_PATTERN, MONTH_NAMES, ZONE_NAME_STEPS, date_steps
from beam_nb.export.sql.nodes import (
    Node,
    sql_call,
    sql_case,
    sql_divide,
    sql_integer,
    sql_number,
    sql_replace_patterns,
    sql_switch,
    sql_text,
)
from beam_nb.export.sql.query import Query
from beam_nb.schema import DATE_PARTS, DAYS, Column

_HOURS_TO_1970 = 719_162 * 24  # from the start of the year 1
_OTHER_SPACES = "\t\r\n\xa0\u202f"
_TRAILING_ZEROS = "0:.,"  # characters that say nothing at the end of a time


class _SqlMoment(NamedTuple):
    """A row's date and time, as expressions that are NULL for a gap."""

    date: Node
    hour: Node  # 0 for a date alone
    rest: Node  # the minutes and seconds as written, such as :04:05
    has_no_time: Node


def _raise_error(query: Query, message: str, cell: Node) -> Node:
    """Stop the query. PostgreSQL has no function for that, but its error for a failed cast quotes the text."""
    text = exp.DPipe(this=sql_text(message), expression=exp.cast(cell.copy(), "text"))
    return exp.cast(exp.cast(text, "int"), "text") if query.dialect == "postgres" else sql_call("ERROR", text)


def _refuse_zoned_type(query: Query, column: Column, text: Node) -> Node:
    """Return the text, but stop the query if the column's type is one that forgets the local time."""
    is_bigquery = query.dialect == "bigquery"
    cell = query.column(column.name)
    is_zoned = query.type_of(cell).eq(sql_text("timestamp" if is_bigquery else "timestamp with time zone"))
    conversion = "DATETIME(column, zone)" if is_bigquery else "AT TIME ZONE"
    zone = column.zone or "the zone of the training rows"
    message = (
        f"The type of column {quoted(column.name)} does not keep the local time, which the model goes by. Load it as "
        f"text, or score a view that converts it with {conversion} to {zone}. The cell is: "
    )
    return sql_case([(exp.and_(is_zoned, exp.not_(cell.is_(exp.null()))), _raise_error(query, message, cell))], text)


def _normalised_text(query: Query, column: Column) -> Node:
    """Return the cell as trimmed, lower-case text with plain spaces."""
    cell = query.column(column.name)
    text = exp.cast(cell.copy(), "text")
    if query.dialect == "postgres":  # which prints a date by the session's DateStyle, except in JSON
        as_json = sql_call("BTRIM", exp.cast(sql_call("TO_JSON", cell.copy()), "text"), sql_text('"'))
        text = sql_case([(query.is_text(cell), text)], as_json)
    text = _refuse_zoned_type(query, column, text)
    text = sql_call("TRANSLATE", text, sql_text(_OTHER_SPACES), sql_text(" " * len(_OTHER_SPACES)))
    return exp.Lower(this=sql_replace_patterns(sql_call("TRIM", text), ZONE_NAME_STEPS))


def _read_fields(query: Query, column: Column, alias: str) -> list[Node]:
    """Add the steps that rewrite a cell, and return the texts of its year, month, day, hour and rest."""
    schema = query.model.schema
    gap_words, gap_moments = date_gaps(schema, column)
    steps = date_steps(column, needs_day=bool(gap_moments) or schema.uses_day_of(column))

    text = query.define_one(f"{alias}t", _normalised_text(query, column))
    is_gap = text.isin(*map(sql_text, sorted(set(map(str.lower, gap_words)))))
    rewritten = query.define_one(f"{alias}r", sql_case([(is_gap, exp.null())], sql_replace_patterns(text, steps)))

    is_unreadable = exp.not_(exp.RegexpLike(this=rewritten.copy(), expression=sql_text(f"^{FIELDS_PATTERN}$")))
    error = _raise_error(query, date_advice(column), query.column(column.name))
    # The leading = is dropped, and a date alone gets an empty hour and rest.
    padded = exp.DPipe(this=sql_call("SUBSTR", rewritten.copy(), sql_integer(2)), expression=sql_text("||"))
    fields = query.define_one(f"{alias}f", sql_case([(is_unreadable, error)], padded))

    positions = [sql_integer(position) for position in range(1, 6)]
    if query.dialect == "bigquery":
        split = sql_call("SPLIT", fields, sql_text("|"))
        return [exp.Bracket(this=split.copy(), expressions=[position], offset=1) for position in positions]
    return [sql_call("SPLIT_PART", fields.copy(), sql_text("|"), position) for position in positions]


def _to_integer(text: Node) -> Node:
    return exp.cast(sql_call("NULLIF", text.copy(), sql_text("")), "int")


def _hour_of_day(field: Node) -> Node:
    """Read a field such as 15, 3p or 3a. An empty one is midnight."""
    hour = _to_integer(sql_call("RTRIM", field.copy(), sql_text("ap")))
    hour_of_half_day = sql_call("MOD", hour.copy(), sql_integer(12))
    branches = [
        (field.eq(sql_text("")), sql_integer(0)),
        (field.like(sql_text("%a")), hour_of_half_day),
        (field.like(sql_text("%p")), hour_of_half_day + 12),
    ]
    return sql_case(branches, hour)


def _read_written_date(query: Query, column: Column, alias: str) -> _SqlMoment:
    year, month, day, hour, rest = _read_fields(query, column, alias)
    month_numbers = [(sql_text(name), sql_integer(number)) for number, name in enumerate(MONTH_NAMES, 1)]
    month = sql_switch(month, month_numbers, _to_integer(month))
    date = sql_call("DATE" if query.dialect == "bigquery" else "MAKE_DATE", _to_integer(year), month, _to_integer(day))
    return _SqlMoment(date, _hour_of_day(hour), rest, has_no_time=hour.eq(sql_text("")))


def _read_count_since_1970(query: Query, column: Column, alias: str) -> _SqlMoment:
    count = exp.cast(sql_call("NULLIF", exp.cast(query.column(column.name), "text"), sql_text("")), "double")
    hours = query.define_one(f"{alias}h", sql_call("FLOOR", count / sql_number(3600 * column.epoch_units)))
    days = exp.cast(sql_call("FLOOR", hours / sql_number(24)), "int")
    if query.dialect == "bigquery":
        date = sql_call("DATE_FROM_UNIX_DATE", days)
    else:
        date = exp.cast(sql_text("1970-01-01"), "date") + days
    return _SqlMoment(date, exp.cast(hours, "int") - days * 24, rest=sql_text(""), has_no_time=exp.false())


def _is_moment(moment: _SqlMoment, other: datetime) -> Node:
    rest = sql_call("RTRIM", moment.rest.copy(), sql_text(_TRAILING_ZEROS))
    rest = sql_call("REPLACE", rest, sql_text(","), sql_text("."))
    return exp.and_(
        moment.date.eq(exp.cast(sql_text(str(other.date())), "date")),
        moment.hour.eq(other.hour),
        rest.eq(sql_text(other.strftime(":%M:%S.%f").rstrip(_TRAILING_ZEROS))),
    )


def _days_since_year_1(query: Query, date: Node) -> Node:
    """Return the days since 0001-01-01, which was a Monday."""
    first_day = exp.cast(sql_text("0001-01-01"), "date")
    if query.dialect == "bigquery":
        return sql_call("DATE_DIFF", date.copy(), first_day, exp.var("DAY"))
    return date - first_day


def read_date_column(query: Query, column: Column, alias: str) -> None:
    """Add the steps that read a date column, and record its values in the query's `date_parts` and `date_hours`."""
    schema = query.model.schema
    moment = (_read_count_since_1970 if column.epoch_units else _read_written_date)(query, column, alias)
    date, hour = query.define(alias, [moment.date, moment.hour])
    moment = moment._replace(date=date, hour=hour)
    _, gap_moments = date_gaps(schema, column)

    def unless_gap(value: Node) -> Node:
        return sql_case([(_is_moment(moment, gap), exp.null()) for gap in gap_moments], value)

    days = _days_since_year_1(query, date)
    hours = exp.cast(days.copy(), "double") * 24 + hour
    query.date_hours[column.name] = query.define_one(f"{alias}c", unless_gap(hours))

    positions = {  # of the row's value among each part's values in DATE_PARTS
        "weekday": sql_call("MOD", days, sql_integer(7)),
        "hour": sql_case([(moment.has_no_time, exp.null())] if column.timed else [], hour),
        "month": exp.Extract(this=exp.var("MONTH"), expression=date.copy()) - 1,
    }
    values = {}
    for derived in schema.columns:
        if derived.source == column.name and derived.part != DAYS:
            names = [(sql_integer(position), sql_text(name)) for position, name in enumerate(DATE_PARTS[derived.part])]
            values[derived.name] = unless_gap(sql_switch(positions[derived.part], names, exp.null()))
    query.date_parts.update(zip(values, query.define(f"{alias}p", values.values()), strict=True))


def _whole_days(hours: Node) -> Node:
    return sql_call("FLOOR", sql_divide(hours.copy(), sql_number(24)))


def days_between(query: Query, column: Column) -> Node:
    """Return the value of a column of days between two dates, both of which must have been read."""
    end = query.date_hours[column.source]
    start = query.date_hours[column.since] if column.since else sql_number(_HOURS_TO_1970)
    if query.model.schema.counts_hours(column):
        return sql_divide(exp.paren(end - start), sql_number(24))
    return _whole_days(end) - _whole_days(start)
