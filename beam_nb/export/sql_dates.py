"""The part of a query that reads a date column, typed or as text, and names its weekday, hour and month."""

from collections.abc import Sequence

from sqlglot import exp

from beam_nb.errors import quoted
from beam_nb.export.sql_query import Node, Query, sql_call, sql_case, sql_number, sql_replaced, sql_text
from beam_nb.export.written_dates import FIELDS, MONTHS, SPACES, ZEROS, ZONE_NAMES, DateReading, date_reading, rest_of
from beam_nb.schema import DATE_PARTS, DAYS, Column, Schema

_whole = exp.Literal.number
_HOURS_TO_1970 = 719_162 * 24  # from the year 1


def _failure(query: Query, message: str, cell: Node) -> Node:
    """Stop the query. PostgreSQL has no function for that, but quotes a text that it cannot make a number of."""
    text = exp.DPipe(this=sql_text(message), expression=exp.cast(cell.copy(), "text"))
    return exp.cast(exp.cast(text, "int"), "text") if query.dialect == "postgres" else sql_call("ERROR", text)


def _switch(value: Node, results: Sequence[tuple[Node, Node]], otherwise: Node) -> Node:
    return exp.Case(this=value.copy(), ifs=[exp.If(this=key, true=own) for key, own in results], default=otherwise)


def _tidy_text(query: Query, column: Column) -> Node:
    cell = query.column(column.name)
    text = exp.cast(cell.copy(), "text")
    if query.dialect == "postgres":  # which prints a date by the session's DateStyle, except in JSON
        in_json = sql_call("BTRIM", exp.cast(sql_call("TO_JSON", cell.copy()), "text"), sql_text('"'))
        text = sql_case([(query.is_text(cell), text)], in_json)
    zoned = query.type_of(cell).eq(sql_text("timestamp" if query.dialect == "bigquery" else "timestamp with time zone"))
    convert = "DATETIME(column, zone)" if query.dialect == "bigquery" else "AT TIME ZONE"
    zone = column.zone or "the zone of the training rows"
    message = (
        f"The type of column {quoted(column.name)} does not keep the local time, which the model goes by. Load it as "
        f"text, or score a view that converts it with {convert} to {zone}. The cell is: "
    )
    text = sql_case([(exp.and_(zoned, exp.not_(cell.is_(exp.null()))), _failure(query, message, cell))], text)
    spaced = sql_call("TRANSLATE", text, sql_text(SPACES), sql_text(" " * len(SPACES)))
    return exp.Lower(this=sql_replaced(sql_call("TRIM", spaced), ZONE_NAMES))


def _fields(query: Query, column: Column, reading: DateReading, alias: str) -> list[Node]:
    """Return the texts of the five FIELDS, which are all NULL for a gap."""
    [text] = query.let(f"{alias}t", [_tidy_text(query, column)])
    is_gap = text.isin(*map(sql_text, reading.gaps))
    [read] = query.let(f"{alias}r", [sql_case([(is_gap, exp.null())], sql_replaced(text, reading.steps))])
    is_bad = exp.not_(exp.RegexpLike(this=read.copy(), expression=sql_text(f"^{FIELDS}$")))
    padded = exp.DPipe(this=sql_call("SUBSTR", read.copy(), _whole(2)), expression=sql_text("||"))
    failure = _failure(query, reading.advice, query.column(column.name))
    [fields] = query.let(f"{alias}f", [sql_case([(is_bad, failure)], padded)])
    if query.dialect == "bigquery":
        split = sql_call("SPLIT", fields, sql_text("|"))
        return [exp.Bracket(this=split.copy(), expressions=[_whole(place)], offset=1) for place in range(1, 6)]
    return [sql_call("SPLIT_PART", fields.copy(), sql_text("|"), _whole(place)) for place in range(1, 6)]


def _number(text: Node) -> Node:
    return exp.cast(sql_call("NULLIF", text.copy(), sql_text("")), "int")


def _hour(field: Node) -> Node:
    """A date alone is at midnight."""
    hour = _number(sql_call("RTRIM", field.copy(), sql_text("ap")))
    in_half = sql_call("MOD", hour.copy(), _whole(12))
    halves = [(field.like(sql_text("%a")), in_half), (field.like(sql_text("%p")), in_half + 12)]
    return sql_case([(field.eq(sql_text("")), _whole(0)), *halves], hour)


def _counted(query: Query, column: Column, alias: str) -> tuple[Node, Node]:
    """Return the date and the hour of a count since 1970."""
    count = exp.cast(sql_call("NULLIF", exp.cast(query.column(column.name), "text"), sql_text("")), "double")
    [hours] = query.let(f"{alias}h", [sql_call("FLOOR", count / sql_number(3600 * column.epoch_units))])
    days, first = exp.cast(sql_call("FLOOR", hours / sql_number(24)), "int"), exp.cast(sql_text("1970-01-01"), "date")
    date = sql_call("DATE_FROM_UNIX_DATE", days) if query.dialect == "bigquery" else first + days
    return date, exp.cast(hours, "int") - days * 24


def date_parts(schema: Schema, query: Query, number: int) -> dict[str, Node]:
    """Return, by their names, the category columns that come from the date column of this number."""
    column, alias, is_bigquery = schema.columns[number], f"d{number}", query.dialect == "bigquery"
    reading = date_reading(schema, column)
    if column.epoch_units:
        (date, hour), rest, is_timeless = _counted(query, column, alias), sql_text(""), exp.false()
    else:
        year, month, day, hour, rest = _fields(query, column, reading, alias)
        months = [(sql_text(name), _whole(own)) for own, name in enumerate(MONTHS, 1)]
        month = _switch(month, months, _number(month))
        date = sql_call("DATE" if is_bigquery else "MAKE_DATE", _number(year), month, _number(day))
        hour, is_timeless = _hour(hour), hour.eq(sql_text(""))
    date, hour = query.let(alias, [date, hour])
    monday = exp.cast(sql_text("0001-01-01"), "date")
    days = sql_call("DATE_DIFF", date.copy(), monday, exp.var("DAY")) if is_bigquery else date - monday
    places = {
        "weekday": sql_call("MOD", days, _whole(7)),
        "hour": sql_case([(is_timeless, exp.null())] if column.timed else [], hour),
        "month": exp.Extract(this=exp.var("MONTH"), expression=date.copy()) - 1,
    }
    rest = sql_call("REPLACE", sql_call("RTRIM", rest, sql_text(ZEROS)), sql_text(","), sql_text("."))
    markers = [
        exp.and_(
            date.eq(exp.cast(sql_text(str(own.date())), "date")), hour.eq(own.hour), rest.eq(sql_text(rest_of(own)))
        )
        for own in reading.markers
    ]
    gaps = [(marker.copy(), exp.null()) for marker in markers]
    [query.hours[column.name]] = query.let(f"{alias}c", [sql_case(gaps, exp.cast(days.copy(), "double") * 24 + hour)])
    parts = [own for own in schema.columns if own.source == column.name and own.part != DAYS]
    values = []
    for own in parts:
        names = [(_whole(place), sql_text(name)) for place, name in enumerate(DATE_PARTS[own.part])]
        gaps = [(marker.copy(), exp.null()) for marker in markers]
        values.append(sql_case(gaps, _switch(places[own.part], names, exp.null())))
    return dict(zip((own.name for own in parts), query.let(f"{alias}p", values), strict=True))


def days_between(schema: Schema, query: Query, column: Column) -> Node:
    """Return a number of days, once both its dates have been read."""
    last, first = query.hours[column.source], query.hours[column.since] if column.since else sql_number(_HOURS_TO_1970)
    if schema.counts_hours(column):
        return exp.Div(this=exp.paren(last - first), expression=sql_number(24), typed=True)
    last, first = (
        sql_call("FLOOR", exp.Div(this=hours.copy(), expression=sql_number(24), typed=True)) for hours in (last, first)
    )
    return last - first
