-- One row per cell of `paired`, which has two prices for each outcome: the paired difference in Brier.
WITH scores AS (
    SELECT
        cell,
        cluster,
        1e0 AS w,
        0e0 AS fair,
        gap,
        p_a - 1e9 * y AS error_a,
        p_b - 1e9 * y AS error_b,
        (p_a - 1e9 * y) * (p_a - 1e9 * y) - (p_b - 1e9 * y) * (p_b - 1e9 * y) AS x,
        2e9 * (p_b - p_a) AS swing
    FROM paired
),

sums AS (
    SELECT
        cell,
        avg(error_a * error_a) / 1e18 AS brier_a,
        avg(error_b * error_b) / 1e18 AS brier_b,
        avg(error_a) / 1e7 AS bias_a_pp,
        avg(error_b) / 1e7 AS bias_b_pp,
        median(gap) / 36e8 AS gap_median_hours,
        max(gap) / 36e8 AS gap_max_hours
    FROM scores
    GROUP BY cell
)

SELECT
    sums.*,
    difference.n,
    difference.events,
    difference.effective_events,
    difference.estimate / 1e18 AS brier_diff,
    difference.lo / 1e18 AS brier_diff_lo,
    difference.hi / 1e18 AS brier_diff_hi
FROM sums
INNER JOIN mean_interval('scores') AS difference ON sums.cell = difference.cell
