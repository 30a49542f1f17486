"""Pipeline 2: classify rows with the model as a side input, and print the accuracy.

python pipelines/classify.py data/mllib.txt model.nb --target c1
"""

import argparse
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

import beam_nb


def print_accuracy(scores: dict[str, Any]) -> None:
    print(f"{scores['correct']} of {scores['rows']}: {scores['accuracy']:.2%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("files")
    parser.add_argument("model")
    parser.add_argument("--target", default="label")
    parser.add_argument("--runner", default="FnApiRunner")  # It runs in this process, with nothing to download.
    args, beam_flags = parser.parse_known_args()

    with beam.Pipeline(args.runner, PipelineOptions(beam_flags)) as pipeline:
        model = pipeline | beam_nb.ReadModel(args.model)
        predictions = pipeline | beam_nb.ReadRows(args.files, target=args.target) | beam_nb.Classify(model)
        scores = predictions | beam_nb.Evaluate()
        scores | beam.Map(print_accuracy)


if __name__ == "__main__":
    main()
