"""What a study's `sql` may not be. Its result is stored for good, so the same file must always give the same rows."""

import re
from functools import cache
from itertools import accumulate, pairwise

import duckdb

from oddsaudit.warehouse.connections import connect, is_query

CLOCK_WORDS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
# DuckDB calls these steady, but the first samples and the others run SQL that is given as text.
UNMARKED = {"reservoir_quantile", "duckdb_table_sample", "query", "json_execute_serialized_sql"}


def check_query(connection: duckdb.DuckDBPyConnection, query: str, columns: set[str]) -> None:
    statements = connection.extract_statements(query)
    if len(statements) != 1 or not is_query(statements[0]):
        raise duckdb.InvalidInputException("it must be one SELECT over `file`")
    words = _words(query)
    for place, (word, following) in enumerate(pairwise([*words, ""])):
        is_sample = word == "tablesample" or (word, following) == ("using", "sample")
        is_call = following == "(" and (word in _unsteady_functions() or _is_age_today(words[place:]))
        if is_sample or is_call or word in CLOCK_WORDS - columns:
            raise duckdb.InvalidInputException(
                f"`{'sample' if is_sample else word}` can give other rows on another run, so the result could not be "
                "verified. Write a fixed date such as DATE '2024-11-05', or choose rows by hash(id) % 10 = 0."
            )


def _words(query: str) -> list[str]:
    """Its tokens, by DuckDB's own lexer, as a PIVOT has no syntax tree. A string is just its opening quote."""
    text, token = query.encode(), re.compile(rb'"([^"]*)"|([\w\x80-\xff]+|.)', re.DOTALL)
    found = (token.match(text, start) for start, token_type in duckdb.tokenize(query) if token_type.name != "comment")
    return [(match[1] or match[2] or b"").decode(errors="replace").lower() for match in found if match]


def _is_age_today(words: list[str]) -> bool:
    """age(a, b) is a difference, and age(a) counts from today."""
    depths = list(accumulate((word == "(") - (word == ")") for word in words[1:]))
    return words[0] == "age" and (",", 1) not in zip(words[1:], depths[: [*depths, 0].index(0)], strict=False)


@cache
def _unsteady_functions() -> set[str]:
    with connect() as connection:
        # Functions of dates are also marked as steady only within a query, but that is for the time zone, which is set.
        rows = connection.execute(
            "SELECT function_name, macro_definition, stability = 'VOLATILE' AND function_name <> 'error' "
            "OR stability = 'CONSISTENT_WITHIN_QUERY' AND parameters = [] AND varargs IS NULL FROM duckdb_functions()"
        ).fetchall()
    names = {name for name, _, is_unsteady in rows if is_unsteady} | UNMARKED | CLOCK_WORDS
    return names | {name for name, macro, _ in rows if macro and names.intersection(re.findall(r"\w+", macro))}
