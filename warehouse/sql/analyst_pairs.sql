-- One row per row of an analyst's table, `given`, that has a price and an outcome.
-- Unless `one_winner` says, events are judged as a source's are: nearly all of at least five have exactly one YES.
WITH complete AS (
    SELECT * FROM given
    WHERE p IS NOT NULL AND y IS NOT NULL
),

events AS (
    SELECT
        cell,
        CAST(sum(CAST(y AS DOUBLE)) = 1 AS DOUBLE) AS has_one_yes
    FROM complete
    GROUP BY cell, cluster
    HAVING count(*) > 1
),

cells AS (
    SELECT
        cell,
        CASE
            WHEN count(*) >= 5 THEN avg(has_one_yes) >= 0.95
            ELSE sum(count(*)) OVER () >= 5 AND sum(sum(has_one_yes)) OVER () >= 0.95 * sum(count(*)) OVER ()
        END AS one_winner
    FROM events
    GROUP BY cell
)

SELECT
    complete.* REPLACE (CAST(complete.p AS DOUBLE) AS p, CAST(complete.y AS DOUBLE) AS y),  -- noqa: AM04
    coalesce(complete.one_winner, cells.one_winner, FALSE) AS cancels
FROM complete
LEFT JOIN cells ON complete.cell IS NOT DISTINCT FROM cells.cell
