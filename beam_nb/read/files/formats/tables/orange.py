"""Reads the three-row header of the Orange toolkit's tables: names, then types, then roles."""

from beam_nb.read.files.formats.tables.candidates import PreviewTable

# In both tables, "" declares no kind.
_KIND_BY_TYPE = {
    "d": "category",
    "discrete": "category",
    "c": "number",
    "continuous": "number",
    "t": "dates",
    "time": "dates",
    "s": "",
    "string": "",
    "text": "",
    "": "",
}
_KIND_BY_ROLE = {
    "c": "target",
    "class": "target",
    "w": "weight",
    "weight": "weight",
    "i": "id",
    "ignore": "id",
    "m": "",
    "meta": "",
}


def read_orange_header(table: PreviewTable, header: int) -> tuple[range, tuple[str, ...]] | None:
    """Return the rows of an Orange header that starts at row `header`, and the kinds that it declares; or None."""
    grid = table.grid
    if grid.n_rows < header + 3 or table.width < 2 or grid.rows.n_fields[header] < table.width:
        return None
    types_row = header + 1
    roles_row = header + 2

    types = table.texts(types_row)
    has_type = any(text and text in _KIND_BY_TYPE for text in types)
    # A discrete column may list its values, with spaces between them, in place of a type.
    if not has_type or not all(text in _KIND_BY_TYPE or " " in text for text in types):
        return None
    kinds = [_KIND_BY_TYPE.get(text, "category") for text in types]

    # If no column has a role, the line of roles is blank and the splitter has skipped it.
    if grid.rows.lines[roles_row] > grid.rows.lines[types_row] + 1:
        are_all_types = all(text in _KIND_BY_TYPE for text in types)
        if are_all_types and not all(grid.recurs(types_row, column) for column in range(table.width)):
            return range(header, header + 2), tuple(kinds)
        return None

    roles_by_column = _read_roles(table, roles_row)
    if roles_by_column is None:
        return None
    for column, roles in enumerate(roles_by_column):
        kinds[column] = next((_KIND_BY_ROLE[role] for role in roles if _KIND_BY_ROLE[role]), kinds[column])
    return range(header, header + 3), tuple(kinds)


def _read_roles(table: PreviewTable, row: int) -> list[list[str]] | None:
    """Return each column's roles, or None if the row is not one of roles. Attributes, key=value, are left out."""
    roles_by_column = [[word for word in text.split() if "=" not in word] for text in table.texts(row)]
    all_roles = [role for roles in roles_by_column for role in roles]
    if not all_roles or not all(role in _KIND_BY_ROLE for role in all_roles):
        return None
    # Single letters may be data, if they fill the row or if one of them recurs.
    if all(len(role) == 1 for role in all_roles):
        columns = [column for column, roles in enumerate(roles_by_column) if roles]
        if len(columns) == table.width or any(table.grid.recurs(row, column) for column in columns):
            return None
    return roles_by_column
