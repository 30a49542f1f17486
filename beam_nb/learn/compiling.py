"""Turns a Fit and the counts into the AdditiveModel that scores rows."""

import numpy as np

from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.fit import Fit
from beam_nb.learn.plain.compiling import tie_break_order
from beam_nb.learn.settings import Settings
from beam_nb.score.links import Link, Sigmoid, Softmax
from beam_nb.score.model import AdditiveModel
from beam_nb.score.term import Training


def compile_fitted(tables: CountTables, fit: Fit, settings: Settings, rows_have_labels: bool) -> AdditiveModel:
    """Sum the parts' intercepts and terms. With several labels, `rows_have_labels` makes every row get at least one."""
    first = tables.first_label
    labels = list(tables.totals.labels[first:])
    link: Link
    if tables.schema.several_labels:
        link = Sigmoid(np.arange(len(labels), dtype=np.int32), rows_have_labels)
    else:
        link = Softmax(tie_break_order(settings.log_prior(labels, tables.class_sizes)), settings.temperature)
    intercept = np.zeros(len(labels))
    for part in fit.parts:
        intercept += part.intercept(tables, settings)
    class_rows = tables.totals.rows.count
    return AdditiveModel(
        schema=tables.schema,
        labels=labels,
        intercept=intercept,
        terms=[term for part in fit.parts for term in part.terms(tables)],
        link=link,
        decision=settings.decision,
        index=tables.index,
        training=Training(
            class_rows[first:], tables.class_sizes[first:], float(tables.totals.row_count), tables.total_size
        ),
        is_fitted=True,
    )
