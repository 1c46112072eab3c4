-- `pool_moments` for each cell, which is one row of a result. `members` lists its pools, so a whole and its segments
-- read the same sums. To weight by event is to divide each event's sums by its weight.
WITH scaled AS (
    SELECT
        pooled.*,
        members.cell,
        CASE WHEN members.per_event THEN pooled.weight ELSE 1 END AS size
    FROM pool_moments AS pooled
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
