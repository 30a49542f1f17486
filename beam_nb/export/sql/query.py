"""The query that is being built, and the check that it stays within BigQuery's limit on length."""

from collections.abc import Iterable

from sqlglot import exp

from beam_nb import limits
from beam_nb.errors import InputError, counted, quoted
from beam_nb.export.spellings import PADDING
from beam_nb.export.sql.names import renamed_columns
from beam_nb.export.sql.nodes import Node, sql_call, sql_text
from beam_nb.schema import name_key
from beam_nb.score.model import AdditiveModel

TABLE_ALIAS = "t"
ALIAS_PREFIX = "nb_"  # of every step's alias, which in BigQuery shares its scope with columns such as x
_TEXT_TYPES = ("varchar", "string", "text", "character", "character varying")
# Each control character takes a call of CHR, so only the usual ones are trimmed.
_TRIMMED = "".join(character for character in PADDING if character >= "\xa0" or character in " \t\r\n")


class LengthBudget:
    """Counts the bytes that a BigQuery query is sure to need, so that a model which cannot fit is refused early.

    The other dialects have no limit, and nothing is counted for them.
    """

    def __init__(self, model: AdditiveModel, dialect: str) -> None:
        self._model = model
        self._dialect = dialect
        self._is_limited = dialect == "bigquery"
        self._used_bytes = 0

    def size_of(self, node: Node) -> int:
        return len(node.sql(self._dialect).encode()) if self._is_limited else 0

    def check(self, more_bytes: int = 0) -> None:
        """Refuse the model unless there is room for so many more bytes."""
        if self._is_limited and self._used_bytes + more_bytes > limits.MAX_BIGQUERY_QUERY_BYTES:
            raise self._too_long()

    def spend(self, node: Node) -> None:
        self._used_bytes += self.size_of(node)
        self.check()

    def render(self, select: Node) -> str:
        """Return the query's text, indented if there is room. One byte is left for its file's last line break."""
        text: str = select.sql(self._dialect, pretty=True, copy=self._is_limited)
        if self._is_limited and len(text.encode()) >= limits.MAX_BIGQUERY_QUERY_BYTES:
            text = select.sql(self._dialect, copy=False)
            if len(text.encode()) >= limits.MAX_BIGQUERY_QUERY_BYTES:
                raise self._too_long()
        return text

    def _too_long(self) -> InputError:
        model = self._model
        size = f"{counted(len(model.labels), 'class')} and {counted(len(model.schema.feature_inputs), 'column')}"
        if largest := max(model.index.tokens.values(), key=len, default=None):
            name = model.schema.features[largest.feature].column.name
            size += f". Its largest category is {quoted(name)}, with {counted(len(largest), 'value')}"
        return InputError(
            f"The query would pass BigQuery's limit on a query's length, {limits.MAX_BIGQUERY_QUERY_BYTES:,} bytes. "
            f"The model has {size}. Train with fewer values or columns, as with --column NAME=ignore, or score the "
            "table on Beam, as pipelines/bigquery.py does."
        )


def _check_names_differ_in_duckdb(model: AdditiveModel) -> None:
    for column in model.schema.feature_inputs:
        if name_key(column.name) in model.schema.key.twins:
            raise InputError(
                f"DuckDB cannot tell column {quoted(column.name)} from the one that differs from it in case."
            )


def _table_node(table: str) -> Node:
    names = table.split(".")
    if len(names) > 3 or not all(names):
        raise InputError("--table must be NAME, SCHEMA.NAME or CATALOG.SCHEMA.NAME.")
    identifiers = [exp.to_identifier(name, quoted=True) for name in reversed(names)]
    return exp.Table(**dict(zip(("this", "db", "catalog"), identifiers, strict=False)))


class Query:
    """A SELECT from the user's table, to which steps are joined one at a time."""

    def __init__(self, model: AdditiveModel, table: str, dialect: str) -> None:
        if dialect == "duckdb":
            _check_names_differ_in_duckdb(model)
        self.model = model
        self.dialect = dialect
        self.budget = LengthBudget(model, dialect)
        self.renamed = renamed_columns(model, dialect)
        self.date_parts: dict[str, Node] = {}  # by name, the features that come from dates and have no column
        self.date_hours: dict[str, Node] = {}  # by date column, the whole hours since the year 1
        self.select = exp.select().from_(exp.alias_(_table_node(table), TABLE_ALIAS, table=True))

    def column(self, name: str) -> Node:
        """Return the table's column that has this name in the training file."""
        return exp.column(exp.to_identifier(self.renamed.get(name, name), quoted=True), TABLE_ALIAS)

    def cell(self, feature: int) -> Node:
        """Return a feature's raw value."""
        name = self.model.schema.features[feature].name
        return self.date_parts[name].copy() if name in self.date_parts else self.column(name)

    def trimmed_text(self, feature: int, lower: bool) -> Node:
        trim = "BTRIM" if self.dialect == "postgres" else "TRIM"
        text = sql_call(trim, exp.cast(self.cell(feature), "text"), sql_text(_TRIMMED))
        return exp.Lower(this=text) if lower else text

    def type_of(self, cell: Node) -> Node:
        """Return the lower-case name of a cell's type."""
        type_name = sql_call("PG_TYPEOF" if self.dialect == "postgres" else "TYPEOF", cell.copy())
        return exp.Lower(this=exp.cast(type_name, "text"))

    def is_text(self, cell: Node) -> Node:
        return self.type_of(cell).isin(*map(sql_text, _TEXT_TYPES))

    def define(self, alias: str, nodes: Iterable[Node]) -> list[Node]:
        """Add a step that computes some values for each row, and return references to them for later steps."""
        alias = ALIAS_PREFIX + alias
        values = {}
        for number, node in enumerate(nodes):
            self.budget.spend(node)
            values[f"v{number}"] = node
        step = _unnested_struct(alias, values) if self.dialect == "bigquery" else self._lateral_select(alias, values)
        self.select.append("joins", exp.Join(this=step, kind="CROSS"))
        return [exp.column(name, alias) for name in values]

    def define_one(self, alias: str, node: Node) -> Node:
        return self.define(alias, [node])[0]

    def _lateral_select(self, alias: str, values: dict[str, Node]) -> Node:
        select = exp.Select(expressions=[exp.alias_(value, name, copy=False) for name, value in values.items()])
        if self.dialect == "postgres":  # OFFSET 0 keeps it from inlining each value wherever that is used
            select = select.offset(0, copy=False)
        return exp.Lateral(this=exp.Subquery(this=select), alias=exp.TableAlias(this=exp.to_identifier(alias)))


def _unnested_struct(alias: str, values: dict[str, Node]) -> Node:
    """Return UNNEST([STRUCT(...)]), which is BigQuery's form of a lateral SELECT."""
    fields = [exp.PropertyEQ(this=exp.to_identifier(name), expression=value) for name, value in values.items()]
    rows = exp.Array(expressions=[exp.Struct(expressions=fields)])
    return exp.Unnest(expressions=[rows], alias=exp.TableAlias(columns=[exp.to_identifier(alias)]))
