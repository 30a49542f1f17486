"""Keeps a query within BigQuery's limit on its length, and gives up as soon as it cannot be."""

from typing import Any

from beam_nb import limits
from beam_nb.errors import InputError, counted, quoted
from beam_nb.score.model import AdditiveModel


def _too_long(model: AdditiveModel) -> InputError:
    size = f"{counted(len(model.labels), 'class')} and {counted(len(model.schema.feature_inputs), 'column')}"
    if largest := max(model.index.tokens.values(), key=len, default=None):
        name = model.schema.features[largest.feature].column.name
        size += f". Its largest category is {quoted(name)}, with {counted(len(largest), 'value')}"
    return InputError(
        f"The query would pass BigQuery's limit on a query's length, {limits.BIGQUERY_QUERY_BYTES:,} bytes. The model "
        f"has {size}. Train with fewer values or columns, as with --column NAME=ignore, or score the table on Beam, "
        "as pipelines/bigquery.py does."
    )


class Length:
    """Counts the bytes that a query is sure to need. The other dialects have no limit, and count nothing."""

    def __init__(self, model: AdditiveModel, dialect: str) -> None:
        self._model, self._dialect = model, dialect
        self._is_limited = dialect == "bigquery"
        self._used = 0

    def of(self, node: Any) -> int:
        return len(node.sql(self._dialect).encode()) if self._is_limited else 0

    def check(self, more: int = 0) -> None:
        """Refuse the model unless there is room for `more` bytes."""
        if self._is_limited and self._used + more > limits.BIGQUERY_QUERY_BYTES:
            raise _too_long(self._model)

    def add(self, node: Any) -> None:
        self._used += self.of(node)
        self.check()

    def written(self, select: Any) -> str:
        """Return the query's text, which is indented if there is room for that. Its file ends in a line break."""
        text: str = select.sql(self._dialect, pretty=True, copy=self._is_limited)
        if self._is_limited and len(text.encode()) >= limits.BIGQUERY_QUERY_BYTES:
            text = select.sql(self._dialect, copy=False)
            if len(text.encode()) >= limits.BIGQUERY_QUERY_BYTES:
                raise _too_long(self._model)
        return text
