"""Pipeline 1 on a PCollection of rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, get_type_hints

import apache_beam as beam
import numpy as np
from apache_beam.pvalue import TaggedOutput
from apache_beam.typehints.schemas import named_fields_from_element_type
from apache_beam.utils.windowed_value import WindowedValue

from beam_nb.errors import InputError, quoted
from beam_nb.features.encoder import Encoder
from beam_nb.model.learning import usable
from beam_nb.model.model import Model
from beam_nb.model.settings import Settings
from beam_nb.options import Options, prior_text
from beam_nb.schema import Schema
from beam_nb.sources.detect.declared import Declaration, declaration_of, declared_schema
from beam_nb.sources.files.audit import no_usable_rows, row_counts
from beam_nb.sources.records import frames_of, is_arrow
from beam_nb.stats.builder import StatisticsBuilder, ThreadAccumulator
from beam_nb.stats.statistics import Statistics
from beam_nb.stats.totals import Totals
from beam_nb.transforms.buffering import RECORD, BufferingDoFn, Waiting
from beam_nb.transforms.combine import CLASS_STATISTICS, NaiveBayesCombineFn
from beam_nb.transforms.read_rows import ReadRows

# Rows that are left out are counted under keys that no label can be, since labels are trimmed.
_LEFT_OUT = {f" {reason}": reason for reason in ("unlabelled", "weightless", "rejected")}


class _SumRows(BufferingDoFn):
    def __init__(self, schema: Schema) -> None:
        self.schema, self.sets_aside = schema, False

    def start_bundle(self) -> None:
        super().start_bundle()
        self._windows: dict[Any, tuple[Encoder, StatisticsBuilder, ThreadAccumulator, Counter[str]]] = {}

    def process(
        self, row: Any, timestamp: Any = beam.DoFn.TimestampParam, window: Any = beam.DoFn.WindowParam
    ) -> Iterator[Any]:
        yield from self.take(row, timestamp, window)

    def handle(self, waiting: Waiting, window: Any) -> Iterator[Any]:
        if window not in self._windows:
            builder = StatisticsBuilder(self.schema)
            self._windows[window] = Encoder(self.schema, "train"), builder, builder.thread_accumulator(), Counter()
        encoder, _, lane, rows = self._windows[window]
        for frame in frames_of(waiting.rows, self.schema):
            batch = encoder.encode(frame)
            for row, reason in frame.faults.items():
                place, arrow = int(frame.lines[row]), is_arrow(waiting.rows)
                bad = waiting.rows.slice(place, 1).to_pylist()[0] if arrow else waiting.rows[place]
                if not self.sets_aside:
                    raise InputError(f"In {str(bad)[:200]}: {reason} To set such rows aside, read Train's .rejects.")
                timestamp = waiting.timestamps[0 if arrow else place]
                yield TaggedOutput("rejects", WindowedValue({"row": bad, "reason": reason}, timestamp, [window]))
            lane.add(batch, usable(batch, rows, labelled=True))

    def finish_bundle(self) -> Iterator[Any]:
        yield from super().finish_bundle()
        while self._windows:
            window, (_, builder, _, rows) = self._windows.popitem()
            left_out = [(key, Statistics.of_vectors(np.zeros((rows[reason], 0)))) for key, reason in _LEFT_OUT.items()]
            for pair in (*builder.statistics(), *(pair for pair in left_out if pair[1].count)):
                yield WindowedValue(pair, window.max_timestamp(), [window])


def _assemble(
    pairs: Iterable[tuple[str, Statistics]], schema: Schema, settings: Settings, whole: bool
) -> Iterator[Any]:
    # A trigger that accumulates gives a class again and again, each time with more rows.
    classes = dict(sorted(pairs, key=lambda pair: pair[1].count))
    rows = {reason: classes.pop(key).count for key, reason in _LEFT_OUT.items() if key in classes}
    used = sum(statistics.count for statistics in classes.values())
    rows = row_counts({**rows, "used": used, "read": used + sum(rows.values())})
    if classes:
        model = Model(schema, Totals.of(classes.items()), settings, rows)
        yield TaggedOutput("model", model)
        yield model.summary()
    elif whole:
        raise InputError(f"{no_usable_rows(rows)} The labels were looked for in {quoted(str(schema.named('target')))}.")
    else:
        yield {"rows": rows, "classes": {}}  # one such window must not end a stream


class Trained(dict[str, beam.PCollection]):
    """The tagged outputs of Train."""

    sum_rows: Any = None

    @property
    def model(self) -> beam.PCollection:
        return self["model"]

    @property
    def summary(self) -> beam.PCollection:
        return self["summary"]

    @property
    def rejects(self) -> beam.PCollection:
        """The bad rows, each as {"row", "reason"}. Unless this is asked for, the first one stops the pipeline."""
        self.sum_rows.fn.sets_aside = True
        return self["rejects"]


class Train(beam.PTransform):
    """From dicts, Beam rows or Arrow batches to one model for each window.

    `columns` maps names to a family, "text", "vector", "ignore", or (family, length) for lists of a fixed length.
    It may be left out where the rows have a Beam schema or come straight from ReadRows.
    """

    def __init__(
        self,
        target: str = "label",
        columns: Mapping[str, Declaration] | None = None,
        *,
        family: str = "auto",
        alpha: float = 1.0,
        prior: str | float | Mapping[str, float] = "smoothed",
        weight: str | None = None,
        tokens: str = "words",
        ngrams: int = 1,
        binary: bool = False,
        hash_bits: int = 0,
        min_count: int = 1,
        case: str | None = None,
    ) -> None:
        super().__init__()
        self._columns = columns
        self._choices = Options.of(
            target=target,
            family=family,
            weight=weight,
            case=case,
            tokens=None if tokens == "words" else tokens,
            ngrams=None if ngrams == 1 else ngrams,
            binary=binary,
            hash_bits=hash_bits,
        )
        self._settings = Settings(alpha, prior_text(prior), min_count)

    def _schema(self, rows: beam.PCollection) -> Schema:
        if self._columns is not None:
            return declared_schema(self._columns, self._choices)
        if reader := ReadRows.behind(rows):
            return reader.schema_for(self._choices)
        try:
            fields = named_fields_from_element_type(rows.element_type)
        except TypeError as error:
            raise InputError(
                'These rows have no Beam schema. Name their columns: columns={"age": "gaussian"}.'
            ) from error
        hints = get_type_hints(getattr(rows.element_type, "user_type", rows.element_type) or object)
        declared = {
            name: declaration_of(name, hints.get(name, kind)) for name, kind in fields if name != self._choices.target
        }
        return declared_schema(declared, self._choices)

    def expand(self, rows: beam.PCollection) -> Any:
        schema, whole = self._schema(rows), bool(rows.windowing.is_default())
        sum_rows = beam.ParDo(_SumRows(schema))
        summed = rows | "Parse and sum" >> sum_rows.with_outputs("rejects", main="statistics")
        summed.statistics.element_type, summed.rejects.element_type = CLASS_STATISTICS, RECORD
        classes = summed.statistics | "Combine by class" >> beam.CombinePerKey(NaiveBayesCombineFn())
        gather = beam.CombineGlobally(beam.combiners.ToListCombineFn())
        gathered = classes | "Gather" >> (gather if whole else gather.without_defaults())
        assemble = beam.FlatMap(_assemble, schema, self._settings, whole).with_outputs("model", main="summary")
        made = gathered | "Assemble" >> assemble
        # The streaming direct runner mixes a step's other outputs into a side input, so the model gets its own step.
        model = made.model | "Model" >> beam.Map(lambda model: model).with_output_types(Model)
        made.summary.element_type = RECORD
        trained = Trained(model=model, summary=made.summary, rejects=summed.rejects)
        trained.sum_rows = sum_rows
        return trained
