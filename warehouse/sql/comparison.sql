-- One row per cell that has resolved pairs with two prices: the figures of comparison, skill and recalibration.
WITH scored AS (
    SELECT
        cell,
        avg((p - y) * (p - y)) AS brier_a,
        avg((rival - y) * (rival - y)) AS brier_b,
        100 * avg(p - y) AS bias_a_pp,
        100 * avg(rival - y) AS bias_b_pp,
        median(gap_hours) AS gap_median_hours,
        max(gap_hours) AS gap_max_hours,
        min(date) AS first_date,
        max(date) AS last_date
    FROM pairs
    WHERE y IS NOT NULL
    GROUP BY cell
),

due AS (
    SELECT
        cell,
        count(*) - count(y) AS pending
    FROM pairs
    GROUP BY cell
)

SELECT
    scored.*,
    due.pending,
    intervals.n,
    intervals.events,
    intervals.effective_events,
    intervals.estimate AS brier_diff,
    intervals.lo AS brier_diff_lo,
    intervals.hi AS brier_diff_hi,
    intervals.t
FROM scored
INNER JOIN due ON scored.cell = due.cell
INNER JOIN intervals ON scored.cell = intervals.cell
