"""Adds a column of sentence embeddings to a table, and writes a folder of Parquet files that beam-nb can read.

pip install onnxruntime 'tokenizers>=1' huggingface_hub
python pipelines/embed.py data/tickets.csv embedded --model Xenova/all-MiniLM-L6-v2

The rows come out in no particular order. A row without a text gets a missing embedding.
"""

import argparse
import json
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import apache_beam as beam
import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq
from apache_beam.io import fileio
from apache_beam.io.filesystems import FileSystems
from apache_beam.ml.inference.base import ModelHandler, RunInference
from apache_beam.options.pipeline_options import PipelineOptions
from huggingface_hub import snapshot_download
from tokenizers import Padding, Tokenizer, Truncation

import beam_nb

ROWS_PER_ELEMENT = 1024  # Workers share the table out in pieces of this size, each of which is one Parquet row group.
TEXTS_PER_CALL = 32  # The model's memory grows with this, times the square of the tokens in a text.
DEFAULT_MAX_TOKENS = 512  # A longer text is truncated, unless the model's sentence_bert_config.json has its own limit.
# The supported poolings, by their keys in a model's 1_Pooling/config.json.
POOLINGS = {"pooling_mode_mean_tokens": "mean", "pooling_mode_cls_token": "cls"}


def read_settings(path: Path) -> Any:
    return json.loads(path.read_text()) if path.exists() else {}


def pooling_of(folder: Path) -> str:
    """Return how the model's settings say to combine the vectors of a text's tokens. Without settings, by the mean."""
    settings = read_settings(folder / "1_Pooling/config.json")
    modes = [key for key, is_on in settings.items() if key.startswith("pooling_mode") and is_on]
    if len(modes) > 1 or any(mode not in POOLINGS for mode in modes):
        raise ValueError(f"The model asks for {' and '.join(modes)}, but only mean and cls pooling are supported.")
    return POOLINGS[modes[0]] if modes else "mean"


class SentenceEncoder:
    """A transformer in ONNX form with its tokeniser, from a folder or from the Hugging Face Hub."""

    def __init__(self, model: str, onnx_file: str, pooling: str | None) -> None:
        folder = Path(model)
        if not folder.is_dir():
            folder = Path(snapshot_download(model, allow_patterns=["*.json", f"{onnx_file}*"]))
        for name in (onnx_file, "tokenizer.json"):
            if not (folder / name).is_file():
                raise ValueError(f"{model} has no {name}. Name a model that has been exported to ONNX.")
        if any(module["type"].endswith("Dense") for module in read_settings(folder / "modules.json")):
            raise ValueError(f"{model} has a dense layer after its pooling, which is not supported.")
        self._pooling = pooling or pooling_of(folder)
        self._session = onnxruntime.InferenceSession(folder / onnx_file)
        tokenizer = Tokenizer.from_file(folder / "tokenizer.json")
        settings = read_settings(folder / "sentence_bert_config.json")
        tokenizer.truncation = Truncation(settings.get("max_seq_length") or DEFAULT_MAX_TOKENS)
        tokenizer.padding = Padding()  # To the longest text of a call. The attention mask hides the padding's id.
        self._tokenizer = tokenizer.compile()

    def embed(self, texts: list[str]) -> np.ndarray:
        """Return vectors of unit L2 norm, of shape (n_texts, n_dimensions)."""
        encodings = self._tokenizer.encode_batch(texts)
        ids = np.array([encoding.ids for encoding in encodings], np.int64)
        mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        feed = {node.name: inputs[node.name] for node in self._session.get_inputs()}
        token_vectors = self._session.run(None, feed)[0]  # (n_texts, n_tokens, n_dimensions)
        # Mean pooling needs only the sum, since the result is normalised.
        pooled = token_vectors[:, 0] if self._pooling == "cls" else (token_vectors * mask[:, :, None]).sum(axis=1)
        return (pooled / np.linalg.norm(pooled, axis=1, keepdims=True)).astype(np.float32)


class EmbeddingHandler(ModelHandler):
    """Takes Arrow batches, and gives them back with one more column."""

    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__(max_batch_size=1)  # An element is a batch already.
        self._args = args

    def load_model(self) -> SentenceEncoder:
        return SentenceEncoder(self._args.model, self._args.onnx_file, self._args.pooling)

    def run_inference(
        self, batch: Sequence[pa.RecordBatch], model: SentenceEncoder, inference_args: Any = None
    ) -> list[pa.RecordBatch]:
        return [rows.append_column(self._args.name, self._embeddings(rows, model)) for rows in batch]

    def _embeddings(self, rows: pa.RecordBatch, model: SentenceEncoder) -> pa.Array:
        if self._args.text not in rows.schema.names:
            raise ValueError(f"There is no column {self._args.text!r}. Give --text one of {rows.schema.names}.")
        if self._args.name in rows.schema.names:
            raise ValueError(f"There is a column {self._args.name!r} already. Give the new one another --name.")
        texts = rows[self._args.text].cast(pa.string()).to_pylist()
        # Texts of about the same length go together, so that little time is spent on padding.
        by_length = sorted((row for row, text in enumerate(texts) if text), key=lambda row: len(texts[row]))
        vectors: dict[int, np.ndarray] = {}
        for start in range(0, len(by_length), TEXTS_PER_CALL):
            call_rows = by_length[start : start + TEXTS_PER_CALL]
            call_texts = [self._args.prefix + texts[row] for row in call_rows]
            vectors.update(zip(call_rows, model.embed(call_texts), strict=True))
        return pa.array([vectors.get(row) for row in range(len(texts))], pa.list_(pa.float32()))


class ParquetSink(fileio.FileSink):
    """Writes Arrow batches. Beam's own Parquet sinks need the schema before any file has been read."""

    def open(self, file: IO[bytes]) -> None:
        self._file = file
        self._writer: Any = None

    def write(self, rows: pa.RecordBatch) -> None:
        self._writer = self._writer or pq.ParquetWriter(self._file, rows.schema)
        self._writer.write_batch(rows)

    def flush(self) -> None:
        self._writer.close()


def split_batch(rows: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Yield copies of pieces of a batch. A slice would be pickled with the whole batch's memory."""
    for start in range(0, len(rows), ROWS_PER_ELEMENT):
        yield rows.take(np.arange(start, min(start + ROWS_PER_ELEMENT, len(rows))))


def file_prefix(rows: pa.RecordBatch) -> str:
    """Name a file after its schema, since one Parquet file has one schema and the batches of JSON files may differ."""
    return f"part-{zlib.crc32(rows.schema.serialize()):08x}"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("files")
    parser.add_argument("output", help="a new or empty folder")
    parser.add_argument("--model", required=True, help="a name on the Hub, or a folder that every worker has")
    parser.add_argument("--onnx-file", default="onnx/model.onnx", help="its path within the model")
    parser.add_argument("--pooling", choices=POOLINGS.values(), help="by default the model's own, or else mean")
    parser.add_argument("--prefix", default="", help="put before each text, such as 'query: ' for the E5 models")
    parser.add_argument("--text", default="text", help="the column to embed")
    parser.add_argument("--name", default="embedding", help="of the new column")
    parser.add_argument("--runner", default="FnApiRunner")  # It runs in this process, with nothing to download.
    args, beam_flags = parser.parse_known_args(arguments)
    options = PipelineOptions(beam_flags)
    FileSystems.set_options(options)
    if FileSystems.match([FileSystems.join(args.output, "*")], limits=[1])[0].metadata_list:
        parser.error(f"{args.output} has files already, which would be read with the new ones. Name another folder.")

    write = fileio.WriteToFiles(
        args.output,
        destination=file_prefix,
        sink=lambda _: ParquetSink(),
        file_naming=fileio.destination_prefix_naming(".parquet"),
    )
    with beam.Pipeline(args.runner, options) as pipeline:
        # Embedding is far slower than reading, so the pieces of one file are spread over all the workers.
        pieces = pipeline | beam_nb.ReadRows(args.files) | beam.FlatMap(split_batch) | beam.Reshuffle()
        pieces | RunInference(EmbeddingHandler(args)) | write


if __name__ == "__main__":
    main()
