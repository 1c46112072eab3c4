-- One row per pool, statistic and set of equally heavy clusters: all that an interval needs of `event_sums`.
-- Such rows can be made a few clusters at a time, and stacked.
WITH jumps AS (
    SELECT
        *,
        expected / (observed + 1e-30) AS odds,
        -- How far the total would move had the event gone the other way.
        CASE WHEN cancels THEN abs(net) ELSE gross END * (1 + expected / (observed + 1e-30)) AS jump
    FROM event_sums
)

SELECT
    pool,
    statistic,
    weight,
    copies * count(*) AS clusters,
    CAST(sum(n) AS BIGINT) AS n,
    sum(price) AS price,
    sum(yes) AS yes,
    sum(total) AS total,
    var_pop(total / copies) AS total_variance,
    sum(jump) AS jump,
    sum(jump * jump / copies) AS squared_jump,
    sum(jump * net * (1 - odds) / copies) AS lean
FROM jumps
GROUP BY pool, statistic, weight, copies
