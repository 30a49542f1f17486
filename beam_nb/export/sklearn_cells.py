"""Pipeline steps that read a table's cells as the model does.

The pickle must load without beam-nb, so every step is put together from functions of Python, NumPy and scikit-learn.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import repeat
from operator import call, itemgetter, methodcaller
from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder
from sklearn.utils import column_or_1d
from sklearn.utils.validation import validate_data

from beam_nb.errors import quoted, quoted_list, warn
from beam_nb.export.sklearn_dates import date_part
from beam_nb.export.spellings import UNPADDING, finite_markers, gap_spellings, padded_spellings, spellings_of
from beam_nb.export.written_numbers import BEYOND_LIMIT, rewriting_of
from beam_nb.schema import Schema
from beam_nb.score.index import Tokens
from beam_nb.score.model import AdditiveModel
from beam_nb.score.tables import ClassTable

# A cell's type tells None from "None", and the float 1.25 from the text "1.250" beside decimal commas.
_WITH_TYPE = "{0.__class__.__name__}:{0!s}"
_NULL = r"(?:NoneType|NAType|NaTType):.*"
_NAN = r"float\d*:nan$"
_TYPE = r"\w+:"
_GAPS_TO_PANDAS = {"NA", "N/A", "n/a", "<NA>", "#NA", "NULL", "null", "None", "NaN", "nan"}
_INTERVAL = re.compile(r"([(\[])(-?\d+|-inf)(?:\.0)?, (-?\d+|inf)(?:\.0)?([)\]])")


def _each(*functions: Callable[[Any], Any]) -> list[FunctionTransformer]:
    return [FunctionTransformer(np.vectorize(function, otypes=[object])) for function in functions]


def _sub(pattern: str, replacement: str) -> Callable[[str], str]:
    return partial(re.compile(pattern, re.DOTALL).sub, replacement)


def by_name(names: Sequence[str]) -> list[FunctionTransformer]:
    """Return steps that take these columns of a table, as a matrix of objects.

    A ColumnTransformer would do, but which kinds of table it knows depends on the version of scikit-learn.
    """
    # With one name, itemgetter would give no tuple, so the first is taken once more and then dropped.
    columns = [itemgetter(*names, names[0]), itemgetter(slice(-1))]
    matrix = [partial(map, partial(np.asarray, dtype=object)), list, np.column_stack]
    return list(map(FunctionTransformer, [*columns, *matrix]))


def by_features(schema: Schema, features: Sequence[int]) -> list[FunctionTransformer]:
    """Return steps that take these features from a table: some of its columns, or one part of a date."""
    if (column := schema.features[features[0]].column).part:
        return date_part(schema, column)
    return by_name([schema.features[feature].name for feature in features])


def by_place(width: int) -> list[FunctionTransformer]:
    """Return steps that take a matrix of just so many columns."""
    shape = FunctionTransformer().fit(np.zeros((1, width)))
    check = partial(validate_data, shape, reset=False, skip_check_array=True)
    return [FunctionTransformer(partial(np.asarray, dtype=object)), FunctionTransformer(check)]


def by_name_or_place(names: Sequence[str], places: Sequence[int], width: int) -> list[FunctionTransformer]:
    """Return steps that take some columns of a table by their names, or of an array or a list by their places."""
    placed = make_pipeline(*by_place(width), FunctionTransformer(itemgetter(np.s_[:, places])))
    readers = make_pipeline(*by_name(names)).transform, placed.transform
    choose = make_pipeline(
        *map(FunctionTransformer, [type, (np.ndarray, list, tuple).__contains__, readers.__getitem__])
    )
    # The input is used twice: once to choose its reader, and once as that reader's argument.
    reader_and_input = partial(map, call, [choose.transform, FunctionTransformer().transform])
    return list(map(FunctionTransformer, [partial(repeat, times=2), reader_and_input, partial(reduce, call)]))


def _typed_texts() -> list[FunctionTransformer]:
    return [FunctionTransformer(partial(np.asarray, dtype=object)), *_each(_WITH_TYPE.format)]


def texts(lists: bool = True) -> list[FunctionTransformer]:
    """Return steps that take a list, a Series or a table of one column. A gap becomes an empty text.

    Without `lists`, a cell that is itself a list is an error, since its brackets and commas would count as symbols.
    """
    check = [] if lists else _each(re.compile(r"(?!list:|tuple:|ndarray:).*", re.DOTALL).match, re.Match.group)
    untyped = _each(_sub(f"^(?:{_NULL}|{_NAN}|{_TYPE})", ""))
    return [*_typed_texts(), FunctionTransformer(column_or_1d), *check, *untyped]


def _replacing(old: float, new: float, width: int) -> SimpleImputer:
    imputer = SimpleImputer(missing_values=old, strategy="constant", fill_value=new, keep_empty_features=True)
    return imputer.fit(np.full((1, width), 0.123))


def _floats(schema: Schema, width: int) -> list[FunctionTransformer]:
    """Return steps that turn each cell into a float, and refuse text that is no number.

    All cells are joined into one text, because a pass over that is much faster than a call for each cell. A cell is a
    NUL, its type, its value, a NUL and a factor, which is 1 unless the value is a limit such as <35.
    """
    pattern, kept, swaps = rewriting_of(schema)
    missing = "|".join(re.escape(word.lower()) for word in ("", *schema.missing_numbers))
    to_text = [partial(np.asarray, dtype=object), np.ravel, partial(map, f"\0{_WITH_TYPE}\0 1".format), "".join]
    rewrite = [
        str.lower,
        _sub(r"\0(?:nonetype:none|natype:<na>)\0", "\0float:nan\0"),
        _sub(rf"\0str_?:\s*(?:{missing})\s*\0", "\0float:nan\0"),
        _sub(r"\0(?:bool_?|str_?):true\0", "\0int:1\0"),
        _sub(r"\0(?:bool_?|str_?):false\0", "\0int:0\0"),
        # The ! marks a cell that matched, since the swaps would make some number of other text too.
        _sub(rf"\0str_?:\s*{pattern}\s*\0", f"\0str:{kept}\0!"),
        *(_sub(rf"{re.escape(old)}(?=[^\0]*\0!)", new) for old, new in swaps.items()),
        _sub(r":<-?[0.]+\0!", f":{-BEYOND_LIMIT}\0"),
        _sub(r":>-?[0.]+\0!", f":{BEYOND_LIMIT}\0"),
        _sub(r":(?:<(?=-)|>(?!-))([^\0]*\0)! 1", rf":\1 {1 + BEYOND_LIMIT}"),
        _sub(r":[<>]([^\0]*\0)! 1", rf":\1 {1 - BEYOND_LIMIT}"),
        _sub(rf"\0(?:{_TYPE}|!)", "\0"),
    ]
    to_floats = [methodcaller("split", "\0"), itemgetter(slice(1, None)), partial(np.array, dtype=float)]
    multiply = [methodcaller("reshape", -1, width, 2), methodcaller("prod", axis=2)]
    return list(map(FunctionTransformer, [*to_text, *rewrite, *to_floats, *multiply]))


def numbers(model: AdditiveModel, width: int, *steps: Any) -> Pipeline:
    """Return a pipeline that gives `steps` a matrix of floats, with NaN for every missing number."""
    # An imputer of a marker takes no NaN, so NaN becomes a marker first.
    markers = finite_markers(model)
    swaps = [(old, markers[0]) for old in (np.nan, *markers[1:])] + [(markers[0], np.nan)] if markers else []
    return make_pipeline(*_floats(model.schema, width), *(_replacing(*swap, width) for swap in swaps), *steps)


def _category_of_nan(model: AdditiveModel, tokens: Tokens, support: ClassTable) -> str:
    """Return the category that pandas reads as NaN, where a NaN can be nothing else; otherwise an empty text."""
    lost = sorted(_GAPS_TO_PANDAS.intersection(tokens.names()))
    has_gaps = not np.isclose(support.totals[: len(tokens) - tokens.has_gap].sum(), model.training.weight, rtol=1e-12)
    if len(lost) == 1 and not has_gaps:
        return lost[0]
    if lost:
        name = model.schema.features[tokens.feature].column.name
        warn(
            f"In column {quoted(name)}, pandas reads {quoted_list(lost)} and empty cells alike as NaN, which the "
            "export takes for a gap. Read the rows to score with keep_default_na=False.",
            name,
        )
    return ""


def _retyped(text: str) -> list[str]:
    """Return how a category prints once it is a 32-bit float, or one of pd.cut's intervals with or without gaps."""
    if re.fullmatch(r"-?[0-9]{1,9}\.[0-9]+", text):
        return [str(float(np.float32(text)))]
    if match := _INTERVAL.fullmatch(text):
        opening, low, high, closing = match.groups()
        return [f"{opening}{low}, {high}{closing}", f"{opening}{float(low)}, {float(high)}{closing}"]
    return []


def category_numbers(model: AdditiveModel, tokens: Tokens, support: ClassTable) -> list[Any]:
    """Return steps that give each category's number, or the one after the last for a value never seen."""
    known = spellings_of(model, tokens)
    known = {form: number for text, number in known.items() for form in _retyped(text)} | known
    spellings = sorted(known)
    gaps = "|".join(map(re.escape, gap_spellings(model)))
    padded = padded_spellings(spellings)
    unless = "|".join(map(re.escape, padded or ()))
    tidying = _each(
        _sub(f"^{_NAN}", f"str:{_category_of_nan(model, tokens, support)}"),
        _sub(f"^(?:{_NULL}|{_TYPE})", ""),
        partial(unicodedata.normalize, "NFC"),
        str.strip,
        *([] if model.schema.case == "keep" else [str.lower]),
        *([_sub(f"(?i)^(?:{gaps})$", "")] if tokens.has_gap else []),
        *(_sub(f"^(?!(?:{unless})$){pattern}", kept) for pattern, kept in (UNPADDING if padded is not None else ())),
    )
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=max(len(spellings), 1), dtype=np.int64)
    renumber = partial(np.take, np.array([*(known[text] for text in spellings), len(tokens), len(tokens)]))
    return [
        *_typed_texts(),
        *tidying,
        encoder.fit(np.array(spellings or [""], object)[:, None]),
        FunctionTransformer(renumber),
    ]
