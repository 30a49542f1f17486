"""The families, a class and a module each. To add one, write its module and list it in FAMILIES."""

from beam_nb.errors import InputError, quoted
from beam_nb.families import bernoulli, binned, categorical, complement, gaussian, multinomial
from beam_nb.families.family import Family

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        multinomial.Multinomial(),
        bernoulli.Bernoulli(),
        complement.Complement(),
        gaussian.Gaussian(),
        categorical.Categorical(),
        binned.Binned(),
    )
}
AUTO = binned.Auto()

FOR_COUNTS = multinomial.Multinomial.name  # the default for text, LIBSVM and lists of counts
FOR_CATEGORIES = categorical.Categorical.name
FOR_MEASUREMENTS = (gaussian.Gaussian.name, binned.Binned.name)  # between which auto chooses
COUNTING_FAMILIES = tuple(name for name, family in FAMILIES.items() if family.one_vector)
TERM_FAMILIES = tuple(name for name, family in FAMILIES.items() if "text" in family.kinds)


def family_named(name: str) -> Family:
    """Return a registered family, or for "auto" the one that chooses by the data."""
    if name == AUTO.name:
        return AUTO
    if name not in FAMILIES:
        raise InputError(f"There is no family {quoted(name)}. The families are {', '.join(FAMILIES)}.")
    return FAMILIES[name]
