"""The analysts' macros: the report's own SQL, stored with each version."""

import re

from oddsaudit.warehouse.connections import sql
from oddsaudit.warehouse.statistics.calculator import chain, interval_steps

BY_EVENT = "cell, event AS cluster, false AS are_copies, 1e0 AS w, p, y"
MEMBERS = "SELECT DISTINCT pool, cell, false AS per_event FROM given"


def _macro(name: str, reads: str, steps: dict[str, str], gives: str) -> str:
    # Each holds all of its SQL: in an attached database, one macro could not find another.
    given = (
        f"SELECT {reads}, cell AS pool, one_winner FROM (SELECT * FROM query_table(grouped_pairs) "
        "UNION ALL BY NAME SELECT CAST(NULL AS BOOLEAN) AS one_winner WHERE false)"
    )
    steps = {"given": given, "members": MEMBERS, "pairs": sql("analyst_pairs"), **steps}
    steps["result"] = f"SELECT {gives} FROM intervals"
    # In DuckDB 1.1 a step would hide a table of its name, such as `pairs`, from the analyst's own query.
    query = re.sub(rf"\b({'|'.join(steps)})\b", r"macro_\1", chain(**steps))
    return f"CREATE MACRO {name}(grouped_pairs) AS TABLE ({query});"


def analyst_macros() -> str:
    return (
        _macro(
            "bias_interval",
            BY_EVENT,
            interval_steps("bias_terms", "bias"),
            "cell, n, events, 100 * estimate AS bias_pp, 100 * lo AS bias_lo_pp, 100 * hi AS bias_hi_pp",
        )
        + _macro(
            "brier_interval",
            BY_EVENT,
            interval_steps("bias_terms", "brier"),
            "cell, n, events, estimate AS brier, lo AS brier_lo, hi AS brier_hi",
        )
        + _macro(
            "mean_interval",
            "cell, cluster, CAST(w AS DOUBLE) AS w, x, swing, p, y",
            interval_steps("own_terms", "x"),
            "cell, n, events, effective_events, estimate, lo, hi, standard_error",
        )
    )
