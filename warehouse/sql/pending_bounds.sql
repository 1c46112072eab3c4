-- One row per cell of `sums`, which hold pending questions too: how far their outcomes could still move it.
SELECT
    cell,
    CAST(sum(pending) AS BIGINT) AS pending,
    sum(price - 1e9 * (yes + open)) / sum(weight) / 1e7 AS bias_min_pp,
    sum(price - 1e9 * yes) / sum(weight) / 1e7 AS bias_max_pp,
    sum(least_squared) / sum(weight) / 1e18 AS brier_min,
    sum(most_squared) / sum(weight) / 1e18 AS brier_max
FROM sums
GROUP BY cell
