-- One row per cell of `sums`: the test of its bias if every pending question goes `against` it (1 for YES).
WITH errors AS (  -- noqa: ST03
    SELECT
        cell,
        sum(n) AS n,
        sum(weight) AS weight,
        sum(price - 1e9 * (yes + against * open)) AS total,
        1e18 * sum(weight) AS swings,
        sum(fair) AS fair
    FROM sums
    GROUP BY cell, cluster
)

SELECT
    cell,
    estimate / standard_error AS worst_t,
    freedom AS worst_freedom
FROM cluster_interval('errors')
