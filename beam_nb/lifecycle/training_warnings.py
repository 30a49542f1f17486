"""The warnings of training: about target leakage, and about labels and categories that look like typing mistakes."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice

from beam_nb.errors import InputWarning, quoted
from beam_nb.learn.encoded_sample import EncodedSample
from beam_nb.learn.fit import Fit
from beam_nb.learn.sums import token_sums
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.lifecycle.leak_warnings import leak_warnings
from beam_nb.read.detect.measures import trailing_minus_cells
from beam_nb.read.features.label_sets import unsplit_labels

_STRAY_MARKS = " .,;:!?'\"`"
_MIN_FREQUENCY_RATIO = 20  # of the usual spelling to a suspected typo
_MAX_CARDINALITY = 5000  # a column with more values has rare spellings as a matter of course


def _typos(counts: Mapping[str, float]) -> Iterator[tuple[str, str]]:
    """Yield each rare value that differs from a common one only by punctuation or spaces, with the common one."""
    commonest: dict[str, str] = {}
    for text, count in Counter(counts).most_common():
        bare = " ".join(text.rstrip(_STRAY_MARKS).split()).casefold()
        usual = commonest.setdefault(bare, text)
        if bare and usual.casefold() != text.casefold() and counts[usual] >= _MIN_FREQUENCY_RATIO * count:
            yield text, usual


def training_warnings(
    model: CountedRows, sample: EncodedSample | None = None, fit: Fit | None = None
) -> list[InputWarning]:
    """List the columns that give the label away, and the labels and categories that look like typos."""
    schema = model.schema
    warnings = leak_warnings(model, sample, fit)
    if schema.fitted and (unsplit := unsplit_labels(model.labels)):
        warnings.append(InputWarning(unsplit, schema.name_of_role("target")))
    for rare, usual in _typos(model.class_counts) if len(model.labels) <= _MAX_CARDINALITY else ():
        flag = shlex.quote(f"{rare}={usual}")
        message = f"The rare label {quoted(rare)} looks like {quoted(usual)}. If it is, give --relabel {flag}."
        warnings.append(InputWarning(message, schema.name_of_role("target")))
    for feature, sums, counts in token_sums(model.totals, schema.features_of("category")):
        name = schema.features[feature].name
        if len(sums.tokens) > _MAX_CARDINALITY:
            continue
        value_counts = dict(zip(sums.tokens.texts(), sums.by_token(counts), strict=True))
        if negatives := trailing_minus_cells(value_counts):
            message = (
                f"Column {quoted(name)} is read as categories, because a cell with a trailing minus, such as "
                f"{quoted(negatives[0])}, is not a number. If these are negative numbers, put the minus first."
            )
            warnings.append(InputWarning(message, name))
        for rare, usual in islice(_typos(value_counts), 1):
            message = (
                f"In column {quoted(name)}, the rare value {quoted(rare)} looks like {quoted(usual)}, but is counted "
                "apart. Mend it in the file, or name it with --missing."
            )
            warnings.append(InputWarning(message, name))
    return warnings
