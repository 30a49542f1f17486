"""What is applied to the statistics last, when they become a scorer."""

import math
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from beam_nb.errors import InputError, quoted, quoted_list
from beam_nb.options import Options, prior_text
from beam_nb.read.features.spelling import tidy
from beam_nb.score.decision import Decision

_PRIORS = "smoothed, empirical, uniform, a pseudo-count such as 2, or shares such as spam=0.1,ham=0.9"


def _number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < 1e100:
        raise InputError(f"--prior: {quoted(text)} will not do. Give {_PRIORS}.")
    return value


def _shares(prior: str) -> dict[str, float]:
    shares, label = {}, ""
    for piece in prior.split(","):
        name, sign, share = piece.rpartition("=")
        if sign and share.strip()[:1] in tuple("0123456789.-"):
            shares[tidy(label + name)], label = _number(share), ""
        else:
            label += f"{piece},"  # a comma in a label
    if label or not all(shares.values()):
        raise InputError(f"--prior: in {quoted(prior)}, each class needs a share above 0.")
    return shares


@dataclass(frozen=True)
class Settings:
    alpha: float = 1.0
    prior: str = "smoothed"
    min_count: int = 1  # words met less often are left out
    numbers: str = "auto"  # or gaussian or binned, for every column whose family is auto
    temperature: float = 1.0  # divides the log joint before it becomes probabilities
    keep_sample: bool = False
    decision: Decision = Decision()  # noqa: RUF009

    def __post_init__(self) -> None:
        if not 0 <= self.alpha < 1e100:
            raise InputError(f"--alpha must be a number from 0 up, not {self.alpha}.")
        if "=" in self.prior:
            _shares(self.prior)
        elif self.prior not in ("smoothed", "empirical", "uniform"):
            _number(self.prior)

    def updated(self, options: Options) -> "Settings":
        """Return these settings, with those that the options give in their place."""
        given = {
            name: value
            for name, value in options.given().items()
            if name in ("alpha", "prior", "min_count", "keep_sample")
        }
        return replace(self, **given, decision=self.decision.updated(options))

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "decision"} | self.decision.to_json()

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Settings":
        own = {name: value for name, value in fields.items() if name not in ("costs", "threshold", "thresholds")}
        return cls(**own, decision=Decision.from_json(fields))

    def without(self, labels: Collection[str]) -> "Settings":
        """Return these settings with no share of the prior, cost or threshold for these classes."""
        rest = replace(self, decision=self.decision.without(labels))
        if "=" not in self.prior or not labels:
            return rest
        shares = {label: share for label, share in _shares(self.prior).items() if label not in labels}
        return replace(rest, prior=prior_text(shares))

    def log_prior(self, labels: Sequence[str], weights: np.ndarray) -> np.ndarray:
        if "=" in self.prior:
            shares = _shares(self.prior)
            if set(shares) != set(labels):
                raise InputError(
                    f"The prior has shares for {quoted_list(shares)}, but the classes are {quoted_list(labels)}. "
                    "Give --prior with a share for each, or --prior smoothed."
                )
            weights = np.array([shares[label] for label in labels])
        elif self.prior == "uniform":
            weights = np.ones(len(labels))
        elif self.prior != "empirical":
            weights = weights + (self.alpha if self.prior == "smoothed" else float(self.prior))
        return np.log(weights) - np.log(weights.sum())
