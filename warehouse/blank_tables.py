"""The tables of results before they have rows, with their comments and the analysts' macros."""

from collections.abc import Iterable

import duckdb

from oddsaudit.schemas.fingerprint import parser_fingerprint
from oddsaudit.schemas.tables import TABLES
from oddsaudit.warehouse.connections import create_table, literal
from oddsaudit.warehouse.ledger_view import comments
from oddsaudit.warehouse.workspace import Workspace


def create_tables(connection: duckdb.DuckDBPyConnection, names: Iterable[str] = TABLES) -> None:
    from oddsaudit.warehouse.statistics.macros import analyst_macros

    connection.execute("BEGIN")
    for name, table in ((name, TABLES[name]) for name in names):
        create_table(connection, name, table.empty())
        connection.execute(comments("TABLE", name, table.grain, table, list(table.columns)))
    connection.execute(f"{analyst_macros()} COMMIT")


def copy_tables(connection: duckdb.DuckDBPyConnection, workspace: Workspace) -> None:
    """Give the database `results` them all. Each comment is a statement, so a kept copy is ten times as quick."""
    cached, seal = workspace.cache / "tables", parser_fingerprint().encode()
    with workspace.draft_file() as path:
        attach = f"ATTACH {literal(str(path))} AS blank (BLOCK_SIZE 16384)"
        if (content := workspace.read_cached(cached)) and content.startswith(seal):
            path.write_bytes(content.removeprefix(seal))
        else:
            connection.execute(f"{attach}; USE blank")
            create_tables(connection)
            connection.execute("USE results; DETACH blank")
            workspace.write_cached(cached, seal + path.read_bytes())
        connection.execute(f"{attach}; COPY FROM DATABASE blank TO results (SCHEMA); DETACH blank")
