"""Classifies a stream of JSON rows, and takes up each new model file without a restart.

python pipelines/stream.py --subscription S --topic T --model gs://b/models/first.nb --watch 'gs://b/models/*.nb'
"""

import argparse
import json
from typing import Any

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.ml.inference.base import ModelMetadata, PredictionResult, RunInference
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.transforms.periodicsequence import PeriodicImpulse

import beam_nb

SECONDS = 60  # between two looks for a new model


def newest(_: Any, pattern: str) -> ModelMetadata:
    """RunInference tells models apart by their paths, so give each new model a new name."""
    files = FileSystems.match([pattern])[0].metadata_list
    path = max(files, key=lambda file: file.last_updated_in_seconds).path
    return ModelMetadata(model_id=path, model_name=path.rpartition("/")[2])


def classify(messages: beam.PCollection, first_model: str, updates: beam.PCollection) -> beam.PCollection:
    """`updates` has one ModelMetadata in each window: a singleton side input cannot take a second value."""

    def reply(result: PredictionResult) -> bytes:
        found: dict[str, Any] = {"row": result.example, **result.inference, "model": result.model_id}
        return json.dumps(found).encode()

    handler = beam_nb.NaiveBayesHandler(first_model)
    windows = beam.window.FixedWindows(SECONDS)
    updates |= "Window models" >> beam.WindowInto(windows)
    rows = messages | "Decode" >> beam.Map(json.loads) | "Window rows" >> beam.WindowInto(windows)
    return rows | RunInference(handler, model_metadata_pcoll=updates) | "Encode" >> beam.Map(reply)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for flag in ("--subscription", "--topic", "--model", "--watch"):
        parser.add_argument(flag, required=True)
    args, beam_flags = parser.parse_known_args()

    with beam.Pipeline(options=PipelineOptions(beam_flags, streaming=True)) as pipeline:
        messages = pipeline | beam.io.ReadFromPubSub(subscription=args.subscription)
        updates = pipeline | PeriodicImpulse(fire_interval=SECONDS) | beam.Map(newest, args.watch)
        classify(messages, args.model, updates) | beam.io.WriteToPubSub(args.topic)


if __name__ == "__main__":
    main()
