"""A table whose every row has values of its own, in one large store and many small ones."""

import numpy as np
import pandas as pd


def marked_sales(store_sizes):
    stores = np.repeat(np.arange(len(store_sizes)), store_sizes)
    rows = np.arange(len(stores))
    return pd.DataFrame(
        {
            "store": [f"s{store}" for store in stores],
            "amount": 100 + (rows * 7919 % 10007) / 97 + 1e-6,
            "mark": [f"<mark{row}>" for row in rows],
            "label": np.where(rows * 31 % 7 < 4, "no", "yes"),
        }
    )


STORED_SIZES = [600] + [2] * 130  # of the models in tests/models/large-groups
STORED_FLAGS = ["--keep-sample", "--group", "store", "--column", "mark=categorical"]
