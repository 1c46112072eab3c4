-- One row per cell of `weighted`, where a cell is a bin that holds pairs.
-- The interval is widened to include Wilson's for the YES rate, and that rate is kept within 0 and 1.
WITH sums AS (
    SELECT
        cell,
        sum(w * p) / sum(w) / 1e9 AS mean_p,
        sum(w * y) / sum(w) AS yes_rate
    FROM weighted
    GROUP BY cell
),

bins AS (
    SELECT
        sums.*,
        bias.n,
        bias.events,
        bias.estimate,
        bias.lo,
        bias.hi,
        t975(CAST('inf' AS DOUBLE)) * t975(CAST('inf' AS DOUBLE)) / bias.effective_events AS pull
    FROM sums
    INNER JOIN mean_interval('errors') AS bias ON sums.cell = bias.cell
),

wilson AS (
    SELECT
        *,
        (yes_rate + pull / 2) / (1 + pull) AS centre,
        sqrt(pull * yes_rate * (1 - yes_rate) + pull * pull / 4) / (1 + pull) AS reach
    FROM bins
),

rates AS (
    SELECT
        *,
        CASE WHEN events > 1 THEN greatest(least(mean_p - hi / 1e9, centre - reach), 0) END AS yes_rate_lo,
        CASE WHEN events > 1 THEN least(greatest(mean_p - lo / 1e9, centre + reach), 1) END AS yes_rate_hi
    FROM wilson
)

SELECT
    cell,
    n,
    events,
    mean_p,
    yes_rate,
    yes_rate_lo,
    yes_rate_hi,
    estimate / 1e7 AS bias_pp,
    100 * (mean_p - yes_rate_hi) AS bias_lo_pp,
    100 * (mean_p - yes_rate_lo) AS bias_hi_pp
FROM rates
