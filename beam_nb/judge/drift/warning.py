"""Says in sentences what is wrong with some rows. `drift` prints them, and other commands warn with them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from beam_nb.errors import InputWarning, quoted, quoted_list
from beam_nb.judge.drift.baseline import DriftBaseline
from beam_nb.judge.drift.distributions import (
    ABOVE_RANGE_CELL,
    BELOW_RANGE_CELL,
    MISSING_CELL,
    UNSEEN_CELL,
    BagDistribution,
    NumberDistribution,
    TokenDistribution,
)
from beam_nb.judge.drift.embeddings import embeddings
from beam_nb.judge.drift.novelty import Novelty, novelty, suspects
from beam_nb.judge.drift.sums import CellSums

_MIN_ROWS = 10  # With fewer rows, no column is said to have drifted.
_MIN_UNSEEN_SHARE = 0.01  # of the rows, for a warning of unseen categories
_N_EXAMPLES = 3


def cell_warnings(baseline: DriftBaseline, sums: CellSums) -> list[InputWarning]:
    """Warn of each column that has drifted, and of each category with far more unseen values than training suggests."""
    if not sums.n_inspected:
        return []
    features = baseline.model.schema.features
    messages = {features[feature].name: message for feature, message in _unseen_category_messages(baseline, sums)}
    for feature in suspects(baseline, sums) if sums.n_rows >= _MIN_ROWS else ():
        name = features[feature].column.input_name
        novel = novelty(baseline, sums, feature)
        # Copies of a few rows are bound to be stuck at their own values.
        is_due_to_copies = novel.cause in ("stuck", "rare") and 0 < len(sums.row_sketch.hashes) < _MIN_ROWS
        if novel.drifted and not is_due_to_copies:
            problem = describe_problem(baseline, sums, feature, novel)
            messages.setdefault(name, f"Column {quoted(name)} {problem} `beam-nb drift` tells more.")
    for name, _, stray_problem in embeddings(baseline, sums) if sums.n_rows >= _MIN_ROWS else ():
        if stray_problem:
            messages.setdefault(name, f"Column {quoted(name)} {stray_problem}")
    return [InputWarning(message, name) for name, message in messages.items()]


def describe_problem(baseline: DriftBaseline, sums: CellSums, feature: int, novel: Novelty) -> str:
    """Say what is novel in a feature, as the rest of a sentence that begins with its name."""
    distribution = baseline.distributions[feature]
    cells = baseline.layout.cells_of(feature)
    shares = sums.cell_counts[cells] / sums.inspected_weight
    if novel.cause == "missing":
        training_share = baseline.missing_share(feature)
        comparison = "" if training_share is None else f", against {training_share:.0%} in training"
        return f"is empty in {shares[MISSING_CELL]:.0%} of the rows{comparison}."
    if novel.cause == "out_of_range":
        low = distribution.cell_names[BELOW_RANGE_CELL].removeprefix("under ")
        high = distribution.cell_names[ABOVE_RANGE_CELL].removeprefix("over ")
        share = shares[baseline.layout.is_out_of_range[cells]].sum()
        return f"lies outside its training range, {low} to {high}, in {share:.0%} of the rows. Has its unit changed?"
    if novel.cause == "unseen":
        examples = quoted_list(list(sums.new_values(feature))[:_N_EXAMPLES])
        such_as = f", such as {examples}" if examples else ""
        if isinstance(distribution, BagDistribution):
            return f"has many words that the model never saw{such_as}."
        return f"has a value that the model never saw in {shares[UNSEEN_CELL]:.0%} of the rows{such_as}."
    if novel.cause == "stuck":
        if isinstance(distribution, NumberDistribution):
            return "keeps to one small part of its training range. Is it stuck, or has its unit changed?"
        value = quoted(distribution.cell_names[shares[:MISSING_CELL].argmax()])
        rows = "every row that is not empty" if shares[MISSING_CELL] else "every row"
        return f"has the value {value} in {rows}, although it varied in training."
    return f"has values that were very rare in training in {novel.share:.0%} of the rows or more."


def _unseen_category_messages(baseline: DriftBaseline, sums: CellSums) -> Iterator[tuple[int, str]]:
    """Compare each category's unseen values with the Good-Turing estimate, the share that occurred once in training."""
    for feature, examples in sorted(sums.unseen_values.items()):
        if not baseline.layout.is_category[feature] or baseline.calendar[feature]:
            continue  # A month that training lacked is no misspelling.
        distribution = baseline.distributions[feature]
        assert isinstance(distribution, TokenDistribution)
        share = sums.cell_counts[baseline.layout.unseen_cell[feature]] / sums.inspected_weight
        n_expected = sums.n_inspected * distribution.shares[UNSEEN_CELL]
        if share >= _MIN_UNSEEN_SHARE and share * sums.n_inspected > 2 * n_expected + 3 * math.sqrt(n_expected):
            counts = distribution.token_counts
            commonest = np.sort(np.argsort(-counts, kind="stable")[: min(_N_EXAMPLES, np.count_nonzero(counts))])
            known = quoted_list(baseline.model.index.tokens[feature].names(commonest))
            unseen = quoted_list((text for text, _ in examples.most_common()), _N_EXAMPLES)
            yield (
                feature,
                f"In column {quoted(baseline.model.schema.features[feature].name)}, {share:.0%} of the rows have a "
                f"value that the model never saw: {unseen}. Its commonest values are {known or 'gaps'}. "
                "Spell them as in training, or name them with --missing if they stand for gaps.",
            )


def describe_labels(labels: dict[str, Any]) -> str:
    """Say why the "labels" of a result have drifted."""
    classes = labels["classes"]
    if "counts" in labels["reasons"]:
        surplus = {label: each["count"] - each["expected"] for label, each in classes.items()}
        label = max(surplus, key=lambda label: abs(surplus[label]) + (surplus[label] > 0))
        return (
            f"The label {quoted(label)} has {classes[label]['count']:,} of the {labels['rows']:,} rows, where the "
            f"model expected about {classes[label]['expected']:,.0f}. Have all the labels come in, spelt as before?"
        )
    if "reversed" in labels["reasons"]:
        return "The labels go against the model's probabilities. Have they been swapped?"
    return (
        f"The labels are far from what the model expected: the log loss is {labels['log_loss']:.2f}, where its "
        f"probabilities promise {labels['expected_log_loss']:.2f}. Do they belong to these rows?"
    )
