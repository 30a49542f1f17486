"""`beam_nb.train`, which runs the training pass in this process."""

import re
from collections.abc import Mapping
from typing import Any

from beam_nb.errors import InputError, quoted_list, warn_caller
from beam_nb.keywords import naming_keywords
from beam_nb.learn.settings import Settings
from beam_nb.model.model import Model
from beam_nb.model.types import RowsOrPaths
from beam_nb.options import Options
from beam_nb.passes.count import CountPass
from beam_nb.passes.local import LocalFiles, LocalInput, LocalRows, paths_in
from beam_nb.read.detect.rows import schema_of_table
from beam_nb.read.records import collected, is_arrow

_NUMBER_OR_BOOLEAN = re.compile(r"-?\d+(\.\d+)?|true|false", re.IGNORECASE)


@naming_keywords
def train(
    rows: RowsOrPaths, target: str | None = None, columns: Mapping[str, str] | None = None, **options: Any
) -> Model:
    """Train a model in this process, as the command `train` does.

    Args:
        rows: A DataFrame, an Arrow table, a list of dicts, or one or more paths.
        target: The column of the labels.
        columns: A family, "text", "date" or "ignore" for any columns whose detected kind is wrong.
        **options: The command line's flags for reading and for the model, such as `boost`, `group` and `cost`.

    Example:
        model = beam_nb.train(customers, "churned", boost=True)
    """
    if hasattr(target, "__len__") and not isinstance(target, str):
        raise InputError("target is the name of a column. For X and y, use beam_nb.NaiveBayesClassifier.")
    given = Options.of(target=target, columns=columns, **options)
    settings = Settings().updated(given)
    training_input: LocalInput
    if paths := paths_in(rows, needs_labels=True):
        training_input = LocalFiles(paths, given, "train")
    else:
        table = collected(rows, None)
        if not (is_arrow(table) or isinstance(table, list)):
            raise InputError("These rows have no named columns. For X and y, use beam_nb.NaiveBayesClassifier.")
        training_input = LocalRows(table, schema_of_table(table, given))
    model: Model = training_input.run(CountPass(settings, Model)).model
    if all(_NUMBER_OR_BOOLEAN.fullmatch(label) for label in model.labels):
        warn_caller(
            f"The model's labels are text, in this order: {quoted_list(model.labels)}. `predict` returns them so, and "
            "`predict_proba` has a column for each. NaiveBayesClassifier keeps the type and order of y's classes."
        )
    return model
