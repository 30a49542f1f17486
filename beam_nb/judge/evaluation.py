"""The interface and the shared metrics of the two kinds of evaluation: single-label and multilabel.

An Evaluator takes scored rows and gives an Evaluation. `judging.Judge` chooses the kind, so its callers need not.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from beam_nb.errors import InputError, counted, quoted_list
from beam_nb.read.features.batch import Bag
from beam_nb.read.frames.place import Locate
from beam_nb.score.decision import Decision
from beam_nb.score.links import Scores

# The log loss clips probabilities here, as scikit-learn's does, so that one row cannot make it infinite.
MIN_PROBABILITY = float(np.finfo(np.float64).eps)
# Rows are summed this many at a time, which trades the overhead of each summing against memory.
MAX_PENDING_ROWS = 1 << 17
UNKNOWN_CLASS = -1  # the class index of a true label that the model lacks


class TrueLabels(NamedTuple):
    """The true labels of some scored rows."""

    names: Sequence[str]  # every label that the input has shown so far; the list only grows
    class_of_name: np.ndarray  # (n_names,): the model's class index, or UNKNOWN_CLASS
    name_ids: Bag  # each row's labels as indices into `names`, in CSR form


class Verdict(NamedTuple):
    """How the model did on each of some rows. Every array has the shape (n_rows,)."""

    truth: TrueLabels
    is_top_correct: np.ndarray  # whether the prediction is right; multilabel: whether the likeliest label is true
    is_exact_match: np.ndarray  # whether the prediction is right; multilabel: whether the whole set of labels is
    losses: np.ndarray  # log losses
    true_classes: np.ndarray | None = None  # single-label only; may hold UNKNOWN_CLASS


@dataclass(eq=False)
class Evaluation(ABC):
    """Mergeable sums of predictions against true labels, from which the metrics follow."""

    several_labels: ClassVar[bool]

    labels: tuple[str, ...] = ()  # the model's
    loss: float = 0.0  # the sum of the rows' log losses

    @classmethod
    @abstractmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        """Add up evaluations of different rows. Their models may have different labels."""

    @property
    @abstractmethod
    def rows(self) -> int: ...

    @property
    @abstractmethod
    def correct(self) -> int:
        """The number of rows whose prediction is exactly right."""

    @abstractmethod
    def support(self) -> Counter[str]:
        """Count the rows that truly have each label, whether or not the model knows it."""

    @abstractmethod
    def to_json(
        self, decision: Decision, detail: bool = False, temperature: float = 1.0, positive_class: str | None = None
    ) -> dict[str, Any]:
        """Return the metrics, as `evaluate --json` prints them. Only a single-label evaluation uses the last three.

        `detail` adds the curves and mistakes of a report. `temperature` is one that was fitted after the rows were
        scored, for which the thresholds of two classes can allow. `positive_class` is the class whose average precision
        is reported, in place of the one that the decision suggests.
        """

    @abstractmethod
    def _cost_of_mistakes(self, costs: Mapping[str, float]) -> float:
        """Add up the mistakes. Missing a label costs its entry in `costs`, and any other mistake costs 1."""

    @abstractmethod
    def _baseline_cost(self, costs: Mapping[str, float]) -> float:
        """Return the cost of the best constant prediction."""

    def add_costs(self, decision_json: dict[str, Any]) -> dict[str, Any]:
        """Return a decision's JSON with the "cost" and "baseline_cost" of these rows, if the decision has costs."""
        costs = decision_json.get("costs")
        if not costs:
            return decision_json
        return decision_json | {"cost": self._cost_of_mistakes(costs), "baseline_cost": self._baseline_cost(costs)}

    def with_file_lines(self, first_lines: Mapping[tuple[int, int], int]) -> Self:
        """Number the lines of any kept mistakes from the start of their files, given each block's first line."""
        return self

    def check_labels(self) -> str | None:
        """Return a warning if the model lacks some of the true labels. Raise InputError if it lacks them all."""
        support = self.support()
        known = set(self.labels)
        unknown = {label: n_rows for label, n_rows in support.most_common() if label not in known}
        if not unknown:
            return None
        if len(unknown) == len(support):
            raise InputError(
                f"The model knows none of the labels of these rows.\n  the rows have: {quoted_list(sorted(support))}\n"
                f"  the model has: {quoted_list(self.labels)}\nMap one spelling to the other with --relabel OLD=NEW."
            )
        return self._unknown_labels_warning(unknown)

    def _unknown_labels_warning(self, unknown: dict[str, int]) -> str | None:
        n_rows = sum(unknown.values())
        return (
            f"The model has no class {quoted_list(unknown, 3)}, so it is wrong on {counted(n_rows, 'row')}. "
            "If that is another spelling of a class, give --relabel OLD=NEW."
        )


class Evaluator(Protocol):
    """Sums one thread's scored rows into an Evaluation."""

    def add(self, truth: TrueLabels, scores: Scores, locate: Locate | None) -> Verdict:
        """Add some rows. `locate` finds a row of the batch in its file, if there is a file."""

    def evaluation(self) -> Evaluation:
        """Return the sums of all the rows so far."""


def class_metrics(true_positives: int, n_predicted: int, support: int, expected_count: float) -> dict[str, float]:
    """Return one class's entry in "classes". `expected_count` is the sum of the class's predicted probabilities."""
    return {
        "precision": true_positives / max(n_predicted, 1),
        "recall": true_positives / max(support, 1),
        "f1": f1_score(true_positives, n_predicted, support),
        "support": support,
        "predicted": n_predicted,
        "expected": expected_count,
    }


def f1_score(true_positives: int, n_predicted: int, support: int) -> float:
    return 2 * true_positives / max(n_predicted + support, 1)


def macro_f1(classes: Mapping[str, Mapping[str, float]], n_predicted: Mapping[str, int]) -> float:
    """Average the F1 over the classes that are true or predicted for at least one row."""
    f1_scores = [metrics["f1"] for label, metrics in classes.items() if metrics["support"] or n_predicted.get(label)]
    return sum(f1_scores) / max(len(f1_scores), 1)
