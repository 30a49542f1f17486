"""One module for each family: how its statistics become log probabilities."""

from beam_nb.families import bernoulli, categorical, complement, gaussian, multinomial

FIT_NUMBERS = {
    "multinomial": multinomial.fit_numbers,
    "complement": complement.fit_numbers,
    "bernoulli": bernoulli.fit_numbers,
    "gaussian": gaussian.fit_numbers,
}
FIT_TERMS = {
    "multinomial": multinomial.fit_terms,
    "complement": complement.fit_terms,
    "bernoulli": bernoulli.fit_terms,
    "categorical": categorical.fit_terms,
}
