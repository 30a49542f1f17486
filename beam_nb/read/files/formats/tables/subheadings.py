"""Reads a header of two rows, as survey tools write it: questions, and below them the parts of each question.

    RespondentID,Do you cycle?,Which do you own?,,
    ,Response,Bike,Car,Boat

A "span" is the columns of one question with several parts. Its heading stands above the first of them.
"""

import re
from functools import cached_property

from beam_nb.read.files.formats.tables.candidates import CandidateRow
from beam_nb.schema import name_key

_PLACEHOLDER = re.compile(r"(open-ended )?response", re.IGNORECASE)  # SurveyMonkey's, below a question of one part
_PANDAS_BLANK = re.compile(r"Unnamed: \d+")  # what an empty header cell becomes when pandas saves the table again
_MIN_HEADINGS = 3  # A line with fewer cells may be a title with a date.


class Subheadings:
    """A row seen as the second row of a header, together with the headings above it."""

    def __init__(self, row: CandidateRow) -> None:
        self._row = row
        above = row.table.texts(row.index - 1)
        self._headings = ["" if _PANDAS_BLANK.fullmatch(text) else text for text in above]
        # A workbook repeats a heading that is merged over both rows.
        self._parts = ["" if text == heading else text for text, heading in zip(row.texts, above, strict=True)]

    @cached_property
    def _span_names(self) -> dict[int, str]:
        """The name of each column that lies in a span: its heading, and then its own part."""
        names = {}
        start = None  # the first column of the current question, if that has a part
        for column, (heading, part) in enumerate(zip(self._headings, self._parts, strict=True)):
            if heading or not part:
                start = column if part else None
            elif start is not None:
                names[start] = f"{self._headings[start]} {self._parts[start]}"
                names[column] = f"{self._headings[start]} {part}"
        return names

    def header_cells(self) -> list[str]:
        """Return one header cell for each column."""
        return [self._span_names.get(column, heading) for column, heading in enumerate(self._headings)]

    def are_evident(self) -> bool:
        """Tell whether the row is neither data nor a header in its own right below a title.

        The parts in a span may look like data, since a ticked box has its part as its value. So the evidence is in the
        other columns, unless the model or a flag already knows the joined names.
        """
        row = self._row
        if any(name_key(name) in row.table.known_names for name in self._span_names.values()):
            return True
        single_parts = {
            column: part for column, part in enumerate(self._parts) if part and column not in self._span_names
        }
        if not all(column in row.words and self._headings[column] for column in single_parts):
            return False
        placeholders = [column for column, part in single_parts.items() if _PLACEHOLDER.fullmatch(part)]
        if placeholders:  # A lone one may be a column's name, unless another question has one of a survey's forms too.
            has_bare_heading = any(
                heading and not part for heading, part in zip(self._headings, self._parts, strict=True)
            )
            has_other_question = has_bare_heading or bool(self._span_names) or len(placeholders) > 1
            return has_other_question and not row.recurs(placeholders[0])
        if self._parts[0] or not self._headings[0] or not row.is_above_ids:
            return False
        if single_parts:  # A placeholder in another language is no answer, and is repeated or beside ticked boxes.
            is_repeated = len(set(single_parts.values())) < len(single_parts)
            return (is_repeated or any(map(row.recurs, self._span_names))) and not any(map(row.recurs, single_parts))
        return bool(self._span_names) and sum(map(bool, self._headings)) >= _MIN_HEADINGS
