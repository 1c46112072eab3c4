-- One row per cell of `pairs` and side that has pairs in more than one cycle.
WITH by_cycle AS (
    SELECT
        cell,
        coalesce(side, '(blank)') AS side,
        cycle,
        avg(p - 1e9 * y) / 1e7 AS bias_pp
    FROM pairs
    WHERE y IS NOT NULL AND cycle IS NOT NULL
    GROUP BY cell, side, cycle
)

SELECT
    cell,
    side,
    count(*) AS cycles,
    first(cycle ORDER BY bias_pp, cycle) AS lowest_cycle,
    min(bias_pp) AS lowest_bias_pp,
    last(cycle ORDER BY bias_pp, cycle) AS highest_cycle,
    max(bias_pp) AS highest_bias_pp
FROM by_cycle
GROUP BY cell, side
HAVING count(*) > 1
