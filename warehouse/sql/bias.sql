-- One row per cell that has resolved pairs: the figures of bias, bias_by_segment and comparison_bias.
WITH scored AS (
    SELECT
        cell,
        round(sum(w * p) / sum(w), 14) AS mean_p,
        sum(w * y) / sum(w) AS yes_rate,
        sum(w * ln(1 / nullif(CASE WHEN y = 1 THEN p ELSE 1 - p END, 0))) / sum(w) AS finite_log_loss,
        count(*) FILTER (WHERE p = 1 - y) AS certain_misses
    FROM pairs
    WHERE y IS NOT NULL
    GROUP BY cell
),

dated AS (
    SELECT
        cell,
        min(date) AS first_date,
        max(date) AS last_date,
        count(DISTINCT date) AS days
    FROM pairs
    WHERE y IS NOT NULL AND date IS NOT NULL
    GROUP BY cell
),

due AS MATERIALIZED (
    SELECT
        cell,
        count(*) - count(y) AS pending,
        avg(CAST(has_every_answer AS DOUBLE)) AS covered_share
    FROM pairs
    GROUP BY cell
),

-- How far the pending outcomes could still move each figure.
bounds AS (
    SELECT
        cell,
        sum(w_due * (p - coalesce(y, 1))) / sum(w_due) AS bias_min,
        sum(w_due * (p - coalesce(y, 0))) / sum(w_due) AS bias_max,
        sum(w_due * coalesce((p - y) * (p - y), least(p * p, (1 - p) * (1 - p)))) / sum(w_due) AS brier_min,
        sum(w_due * coalesce((p - y) * (p - y), greatest(p * p, (1 - p) * (1 - p)))) / sum(w_due) AS brier_max
    FROM pairs
    WHERE
        cell IN (
            SELECT due.cell FROM due
            WHERE due.pending > 0
        )
    GROUP BY cell
)

SELECT
    scored.cell,
    bias.n,
    bias.events,
    bias.effective_events,
    dated.first_date,
    dated.last_date,
    coalesce(dated.days, 0) AS days,
    scored.mean_p,
    scored.yes_rate,
    round(100 * bias.estimate, 12) AS bias_pp,
    100 * bias.lo AS bias_lo_pp,
    100 * bias.hi AS bias_hi_pp,
    100 * bias.standard_error AS bias_se_pp,
    bias.t AS bias_t,
    round(100 * overconfidence.estimate, 12) AS overconfidence_pp,
    100 * overconfidence.lo AS overconfidence_lo_pp,
    100 * overconfidence.hi AS overconfidence_hi_pp,
    overconfidence.t AS overconfidence_t,
    brier.estimate AS brier,
    brier.lo AS brier_lo,
    brier.hi AS brier_hi,
    CASE WHEN scored.certain_misses > 0 THEN CAST('inf' AS DOUBLE) ELSE scored.finite_log_loss END AS log_loss,
    scored.certain_misses,
    due.pending,
    round(100 * coalesce(bounds.bias_min, bias.estimate), 12) AS bias_min_pp,
    round(100 * coalesce(bounds.bias_max, bias.estimate), 12) AS bias_max_pp,
    coalesce(bounds.brier_min, brier.estimate) AS brier_min,
    coalesce(bounds.brier_max, brier.estimate) AS brier_max,
    due.covered_share
FROM scored
INNER JOIN due ON scored.cell = due.cell
LEFT JOIN dated ON scored.cell = dated.cell
LEFT JOIN bounds ON scored.cell = bounds.cell
INNER JOIN intervals AS bias ON scored.cell = bias.cell AND bias.statistic = 'of_bias'
INNER JOIN intervals AS brier ON scored.cell = brier.cell AND brier.statistic = 'of_brier'
INNER JOIN intervals AS overconfidence
    ON scored.cell = overconfidence.cell AND overconfidence.statistic = 'of_overconfidence'
