"""What in a newly trained model is legal, but very likely a mistake."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping

from beam_nb.errors import InputWarning, quoted
from beam_nb.learn.fit import Fit
from beam_nb.learn.sample.encoded import Observations
from beam_nb.learn.sums import token_sums
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.lifecycle.leak_warnings import leak_warnings
from beam_nb.read.features.label_sets import unsplit_labels

_STRAY_MARKS = " .,;:!?'\"`"
_TIMES_COMMONER = 20
_MOST_VALUES = 5000  # a column of more has rare spellings as a matter of course


def _slips(counts: Mapping[str, float]) -> Iterator[tuple[str, str]]:
    """Yield each rare value that is a common one but for stray punctuation or spaces, with the common one."""
    commonest: dict[str, str] = {}
    for text, count in Counter(counts).most_common():
        bare = " ".join(text.rstrip(_STRAY_MARKS).split()).casefold()
        usual = commonest.setdefault(bare, text)
        if bare and usual.casefold() != text.casefold() and counts[usual] >= _TIMES_COMMONER * count:
            yield text, usual


def training_warnings(
    model: CountedRows, sample: Observations | None = None, fit: Fit | None = None
) -> list[InputWarning]:
    """List the columns that give the label away, and the labels and categories that look like slips of the hand."""
    schema = model.schema
    warnings = leak_warnings(model, sample, fit)
    if schema.fitted and (unsplit := unsplit_labels(model.labels)):
        warnings.append(InputWarning(unsplit, schema.named("target")))
    for rare, usual in _slips(model.class_counts) if len(model.labels) <= _MOST_VALUES else ():
        flag = shlex.quote(f"{rare}={usual}")
        message = f"The rare label {quoted(rare)} looks like {quoted(usual)}. If it is, give --relabel {flag}."
        warnings.append(InputWarning(message, schema.named("target")))
    for feature, sums, counts in token_sums(model.totals, schema.features_of("category")):
        name = schema.features[feature].name
        few = len(sums.tokens) <= _MOST_VALUES
        for rare, usual in _slips(dict(zip(sums.tokens.texts(), sums.by_token(counts), strict=True))) if few else ():
            message = (
                f"In column {quoted(name)}, the rare value {quoted(rare)} looks like {quoted(usual)}, but is counted "
                "apart. Mend it in the file, or name it with --missing."
            )
            warnings.append(InputWarning(message, name))
            break
    return warnings
