"""Makes a schema from the columns that a program declares, without detection."""

from collections.abc import Mapping

from beam_nb.errors import InputError, quoted
from beam_nb.families import COUNTING_FAMILIES, FAMILIES
from beam_nb.options import Declaration, Options
from beam_nb.read.detect.dates import parse_part_name, with_days_between, with_parts
from beam_nb.read.detect.embeddings import with_embeddings
from beam_nb.read.detect.family_choice import text_column
from beam_nb.read.detect.profile import Profile
from beam_nb.read.detect.target import label_separator
from beam_nb.schema import DATE_PARTS, Column, Schema, name_key


def declared_schema(columns: Mapping[str, Declaration], options: Options, target: Profile | None = None) -> Schema:
    """Return the schema whose only features are these columns. `target` profiles the labels, if there is a preview."""
    role_columns = {name_key(name): Column(name, role) for role, name in options.roles.items()}
    declared_keys = set(map(name_key, columns))
    for flag, name in options.splitting.items():
        if flag == "--group" or name_key(name) not in declared_keys:
            role_columns.setdefault(name_key(name), Column(name, "ignored", note=flag))
    features = {name: declaration for name, declaration in columns.items() if name_key(name) not in role_columns}
    n_counting_columns = sum(declaration in COUNTING_FAMILIES for declaration in features.values())
    date_names = [name for name, declaration in features.items() if declaration == "date"]
    # A declaration that leaves out a part of a date, such as created.hour, names no column of the input.
    inputs = {
        name: declaration
        for name, declaration in features.items()
        if not (declaration == "ignore" and parse_part_name(name, date_names))
    }
    all_columns = list(role_columns.values())
    for name, declaration in inputs.items():
        column = _declared_column(name, declaration, options, n_counting_columns)
        if name in date_names:
            all_columns += with_parts(column, list(DATE_PARTS), [*role_columns, *inputs], options)
        else:
            all_columns.append(column)
    schema = Schema(
        tuple(all_columns),
        case=options.case,
        relabel=options.relabel,
        label_separator=label_separator(target, options),
        group=options.group or "",
    )
    if not schema.features:
        raise InputError("There is no column to learn from.")
    if options.missing is not None:
        schema = schema.with_missing(options.missing)
    return with_days_between(with_embeddings(options.apply_model_type(schema), {}), options)


def _declared_column(name: str, declaration: Declaration, options: Options, n_counting_columns: int) -> Column:
    """Make one column. `n_counting_columns` is how many are declared with a family of counts, such as multinomial."""
    declared, width = (declaration, 0) if isinstance(declaration, str) else declaration
    if declared == "ignore":
        return Column(name, "ignored", note="as asked")
    if declared == "date":
        return Column(name, "date", date_order=options.date_order or "")
    if declared == "text":
        return text_column(name, options.family, options.words)
    if declared == "vector":
        family = options.family if options.family in ("bernoulli", "complement") else "multinomial"
        return Column(name, "sparse", family, pairs=True)
    if declared in COUNTING_FAMILIES and n_counting_columns == 1 and not width:
        # A lone multinomial column can only be a vector: one count by itself would say nothing.
        return Column(name, "sparse", declared, pairs=True)
    if declared not in ("auto", *FAMILIES):
        raise InputError(
            f"columns: {quoted(str(declared))} is not one of auto, {', '.join(FAMILIES)}, text, date, vector or ignore."
        )
    family = options.family if declared == "auto" else declared
    return Column(name, "category" if family == "categorical" else "number", family, width)
