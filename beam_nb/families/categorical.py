"""P(value | class) = (count + alpha) / (n + values * alpha), n being the class's rows that have a value.

That is a multinomial with one draw in each row.
"""

from beam_nb.families.multinomial import fit_terms

__all__ = ["fit_terms"]
