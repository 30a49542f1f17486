"""Trains a small model of every kind on made-up rows, and records what each model says of a few rows.

Run it once for each model format, with the release that introduces the format:

    python tests/models/write_models.py tests/models/format-N

Never run it on an existing folder. The recorded scores are what every later release has to reproduce.
"""

import csv
import json
import random
import subprocess
import sys
import tempfile
from contextlib import chdir
from datetime import datetime, timedelta
from pathlib import Path

import beam_nb

SEED = 12  # gives some column pairs, and fewer than 20 trees a model
N_ROWS = 240
N_SCORED_ROWS = 4
N_EXPLAINED_FEATURES = 3

WORDS = {
    "a": ["red", "sweet", "small", "soft", "ripe!"],
    "b": ["green", "sour", "big", "hard", "ripe!"],
    "c": ["green", "sweet", "big", "soft", "isn't"],
}
TABLE = ["x", "z", "flag", "c", "at"]
MIXED = [*TABLE, "note"]
TREES = ["x", "flag", "c", "side"]

# For each kind of model: its training file, the column that is its target, its other columns, and its flags.
KINDS = {
    "table": ("csv", "y", TABLE, ""),
    "mixed": ("csv", "y", MIXED, ""),
    "text": ("csv", "y", ["note"], ""),
    "hashed": ("csv", "y", ["note"], "--hash-bits 6"),
    "many": ("csv", "many", MIXED, ""),
    "vector": ("libsvm", "y", ["features"], ""),
    "list": ("jsonl", "y", ["v"], ""),
    "embedding": ("jsonl", "y", ["embedding", "note"], ""),
    "labels": ("jsonl", "tags", [*MIXED, "v"], ""),
    "labels-threshold": ("jsonl", "tags", [*MIXED, "v"], "--cost d=3 --threshold a=0.9"),
    "many-labels": ("jsonl", "many_tags", ["x", "c", "note"], ""),
    "plain": ("csv", "y", MIXED, "--plain"),
    "alpha-0": ("csv", "y", TABLE, "--alpha 0 --column at=date"),
    "multinomial": ("libsvm", "y", ["features"], "--family multinomial"),
    "bernoulli": ("csv", "y", ["note"], "--family bernoulli"),
    "complement": ("csv", "y", ["z", "flag"], "--family complement"),
    "gaussian": ("csv", "y", ["z", "flag"], "--family gaussian"),
    "binned": ("csv", "y", TABLE, "--family binned"),
    "categorical": ("csv", "y", ["z", "flag"], "--family categorical"),
    "trees-two-classes": ("csv", "parity", TREES, "--boost"),
    "trees-three-classes": ("csv", "rule", TREES, "--boost"),
    "trees-labels": ("jsonl", "rule_tags", TREES, "--boost"),
    "margins": ("csv", "is_a", ["note"], ""),
    "sample": ("csv", "y", MIXED, "--keep-sample"),
    "sample-groups": ("csv", "y", [*TABLE, "customer"], "--keep-sample --group customer"),
    "id-sketch": ("csv", "y", [*TABLE, "customer"], "--group customer"),
    "row-weights": ("csv", "y", [*MIXED, "row_weight"], "--weight row_weight"),
    "days-between": ("csv", "y", ["c", "booked", "at"], ""),
    "changed": ("csv", "y", MIXED, ""),
}


def make_row(rng):
    """Make a row with every column and every target. The class `y` shifts the columns."""
    index = rng.randrange(3)
    y = "abc"[index]
    z = rng.randrange(4 + 3 * (index == 1))
    flag = int(rng.random() < 0.25 + 0.25 * index)
    # `c` depends on both the class and `flag`, so the fitted model learns a column pair.
    c = "pqr"[(index + flag) % 3] if rng.random() < 0.6 else rng.choice("pq" if index == 0 else "pqr")
    x = None if rng.random() < 0.1 else round(rng.gauss(index, 0.8), 2)
    side = rng.choice(["left", "right"])
    at = datetime(2024, 1, 1) + timedelta(days=rng.randrange(300), hours=rng.choice([6, 14, 17, 6 + 4 * index]))
    vector = [rng.randrange(5 if position % 3 == index else 3) for position in range(6)]
    many = f"{y}{rng.randrange(12)}"
    extra_tags = ["d"] if (z > 2) != (c == "r") else []
    # The trees' targets depend on three columns together. The noise stops the boosting early, so the files stay small.
    is_flipped = rng.random() < 0.25
    parity = ["even", "odd"][((x is None or x > 1) + (c == "p" and side == "left") + is_flipped) % 2]
    noise = random.Random(str(at))
    return {
        "x": x,
        "z": z,
        "flag": flag,
        "c": c,
        "side": side,
        "at": str(at),
        "booked": str(at.date() - timedelta(days=rng.randrange(10 + 20 * index))),
        "note": " ".join(rng.choices(WORDS[y] + WORDS[rng.choice("abc")], k=rng.randrange(3, 8))),
        "v": vector,
        "embedding": [round(noise.gauss(position % 3 == index, 2), 1) for position in range(32)],
        "features": {str(position): count for position, count in enumerate(vector, 1) if count},
        "customer": f"customer-{y}{rng.randrange(20)}",
        "row_weight": rng.choice([0.5, 1, 2.5]),
        "y": y,
        "is_a": "yes" if y == "a" else "no",
        "many": many,
        "tags": [y, *extra_tags],
        "many_tags": [many, *extra_tags],
        "parity": parity,
        "rule": rng.choice([parity, "other"]) if flag else parity,
        "rule_tags": [parity, *rng.choice([[], ["d"]])],
    }


def write_rows(name, rows, file_format, target, columns):
    """Write the target and the columns of the rows to a file, and return its path."""
    path = f"{name}.{file_format}"
    records = [{"label": row[target]} | {column: row[column] for column in columns} for row in rows]
    with open(path, "w", newline="") as file:
        if file_format == "csv":
            writer = csv.DictWriter(file, ["label", *columns])
            writer.writeheader()
            writer.writerows(records)
        elif file_format == "jsonl":
            file.writelines(f"{json.dumps(record)}\n" for record in records)
        else:
            for record in records:
                print(record["label"], *(f"{key}:{count}" for key, count in record["features"].items()), file=file)
    return path


def run(*arguments):
    subprocess.run([sys.executable, "-m", "beam_nb", *arguments, "--quiet"], check=True)


def update_merge_and_forget(path, rows, rng, layout):
    """Change the model at `path`, which was trained on `rows`, in each of the three ways."""
    added, merged = ([make_row(rng) for _ in range(N_ROWS // 2)] for _ in range(2))
    run("update", write_rows("added", added, *layout), "--model", path)
    run("train", write_rows("merged", merged, *layout), "--like", path, "--model", "shard.nb")
    run("merge", path, "shard.nb", "--output", "both.nb")
    run("forget", write_rows("forgotten", rows[:30], *layout), "--model", "both.nb", "--output", path)


def scores_of(path, rows):
    model = beam_nb.load(path)
    explanations = model.explain_many(rows, N_EXPLAINED_FEATURES)
    return {
        "model": path.stem,
        "rows": rows,
        "predictions": model.predict(rows),
        "probabilities": model.predict_proba(rows).tolist(),
        "weights": [[feature["weight"] for feature in explanation["features"]] for explanation in explanations],
    }


def write_models(folder):
    rng = random.Random(SEED)
    rows = [make_row(rng) for _ in range(N_ROWS)]
    new_rows = [make_row(rng) for _ in range(N_SCORED_ROWS)]
    # A missing number and an unseen category, then a number out of range and an unseen word.
    new_rows.append(make_row(rng) | {"x": None, "c": "unseen"})
    new_rows.append(make_row(rng) | {"x": 9.5, "note": "greenish and SWEET"})
    folder.mkdir()
    with open(folder / "scores.jsonl", "w") as scores:
        for kind, (file_format, target, columns, flags) in KINDS.items():
            path = folder / f"{kind}.nb"
            layout = (file_format, target, columns)
            run("train", write_rows(kind, rows, *layout), "--model", path, *flags.split())
            if kind == "changed":
                update_merge_and_forget(path, rows, rng, layout)
            scored_rows = [{column: row[column] for column in columns} for row in new_rows]
            print(json.dumps(scores_of(path, scored_rows)), file=scores)


if __name__ == "__main__":
    output = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write_models(output)
