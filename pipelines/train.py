"""Pipeline 1: rows to a model file. Copy it, and put any Beam source in place of ReadRows.

python pipelines/train.py data/mllib.txt model.nb --target c1
"""

import argparse

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

import beam_nb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("files")
    parser.add_argument("model")
    parser.add_argument("--target", default="label")
    parser.add_argument("--plain", action="store_true", help="textbook Naive Bayes, without fitted weights")
    parser.add_argument("--runner", default="FnApiRunner")  # It runs in this process, with nothing to download.
    args, beam_flags = parser.parse_known_args()

    with beam.Pipeline(args.runner, PipelineOptions(beam_flags)) as pipeline:
        rows = pipeline | beam_nb.ReadRows(args.files, target=args.target)
        trained = rows | beam_nb.Train(target=args.target, plain=args.plain)
        trained.model | beam_nb.WriteModel(args.model)
        trained.summary | beam.Map(print)


if __name__ == "__main__":
    main()
