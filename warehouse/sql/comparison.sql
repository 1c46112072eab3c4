-- One row per cell of `paired`, which has two prices for each outcome: the paired difference in Brier.
WITH errors AS (
    SELECT
        cell,
        cluster,
        p_a - 1e9 * y AS error_a,
        p_b - 1e9 * y AS error_b,
        2e9 * (p_b - p_a) AS swing
    FROM paired
),

sums AS MATERIALIZED (
    SELECT
        cell,
        count(*) AS n,
        CAST(count(*) AS DOUBLE) AS weight,
        sum(error_a) AS error_a,
        sum(error_b) AS error_b,
        sum(error_a * error_a) AS squared_a,
        sum(error_b * error_b) AS squared_b,
        sum(error_a * error_a - error_b * error_b) AS total,
        sum(swing * swing) AS swings,
        0e0 AS fair
    FROM errors
    GROUP BY cell, cluster
),

means AS (
    SELECT
        cell,
        sum(squared_a) / sum(weight) / 1e18 AS brier_a,
        sum(squared_b) / sum(weight) / 1e18 AS brier_b,
        sum(error_a) / sum(weight) / 1e7 AS bias_a_pp,
        sum(error_b) / sum(weight) / 1e7 AS bias_b_pp
    FROM sums
    GROUP BY cell
),

gaps AS (
    SELECT
        cell,
        median(gap) / 36e8 AS gap_median_hours,
        max(gap) / 36e8 AS gap_max_hours
    FROM paired
    WHERE gap IS NOT NULL
    GROUP BY cell
)

SELECT
    means.*,
    gaps.gap_median_hours,
    gaps.gap_max_hours,
    difference.n,
    difference.events,
    difference.effective_events,
    difference.estimate / 1e18 AS brier_diff,
    difference.lo / 1e18 AS brier_diff_lo,
    difference.hi / 1e18 AS brier_diff_hi
FROM means
INNER JOIN cluster_interval('sums') AS difference ON means.cell = difference.cell
LEFT JOIN gaps ON means.cell = gaps.cell
