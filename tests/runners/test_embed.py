"""pipelines/embed.py on a small real model from the Hugging Face Hub."""

import csv
import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from huggingface_hub import snapshot_download
from support import ROOT

SCRIPT = ROOT / "pipelines/embed.py"
MODEL = "Xenova/all-MiniLM-L6-v2"
TEXTS = ["I was charged twice", "You billed me two times", "There is no signal here", "a long text " * 400]


def embed(*arguments):
    runpy.run_path(str(SCRIPT))["main"](list(map(str, arguments)))


@pytest.fixture
def folder(tmp_path):
    """A folder with the model, to which a test may add settings."""
    downloaded = Path(snapshot_download(MODEL, allow_patterns=["tokenizer.json", "onnx/model.onnx"]))
    (tmp_path / "model").mkdir()
    for name in ("tokenizer.json", "onnx"):
        (tmp_path / "model" / name).symlink_to(downloaded / name)
    return tmp_path / "model"


def encoder_of(folder, pooling=None):
    return runpy.run_path(str(SCRIPT))["SentenceEncoder"](str(folder), "onnx/model.onnx", pooling)


def test_a_model_learns_from_the_embeddings_alone(nb):
    subprocess.run([sys.executable, SCRIPT, ROOT / "data/tickets.csv", "embedded", "--model", MODEL], check=True)
    with open(ROOT / "data/tickets.csv") as file:
        expected = sorted(map(tuple, list(csv.reader(file))[1:]))
    rows = pq.read_table("embedded").to_pylist()
    assert sorted((row["text"], row["team"], row["tags"]) for row in rows) == expected
    ignored = ["--column", "text=ignore", "--column", "tags=ignore"]
    result = nb.json("train", "embedded", "--target", "team", *ignored, "--holdout", "0.2")
    assert result["evaluation"]["accuracy"] > 0.75


def test_each_row_gets_the_vector_of_its_own_text(nb, write, folder):
    texts = [*TEXTS, None]
    path = write("a.jsonl", "".join(json.dumps({"n": n, "body": text}) + "\n" for n, text in enumerate(texts)))
    embed(path, "out", "--model", folder, "--text", "body", "--name", "vector", "--prefix", "query: ")
    *vectors, missing = pq.read_table("out").sort_by("n")["vector"].to_pylist()
    assert missing is None
    encoder = encoder_of(folder)
    np.testing.assert_allclose(vectors, [encoder.embed([f"query: {text}"])[0] for text in TEXTS], atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert np.dot(vectors[0], vectors[1]) > np.dot(vectors[0], vectors[2]) + 0.2
    with pytest.raises(SystemExit):
        embed(path, "out", "--model", folder, "--text", "body")


def test_the_models_own_pooling_is_used_or_refused(write, folder):
    by_mean = encoder_of(folder).embed(TEXTS[:1])
    write("model/1_Pooling/config.json", json.dumps({"pooling_mode_cls_token": True, "pooling_mode_max_tokens": False}))
    assert not np.allclose(encoder_of(folder).embed(TEXTS[:1]), by_mean, atol=0.01)
    np.testing.assert_allclose(encoder_of(folder, "mean").embed(TEXTS[:1]), by_mean)
    write("model/1_Pooling/config.json", json.dumps({"pooling_mode_max_tokens": True}))
    with pytest.raises(ValueError, match="only mean and cls"):
        encoder_of(folder)


def test_a_wrong_column_is_named(nb, folder):
    with pytest.raises(Exception, match="There is no column 'body'"):
        embed(ROOT / "data/tickets.csv", "out", "--model", folder, "--text", "body")
