"""Spark ML's NaiveBayes on all local cores, saved as Spark saves it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pyspark.ml.classification import NaiveBayes
from pyspark.ml.feature import CountVectorizer, VectorAssembler
from pyspark.sql import DataFrame, SparkSession, functions

from benchmarks.peers import DENSE_FEATURES, FLOAT_FEATURES, serve

LOOPBACK = "127.0.0.1"
SETTINGS: dict[str, Any] = {
    "spark.driver.bindAddress": LOOPBACK,
    "spark.driver.host": LOOPBACK,
    "spark.ui.enabled": False,
    "spark.ui.showConsoleProgress": False,
    # The default 1 GB cannot hold 20 classes of 2**20 features while they are merged and saved.
    "spark.driver.memory": "6g",
    "spark.driver.maxResultSize": 0,
    "spark.sql.shuffle.partitions": os.cpu_count(),
}


def table(features: list[str], cell_type: str, family: str, file: str, model: Path) -> None:
    schema = ", ".join(["label INT", *(f"{name} {cell_type}" for name in features)])
    (model / "columns.txt").write_text("\n".join(features))
    with _session() as spark:
        rows = spark.read.csv(file, schema=schema)
        _fit(VectorAssembler(inputCols=features, outputCol="features").transform(rows), family, model)


def text(file: str, model: Path) -> None:
    with _session() as spark:
        rows = spark.read.csv(file, schema="label INT, text STRING", sep="\t")
        words = rows.select("label", functions.split("text", " ").alias("words"))
        vectorizer = CountVectorizer(inputCol="words", outputCol="features", vocabSize=2**20).fit(words)
        vectorizer.save(str(model / "vocabulary"))
        _fit(vectorizer.transform(words), "multinomial", model)


def sparse(file: str, model: Path) -> None:
    with _session() as spark:
        # Told the width, Spark skips a pass over the file.
        _fit(spark.read.load(file, format="libsvm", numFeatures=2**20), "multinomial", model)


def _fit(rows: DataFrame, family: str, model: Path) -> None:
    # Spark keeps only log probabilities. Unsmoothed, they are plain shares that can be checked; the work is the same.
    NaiveBayes(modelType=family, smoothing=0).fit(rows).save(str(model / "bayes"))


@contextmanager
def _session() -> Iterator[SparkSession]:
    os.environ.update(SPARK_LOCAL_IP=LOOPBACK, SPARK_LOCAL_HOSTNAME="localhost", PYSPARK_PYTHON=sys.executable)
    spark = SparkSession.builder.master("local[*]").config(map=SETTINGS).getOrCreate()
    context: Any = spark.sparkContext
    jvm = context._gateway.proc
    try:
        yield spark
    finally:
        spark.stop()
        # The JVM's memory is counted only if its parent waits for it. It exits when its stdin closes.
        context._gateway.shutdown()
        jvm.stdin.close()
        jvm.wait()


if __name__ == "__main__":
    serve(
        dense=partial(table, DENSE_FEATURES, "INT", "multinomial"),
        float=partial(table, FLOAT_FEATURES, "DOUBLE", "gaussian"),
        text=text,
        sparse=sparse,
    )
