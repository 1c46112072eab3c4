-- One row per cell, statistic and set of equally heavy clusters: all that `intervals` needs of `event_sums`.
-- A cell is one row of a result, and `members` lists its pools. So a whole and its segments read the same sums.
WITH jumps AS (
    SELECT
        *,
        expected / (observed + 1e-30) AS odds,
        -- How far the total would move had the event gone the other way.
        CASE WHEN cancels THEN abs(net) ELSE gross END * (1 + expected / (observed + 1e-30)) AS jump
    FROM event_sums
),

pooled AS (
    SELECT
        pool,
        statistic,
        weight,
        copies * count(*) AS clusters,
        sum(n) AS n,
        sum(price) AS price,
        sum(yes) AS yes,
        sum(total) AS total,
        var_pop(total / copies) AS total_variance,
        sum(jump) AS jump,
        sum(jump * jump / copies) AS squared_jump,
        sum(jump * net * (1 - odds) / copies) AS lean
    FROM jumps
    GROUP BY pool, statistic, weight, copies
),

-- To weight by event is to divide each event's sums by its weight.
scaled AS (
    SELECT
        pooled.*,
        members.cell,
        CASE WHEN members.per_event THEN pooled.weight ELSE 1 END AS size
    FROM pooled
    INNER JOIN members ON pooled.pool IS NOT DISTINCT FROM members.pool
)

SELECT
    cell,
    statistic,
    clusters,
    n,
    weight / size AS weight,
    price / size AS price,
    yes / size AS yes,
    total / size AS total,
    total_variance / size / size AS total_variance,
    jump / size AS jump,
    squared_jump / size / size AS squared_jump,
    lean / size / size AS lean
FROM scaled
