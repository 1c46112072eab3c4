"""Running the statistics' SQL on frames. Each file of sql/ is one SELECT, which reads its inputs by name."""

from itertools import pairwise
from queue import Empty, SimpleQueue

import duckdb
import numpy as np
import polars as pl

from oddsaudit.warehouse.connections import connect, fetch, sql

PIECE_ROWS = 250_000
_idle: SimpleQueue[duckdb.DuckDBPyConnection] = SimpleQueue()
_parsed: dict[str, duckdb.Statement] = {}


def chain(**steps: str) -> str:
    """One query of several, each of which sees those before it under their keywords. The last gives the result."""
    named = ", ".join(f"{name} AS (\n{query}\n)" for name, query in steps.items())
    return f"WITH {named} SELECT * FROM {[*steps][-1]}"


def summing_steps(terms: str, *statistics: str) -> dict[str, str]:
    """The steps from a query of terms to the `pool_moments` of some of its statistics."""
    chosen = ", ".join(f"of_{name}" for name in statistics)
    steps = {"terms": f"SELECT pool, cluster, cancels, are_copies, w, p, y, {chosen} FROM (\n{sql(terms)}\n)"}
    return steps | {name: sql(name) for name in ("event_sums", "pool_moments")}


def closing_steps() -> dict[str, str]:
    """From there, and `members`, to the `intervals`."""
    return {name: sql(name) for name in ("cell_moments", "intervals")}


def interval_steps(terms: str, *statistics: str) -> dict[str, str]:
    return summing_steps(terms, *statistics) | closing_steps()


def calculate_moments(steps: dict[str, str], pairs: pl.DataFrame) -> pl.DataFrame:
    """Run `summing_steps`. Many pairs are summed in pieces, so that memory does not follow the number of clusters."""
    cluster, query = pairs["cluster"].to_numpy(), chain(**steps)
    apart = len(pairs) - (pairs["are_copies"].sum() if "are_copies" in pairs else 0)
    if apart < 3 * PIECE_ROWS or np.ptp(cluster) < PIECE_ROWS // 4:
        return calculate(query, pairs=pairs)
    cuts = np.sort(cluster[::100])[:: PIECE_ROWS // 100][1:]
    ends = pairwise([cluster.min(), *cuts, int(cluster.max()) + 1])
    pieces = (pairs.filter(pl.Series((low <= cluster) & (cluster < high))) for low, high in ends if low < high)
    return pl.concat(calculate(query, pairs=piece) for piece in pieces)


def calculate(query: str, **frames: pl.DataFrame) -> pl.DataFrame:
    """Run a query that sees each frame under its keyword."""
    # A float sum depends on its order. One thread over rows in a fixed order always gives the same digits,
    # so each query has a connection to itself. One that failed is not used again.
    try:
        connection = _idle.get_nowait()
    except Empty:
        connection = connect(threads=1)
    for name, frame in frames.items():
        connection.register(name, frame.to_arrow())
    # Fetched directly, a query is planned twice, and planning is most of a small study's time.
    if query not in _parsed:
        [_parsed[query]] = connection.extract_statements(f"CREATE TEMP TABLE result AS {query}")
    connection.execute(_parsed[query])
    result = fetch(connection, "FROM result")
    connection.execute("DROP TABLE result")
    for name in frames:
        connection.unregister(name)
    _idle.put(connection)
    return result
