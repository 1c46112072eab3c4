-- One row per cell, event and cluster of `pairs`: every sum that the means and their intervals need.
-- Prices are billionths held in doubles, so equally weighted errors sum exactly.
WITH terms AS (
    SELECT
        cell,
        event,
        cluster,
        w,
        y,
        CAST(p AS DOUBLE) AS p,
        p - 1e9 * y AS error,
        sign(p - 500000000) AS side
    FROM pairs
)

SELECT
    cell,
    event,
    cluster,
    count(*) AS n,
    sum(w) AS weight,
    sum(w * p) AS price,
    sum(w * y) AS yes,
    sum(w * w * p * (1e9 - p)) AS fair,
    sum(w * side * error) AS overreach,
    sum(w * side * side) AS sided,
    sum(w * error * error) AS squared_error,
    sum(w * (1e9 - 2 * p) * (1e9 - 2 * p)) AS squared_swing,
    sum(w * ln(1e9 / nullif(1e9 - abs(error), 0))) AS log_loss,
    sum(CAST(abs(error) = 1e9 AS DOUBLE)) AS certain_misses,
    -- For samples with too few surprises to show their own variance
    max(CAST(abs(error) > 5e8 AS DOUBLE)) AS surprises,
    sum(w * w * error * error) AS fair_observed,
    pow(sum(w * sqrt(p * (1e9 - p))), 2) AS fair_together,
    sum(w * w * p * (1e9 - p) * (1e9 - 2 * p) * (1e9 - 2 * p)) AS fair_squared,
    -- What pending outcomes leave open
    sum(CASE WHEN y IS NULL THEN w ELSE 0 END) AS open,
    sum(w * pow(coalesce(error, least(p, 1e9 - p)), 2)) AS least_squared,
    sum(w * pow(coalesce(error, greatest(p, 1e9 - p)), 2)) AS most_squared
FROM terms
GROUP BY cell, event, cluster
