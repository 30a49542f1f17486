"""Reads Avro files whose schemas differ as one table, by the aliases and defaults that the schemas declare.

Columns are matched by name alone. fastavro's own resolution would refuse a field that has no default or whose type has
changed, and needs one schema that covers all the others.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from beam_nb.errors import printable, quoted, warn
from beam_nb.read.files.layout import DeclaredField, Layout
from beam_nb.schema import NameKeys, name_key


def _match(fields: Sequence[DeclaredField], merged: Sequence[DeclaredField]) -> dict[str, int]:
    """Return the position in `merged` of each of a file's fields that is there: by its name, or else by an alias."""
    key = NameKeys((field.name for field in fields), (field.name for field in merged))
    unmatched = {key(field.name): position for position, field in enumerate(merged)}
    positions = {field.name: unmatched.pop(key(field.name)) for field in fields if key(field.name) in unmatched}
    for field in fields:
        if field.name in positions:
            continue
        spellings = {field.name, *field.aliases}
        for other_key, position in unmatched.items():
            if not spellings.isdisjoint((merged[position].name, *merged[position].aliases)):
                positions[field.name] = unmatched.pop(other_key)
                break
    return positions


def merge_fields(versions: Sequence[Sequence[DeclaredField]], known_keys: Collection[str]) -> tuple[DeclaredField, ...]:
    """Return each column of any version of a schema once.

    A renamed column keeps its first name, unless the model or a flag (`known_keys`) calls it by another.
    """
    merged: list[DeclaredField] = []
    for fields in versions:
        positions = _match(fields, merged)
        for field in fields:
            if field.name not in positions:
                merged.append(field)
                continue
            first = merged[positions[field.name]]
            spellings = dict.fromkeys((*first.aliases, field.name, *field.aliases))
            merged[positions[field.name]] = first._replace(
                aliases=tuple(name for name in spellings if name != first.name),
                defaults=first.defaults if field.defaults[-1][1] is None else field.defaults,
            )
    free_keys = set(known_keys) - {name_key(field.name) for field in merged}
    for position, field in enumerate(merged):
        known_alias = next((alias for alias in field.aliases if name_key(alias) in free_keys), None)
        if known_alias and name_key(field.name) not in known_keys:
            free_keys.remove(name_key(known_alias))
            merged[position] = field._replace(name=known_alias, aliases=(field.name, *field.aliases))
    return tuple(merged)


def _default_cell(field: DeclaredField, present_names: Collection[str]) -> bytes | None:
    """Return the cell of a column that a file lacks: the default of the outermost field around it that is absent."""
    for record_name, cell in field.defaults[:-1]:
        if not any(name.startswith(f"{record_name}.") for name in present_names):
            return cell
    return field.defaults[-1][1]


def with_merged_fields(layout: Layout, merged: Sequence[DeclaredField], path: str) -> Layout:
    """Return the layout that gives a file the names of `merged`, and defaults for the columns that it lacks."""
    positions = _match(layout.fields, merged)
    renamed = {own: merged[position].name for own, position in positions.items() if own != merged[position].name}
    names = tuple(renamed.get(name, name) for name in layout.names)
    matched = set(positions.values())
    absent = [field for position, field in enumerate(merged) if position not in matched]
    defaults = []
    for field in absent:
        cell = _default_cell(field, names)
        if cell is None:
            folder = printable(path.rpartition("/")[0] or ".")  # so that many files give one warning
            warn(
                f"{folder}: some Avro files lack {quoted(field.name)}, which has no usable default, so it is a gap in "
                "their rows. If the field was renamed, give it an alias in the schema.",
                field.name,
            )
        defaults.append((field.name, cell or field.gap))
    return replace(
        layout,
        names=(*names, *(field.name for field in absent)),
        kinds=(*layout.kinds, *(field.kind for field in absent)),
        renamed=tuple(renamed.items()),
        defaults=tuple(defaults),
    )
