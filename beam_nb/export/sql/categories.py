"""The steps of a query that look a category up, by a join with the list of its spellings."""

from sqlglot import Dialect, exp

from beam_nb.export.spellings import NUMERAL, TO_FULL_WIDTH, UNPADDING_STEPS, category_codes, gap_spellings, unpad
from beam_nb.export.sql.nodes import Node, sql_call, sql_case, sql_integer, sql_replace_patterns, sql_text
from beam_nb.export.sql.query import ALIAS_PREFIX, Query
from beam_nb.score.index import Tokens

_FROM_FULL_WIDTH = {wide: plain for plain, wide in TO_FULL_WIDTH.items()}
_MIN_BYTES_PER_CATEGORY = len("('a',1),")


def _spelling(query: Query, tokens: Tokens) -> Node:
    """Return the text to look up. If gaps are a category, every kind of gap gives the empty text."""
    spelling = query.trimmed_text(tokens.feature, lower=False)
    if query.model.schema.case != "keep":
        # Some databases drop the dot of İ in lower case, and the model keeps it.
        spelling = exp.Lower(this=sql_call("REPLACE", spelling, sql_text("İ"), sql_text("İ".lower())))
    if not tokens.has_gap:
        return spelling
    lower = exp.Coalesce(this=query.trimmed_text(tokens.feature, lower=True), expressions=[sql_text("")])
    is_gap_word = lower.isin(*map(sql_text, gap_spellings(query.model)))
    is_typed = exp.not_(query.is_text(query.cell(tokens.feature)))
    is_nan = exp.and_(is_typed, lower.isin(sql_text("nan"), sql_text("-nan")))
    return sql_case([(is_gap_word, sql_text("")), (is_nan, sql_text(""))], spelling)


def _unpad_numerals(query: Query, feature: int, spelling: Node, codes: dict[str, int]) -> Node:
    """Strip a numeral's leading and trailing zeros, unless it is a known spelling as it stands."""
    numerals = sorted(filter(NUMERAL.fullmatch, codes))
    if not numerals:
        return spelling
    spelling = query.define_one(f"e{feature}", spelling)
    padded = [numeral for numeral in numerals if unpad(numeral) != numeral]
    exceptions = [(spelling.isin(*map(sql_text, padded)), spelling.copy())] if padded else []
    return sql_case(exceptions, sql_replace_patterns(spelling.copy(), UNPADDING_STEPS))


def _fold_in_bigquery(query: Query, spelling: Node, codes: dict[str, int]) -> tuple[Node, dict[str, int]]:
    """Shorten the list of spellings, by having BigQuery replace full-width forms and no-break spaces in the cell."""
    schema = query.model.schema
    if schema.case != "keep":  # its LOWER knows all of Unicode, so a spelling with a capital would match nothing
        codes = {text: code for text, code in codes.items() if text == text.lower()}
    replacements = {0xA0: 0x20} | (_FROM_FULL_WIDTH if schema.fold_forms else {})
    folded_codes = {text.translate(replacements): code for text, code in codes.items()}
    if any(folded_codes[text.translate(replacements)] != code for text, code in codes.items()):
        return spelling, codes  # folding would merge two categories
    old = sql_text("".join(map(chr, replacements.keys())))
    new = sql_text("".join(map(chr, replacements.values())))
    return sql_call("TRANSLATE", spelling, old, new), folded_codes


def _spellings_table(dialect: str, alias: str, codes: dict[str, int]) -> Node:
    """Return a table of constants with the columns `spelling` and `place`, which is the code plus 1."""
    # All the rows are one node, since a node for each is slow to write and takes a line of its own.
    generator = Dialect.get_or_raise(dialect).generator()
    pairs = [(generator.generate(sql_text(text), copy=False), code + 1) for text, code in codes.items()]
    rows = [f"({literal},{position})" for literal, position in pairs]
    name = exp.to_identifier(alias)
    if dialect == "bigquery":
        rows[0] = "STRUCT({} AS spelling, {} AS place)".format(*pairs[0])  # the first row names the fields of all
        array = exp.Array(expressions=[exp.Var(this=",".join(rows))])
        return exp.Unnest(expressions=[array], alias=exp.TableAlias(columns=[name]))
    columns = [exp.to_identifier("spelling"), exp.to_identifier("place")]
    return exp.Values(expressions=[exp.Var(this=",".join(rows))], alias=exp.TableAlias(this=name, columns=columns))


def read_category(query: Query, tokens: Tokens) -> Node:
    """Add a column's join, and return its code, counting from 1. An unseen value gets the code after the last."""
    query.budget.check(len(tokens) * _MIN_BYTES_PER_CATEGORY)
    unseen = sql_integer(len(tokens) + 1)
    codes = {text: code for text, code in category_codes(query.model, tokens).items() if "\0" not in text}
    spelling = _unpad_numerals(query, tokens.feature, _spelling(query, tokens), codes)
    if query.dialect == "bigquery":
        spelling, codes = _fold_in_bigquery(query, spelling, codes)
    if not codes:
        return unseen
    alias = f"{ALIAS_PREFIX}c{tokens.feature}"
    table = _spellings_table(query.dialect, alias, codes)
    join = exp.Join(this=table, side="LEFT", on=exp.column("spelling", alias).eq(spelling))
    query.budget.spend(join)
    query.select.append("joins", join)
    return exp.Coalesce(this=exp.column("place", alias), expressions=[unseen])
