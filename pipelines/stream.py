"""Classifies a stream of JSON rows, and takes up each new model file without a restart.

python pipelines/stream.py --subscription S --topic T --model gs://b/models/first.nb --watch 'gs://b/models/*.nb'

Each message gets one reply. If a message cannot be classified, its reply has `error` and `message_base64`.
"""

import argparse
import base64
import json
from collections.abc import Sequence
from typing import Any

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.ml.inference.base import ModelMetadata, PredictionResult, RunInference
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.transforms.periodicsequence import PeriodicImpulse

import beam_nb

POLL_SECONDS = 60  # How often to look for a new model.
MAX_REPLY_BYTES = 9_500_000  # Pub/Sub refuses more than 10 MB, which would stall the stream.
MAX_ECHO_BYTES = 7_000_000  # How much of a bad message its reply repeats. Base64 makes it a third larger.


def newest_model(_: Any, pattern: str, first_model: str) -> ModelMetadata:
    """Find the latest model file. RunInference tells models apart by their paths, so give each a new name."""
    files = FileSystems.match([pattern])[0].metadata_list
    path = max(files, key=lambda file: file.last_updated_in_seconds).path if files else first_model
    return ModelMetadata(model_id=path, model_name=path.rpartition("/")[2])


def parse_row(message: bytes) -> dict[str, Any]:
    try:
        row = json.loads(message)
    except ValueError as error:
        raise ValueError(f"The message is not JSON: {error}.") from error
    if not isinstance(row, dict):
        raise ValueError("The message is not a JSON object.")
    return row


def encode_reply(result: PredictionResult) -> bytes:
    encoded = json.dumps({"row": result.example, **result.inference, "model": result.model_id}).encode()
    if len(encoded) > MAX_REPLY_BYTES:
        raise ValueError("The reply would be too large for Pub/Sub.")
    return encoded


def encode_error_reply(message: bytes, error: Exception) -> bytes:
    echo = base64.b64encode(message[:MAX_ECHO_BYTES]).decode()
    return json.dumps(
        {"error": str(error)[:1000], "message_base64": echo, "cut": len(message) > MAX_ECHO_BYTES}
    ).encode()


class MessageHandler(beam_nb.NaiveBayesHandler):
    """Takes messages and gives replies, both as bytes, since Beam cannot encode all that JSON can hold."""

    def run_inference(self, batch: Sequence[bytes], model: Any, inference_args: Any = None) -> list[Any]:
        """A runner would retry a failed batch for ever, so it is halved until each bad message is alone."""
        try:
            rows = [parse_row(message) for message in batch]
            return [encode_reply(result) for result in super().run_inference(rows, model)]
        except Exception as error:
            if len(batch) == 1:
                return [encode_error_reply(batch[0], error)]
        half = len(batch) // 2
        return self.run_inference(batch[:half], model) + self.run_inference(batch[half:], model)


def classify(messages: beam.PCollection, first_model: str, updates: beam.PCollection) -> beam.PCollection:
    """Reply to messages. `updates` has one ModelMetadata a window, as a singleton side input takes only one value."""
    windows = beam.window.FixedWindows(POLL_SECONDS)
    updates |= "Window models" >> beam.WindowInto(windows)
    messages |= "Window rows" >> beam.WindowInto(windows)
    replies = RunInference(MessageHandler(first_model), model_metadata_pcoll=updates)
    return messages | replies.with_output_types(bytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for flag in ("--subscription", "--topic", "--model", "--watch"):
        parser.add_argument(flag, required=True)
    args, beam_flags = parser.parse_known_args()

    with beam.Pipeline(options=PipelineOptions(beam_flags, streaming=True)) as pipeline:
        messages = pipeline | beam.io.ReadFromPubSub(subscription=args.subscription)
        updates = (
            pipeline | PeriodicImpulse(fire_interval=POLL_SECONDS) | beam.Map(newest_model, args.watch, args.model)
        )
        classify(messages, args.model, updates) | beam.io.WriteToPubSub(args.topic)


if __name__ == "__main__":
    main()
