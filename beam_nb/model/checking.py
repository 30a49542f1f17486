"""Runs the passes behind a model's `evaluate`, `drift` and `contributions`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from beam_nb.errors import InputError, quoted, quoted_list
from beam_nb.judge.drift.columns import AlarmRule
from beam_nb.judge.goals import GOAL_KEYS, Goal, decision_found
from beam_nb.keywords import recording_warnings
from beam_nb.lifecycle.state import ModelState
from beam_nb.model.reports import Findings, drift_page, model_page
from beam_nb.model.types import Probabilities, RowsOrPaths
from beam_nb.options import Options
from beam_nb.passes.contributions import ColumnContributions, ContributionsPass
from beam_nb.passes.drift import DriftPass, is_large_input
from beam_nb.passes.evaluate import ComparedModels, EvaluatePass, extra_columns
from beam_nb.passes.local import LocalFiles, LocalInput, LocalRows, paths_in
from beam_nb.read.detect.adapting import adapt_schema
from beam_nb.read.records import collected, keys_of_records
from beam_nb.schema import Column, Schema

if TYPE_CHECKING:
    from beam_nb.model.model import Model


def _input_for(
    model: "Model", rows: RowsOrPaths, options: Options, purpose: str, extras: Sequence[Column] = ()
) -> LocalInput:
    if paths := paths_in(rows, needs_labels=purpose == "evaluate"):
        labels = model.labels if purpose == "predict" else ()
        return LocalFiles(paths, options, purpose, model.schema, labels, extras)
    schema = adapt_schema(model.schema, options)
    return LocalRows(collected(rows, schema), schema, model.index.id_range, model.key_checker, extras)


def _extra_columns(by: str | None, old_schema: Schema | None) -> list[Column]:
    """Return the columns that an evaluation reads besides the model's. The old model's keep their kinds."""
    old_columns = {column.name: column for column in old_schema.inputs} if old_schema else {}
    return [old_columns.get(name, Column(name, "ignored")) for name in extra_columns(by, old_schema)]


def _require_key(by: str, records: list[Any], schema: Schema) -> None:
    """Refuse a `by` that no record has. An absent key is a missing value, so the pass would not notice."""
    if schema.key(by) in map(schema.key, keys_of_records(records)):
        return
    if keys := dict.fromkeys(keys_of_records(records)):
        raise InputError(f"--by: there is no column {quoted(by)}. The columns are {quoted_list(keys)}.")


def _goal_of(goals: Mapping[str, Probabilities | None], options: Options) -> Goal | None:
    """Return the goal that `recall` or `precision` gives, which is a number or a dict of one label."""
    given = [
        (measure, label, minimum)
        for measure, goal in goals.items()
        if goal is not None
        for label, minimum in (goal.items() if isinstance(goal, Mapping) else [(None, goal)])
    ]
    if len(given) > 1:
        raise InputError("Give one recall or precision, for one class.")
    return Goal.of(*given[0], has_threshold=bool(options.threshold)) if given else None


def evaluate(
    model: "Model",
    rows: RowsOrPaths,
    request: EvaluatePass,
    old: "Model | None",
    goals: Mapping[str, Probabilities | None],
) -> Findings:
    """Evaluate the model. With a goal, a first pass finds the threshold, and a second gives the scores at it."""
    options = request.deciding
    if old is not None and not isinstance(old, ModelState):
        raise InputError("against is a model. Open a file with beam_nb.load.")
    if request.by is not None and not isinstance(request.by, str):
        raise InputError("by is the name of one column.")
    if request.tolerance is not None and not old:
        raise InputError("--tolerance is for --against.")
    goal = _goal_of(goals, options)
    decision = request.decision(model)
    if not paths_in(rows, needs_labels=True):
        rows = collected(rows, model.schema)  # They are read more than once, and may be an iterator.
        if request.by and isinstance(rows, list):
            _require_key(request.by, rows, model.schema)
    with recording_warnings() as warnings:
        old_schema = _input_for(old, rows, options, "evaluate").schema if old else None
        test_input = _input_for(model, rows, options, "evaluate", _extra_columns(request.by, old_schema))
        side_input: ModelState | ComparedModels = model
        if old and old_schema:
            side_input = ComparedModels(model, old, old_schema)
        goal_report = {}
        if goal:
            search = test_input.run(replace(request, goal=goal), side_input).report
            goal_report = {key: search[key] for key in GOAL_KEYS}
            thresholds = decision_found(search, decision, model.schema.several_labels).thresholds
            request = replace(request, deciding=replace(options, threshold=thresholds))
        report = test_input.run(replace(request, detail=True), side_input).report | goal_report
    title = f"Evaluation of the model of {quoted(model.schema.name_of_role('target') or '')}"
    without_detail = {key: value for key, value in report.items() if key != "detail"}
    return Findings.of(without_detail, warnings, partial(model_page, model, title, report))


def drift(model: "Model", rows: RowsOrPaths, rule: AlarmRule, options: Options) -> Findings:
    rule.ignored_features(model.schema)  # This refuses an unknown column.
    with recording_warnings() as warnings:
        new_input = _input_for(model, rows, options, "predict")
        report = new_input.run(DriftPass(rule, is_large_input(new_input.n_bytes), detail=True), model).report
    columns = [{key: value for key, value in column.items() if key != "chart"} for column in report["columns"]]
    return Findings.of(report | {"columns": columns}, warnings, partial(drift_page, "Drift check", report))


def contributions(model: "Model", rows: RowsOrPaths, options: Options) -> ColumnContributions:
    return _input_for(model, rows, options, "predict").run(ContributionsPass(), model).model
