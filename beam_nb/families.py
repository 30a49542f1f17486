"""What each family of the plain model takes, which is all that reading and counting need to know of it."""

from typing import NamedTuple

from beam_nb.errors import InputError, quoted


class Family(NamedTuple):
    """Its formula is in `learn/plain`, under the same name."""

    name: str
    kinds: tuple[str, ...] = ("number",)  # of the columns that it takes
    non_negative: bool = False  # a value below 0 is a fault of its row
    presence_only: bool = False  # only whether a value is above 0 matters
    histograms: bool = False  # training must keep a histogram of each column
    one_vector: bool = False  # its columns are the counts of one vector, not independent of each other
    needs_spread: bool = False  # a column that never varies is left out
    has_prior: bool = True
    smoothed: bool = True  # alpha has an effect


_COUNTS = ("number", "text", "sparse")
FAMILIES = {
    family.name: family
    for family in (
        Family("multinomial", _COUNTS, non_negative=True, one_vector=True),
        Family("bernoulli", _COUNTS, presence_only=True),
        Family("complement", _COUNTS, non_negative=True, one_vector=True, has_prior=False),
        Family("gaussian", needs_spread=True, smoothed=False),
        Family("categorical", ("category",)),
        Family("binned", histograms=True, needs_spread=True),
    )
}
AUTO = Family("auto", histograms=True, needs_spread=True)  # chooses among FOR_MEASUREMENTS by the data

FOR_COUNTS = "multinomial"  # the default for text, LIBSVM and lists of counts
FOR_CATEGORIES = "categorical"
FOR_MEASUREMENTS = ("gaussian", "binned")
COUNTING_FAMILIES = tuple(name for name, family in FAMILIES.items() if family.one_vector)
TOKEN_FAMILIES = tuple(name for name, family in FAMILIES.items() if "text" in family.kinds)


def family_named(name: str) -> Family:
    if name == AUTO.name:
        return AUTO
    if name not in FAMILIES:
        raise InputError(f"There is no family {quoted(name)}. The families are {', '.join(FAMILIES)}.")
    return FAMILIES[name]
