-- One row per `cell` of an analyst's own table or CTE, which has the columns cell, event, p and y.
CREATE MACRO bias_interval(grouped_pairs) AS TABLE (
    WITH bias_observations AS (  -- noqa: ST03
        SELECT
            cell,
            event AS cluster,
            1e0 AS w,
            100 * (p - y) AS x,
            1e2 AS swing,
            1e4 * p * (1 - p) AS fair
        FROM query_table(grouped_pairs)
    )

    SELECT
        cell,
        n,
        events,
        estimate AS bias_pp,
        lo AS bias_lo_pp,
        hi AS bias_hi_pp
    FROM mean_interval('bias_observations')
);

CREATE MACRO brier_interval(grouped_pairs) AS TABLE (
    WITH brier_observations AS (  -- noqa: ST03
        SELECT
            cell,
            event AS cluster,
            1e0 AS w,
            (p - y) * (p - y) AS x,
            1 - 2 * p AS swing,
            CASE
                WHEN count(DISTINCT event) FILTER (WHERE abs(p - y) > 0.5) OVER (PARTITION BY cell) < 2
                    THEN p * (1 - p) * (1 - 2 * p) * (1 - 2 * p)
                ELSE 0
            END AS fair
        FROM query_table(grouped_pairs)
    )

    SELECT
        cell,
        n,
        events,
        estimate AS brier,
        lo AS brier_lo,
        hi AS brier_hi
    FROM mean_interval('brier_observations')
);
