-- One row per cell that has resolved pairs with two prices: the figures of comparison, skill and recalibration.
WITH pooled AS (
    SELECT
        pool,
        count(*) - count(y) AS pending,
        sum((p - y) * (p - y)) AS squared_a,
        sum((rival - y) * (rival - y)) AS squared_b,
        sum(p - y) AS error_a,
        sum(rival - y) AS error_b,
        min(CASE WHEN y IS NOT NULL THEN date END) AS first_date,
        max(CASE WHEN y IS NOT NULL THEN date END) AS last_date
    FROM pairs
    GROUP BY pool
)

SELECT
    i.cell,
    i.n,
    i.events,
    i.effective_events,
    i.estimate AS brier_diff,
    i.lo AS brier_diff_lo,
    i.hi AS brier_diff_hi,
    i.t,
    CAST(sum(pooled.pending) AS BIGINT) AS pending,
    sum(pooled.squared_a) / i.n AS brier_a,
    sum(pooled.squared_b) / i.n AS brier_b,
    100 * sum(pooled.error_a) / i.n AS bias_a_pp,
    100 * sum(pooled.error_b) / i.n AS bias_b_pp,
    min(pooled.first_date) AS first_date,
    max(pooled.last_date) AS last_date
FROM intervals AS i
INNER JOIN members ON i.cell = members.cell
INNER JOIN pooled ON members.pool = pooled.pool
GROUP BY i.cell, i.n, i.events, i.effective_events, i.estimate, i.lo, i.hi, i.t
