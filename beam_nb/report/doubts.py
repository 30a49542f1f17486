"""What in a newly trained model is legal, but very likely a mistake."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from beam_nb.errors import InputWarning, quoted
from beam_nb.families.evidence import Evidence
from beam_nb.families.fitting import term_sums
from beam_nb.features.label_sets import unsplit_labels
from beam_nb.model.model import Model
from beam_nb.report.evidence import number_evidence
from beam_nb.report.insight import gives_away_label

_STRAY_MARKS = " .,;:!?'\"`"
_TIMES_COMMONER = 20
_MOST_VALUES = 5000  # a column of more has rare spellings as a matter of course
_MOST_CELLS = 1 << 20  # classes times columns, for the search among numbers


def _slips(counts: Mapping[str, float]) -> Iterator[tuple[str, str]]:
    """Yield each rare value that is a common one but for stray punctuation or spaces, with the common one."""
    commonest: dict[str, str] = {}
    for text, count in Counter(counts).most_common():
        bare = " ".join(text.rstrip(_STRAY_MARKS).split()).casefold()
        usual = commonest.setdefault(bare, text)
        if bare and usual.casefold() != text.casefold() and counts[usual] >= _TIMES_COMMONER * count:
            yield text, usual


def _leak(name: str, what: str) -> InputWarning:
    flag = shlex.quote(f"{name}=ignore")
    advice = f"Unless that is known before the label is, leave it out with --column {flag}."
    return InputWarning(f"{what} all but gives away the label. {advice}", name)


def _gaps(name: str, filled: np.ndarray, rows: np.ndarray) -> Evidence:
    """Describe a column only by whether it is filled."""
    return Evidence.of_table(
        name, "gaps", ["empty", "filled"], np.stack([np.maximum(rows - filled, 0), filled], axis=1)
    )


def _columns(model: Model) -> Iterator[tuple[Evidence | None, Evidence | None]]:
    """Yield the evidence of each number and category column, and that of its gaps if it has any."""
    schema, totals = model.schema, model.totals
    rows = totals.rows.count
    if totals.moments.count.size <= _MOST_CELLS:
        # A curve cannot tell the classes apart if they overlap, and tabulating thousands of curves is slow.
        within = (totals.moments.variance * totals.moments.weight).sum(axis=0)
        whole = totals.moments.total()
        apart = within < 0.4 * whole.variance * whole.weight
        yield from ((evidence, None) for evidence in number_evidence(model, apart) if not evidence.many)
    for slot in np.flatnonzero(totals.moments.count.sum(axis=0) < rows.sum()).tolist():
        yield None, _gaps(schema.features[schema.numbers[slot]].name, totals.moments.count[:, slot], rows)
    for feature, sums, counts in term_sums(totals, schema.features_of("category")):
        name, column = schema.features[feature].name, schema.features[feature].column
        values = Evidence(name, "values", lambda _: [], sums.term_of_entries(), sums.classes, counts.astype(float))
        yield values, _gaps(column.source or name, sums.by_class(counts), rows)


def doubts_about(model: Model) -> list[InputWarning]:
    """List the columns that give the label away, and the labels and categories that look like slips of the hand."""
    schema = model.schema
    leaks = {}  # by column, since the parts of a date share its gaps
    may_leak = sum(column.width or 1 for column in schema.feature_inputs) > 1 and not schema.several_labels
    for values, gaps in _columns(model) if may_leak else ():
        if gaps and gives_away_label(gaps, model):
            leaks[gaps.column] = f"Whether column {quoted(gaps.column)} is filled"
        elif values and gives_away_label(values, model):
            leaks[values.column] = f"Column {quoted(values.column)}"
    warnings = [_leak(name, what) for name, what in leaks.items()]
    if schema.fitted and (unsplit := unsplit_labels(model.labels)):
        warnings.append(InputWarning(unsplit, schema.named("target")))
    for rare, usual in _slips(model.class_counts) if len(model.labels) <= _MOST_VALUES else ():
        flag = shlex.quote(f"{rare}={usual}")
        message = f"The rare label {quoted(rare)} looks like {quoted(usual)}. If it is, give --relabel {flag}."
        warnings.append(InputWarning(message, schema.named("target")))
    for feature, sums, counts in term_sums(model.totals, schema.features_of("category")):
        name = schema.features[feature].name
        few = len(sums.terms) <= _MOST_VALUES
        for rare, usual in _slips(dict(zip(sums.terms.texts(), sums.by_term(counts), strict=True))) if few else ():
            message = (
                f"In column {quoted(name)}, the rare value {quoted(rare)} looks like {quoted(usual)}, but is counted "
                "apart. Mend it in the file, or name it with --missing."
            )
            warnings.append(InputWarning(message, name))
            break
    return warnings
