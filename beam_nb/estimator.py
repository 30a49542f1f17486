"""A scikit-learn estimator that runs the same kernels as the pipelines, without Beam.

Users' pickles name this module and the class, and hold the instance's attributes by name: the parameters, `classes_`,
`model_`, `_labels` and scikit-learn's own. None of them may be renamed.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from scipy.special import log_expit, log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import (
    _check_sample_weight,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from beam_nb.errors import InputError, issue
from beam_nb.estimator_inputs import (
    classes_of,
    detect_schema,
    drop_ignored_columns,
    is_sequence_of_texts,
    model_labels,
    unused_name,
    validate_target,
)
from beam_nb.families import TOKEN_FAMILIES
from beam_nb.keywords import naming_keywords
from beam_nb.learn.settings import Settings
from beam_nb.lifecycle import changes
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.lifecycle.training_warnings import training_warnings
from beam_nb.model.importances import variances_by_column, variances_by_id
from beam_nb.model.model import Model
from beam_nb.model.types import Rows
from beam_nb.options import Options, prior_text
from beam_nb.passes.drift import DriftCounter, update_warnings
from beam_nb.read.detect.embeddings import with_embeddings
from beam_nb.read.frames.arrow import ArrowColumn, Matrix
from beam_nb.read.frames.frame import ITEM, Frame
from beam_nb.read.records import arrow_table, cell_text, frames_of, is_sparse_matrix
from beam_nb.schema import Column, Schema

_MAX_MATRIX_PREVIEW_ROWS = 1000  # These need only show the scale of each column.
_GIVEN_AS_GROUPS = "given as groups"  # the note of the column that stands for `fit(groups=)`


class NaiveBayesClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of DataFrames with numbers, categories, text, dates and gaps, or of texts, arrays and sparse data.

    The parameters are the command line's flags. `columns` maps names, or c1, c2, ... for an array, to a family,
    "text", "date" or "ignore". `cost` maps classes to what it costs to miss one, which `predict` then heeds. After
    fitting, `model_` is a beam_nb model, which can explain rows and be saved.
    """

    # With scikit-learn's metadata routing, the groups that a search or a pipeline is given reach the estimator.
    __metadata_request__fit: ClassVar = {"groups": True}
    __metadata_request__partial_fit: ClassVar = {"groups": True}

    classes_: np.ndarray
    model_: Model
    _labels: list[str]  # The text by which the model knows each of `classes_`.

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
        group: str | None = None,
        no_group: bool = False,
        cost: Mapping[Any, float] | None = None,
    ) -> None:
        self.family = family
        self.columns = columns
        self.alpha = alpha
        self.prior = prior
        self.tokens = tokens
        self.ngrams = ngrams
        self.binary = binary
        self.min_count = min_count
        self.plain = plain
        self.date_order = date_order
        self.keep_sample = keep_sample
        self.boost = boost
        self.group = group
        self.no_group = no_group
        self.cost = cost

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Give a pickle the defaults of any parameters that were added after it was made."""
        super().__setstate__(vars(NaiveBayesClassifier()) | state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        tags.input_tags.positive_only = self.family in ("multinomial", "complement")
        tags.classifier_tags.multi_label = not self.plain and self.family == "auto" and self.alpha is None
        tags.classifier_tags.poor_score = self.family in (*TOKEN_FAMILIES, "categorical")
        return tags

    # Fitting.

    def fit(
        self, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> "NaiveBayesClassifier":
        """Train a model. `groups` gives each row's customer, patient or other entity, as the column of --group does."""
        return self._learn(X, y, sample_weight, groups, classes=None, is_all_data=True)

    def partial_fit(
        self,
        X: Rows,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> "NaiveBayesClassifier":
        """Add rows. The first call fixes the columns' kinds, and must name all `classes` unless y has them all."""
        return self._learn(X, y, sample_weight, groups, classes, is_all_data=False)

    @naming_keywords
    def _learn(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, classes: Any, is_all_data: bool
    ) -> "NaiveBayesClassifier":
        """Count the rows, and either train a new model on them or add them to the existing model."""
        is_new_model = is_all_data or not hasattr(self, "model_")
        options = self._validate_parameters()
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        rows = self._validate_rows(X, reset=is_new_model)
        label_names = list(getattr(y, "columns", ()))  # A DataFrame of several labels names them.
        y = validate_target(y, n_rows=rows.shape[0])
        self._refuse_negative_counts(rows)
        row_weights = _check_sample_weight(
            sample_weight, np.empty((len(y), 0)), dtype=np.float64, ensure_non_negative=True
        )

        if is_new_model:
            classes = classes_of(y, classes)
            schema = self._make_schema(rows, y, classes, options, is_all_data, has_groups=groups is not None)
            self.classes_ = classes
            self._labels = model_labels(label_names if y.ndim == 2 and label_names else classes.tolist(), schema)
        else:
            schema = self.model_.schema
        self._refuse_unknown_classes(y, schema)

        group_column = self._validate_groups(groups, len(y), schema)
        settings = self._make_settings()
        drift_counter = None if is_new_model else DriftCounter(self.model_.drift_baseline)
        counted_rows = self._count_rows(rows, y, row_weights, group_column, schema, drift_counter)
        # A prior may name classes that have had no row so far, and that the model therefore lacks.
        seen_labels = {*counted_rows.labels, *([] if is_new_model else self.model_.labels)}
        settings = settings.without(set(self._labels) - seen_labels)

        if not drift_counter:
            self.model_, sample = Model.trained(counted_rows, settings)
            issue(training_warnings(self.model_, sample, self.model_.fit))
        else:
            issue(update_warnings(self.model_, drift_counter.sums))
            change = changes.update(self.model_, counted_rows, settings, again=True, new_classes=True, insist=True)
            self.model_ = change.model
        return self

    def _validate_parameters(self) -> Options:
        """Return the parameters as Options. Those for text count as given only if they differ from their defaults."""
        return Options.of(
            family=self.family,
            columns=self.columns,
            plain=self.plain,
            boost=self.boost,
            group=self.group,
            no_group=self.no_group,
            keep_sample=self.keep_sample,
            date_order=self.date_order,
            alpha=self.alpha,
            tokens=self.tokens,
            ngrams=None if self.ngrams == 1 else self.ngrams,
            binary=self.binary,
            min_count=self.min_count,
        )

    def _refuse_negative_counts(self, rows: Any) -> None:
        if self.__sklearn_tags__().input_tags.positive_only and not isinstance(rows, pa.Table) and rows.min() < 0:
            raise InputError(
                f"Negative values in data passed to {type(self).__name__}: with family={self.family!r} they are counts."
            )

    def _refuse_unknown_classes(self, y: np.ndarray, schema: Schema) -> None:
        several_labels = y.ndim == 2
        classes_in_y = np.arange(y.shape[1]) if several_labels else y
        if several_labels != schema.several_labels or not np.isin(classes_in_y, self.classes_).all():
            raise InputError("y holds a class that the first call to partial_fit was not told of in `classes`.")

    def _validate_groups(self, groups: Any, n_rows: int, schema: Schema) -> pa.Array | None:
        if (groups is not None) != any(column.note == _GIVEN_AS_GROUPS for column in schema.columns):
            raise InputError("Give groups to every call of partial_fit, or to none.")
        if groups is None:
            return None
        if isinstance(groups, str):
            raise InputError("groups has a value for each row. To name a column of X, give the parameter group.")
        groups = column_or_1d(np.asarray(groups, None if hasattr(groups, "dtype") else object))
        check_consistent_length(np.empty(n_rows), groups)
        if groups.dtype.kind == "O":  # They may be of mixed types.
            return pa.array([cell_text(group, Column("", "category")) for group in groups], pa.string())
        return pa.array(groups, from_pandas=True)

    def _make_settings(self) -> Settings:
        prior = self.prior
        if isinstance(prior, Mapping):  # Its keys are classes, and the model needs their labels.
            classes = self.classes_.tolist()
            for class_value in classes:
                if class_value not in prior:
                    raise InputError(f"prior has no share for the class {class_value!r}.")
            prior = {label: prior[class_value] for label, class_value in zip(self._labels, classes, strict=True)}
        alpha = 1.0 if self.alpha is None else self.alpha
        settings = Settings(alpha, prior_text(prior), self.min_count, keep_sample=self.keep_sample)
        return settings.updated(Options.of(cost=self._cost_by_label()))

    def _cost_by_label(self) -> dict[str, float]:
        if not isinstance(self.cost, Mapping | None):
            raise InputError("cost is a dict from classes to what it costs to miss them, such as {1: 4}.")
        label_of = dict(zip(self.classes_.tolist(), self._labels, strict=True))
        for class_value in self.cost or ():
            if class_value not in label_of:
                raise InputError(f"cost names {class_value!r}, which is not one of the classes in y.")
        return {label_of[class_value]: cost for class_value, cost in (self.cost or {}).items()}

    def _count_rows(
        self,
        rows: Any,
        y: np.ndarray,
        row_weights: np.ndarray,
        groups: pa.Array | None,
        schema: Schema,
        drift_counter: DriftCounter | None,
    ) -> CountedRows:
        """Sum the rows by class. The row weights are a column only meanwhile, so the model never asks for one."""
        row_labels = self._row_labels(y)
        target_column = schema.columns[-1]
        weight_column = Column(unused_name("weight", [column.name for column in schema.columns]), "weight")

        def labelled_frames() -> Iterator[Frame]:
            for frame in frames_of(drop_ignored_columns(rows, schema), schema, range(1, self.n_features_in_ + 1)):
                frame.names = ((target_column.name,), (weight_column.name,), *frame.names)
                frame.sources[:0] = [ArrowColumn(row_labels.take(frame.lines)), Matrix(row_weights[frame.lines, None])]
                if groups is not None:
                    frame.names += ((schema.group,),)
                    frame.sources.append(ArrowColumn(groups.take(frame.lines)))
                yield frame

        weighted_schema = replace(schema, columns=(*schema.columns, weight_column))
        watch = drift_counter.add if drift_counter else None
        return replace(CountedRows.of_frames(labelled_frames(), weighted_schema, watch), schema=schema)

    def _row_labels(self, y: np.ndarray) -> pa.Array:
        """Return each row's label as the model knows it, or with several labels a row, the list of them."""
        labels = pa.array(self._labels)
        if y.ndim == 1:
            return labels.take(self.classes_.searchsorted(y))
        csr_offsets = np.append(0, np.cumsum(y.sum(axis=1)))
        _, label_indices = np.nonzero(y)
        return pa.ListArray.from_arrays(csr_offsets, labels.take(label_indices))

    # Choosing the columns' kinds.

    def _make_schema(
        self, rows: Any, y: np.ndarray, classes: np.ndarray, options: Options, is_all_data: bool, has_groups: bool
    ) -> Schema:
        """Return the schema of X's columns, followed by any column of groups, and by a target column."""
        if has_groups and (options.group or options.no_group):
            raise InputError("With groups, leave out the parameters group and no_group.")
        several_labels = y.ndim == 2
        class_indices = y.argmax(axis=1) if several_labels else classes.searchsorted(y)
        names = self._column_names(rows.shape[1])
        if options.group and not isinstance(rows, pa.Table):
            raise InputError("group names a column of a DataFrame, and X is a matrix.")
        if isinstance(rows, pa.Table):
            detecting = replace(options, no_group=True) if has_groups else options
            schema = detect_schema(rows, class_indices, detecting, is_all_data)
        elif is_sparse_matrix(rows) and not self.columns and self.family in ("auto", *TOKEN_FAMILIES):
            # The whole matrix is one vector of counts, as a LIBSVM row is.
            family = "multinomial" if self.family == "auto" else self.family
            schema = Schema((Column("features", "sparse", family, pairs=True, last_id=len(names)),))
        else:
            schema = self._schema_of_matrix(names)

        if has_groups:
            group_column = Column(unused_name("group", names), "ignored", note=_GIVEN_AS_GROUPS)
            schema = replace(schema, columns=(*schema.columns, group_column), group=group_column.name)
        target_column = Column(unused_name("label", names), "target")
        schema = options.apply_model_type(replace(schema, columns=(*schema.columns, target_column)))
        if isinstance(rows, np.ndarray):  # A table's embeddings were found by its detection.
            preview = rows[:: 1 + len(rows) // _MAX_MATRIX_PREVIEW_ROWS].astype(float)
            schema = with_embeddings(schema, dict(zip(names, preview.T, strict=True)))
        if not several_labels:
            return schema
        if not schema.fitted:
            raise InputError("Several labels a row need the fitted model, so leave out plain, alpha and family.")
        return replace(schema, label_separator=ITEM)

    def _schema_of_matrix(self, names: list[str]) -> Schema:
        """Take each column of a matrix as a number, unless its family says otherwise."""
        family_of_name = dict(self.columns or {})
        if unknown_names := family_of_name.keys() - set(names):
            raise InputError(
                f"columns: there is no column {sorted(unknown_names)[0]!r}. An array's are c1, c2, and so on."
            )
        kind_of_family = {"categorical": "category", "ignore": "ignored"}
        families = {name: family_of_name.get(name, self.family) for name in names}
        columns = [Column(name, kind_of_family.get(family, "number"), family) for name, family in families.items()]
        return Schema(tuple(columns))

    # Reading X.

    def _validate_rows(self, X: Any, reset: bool) -> Any:
        """Validate X, and return it as a matrix of numbers, a sparse matrix, or an Arrow table."""
        if hasattr(X, "columns") and not is_sparse_matrix(X):
            return self._validate_data_frame(X, reset)
        if is_sequence_of_texts(X):
            X = np.array(list(X), object)[:, None]
        X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=None, ensure_all_finite=False)
        is_numeric = X.dtype.kind in "biuf"
        if is_numeric and (is_sparse_matrix(X) or "date" not in dict(self.columns or {}).values()):
            return X

        # Any other array becomes a table of text, whose cells are then parsed as those of a CSV file are.
        as_category = Column("", "category")
        columns = zip(self._column_names(X.shape[1]), X.T, strict=True)
        return pa.table({name: [cell_text(cell, as_category) for cell in cells] for name, cells in columns})

    def _validate_data_frame(self, X: Any, reset: bool) -> pa.Table:
        """Convert a DataFrame to Arrow. Columns go by position unless both it and the training data name them."""
        validate_data(self, X, reset=reset, skip_check_array=True)
        table = arrow_table(X, None if reset else self.model_.schema)
        keeps_names = hasattr(self, "feature_names_in_") and (
            reset or all(isinstance(name, str) for name in getattr(X, "column_names", X.columns))
        )
        return table if keeps_names else table.rename_columns(self._column_names(table.num_columns))

    def _column_names(self, n_columns: int) -> list[str]:
        if hasattr(self, "feature_names_in_"):
            return list(self.feature_names_in_)
        return [f"c{number}" for number in range(1, n_columns + 1)]

    @property
    def feature_importances_(self) -> np.ndarray:
        """The standard deviation of each column's contribution to the log odds in training, scaled to add up to 1."""
        check_is_fitted(self)
        schema = self.model_.schema
        names = self._column_names(self.n_features_in_)
        if schema.columns[0].last_id:  # X is a sparse matrix, which is one vector.
            variances = variances_by_id(self.model_)
        else:
            by_key = defaultdict[str, float](float)
            for name, variance in variances_by_column(self.model_).items():
                outer_name = name if name in names else name.partition(".")[0]  # The field a.b lies in X's column a.
                by_key[schema.key(outer_name)] += variance
            variances = np.array([by_key[schema.key(name)] for name in names], float)
        deviations = np.sqrt(variances)
        return deviations / (deviations.sum() or 1)

    # Predicting.

    def predict(self, X: Rows) -> np.ndarray:
        """Return each row's class; or, if y had a column for each label, such a matrix of 0 and 1."""
        rows = self._rows_to_score(X)
        predictions: list[Any] = self.model_.predict(rows)
        class_index = self._class_index_of_label()
        if not self.model_.schema.several_labels:
            return self.classes_[[class_index[label] for label in predictions]]
        indicators = np.zeros((len(predictions), len(self.classes_)), int)
        for row_indicators, row_labels in zip(indicators, predictions, strict=True):
            row_indicators[[class_index[label] for label in row_labels]] = 1
        return indicators

    def predict_proba(self, X: Rows) -> np.ndarray:
        rows = self._rows_to_score(X)
        return self._in_order_of_classes(self.model_.predict_proba(rows), unseen_class_value=0.0)

    def predict_log_proba(self, X: Rows) -> np.ndarray:
        """Return the logarithms of the probabilities, which stay finite where a probability would underflow to 0."""
        check_is_fitted(self)
        if self.model_.schema.several_labels:
            return log_expit(self.predict_joint_log_proba(X))
        with np.errstate(divide="ignore", invalid="ignore"):
            log_probabilities = log_softmax(self.predict_joint_log_proba(X) / self.model_.settings.temperature, axis=1)
            is_undefined = np.isnan(log_probabilities).any(axis=1)  # With alpha=0, a row can rule out every class.
            if is_undefined.any():
                log_probabilities[is_undefined] = np.log(self.predict_proba(X)[is_undefined])
        return log_probabilities

    def predict_joint_log_proba(self, X: Rows) -> np.ndarray:
        rows = self._rows_to_score(X)
        return self._in_order_of_classes(self.model_.predict_joint(rows), unseen_class_value=-np.inf)

    def _rows_to_score(self, X: Any) -> Any:
        check_is_fitted(self)
        return drop_ignored_columns(self._validate_rows(X, reset=False), self.model_.schema)

    def _class_index_of_label(self) -> dict[str, int]:
        """Return the index in `classes_` of each label."""
        return {label: index for index, label in enumerate(self._labels)}

    def _in_order_of_classes(self, table: np.ndarray, unseen_class_value: float) -> np.ndarray:
        """Rearrange a table with a column for each of the model's labels into the shape (n_rows, len(classes_)).

        The model lacks a class that partial_fit was told of, but that no row has had so far.
        """
        class_index = self._class_index_of_label()
        by_class = np.full((len(table), len(self.classes_)), unseen_class_value)
        by_class[:, [class_index[label] for label in self.model_.labels]] = table
        return by_class
