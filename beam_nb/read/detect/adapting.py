"""From a model's schema and the flags to the schema of a new input."""

from dataclasses import replace

from beam_nb.errors import InputError, quoted
from beam_nb.options import Options
from beam_nb.schema import Column, Schema


def check_unused(schema: Schema, name: str, flag: str) -> None:
    """Refuse to split the rows by a column that the model uses."""
    unused = ("id", "ignored", "fold", *(["date"] if flag == "--time" else []))
    if any(schema.key(c.name) == schema.key(name) and c.kind not in unused for c in schema.columns):
        raise InputError(f"The model uses the column {quoted(name)}, so {flag} cannot name it.")


def adapted(schema: Schema, options: Options) -> Schema:
    if schema.fitted and options.asks_for_plain:
        raise InputError("The model is fitted, and --plain and --alpha are for plain ones. Train it anew with --plain.")
    if options.boost and not schema.fitted:
        raise InputError("The model is plain, and --boost is for fitted ones. Train it anew with --boost.")
    schema = replace(schema, boosted=schema.boosted or options.boost)
    if options.target_separator:
        if not schema.several_labels:
            raise InputError("The model takes one label a row. Train it anew with --target-separator.")
        schema = replace(schema, label_separator=options.target_separator)
    if options.missing is not None:
        schema = schema.with_missing(options.missing)
    if options.dialect.decimal:
        schema = replace(schema, thousands=True)
    if options.date_order:
        schema = schema.with_date_order(options.date_order)
    for flag, wanted in options.splitting.items():
        check_unused(schema, wanted, flag)
    columns = list(schema.columns)
    for role, name in (("target", options.target), ("weight", options.weight), ("fold", options.fold)):
        own = next((c for c in columns if name and not c.part and schema.key(c.name) == schema.key(name)), None)
        if own and role != "target" and own.kind != role:
            if own.kind not in ("id", "ignored"):
                raise InputError(f"The model uses the column {quoted(own.name)}, so it cannot give the {role} too.")
            columns = [replace(c, kind="ignored") if c.kind == role else c for c in columns]
            columns[columns.index(own)] = Column(own.name, role)
        elif name and not own and not (name == "last" or name.isdecimal()):
            place = next((i for i, column in enumerate(columns) if column.kind == role), len(columns))
            columns[place : place + 1] = [Column(name, role)]
    relabel = tuple({**dict(schema.relabel), **dict(options.relabel)}.items())
    return replace(
        schema,
        columns=tuple(columns),
        relabel=relabel,
        case=options.case or schema.case,
        group=options.group or schema.group,
    )
