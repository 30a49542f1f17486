"""Random labelled rows of every kind of column."""

import numpy as np

COLUMNS = (
    ("text", "text"),
    ("kind", "categorical"),
    ("flag", "auto"),
    ("x", "auto"),
    ("n", "multinomial"),
    ("m", "multinomial"),
)


def rows_of(rng, count, form):
    """Each set draws from its own few classes, words and scales."""
    labels, scale = rng.choice(list("abcde"), rng.integers(1, 4)), 10.0 ** rng.integers(-2, 4)
    lines = []
    for label in rng.choice(labels, count):
        if form == "libsvm":
            lines.append(
                f"{label} " + " ".join(f"{i}:{rng.choice([1, 2, 0.3])}" for i in np.unique(rng.zipf(1.5, 4) % 500))
            )
            continue
        x, weight = rng.choice(["", 0, 2.5, abs(rng.normal()) * scale]), rng.choice([1, 0.1, 2.5])
        words = " ".join(f"w{n}" for n in rng.zipf(1.3, 3))
        lines.append(
            f"{label},{words},k{rng.zipf(2)},{rng.integers(2)},{x},{rng.poisson(2)},{rng.random():.2f},{weight}"
        )
    return "".join(f"{line}\n" for line in lines)
