"""Adapts a stored model's schema to the options that are given for a new input."""

from dataclasses import replace

from beam_nb.errors import InputError, quoted
from beam_nb.options import Options
from beam_nb.schema import FEATURE_KINDS, Column, Schema


def adapt_schema(schema: Schema, options: Options) -> Schema:
    """Return the schema by which to read a new input for this model. Refuse options that contradict the model."""
    _refuse_other_model_type(schema, options)
    if options.target_separator:
        schema = replace(schema, label_separator=options.target_separator)
    if options.missing is not None:
        schema = schema.with_missing(options.missing)
    if options.dialect.decimal:
        schema = replace(schema, thousands=True)
    if options.date_order:
        schema = schema.with_date_order(options.date_order)
    for flag, name in options.splitting.items():
        refuse_split_by_used_column(schema, name, flag)
    if options.no_group or (options.group and schema.key(options.group) != schema.key(schema.group)):
        schema = replace(schema, group="", placeholders=(), watched_ids=(), independent_rows=options.no_group)
    columns = list(schema.columns)
    for role, name in options.roles.items():
        columns = _with_role(columns, role, name, schema)
    return replace(
        schema,
        columns=tuple(columns),
        boosted=schema.boosted or options.boost,
        words_as_gaps=schema.words_as_gaps or options.words_as_gaps,
        relabel=tuple((dict(schema.relabel) | dict(options.relabel)).items()),
        case=options.case or schema.case,
        group=options.group or schema.group,
    )


def refuse_split_by_used_column(schema: Schema, name: str, flag: str) -> None:
    """Refuse a --group or --time that names a column which the model uses. A feature may give the time too."""
    allowed_kinds = ["id", "ignored", "fold"]
    if flag == "--time":
        allowed_kinds += ["date", *FEATURE_KINDS]
    for column in schema.columns:
        if schema.key(column.name) == schema.key(name) and column.kind not in allowed_kinds:
            raise InputError(f"The model uses the column {quoted(name)}, so {flag} cannot name it.")


def _refuse_other_model_type(schema: Schema, options: Options) -> None:
    if schema.fitted and options.asks_for_plain:
        raise InputError("The model is fitted, and --plain and --alpha are for plain ones. Train it anew with --plain.")
    if options.boost and not schema.fitted:
        raise InputError("The model is plain, and --boost is for fitted ones. Train it anew with --boost.")
    if options.target_separator and not schema.several_labels:
        raise InputError("The model takes one label a row. Train it anew with --target-separator.")


def _with_role(columns: list[Column], role: str, name: str, schema: Schema) -> list[Column]:
    """Return the columns with the named one as the target, weight or fold column."""
    key = schema.key(name)
    existing = next((column for column in columns if not column.part and schema.key(column.name) == key), None)
    if existing is None:
        if name == "last" or name.isdecimal():  # a position, which only a file's layout can resolve
            return columns
        # The new name replaces the column that had the role, or else comes last.
        index = next((index for index, column in enumerate(columns) if column.kind == role), len(columns))
        return [*columns[:index], Column(name, role), *columns[index + 1 :]]
    if role == "target" or existing.kind == role:
        return columns
    if existing.kind not in ("id", "ignored"):
        raise InputError(f"The model uses the column {quoted(existing.name)}, so it cannot give the {role} too.")
    columns = [replace(column, kind="ignored") if column.kind == role else column for column in columns]
    columns[columns.index(existing)] = Column(existing.name, role)
    return columns
