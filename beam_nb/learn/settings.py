"""The settings that take effect when counts are compiled into a model, and so can change without a new pass."""

import math
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from beam_nb.errors import InputError, quoted, quoted_list
from beam_nb.options import Options, prior_text
from beam_nb.read.features.spelling import tidy
from beam_nb.score.decision import Decision

_NAMED_PRIORS = ("smoothed", "empirical", "uniform")
_PRIOR_HELP = "smoothed, empirical, uniform, a pseudo-count such as 2, or shares such as spam=0.1,ham=0.9"
_MAX_PSEUDO_COUNT = 1e100  # exclusive
_SET_BY_OPTIONS = ("alpha", "prior", "min_count", "keep_sample")
_DECISION_KEYS = ("costs", "threshold", "thresholds")  # the keys that Decision.to_json may write


def _parse_prior_number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < _MAX_PSEUDO_COUNT:
        raise InputError(f"--prior: {quoted(text)} will not do. Give {_PRIOR_HELP}.")
    return value


def _parse_prior_shares(prior: str) -> dict[str, float]:
    """Parse a prior such as "spam=0.1,ham=0.9". A label may itself contain commas and equals signs."""
    shares = {}
    label_prefix = ""  # the pieces of a label that came before a comma in it
    for piece in prior.split(","):
        label, equals_sign, share = piece.rpartition("=")
        if equals_sign and share.strip().startswith(tuple("0123456789.-")):
            shares[tidy(label_prefix + label)] = _parse_prior_number(share)
            label_prefix = ""
        else:
            label_prefix += f"{piece},"
    if label_prefix or not all(shares.values()):
        raise InputError(f"--prior: in {quoted(prior)}, each class needs a share above 0.")
    return shares


@dataclass(frozen=True)
class Settings:
    """How a model smooths its counts, which prior it uses, and how it decides."""

    alpha: float = 1.0  # the pseudo-count of additive smoothing
    prior: str = "smoothed"  # in one of the forms of _PRIOR_HELP
    min_count: int = 1  # Words that occur less often are left out.
    numbers: str = "auto"  # auto, gaussian or binned: the family of every number column whose own family is auto
    temperature: float = 1.0  # The scores are divided by this before the softmax.
    keep_sample: bool = False
    decision: Decision = Decision()  # noqa: RUF009

    def __post_init__(self) -> None:
        if not 0 <= self.alpha < _MAX_PSEUDO_COUNT:
            raise InputError(f"--alpha must be a number from 0 up, not {self.alpha}.")
        # The prior is parsed here only so that a bad one is refused before any work.
        if self._has_prior_shares:
            _parse_prior_shares(self.prior)
        elif self.prior not in _NAMED_PRIORS:
            _parse_prior_number(self.prior)

    @property
    def _has_prior_shares(self) -> bool:
        return "=" in self.prior

    def updated(self, options: Options) -> "Settings":
        """Return these settings, overridden by the options that the user gave."""
        overrides = {name: value for name, value in options.given().items() if name in _SET_BY_OPTIONS}
        return replace(self, **overrides, decision=self.decision.updated(options))

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        del fields["decision"]
        return fields | self.decision.to_json()

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Settings":
        other_fields = {name: value for name, value in fields.items() if name not in _DECISION_KEYS}
        return cls(**other_fields, decision=Decision.from_json(fields))

    def without(self, labels: Collection[str]) -> "Settings":
        """Return these settings without any prior share, cost or threshold for the given classes."""
        settings = replace(self, decision=self.decision.without(labels))
        if not self._has_prior_shares or not labels:
            return settings
        shares = {label: share for label, share in _parse_prior_shares(self.prior).items() if label not in labels}
        return replace(settings, prior=prior_text(shares))

    # Part of the model format: changing this would change the scores of stored models.
    def log_prior(self, labels: Sequence[str], class_weights: np.ndarray) -> np.ndarray:
        """Return log P(class), given each class's total row weight. Both have shape (n_classes,)."""
        if self._has_prior_shares:
            shares = _parse_prior_shares(self.prior)
            if set(shares) != set(labels):
                raise InputError(
                    f"The prior has shares for {quoted_list(shares)}, but the classes are {quoted_list(labels)}. "
                    "Give --prior with a share for each, or --prior smoothed."
                )
            unnormalised = np.array([shares[label] for label in labels])
        elif self.prior == "uniform":
            unnormalised = np.ones(len(labels))
        elif self.prior == "empirical":
            unnormalised = class_weights
        elif self.prior == "smoothed":
            unnormalised = class_weights + self.alpha
        else:
            unnormalised = class_weights + float(self.prior)
        return np.log(unnormalised) - np.log(unnormalised.sum())
