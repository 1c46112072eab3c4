-- One row per cell of `sums`, which has a row per cluster: bias, overconfidence and Brier with their intervals.
WITH errors AS (  -- noqa: ST03
    SELECT
        *,
        price - 1e9 * yes AS total,
        1e18 * weight AS swings
    FROM sums
),

overreaches AS (  -- noqa: ST03
    SELECT
        *,
        overreach AS total,
        1e18 * sided AS swings
    FROM sums
),

squared_errors AS (  -- noqa: ST03
    SELECT
        * REPLACE (0e0 AS fair),
        squared_error AS total,
        1e18 * squared_swing AS swings
    FROM sums
),

means AS (
    SELECT
        cell,
        sum(price) / sum(weight) / 1e9 AS mean_p,
        sum(yes) / sum(weight) AS yes_rate,
        CAST(sum(certain_misses) AS BIGINT) AS certain_misses,
        sum(log_loss) / sum(weight) AS finite_log_loss
    FROM sums
    GROUP BY cell
)

SELECT
    means.cell,
    bias.n,
    bias.events,
    bias.effective_events,
    means.mean_p,
    means.yes_rate,
    bias.estimate / 1e7 AS bias_pp,
    bias.lo / 1e7 AS bias_lo_pp,
    bias.hi / 1e7 AS bias_hi_pp,
    bias.estimate / bias.standard_error AS t,
    bias.freedom,
    overconfidence.estimate / 1e7 AS overconfidence_pp,
    overconfidence.lo / 1e7 AS overconfidence_lo_pp,
    overconfidence.hi / 1e7 AS overconfidence_hi_pp,
    brier.estimate / 1e18 AS brier,
    brier.lo / 1e18 AS brier_lo,
    brier.hi / 1e18 AS brier_hi,
    CASE WHEN means.certain_misses > 0 THEN CAST('inf' AS DOUBLE) ELSE means.finite_log_loss END AS log_loss,
    means.certain_misses
FROM means
INNER JOIN cluster_interval('errors') AS bias ON means.cell = bias.cell
INNER JOIN cluster_interval('overreaches') AS overconfidence ON means.cell = overconfidence.cell
INNER JOIN cluster_interval('squared_errors') AS brier ON means.cell = brier.cell
