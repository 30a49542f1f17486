"""A scikit-learn estimator on the same kernels, without Beam."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import log_expit, log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.validation import (
    _check_sample_weight,
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from beam_nb.errors import InputError
from beam_nb.families import TOKEN_FAMILIES
from beam_nb.learn.settings import Settings
from beam_nb.lifecycle import changes
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.model.model import Model
from beam_nb.options import Options, prior_text
from beam_nb.read.detect.columns import profiles_of, schema_of
from beam_nb.read.detect.rows import sample_of_rows
from beam_nb.read.features.spelling import Spelling
from beam_nb.read.frames.arrow import ArrowColumn, Matrix
from beam_nb.read.frames.frame import ITEM, Frame
from beam_nb.read.records import arrow_table, cell_text, frames_of
from beam_nb.schema import FEATURE_KINDS, Column, Schema, name_key

_SAMPLE_ROWS = 20_000


def _unused(name: str, taken: list[str]) -> str:
    return _unused(f"{name}_", taken) if name in map(name_key, taken) else name


class NaiveBayesClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of DataFrames with numbers, categories, text, dates and gaps, or of texts, arrays and sparse data.

    The parameters are the command line's flags. `columns` maps names, or c1, c2, ... for an array, to a family,
    "text", "date" or "ignore". After fitting, `model_` is a beam_nb model, which can explain rows and be saved.
    """

    classes_: np.ndarray

    def __init__(
        self,
        family: str = "auto",
        columns: Mapping[str, str] | None = None,
        alpha: float | None = None,
        prior: str | float | Mapping[Any, float] = "smoothed",
        tokens: str | None = None,
        ngrams: int = 1,
        binary: bool = False,
        min_count: int = 1,
        plain: bool = False,
        date_order: str | None = None,
        keep_sample: bool = False,
        boost: bool = False,
    ) -> None:
        self.family, self.columns, self.alpha, self.prior = family, columns, alpha, prior
        self.tokens, self.ngrams, self.binary, self.min_count = tokens, ngrams, binary, min_count
        self.plain = plain
        self.date_order = date_order
        self.keep_sample = keep_sample
        self.boost = boost

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs, counts = tags.input_tags, self.family in ("multinomial", "complement")
        inputs.allow_nan = inputs.sparse = inputs.string = True
        tags.classifier_tags.multi_label = not self.plain and self.family == "auto" and self.alpha is None
        inputs.positive_only, tags.classifier_tags.poor_score = counts, self.family in (*TOKEN_FAMILIES, "categorical")
        return tags

    def _rows(self, X: Any, reset: bool) -> Any:
        """Validate X, and return it as a matrix of numbers, a sparse matrix, or an Arrow table."""
        if hasattr(X, "columns") and not hasattr(X, "tocsr"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            named = hasattr(self, "feature_names_in_") and (
                reset or all(isinstance(name, str) for name in getattr(X, "column_names", X.columns))
            )
            table = arrow_table(X, None if reset else self.model_.schema)
            return table if named else table.rename_columns(self._names(table.num_columns))
        if (
            not hasattr(X, "tocsr")
            and hasattr(X, "__iter__")
            and any(isinstance(row, str) for row in islice(X, _SAMPLE_ROWS))
        ):
            X = np.array(list(X), object)[:, None]
        X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=None, ensure_all_finite=False)
        if X.dtype.kind in "biuf" and (hasattr(X, "tocsr") or "date" not in dict(self.columns or {}).values()):
            return X
        text = Column("", "category")
        return pa.table(
            {
                name: [cell_text(cell, text) for cell in cells]
                for name, cells in zip(self._names(X.shape[1]), X.T, strict=True)
            }
        )

    def _names(self, count: int) -> list[str]:
        return list(getattr(self, "feature_names_in_", [f"c{n + 1}" for n in range(count)]))

    def _options(self) -> Options:
        """Validate the parameters. Those for text count as given only where they differ from their defaults."""
        return Options.of(
            family=self.family,
            columns=self.columns,
            plain=self.plain,
            boost=self.boost,
            date_order=self.date_order,
            alpha=self.alpha,
            tokens=self.tokens,
            ngrams=None if self.ngrams == 1 else self.ngrams,
            binary=self.binary,
            min_count=self.min_count,
        )

    def _schema(self, rows: Any, codes: np.ndarray, options: Options, whole: bool) -> Schema:
        names = self._names(rows.shape[1])
        chosen = dict(self.columns or {})
        if isinstance(rows, pa.Table):
            step = 1 + len(rows) // _SAMPLE_ROWS
            sample = sample_of_rows([rows.take(np.arange(0, len(rows), step)).combine_chunks()], options, 1 / step)
            [labels] = profiles_of(sample_of_rows([pa.table({"label": codes[::step]})], options), Options())
            categories = {field.name: "category" for field in rows.schema if pa.types.is_dictionary(field.type)}
            sample = replace(sample, kinds={**sample.kinds, **categories}, labels=labels)
            schema = schema_of(sample, options, whole and step == 1, labelled=None)
        elif hasattr(rows, "tocsr") and not chosen and self.family in ("auto", *TOKEN_FAMILIES):
            family = "multinomial" if self.family == "auto" else self.family
            schema = Schema((Column("features", "sparse", family, pairs=True, last_id=len(names)),))
        else:
            if unknown := chosen.keys() - set(names):
                raise InputError(
                    f"columns: there is no column {sorted(unknown)[0]!r}. An array's are c1, c2, and so on."
                )
            families = {name: chosen.get(name, self.family) for name in names}
            kind_of = {"categorical": "category", "ignore": "ignored"}
            schema = Schema(
                tuple(Column(name, kind_of.get(family, "number"), family) for name, family in families.items())
            )
        return options.applied(replace(schema, columns=(*schema.columns, Column(_unused("label", names), "target"))))

    def _for_model(self, rows: Any, schema: Schema) -> Any:
        """Drop a matrix's ignored columns, since a model takes its features alone."""
        used = [column.kind in FEATURE_KINDS for column in schema.columns if column.kind not in ("target", "weight")]
        return rows if isinstance(rows, pa.Table) or all(used) else rows[:, np.flatnonzero(used)]

    def _counted(self, rows: Any, y: np.ndarray, weights: np.ndarray, schema: Schema) -> CountedRows:
        """The weights are a column only while the rows are counted, so that the model never asks for one."""
        names = pa.array(self._labels)
        if y.ndim == 1:
            labels = names.take(self.classes_.searchsorted(y))
        else:
            labels = pa.ListArray.from_arrays(np.append(0, np.cumsum(y.sum(axis=1))), names.take(np.nonzero(y)[1]))
        weight = Column(_unused("weight", [column.name for column in schema.columns]), "weight")

        def frames() -> Iterator[Frame]:
            for frame in frames_of(self._for_model(rows, schema), schema, range(1, self.n_features_in_ + 1)):
                frame.names = ((schema.columns[-1].name,), (weight.name,), *frame.names)
                frame.sources[:0] = ArrowColumn(labels.take(frame.lines)), Matrix(weights[frame.lines, None])
                yield frame

        return replace(
            CountedRows.of_frames(frames(), replace(schema, columns=(*schema.columns, weight))), schema=schema
        )

    def _name_classes(self, classes: np.ndarray, names: list[Any], schema: Schema) -> None:
        """Labels that the model would take for missing, or for each other, go by their places."""
        spelt = [Spelling(schema).label(cell_text(name, Column("", "target"))) for name in names]
        faithful = None not in spelt and len({str(label).lower() for label in spelt}) == len(spelt)
        self.classes_ = classes
        self._labels = [str(label) for label in spelt] if faithful else [f"{n:06d}" for n in range(len(classes))]

    def _learn(self, X: Any, y: Any, sample_weight: Any, classes: Any, whole: bool) -> "NaiveBayesClassifier":
        """Count the rows: afresh if they are the `whole` of the data, and otherwise on top of any earlier ones."""
        options = self._options()
        first = whole or not hasattr(self, "model_")
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        rows = self._rows(X, reset=first)
        if any(
            isinstance(cell, set | list | tuple | np.ndarray)
            and any(isinstance(item, str) for item in cell)
            and len(cell) != 1
            for cell in (islice(y, 100) if isinstance(y, Iterable) and not hasattr(y, "tocsr") else ())
        ):
            raise InputError(
                "For several labels a row, y must have a column of 0 and 1 for each, as MultiLabelBinarizer gives."
            )
        tags = list(getattr(y, "columns", ()))
        y = check_array(y.toarray() if hasattr(y, "toarray") else y, ensure_2d=False, dtype=None, input_name="y")
        several_labels = is_multilabel(y)
        y = y > 0 if several_labels else column_or_1d(y, warn=True)
        check_consistent_length(np.empty(rows.shape[0]), y)
        check_classification_targets(y)
        if self.__sklearn_tags__().input_tags.positive_only and not isinstance(rows, pa.Table) and rows.min() < 0:
            raise InputError(
                f"Negative values in data passed to {type(self).__name__}: with family={self.family!r} they are counts."
            )
        weights = _check_sample_weight(sample_weight, np.empty((len(y), 0)), dtype=np.float64, ensure_non_negative=True)
        known = np.arange(y.shape[1]) if several_labels else np.unique(y if classes is None else classes)
        if first:
            schema = self._schema(rows, y.argmax(axis=1) if several_labels else known.searchsorted(y), options, whole)
            if several_labels and not schema.fitted:
                raise InputError("Several labels a row need the fitted model, so leave out plain, alpha and family.")
            schema = replace(schema, label_separator=ITEM) if several_labels else schema
            self._name_classes(known, tags if several_labels and tags else known.tolist(), schema)
        else:
            schema = self.model_.schema
        if (
            several_labels != schema.several_labels
            or not np.isin(known if several_labels else y, known := self.classes_).all()
        ):
            raise InputError("y holds a class that the first call to partial_fit was not told of in `classes`.")
        prior = self.prior
        if isinstance(prior, Mapping):
            if lacking := [own for own in known.tolist() if own not in prior]:
                raise InputError(f"prior has no share for the class {lacking[0]!r}.")
            prior = {label: prior[own] for label, own in zip(self._labels, known.tolist(), strict=True)}
        settings = Settings(
            1.0 if self.alpha is None else self.alpha, prior_text(prior), self.min_count, keep_sample=self.keep_sample
        )
        part = self._counted(rows, y, weights, schema)
        settings = settings.without(set(self._labels) - {*part.labels, *([] if first else self.model_.labels)})
        if first:
            self.model_: Model = Model.trained(part, settings)[0]
        else:
            self.model_ = changes.update(self.model_, part, settings, again=True, new_classes=True, insist=True).model
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "NaiveBayesClassifier":
        return self._learn(X, y, sample_weight, None, whole=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> "NaiveBayesClassifier":
        """The first call fixes the columns' kinds, and must name every class in `classes` unless y has them all."""
        return self._learn(X, y, sample_weight, classes, whole=False)

    def _scored(self, X: Any, method: str) -> tuple[Any, list[int]]:
        """Return what the model's method gives, and the place of each of its labels among `classes_`."""
        check_is_fitted(self)
        rows, place_of = self._rows(X, reset=False), {label: place for place, label in enumerate(self._labels)}
        return getattr(self.model_, method)(self._for_model(rows, self.model_.schema)), [
            place_of[label] for label in self.model_.labels
        ]

    def _by_class(self, X: Any, method: str, absent: float) -> np.ndarray:
        table, places = self._scored(X, method)
        full = np.full((len(table), len(self.classes_)), absent)
        full[:, places] = table
        return full

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class; or, if y had a column for each label, such a matrix of 0 and 1."""
        labels, places = self._scored(X, "predict")
        place_of = dict(zip(self.model_.labels, places, strict=True))
        if not self.model_.schema.several_labels:
            return self.classes_[[place_of[label] for label in labels]]
        chosen = np.zeros((len(labels), len(self.classes_)), int)
        for marks, of_row in zip(chosen, labels, strict=True):
            marks[[place_of[label] for label in of_row]] = 1
        return chosen

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._by_class(X, "predict_proba", 0.0)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithms of the probabilities, which stay finite where those are too small for a float."""
        check_is_fitted(self)
        if self.model_.schema.several_labels:
            return log_expit(self.predict_joint_log_proba(X))
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = log_softmax(self.predict_joint_log_proba(X) / self.model_.settings.temperature, axis=1)
            if (undefined := np.isnan(logs).any(axis=1)).any():  # alpha=0 can rule out every class of a row
                logs[undefined] = np.log(self.predict_proba(X)[undefined])
        return logs

    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        return self._by_class(X, "predict_joint", -np.inf)
