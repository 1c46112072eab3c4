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

means AS MATERIALIZED (
    SELECT
        cell,
        sum(price) / sum(weight) / 1e9 AS mean_p,
        sum(yes) / sum(weight) AS yes_rate,
        CAST(sum(certain_misses) AS BIGINT) AS certain_misses,
        sum(log_loss) / sum(weight) AS finite_log_loss,
        sum(surprises) AS surprises,
        greatest(sum(fair) / nullif(sum(fair_observed), 0), 1) AS quietness,
        sum(fair_together) / pow(sum(weight), 2) AS variance_together
    FROM sums
    GROUP BY cell
),

-- With at most one surprise, squared errors hardly vary, so they are given the variance of right prices as a floor.
squared_errors AS (  -- noqa: ST03
    SELECT
        sums.cell,
        sums.n,
        sums.weight,
        sums.squared_error AS total,
        1e18 * sums.squared_swing AS swings,
        CASE WHEN means.surprises < 2 THEN sums.fair_squared ELSE 0 END AS fair
    FROM sums
    INNER JOIN means ON sums.cell = means.cell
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
    -- A sample with smaller errors than right prices would have also shows too little variance, so the test scales it
    -- up, at most to that of events whose questions move wholly together. Otherwise fair ladders of longshots are
    -- called biased far too often. With one question an event, this changes nothing.
    CASE WHEN bias.events > 1 THEN bias.estimate / greatest(bias.standard_error, sqrt(
        least(
            bias.variance * means.quietness + pow(bias.estimate, 2) / bias.effective_events * (means.quietness - 1),
            means.variance_together
        ) + pow(1e9 / (bias.effective_events + 2), 2)
    )) END AS t,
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
