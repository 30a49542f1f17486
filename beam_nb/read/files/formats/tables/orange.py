"""Reads the three-row header of Orange's tables: names, then types, then roles."""

from beam_nb.read.files.formats.tables.grid import Grid

_TYPES = {"d": "category", "discrete": "category", "c": "number", "continuous": "number", "t": "dates", "time": "dates"}
_TYPES |= dict.fromkeys(("s", "string", "text", ""), "")
_ROLES = {"c": "target", "class": "target", "w": "weight", "weight": "weight", "i": "id", "ignore": "id"}
_ROLES |= dict.fromkeys(("m", "meta"), "")


def orange_header(grid: Grid, header: int, width: int) -> tuple[range, tuple[str, ...]] | None:
    """Return the header's rows and the kinds that they declare, or None if it is not Orange's."""
    if grid.cells.rows < header + 3 or width < 2 or grid.rows.fields[header] < width:
        return None
    types = grid.texts(header + 1)[:width]
    # A discrete column may list its values in place of a type.
    if not any(text and text in _TYPES for text in types) or not all(text in _TYPES or " " in text for text in types):
        return None
    kinds = [_TYPES.get(text, "category") for text in types]
    if grid.rows.lines[header + 2] > grid.rows.lines[header + 1] + 1:  # no column has a role, so that row is blank
        sure = all(text in _TYPES for text in types) and not all(grid.recurs(header + 1, i) for i in range(width))
        return (range(header, header + 2), tuple(kinds)) if sure else None
    roles = [[word for word in text.split() if "=" not in word] for text in grid.texts(header + 2)[:width]]
    words = [word for role in roles for word in role]
    if not words or not all(word in _ROLES for word in words):
        return None
    if max(map(len, words)) == 1 and (all(roles) or any(grid.recurs(header + 2, i) for i in range(width) if roles[i])):
        return None  # data whose values are letters
    for index, role in enumerate(roles):
        kinds[index] = next((_ROLES[word] for word in role if _ROLES[word]), kinds[index])
    return range(header, header + 3), tuple(kinds)
