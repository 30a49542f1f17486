"""Makes a schema from the columns that a program declares."""

from collections.abc import Mapping

from beam_nb.errors import InputError, quoted
from beam_nb.families import COUNTING_FAMILIES, FAMILIES
from beam_nb.options import Declaration, Options
from beam_nb.read.detect.dates import part_named, with_days_between, with_parts
from beam_nb.read.detect.kinds import text_column
from beam_nb.read.detect.profile import Profile
from beam_nb.read.detect.target import label_separator
from beam_nb.schema import DATE_PARTS, Column, Schema, name_key


def _column(name: str, declared: Declaration, options: Options, alone: bool) -> Column:
    family = options.family
    declared, width = (declared, 0) if isinstance(declared, str) else declared
    if declared == "ignore":
        return Column(name, "ignored", note="as asked")
    if declared == "date":
        return Column(name, "date", date_order=options.date_order or "")
    if declared == "text":
        return text_column(name, family, options.words)
    if declared == "vector" or (declared in COUNTING_FAMILIES and alone and not width):
        # A lone multinomial column can only be a vector: one number by itself would say nothing.
        family = (
            declared if declared != "vector" else family if family in ("bernoulli", "complement") else "multinomial"
        )
        return Column(name, "sparse", family, pairs=True)
    if declared not in ("auto", *FAMILIES):
        raise InputError(
            f"columns: {quoted(str(declared))} is not one of auto, {', '.join(FAMILIES)}, text, date, vector or ignore."
        )
    family = family if declared == "auto" else declared
    return Column(name, "category" if family == "categorical" else "number", family, width)


def declared_schema(columns: Mapping[str, Declaration], options: Options, target: Profile | None = None) -> Schema:
    """Return the schema whose only features are these columns. `target` holds the sampled labels, if there are any."""
    roles = {
        name_key(name): Column(name, role)
        for role, name in (("target", options.target), ("weight", options.weight), ("fold", options.fold))
        if name
    }
    for flag, name in options.splitting.items():
        roles.setdefault(name_key(name), Column(name, "ignored", note=flag))
    features = {name: declared for name, declared in columns.items() if name_key(name) not in roles}
    counting = sum(declared in COUNTING_FAMILIES for declared in features.values())
    dates = [name for name, declared in features.items() if declared == "date"]
    inputs = {name: own for name, own in features.items() if not (own == "ignore" and part_named(name, dates))}
    every = list(roles.values())
    for name, declared in inputs.items():
        column = _column(name, declared, options, counting == 1)
        every += with_parts(column, list(DATE_PARTS), [*roles, *inputs], options) if name in dates else [column]
    schema = Schema(
        tuple(every),
        case=options.case,
        relabel=options.relabel,
        label_separator=label_separator(target, options),
        group=options.group or "",
    )
    if not schema.features:
        raise InputError("There is no column to learn from.")
    return with_days_between(
        options.applied(schema if options.missing is None else schema.with_missing(options.missing)), options
    )
