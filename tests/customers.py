"""Seeded rows of a table with every kind of column, whose label depends on some of them."""

import numpy as np
import pandas as pd

_COMMON = "the a my service is was and very not please phone line"
_WORDS = {"stay": "thanks great works fine happy renew", "leave": "cancel slow broken refund angry leaving"}


def customers(n_rows, seed=0, text=False, dates=False):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n_rows).astype(float),
            "bill": rng.lognormal(3.5, 0.6, n_rows).round(2),
            "plan": rng.choice(["basic", "plus", "family"], n_rows, p=[0.5, 0.3, 0.2]),
            "shoe": rng.normal(42, 3, n_rows).round(1),
            "colour": rng.choice(["red", "green", "blue"], n_rows),
        }
    )
    log_odds = (45 - rows.age) / 14 + 2 * (rows.plan == "basic") + (rows.bill > 40) * (rows.plan == "plus") * 2.5 - 2.5
    if dates:
        rows["joined"] = pd.Timestamp("1968-06-01") + pd.to_timedelta(rng.integers(30_000, size=n_rows), "h")
        rows["called"] = rows.joined + pd.to_timedelta(wait := rng.integers(900, size=n_rows), "h")
        log_odds += (wait > 600) * 1.5 + (rows.joined.dt.weekday > 4) - (rows.called.dt.month < 4)
        rows.loc[rng.random(n_rows) < 0.05, "called"] = pd.NaT
    rows["label"] = np.where(rng.logistic(size=n_rows) < log_odds, "leave", "stay")
    if text:
        common = _COMMON.split()
        rows["note"] = [" ".join(rng.choice(common + _WORDS[label].split()[:3], 7)) for label in rows.label]
    rows.loc[rng.random(n_rows) < 0.05, "bill"] = np.nan
    rows.loc[rng.random(n_rows) < 0.05, "colour"] = None
    return rows


def saved(rows, path):
    rows.to_csv(path, index=False)
    return path


def records(rows):
    return rows.astype(object).where(rows.notna(), None).to_dict("records")
