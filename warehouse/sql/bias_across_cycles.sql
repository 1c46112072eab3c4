-- One row per series and side that has resolved pairs in more than one cycle.
WITH by_cycle AS (
    SELECT
        series,
        coalesce(side, '(blank)') AS side,
        cycle,
        min(date) AS first_date,
        100 * avg(p - y) AS bias_pp
    FROM pairs
    WHERE y IS NOT NULL AND cycle IS NOT NULL
    GROUP BY series, side, cycle
)

SELECT
    series,
    side,
    count(*) AS cycles,
    first(cycle ORDER BY bias_pp, cycle) AS lowest_cycle,
    min(bias_pp) AS lowest_bias_pp,
    last(cycle ORDER BY bias_pp, cycle) AS highest_cycle,
    max(bias_pp) AS highest_bias_pp,
    list({ 'cycle': cycle, 'bias_pp': bias_pp } ORDER BY first_date, cycle) AS in_turn
FROM by_cycle
GROUP BY series, side
HAVING count(*) > 1
