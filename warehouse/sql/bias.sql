-- One row per cell of `weighted`: bias, overconfidence and Brier with their intervals, and log loss.
WITH sums AS (
    SELECT
        cell,
        min(date) AS first_date,
        max(date) AS last_date,
        count(DISTINCT date) AS days,
        sum(w * p) / sum(w) / 1e9 AS mean_p,
        sum(w * y) / sum(w) AS yes_rate,
        count(*) FILTER (WHERE p = 1e9 * (1 - y)) AS certain_misses,
        sum(w * ln(1e9 / nullif(CASE WHEN y = 1 THEN p ELSE 1e9 - p END, 0))) / sum(w) AS finite_log_loss
    FROM weighted
    GROUP BY cell
)

SELECT
    sums.cell,
    bias.n,
    bias.events,
    bias.effective_events,
    sums.first_date,
    sums.last_date,
    sums.days,
    sums.mean_p,
    sums.yes_rate,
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
    CASE WHEN sums.certain_misses > 0 THEN CAST('inf' AS DOUBLE) ELSE sums.finite_log_loss END AS log_loss,
    sums.certain_misses
FROM sums
INNER JOIN mean_interval('errors') AS bias ON sums.cell = bias.cell
INNER JOIN mean_interval('overreaches') AS overconfidence ON sums.cell = overconfidence.cell
INNER JOIN mean_interval('squared_errors') AS brier ON sums.cell = brier.cell
