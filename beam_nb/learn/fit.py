"""A Fit is all that the learners have fitted. Each learner's share of it is a Part."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.encoded_sample import EncodedSample
from beam_nb.learn.remapping import Remapping
from beam_nb.learn.sample.id_sketch import IdSketch
from beam_nb.learn.sample.sample import Sample
from beam_nb.learn.settings import Settings
from beam_nb.score.term import Term

AnyPart = TypeVar("AnyPart", bound="Part")

MIN_REPEATS_PER_ROW = 0.1  # if added rows repeat fewer rows on average, learning from them gains more than it leaks


@dataclass(frozen=True, eq=False)
class Update:
    """Rows that are being added to a model which has not kept its sample."""

    remapping: Remapping  # from the counts without the rows to those with them
    new_rows: Sample
    share: float  # of all the rows, that the new ones make up
    insist: bool  # add them even if that leaves classes for which nothing could be fitted
    alike_pairs: float | None = None  # how many pairs of an earlier and a new row are of one entity, if known

    @cached_property
    def sample(self) -> EncodedSample:
        """The new rows, encoded by the counts that include them."""
        return EncodedSample(self.remapping.new, self.new_rows.usual_part(self.remapping.new.schema))


@dataclass(frozen=True, eq=False)
class Forgetting:
    """Rows that are being taken out of a model which has not kept its sample."""

    remapping: Remapping  # from the counts with the rows to those without them
    sample: EncodedSample | None  # of the rows, encoded by the old counts; None if only their counts were given
    n_rows: int


class Forgotten(NamedTuple, Generic[AnyPart]):
    """What is left of a part after forgetting."""

    part: AnyPart | None  # None if it had to be dropped
    note: str = ""  # tells the user of anything that was given up


class Part(ABC):
    """One learner's fitted parameters, which refer to classes, bins and tokens by their numbers in a CountTables.

    A part never changes once made. Its last four methods serve models that have not kept their sample; a model that has
    is simply fitted again. A part that cannot follow a change raises InputError.
    """

    @abstractmethod
    def terms(self, tables: CountTables) -> Iterable[Term]:
        """Return the terms that it adds to a row's scores."""

    def intercept(self, tables: CountTables, settings: Settings) -> np.ndarray | float:
        """Return what it adds to every row's score for each label."""
        return 0.0

    @abstractmethod
    def arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that the model file stores, under names that no other part uses."""

    @abstractmethod
    def remapped(self, remapping: Remapping) -> Self:
        """Return the same parameters, numbered for counts that have gained rows. Updates and merges begin with this."""

    def updated(self, update: Update) -> Self:
        """Learn from new rows. By default, the parameters stay as they are."""
        return self

    @abstractmethod
    def merged(self, other: Self | None, share: float, tables: CountTables) -> Self:
        """Average with the part of another model, if it has one. That model has `share` of the say."""

    @abstractmethod
    def without_rows(self, forgetting: Forgetting) -> Forgotten[Self]:
        """Return parameters that are numbered for the remaining counts, and cannot reveal the forgotten rows."""


class BasePart(Part):
    """The part that every fit has. It supplies the prior, and is a whole model without the others."""

    unit: float  # the row weight of one independent row

    @abstractmethod
    def with_repeats(self, other_unit: float, share: float, alike_pairs: float, tables: CountTables) -> Self:
        """Keep the parameters, for counts of which `share` comes from other rows that repeat the training rows."""

    @abstractmethod
    def fallback(self, tables: CountTables) -> Self:
        """Return cautious parameters that follow from the counts alone, for when the fitted ones no longer hold."""


@dataclass(frozen=True, eq=False)
class Fit:
    base: BasePart
    additions: tuple[Part, ...] = ()  # at most one of each class
    id_sketch: IdSketch | None = None  # of the training rows, if they had ids that are or may become groups

    @property
    def parts(self) -> tuple[Part, ...]:
        return (self.base, *self.additions)

    @property
    def unit(self) -> float:
        return self.base.unit

    def find(self, kind: type[AnyPart]) -> AnyPart | None:
        """Return its part of this class, if it has one."""
        return next((part for part in self.parts if isinstance(part, kind)), None)

    def plus(self, part: Part) -> "Fit":
        return replace(self, additions=(*self.additions, part))

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: array for part in self.parts for name, array in part.arrays().items()}
        return arrays | (self.id_sketch.arrays() if self.id_sketch else {})

    def with_ids(self, *sketches: IdSketch | None) -> "Fit":
        """Return the fit with the sum of these sketches, as it may be stored."""
        total = IdSketch.total(sketches)
        return replace(self, id_sketch=total and total.for_storing())

    def alike_pairs(self, other_ids: IdSketch | None) -> float | None:
        """Estimate how much the training rows and some others repeat each other; see `IdSketch.alike_pairs`."""
        return self.id_sketch.alike_pairs(other_ids) if self.id_sketch and other_ids else None

    def remapped(self, remapping: Remapping) -> "Fit":
        additions = tuple(part.remapped(remapping) for part in self.additions)
        return Fit(self.base.remapped(remapping), additions, self.id_sketch)

    def updated(self, update: Update) -> "Fit":
        remapped = self.remapped(update.remapping)
        fit = Fit(remapped.base.updated(update), tuple(part.updated(update) for part in remapped.additions))
        return fit.with_ids(self.id_sketch, update.new_rows.id_sketch) if self.id_sketch else fit

    def merged(self, other: "Fit", share: float, tables: CountTables, same_classes: bool) -> "Fit":
        """Combine two fits that have both been remapped to `tables`. The other has `share` of the say.

        Averaging takes them for independent evidence. If they had the same entities, the larger one is kept instead.
        """
        alike_pairs = self.alike_pairs(other.id_sketch) if same_classes else None
        smaller_share = min(share, 1 - share)
        if alike_pairs and alike_pairs >= MIN_REPEATS_PER_ROW * smaller_share * tables.totals.row_count:
            larger, smaller = (other, self) if share > 0.5 else (self, other)
            fit = Fit(larger.base.with_repeats(smaller.unit, smaller_share, alike_pairs, tables), larger.additions)
        else:
            ours = [part.merged(other.find(type(part)), share, tables) for part in self.additions]
            theirs = [part.merged(None, 1 - share, tables) for part in other.additions if not self.find(type(part))]
            fit = Fit(self.base.merged(other.base, share, tables), (*ours, *theirs))
        return fit.with_ids(self.id_sketch, other.id_sketch) if self.id_sketch and other.id_sketch else fit

    def without_rows(self, forgetting: Forgetting) -> tuple["Fit", list[str]]:
        """Return the fit for the remaining rows, and notes on anything that was given up."""
        base = self.base.without_rows(forgetting)
        additions = [part.without_rows(forgetting) for part in self.additions]
        assert base.part is not None
        forgotten_ids = forgetting.sample and forgetting.sample.raw.id_sketch
        ids = (self.id_sketch, -forgotten_ids) if self.id_sketch and forgotten_ids else (self.id_sketch,)
        dropped = [addition for addition in additions if addition.part is None]
        if dropped:  # the other parts were scaled for a blend with these, and would be wrong without them
            fallback = Fit(base.part.fallback(forgetting.remapping.new))
            return fallback.with_ids(*ids), [addition.note for addition in dropped]
        notes = [note for note in (base.note, *(addition.note for addition in additions)) if note]
        return Fit(base.part, tuple(addition.part for addition in additions if addition.part)).with_ids(*ids), notes
