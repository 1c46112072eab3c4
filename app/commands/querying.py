"""Printing the answers of `sql`, for one query or at a prompt."""

import duckdb

from oddsaudit.commands.terminal import Terminal
from oddsaudit.flows.reviewing import answer
from oddsaudit.schemas.errors import AuditError

DEFAULT_ROWS = 1000


def show_answer(connection: duckdb.DuckDBPyConnection, query: str, limit: int | None, as_json: bool) -> None:
    terminal, most = Terminal(as_json), limit or (None if as_json else DEFAULT_ROWS)
    rows = answer(connection, query, most and most + 1)
    if not as_json and rows.width:
        terminal.frame(rows[:most], most=None)
    if most and len(rows) > most:
        terminal.say(f"These are the first {most:,} rows. Raise --limit, or use `export`.")
    terminal.finish(rows[:most].to_dicts())


def converse(connection: duckdb.DuckDBPyConnection, limit: int | None) -> None:
    terminal, query = Terminal(as_json=False), ""
    terminal.say("End a query with a semicolon; SHOW TABLES; lists the tables. Ctrl-D leaves.")
    while True:
        try:
            query += input("...> " if query else "sql> ") + "\n"
            if query.strip().endswith(";"):
                asked, query = query, ""
                show_answer(connection, asked, limit, as_json=False)
        except AuditError as error:
            terminal.say(str(error), "red")
        except EOFError:
            return
