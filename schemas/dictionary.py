"""The data dictionary, as Markdown: python -m oddsaudit.schemas.dictionary > docs/tables.md"""

from oddsaudit.schemas.columns import COLUMNS, Column
from oddsaudit.schemas.tables import LEDGER, OTHER_COLUMN, PAIRS_GRAIN, QUESTION_TABLE, TABLES, Table

SQL_TYPES = {
    "String": "VARCHAR",
    "Float64": "DOUBLE",
    "Int64": "BIGINT",
    "Int32": "INTEGER",
    "Boolean": "BOOLEAN",
    "Date": "DATE",
    "Datetime": "TIMESTAMPTZ",
}
INTRODUCTION = f"""\
# Tables

Generated from `schemas/` by `python -m oddsaudit.schemas.dictionary`. The same text is in the database as comments.

Each version's `results.duckdb` stands alone and opens in DuckDB 1.1 or later.
[Queries](queries.md) has worked examples, and [Method](method.md) the definitions.

Totals and their parts never share a table. Most tables do have a row for each horizon, price rule and weighting, so
choose one of each before you sum. A table's key is in bold.

`ledger` and `pairs` are views over `questions` and the narrow tables of the schema `stored`, which may change.
All three end with the sources' other columns. {OTHER_COLUMN} Its name is in lower case, and gains
`file_` in front where the ledger already uses that name.

| table | rows | columns |
|---|---|---|"""


def _meaning(column: str) -> str | None:
    return COLUMNS[column].meaning if column in COLUMNS else None


def _table_row(name: str, table: Table) -> str:
    columns = [*(f"**{column}**" for column in table.key), *table.others]
    own_meanings = [(column, own) for column, own in table.own.items() if own.meaning != _meaning(column)]
    particular = "".join(f" Here `{column}`: {own.meaning}" for column, own in own_meanings)
    return f"| `{name}` | {table.grain}{particular} | {', '.join(columns)} |"


def _column_row(name: str, column: Column) -> str:
    meaning = column.meaning.replace("|", r"\|").replace("*", r"\*")
    return f"| `{name}` | {SQL_TYPES[column.dtype.base_type().__name__]} | {meaning} |"


def data_dictionary() -> str:
    lines = [INTRODUCTION, _table_row("ledger", LEDGER), f"| `pairs` | {PAIRS_GRAIN} | as `ledger` |"]
    lines += [_table_row("questions", QUESTION_TABLE)]
    lines += [_table_row(name, table) for name, table in TABLES.items()]
    lines += ["", "## Columns", "", "| column | type | meaning |", "|---|---|---|"]
    return "\n".join([*lines, *(_column_row(name, COLUMNS[name]) for name in sorted(COLUMNS))])


if __name__ == "__main__":
    print(data_dictionary())
