"""The families of the plain model, such as gaussian and multinomial, as far as reading and counting must know them."""

from typing import NamedTuple

from beam_nb.errors import InputError, quoted
from beam_nb.schema import EMBEDDING


class Family(NamedTuple):
    """A distribution of a column given the class. Its formula is in `learn/plain`, under the same name."""

    name: str
    kinds: tuple[str, ...] = ("number",)  # the kinds of column that it takes
    non_negative: bool = False  # a negative value makes its row a bad one
    presence_only: bool = False  # only whether a value is above 0 matters
    histograms: bool = False  # training must keep a histogram of each column
    one_vector: bool = False  # its columns together are one vector of counts, and are not independent
    needs_spread: bool = False  # a constant column is left out
    has_prior: bool = True  # the class prior is part of its score
    smoothed: bool = True  # alpha has an effect


_COUNT_KINDS = ("number", "text", "sparse")
FAMILIES = {
    family.name: family
    for family in (
        Family("multinomial", _COUNT_KINDS, non_negative=True, one_vector=True),
        Family("bernoulli", _COUNT_KINDS, presence_only=True),
        Family("complement", _COUNT_KINDS, non_negative=True, one_vector=True, has_prior=False),
        Family("gaussian", needs_spread=True, smoothed=False),
        Family("categorical", ("category",)),
        Family("binned", histograms=True, needs_spread=True),
    )
}
AUTO = Family("auto", histograms=True, needs_spread=True)  # chooses among FOR_MEASUREMENTS by the data
_EMBEDDING = Family(EMBEDDING, smoothed=False)  # only a fitted model has it, and users do not name it

# The default families, by what a column holds.
FOR_COUNTS = "multinomial"  # text, LIBSVM pairs and lists of counts
FOR_CATEGORIES = "categorical"
FOR_MEASUREMENTS = ("gaussian", "binned")

COUNTING_FAMILIES = tuple(name for name, family in FAMILIES.items() if family.one_vector)
TOKEN_FAMILIES = tuple(name for name, family in FAMILIES.items() if "text" in family.kinds)


def family_named(name: str) -> Family:
    """Return the family of this name, which may be "auto". Refuse an unknown name."""
    if name == AUTO.name:
        return AUTO
    if name == EMBEDDING:
        return _EMBEDDING
    if name not in FAMILIES:
        raise InputError(f"There is no family {quoted(name)}. The families are {', '.join(FAMILIES)}.")
    return FAMILIES[name]
