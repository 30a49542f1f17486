r"""Trains from one BigQuery table, and writes predictions for a second to a third.

python pipelines/bigquery.py p:d.known p:d.new p:d.predicted --id id --target churned \
    --column age=auto plan=categorical --project p --temp_location gs://b/temp
"""

import argparse
from collections.abc import Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions

import beam_nb


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for table in ("labelled", "unlabelled", "predictions"):
        parser.add_argument(table)
    parser.add_argument("--id", required=True)
    parser.add_argument("--target", required=True)
    parser.add_argument("--column", nargs="+", required=True, metavar="NAME=FAMILY")
    args, beam_flags = parser.parse_known_args(arguments)
    options = PipelineOptions(beam_flags)
    if not (options.view_as(GoogleCloudOptions).temp_location or "").startswith("gs://"):
        parser.error("Add --temp_location gs://BUCKET/FOLDER. Beam reads and writes BigQuery through files there.")
    columns = dict(column.split("=") for column in args.column)
    id_column = args.id

    def output_row(result: dict[str, Any]) -> dict[str, Any]:
        return {
            "id": str(result["row"][id_column]),
            "prediction": result["prediction"],
            "probability": result["probability"],
        }

    with beam.Pipeline(options=options) as pipeline:
        labelled = pipeline | "Labelled" >> beam.io.ReadFromBigQuery(table=args.labelled)
        model = (labelled | beam_nb.Train(args.target, columns)).model
        rows = pipeline | "Unlabelled" >> beam.io.ReadFromBigQuery(table=args.unlabelled)
        # Appends, as Beam does by default, so that a mistyped table name destroys nothing.
        sink = beam.io.WriteToBigQuery(args.predictions, schema="id:STRING,prediction:STRING,probability:FLOAT")
        rows | beam_nb.Classify(model) | beam.Map(output_row) | "Write" >> sink


if __name__ == "__main__":
    main()
