"""Finds a table's header rows and the title above them, by the rules in `header_rules`, and names the columns."""

from collections import defaultdict

from beam_nb.errors import quoted, warn
from beam_nb.read.files.formats.rules import first_verdict
from beam_nb.read.files.formats.tables.candidates import COMMON_NAMES, LEADING_ROWS, CandidateRow, PreviewTable
from beam_nb.read.files.formats.tables.header_rules import CONTINUATION_RULES, HEADER_RULES
from beam_nb.read.files.formats.tables.subheadings import Subheadings
from beam_nb.schema import Schema, exact_name, name_key

_MAX_CONTINUATION_ROWS = 3  # between the header and the data


def find_header(table: PreviewTable) -> int | None:
    """Return the fullest of the leading rows that the rules take for a header, or None.

    The search passes over sparse rows, which may be titles. It ends at the first full row, at the first row of data,
    or at a header with subheadings, whose gaps are those of questions that span several columns.
    """
    grid = table.grid
    n_dense_columns = len(table.dense_columns)
    header = None
    n_filled_in_header = -1
    for row in range(table.first_full_row, min(table.first_full_row + LEADING_ROWS, grid.n_rows)):
        n_filled = int(grid.is_filled[row, table.dense_columns].sum())
        if first_verdict(HEADER_RULES, CandidateRow(table, row), default=False):
            if _subheadings_below(table, row):
                return row
            if n_filled > n_filled_in_header:
                header = row
                n_filled_in_header = n_filled
        elif n_filled > max(2, n_dense_columns // 2) or _starts_like_data(table, row):
            break
        if n_filled == n_dense_columns:
            break
    return _find_r_header(table) if header is None else header


def _subheadings_below(table: PreviewTable, header: int) -> Subheadings | None:
    if header + 1 == table.grid.n_rows:
        return None
    subheadings = Subheadings(CandidateRow(table, header + 1))
    return subheadings if subheadings.are_evident() else None


def _find_r_header(table: PreviewTable) -> int | None:
    """Find the header that R writes, which is one cell short because the first column holds unique row names."""
    row = table.first_full_row - 1
    if row < 0:
        return None
    is_one_name_short = 2 <= len(CandidateRow(table, row).words) == table.width - 1
    if is_one_name_short and not _starts_like_data(table, row) and table.grid.cardinality(0) == table.grid.n_rows:
        return row
    return None


def _starts_like_data(table: PreviewTable, row: int) -> bool:
    """Tell whether a row's first cell is filled, and either recurs or starts a row of nothing but numbers."""
    grid = table.grid
    is_filled = grid.is_filled[row]
    return bool(is_filled[0] and (grid.is_number[row, is_filled].all() or grid.recurs(row, 0)))


def first_data_row(table: PreviewTable) -> int:
    """Find where the data starts without a header. A short row that starts like the rest is bad data, not a title."""
    short_rows = range(table.first_full_row)
    return next((row for row in short_rows if _starts_like_data(table, row)), table.first_full_row)


def warn_if_first_row_may_be_header(table: PreviewTable) -> None:
    """Warn of a first row of data that could equally be a header: 0,1,2, or a lone word above sentences."""
    row = CandidateRow(table, table.first_full_row)
    texts = row.texts
    is_numbered = table.width > 2 and texts == [str(column) for column in range(table.width)]
    if is_numbered or (row.is_names_but_for_one_value and any(map(row.is_lone_word_above_sentences, row.words))):
        warn(f"The first row, {quoted(','.join(texts), 20)}, is read as data. Settle it with --header yes or no.")


def find_header_rows(table: PreviewTable, header: int) -> range:
    """Return the header together with the rows below it that continue it."""
    max_end = min(header + 1 + _MAX_CONTINUATION_ROWS, table.grid.n_rows)
    end = header + 1
    while end < max_end and first_verdict(CONTINUATION_RULES, CandidateRow(table, end), default=False):
        end += 1
    return range(header, end)


def choose_header_cells(table: PreviewTable, header_rows: range) -> tuple[range, list[str]]:
    """Return the header rows that name the columns, and each column's cell.

    Headings are joined with their subheadings, unless the model or the flags know more names of a single row.
    """

    def n_known(cells: list[str]) -> int:
        return len(set(map(name_key, cells)).intersection(table.known_names))

    row = _choose_naming_row(table, header_rows)
    cells = header_cells(table, row)
    if len(header_rows) > 1 and (subheadings := _subheadings_below(table, header_rows[0])):
        joined_cells = subheadings.header_cells()
        if n_known(joined_cells) >= n_known(cells):
            return header_rows[:2], joined_cells
    return range(row, row + 1), cells


def _choose_naming_row(table: PreviewTable, header_rows: range) -> int:
    """Return the header row with the most known names, then the most distinct names, then a common name.

    The first row wins a tie.
    """

    def rank(row: int) -> tuple[int, int, bool]:
        keys = {name_key(text) for text in table.texts(row) if text.strip("-=")}
        return sum(key in table.known_names for key in keys), len(keys), not keys.isdisjoint(COMMON_NAMES)

    return max(header_rows, key=rank)


def header_cells(table: PreviewTable, row: int) -> list[str]:
    """Return a header's cell for each column. R's short header gets an empty cell above the row names."""
    texts = table.texts(row)
    return ["", *texts[:-1]] if row < table.first_full_row else texts


def name_columns(cells: list[str], schema: Schema | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the columns' names, and those of the names that stand for an empty header cell.

    A column whose cell is empty, or repeats an earlier one, is named by its position: c1, c2 and so on.
    """
    header_keys = {name_key(cell) for cell in cells}
    model_names = {column.name for column in schema.columns} if schema else set()
    spellings_by_key: dict[str, set[str]] = defaultdict(set)
    names = []
    unnamed = []
    for position, cell in enumerate(cells, 1):
        name = " ".join(cell.split())
        earlier_spellings = spellings_by_key[name_key(name)]
        # A model of format 2 also knows a column by its position if it differs from an earlier one only in case.
        is_known_by_position = earlier_spellings and name not in model_names and f"c{position}" in model_names
        if not name or exact_name(name) in earlier_spellings or is_known_by_position:
            name = f"c{position}"
            while name in header_keys:
                name += "_"
            if not cell:
                unnamed.append(name)
        names.append(name)
        spellings_by_key[name_key(name)].add(exact_name(name))
    return tuple(names), tuple(unnamed)
