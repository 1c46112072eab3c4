-- One row per cell of `sums`, which has a row per cluster. A cell is a bin that holds pairs.
-- The interval is widened to include Wilson's for the YES rate, and that rate is kept within 0 and 1.
WITH errors AS (  -- noqa: ST03
    SELECT
        *,
        price - 1e9 * yes AS total,
        1e18 * weight AS swings
    FROM sums
),

means AS (
    SELECT
        cell,
        sum(price) / sum(weight) / 1e9 AS mean_p,
        sum(yes) / sum(weight) AS yes_rate
    FROM sums
    GROUP BY cell
),

bins AS (
    SELECT
        means.*,
        bias.n,
        bias.events,
        bias.estimate,
        bias.lo,
        bias.hi,
        pow(t975(1e300), 2) / bias.effective_events AS pull
    FROM means
    INNER JOIN cluster_interval('errors') AS bias ON means.cell = bias.cell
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
