"""Writes the pickles in this folder, and the scores that each gave.

The pickles stand for those that users already have, so they are written by a released beam-nb and never anew.
"""

import gzip
import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from beam_nb import NaiveBayesClassifier

FOLDER = Path(__file__).parent
N_SCORED_ROWS = 4


def training_data(name, seed):
    """Return X and y for one of the pickles."""
    rng = np.random.default_rng(seed)
    n_rows = 400 if name == "boosted" else 60
    X = rng.integers(0, 8, (n_rows, 3)).astype(float)
    is_high = X > 3
    if name == "boosted":  # An interaction that needs trees, and noise that keeps them few.
        is_noise = rng.random(n_rows) < 0.15
        return X, (abs(X.sum(axis=1) - 11) < 3) ^ is_noise
    if name == "several_labels":
        return X, (X + rng.integers(0, 3, X.shape) > 4).astype(int)
    y = np.array(["apple", "pear", "plum"])[(X[:, 0] + rng.integers(0, 4, n_rows)).astype(int) // 4]
    if name in ("model", "feature_names"):
        colour = np.where(is_high[:, 1], "red", "green")
        note = [f"{'ripe' if high else 'hard'} {fruit[:2]} fruit" for high, fruit in zip(is_high[:, 2], y, strict=True)]
        return pd.DataFrame({"size": X[:, 0], "colour": colour, "note": note}), y
    return X, y


def write():
    estimators = {
        "default": NaiveBayesClassifier(),
        "plain": NaiveBayesClassifier(plain=True, prior="empirical"),
        "boosted": NaiveBayesClassifier(boost=True, keep_sample=True),
        "several_labels": NaiveBayesClassifier(),
        "feature_names": NaiveBayesClassifier(columns={"note": "text"}),
        "unfitted": NaiveBayesClassifier(family="multinomial", alpha=0.5),
        "model": NaiveBayesClassifier(columns={"note": "text"}),
    }
    scores = {}
    for name, estimator in estimators.items():
        X, y = training_data(name, seed=0)
        more_X, _ = training_data(name, seed=1)
        if name != "unfitted":
            estimator.fit(X, y)
        data = pickle.dumps(estimator.model_ if name == "model" else estimator)
        (FOLDER / f"{name}.pickle.gz").write_bytes(gzip.compress(data, mtime=0))

        stored = pickle.loads(data)
        if name == "unfitted":
            stored.fit(X, y)
        rows = more_X[:N_SCORED_ROWS]
        scores[name] = {
            "rows": rows.to_dict("records") if isinstance(rows, pd.DataFrame) else rows.tolist(),
            "predictions": np.array(stored.predict(rows)).tolist(),
            "probabilities": stored.predict_proba(rows).tolist(),
        }
    lines = [json.dumps({"pickle": name} | entry) for name, entry in scores.items()]
    (FOLDER / "scores.jsonl").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    write()
