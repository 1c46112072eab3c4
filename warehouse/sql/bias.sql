-- One row per cell that has resolved pairs: the figures of bias, bias_by_segment and comparison_bias that have no
-- interval. Those that do are in `intervals`.
WITH prices AS (
    SELECT
        *,
        due_yes + due_no + due_open AS due,
        due_yes * (1 - p) * (1 - p) + due_no * p * p AS squared_error
    FROM tally
),

cells AS (
    SELECT
        cell,
        CAST(sum(certain_misses) AS BIGINT) AS certain_misses,
        sum(yes * ln(1 / greatest(p, 1e-99)) + (weight - yes) * ln(1 / greatest(1 - p, 1e-99))) / sum(weight) AS loss,
        CAST(sum(pending) AS BIGINT) AS pending,
        sum(covered) / sum(n + pending) AS covered_share,
        -- How far the pending outcomes could still move each figure.
        round(100 * sum(due * p - due_yes - due_open) / sum(due), 12) AS bias_min_pp,
        round(100 * sum(due * p - due_yes) / sum(due), 12) AS bias_max_pp,
        sum(squared_error + due_open * pow(least(p, 1 - p), 2)) / sum(due) AS brier_min,
        sum(squared_error + due_open * pow(greatest(p, 1 - p), 2)) / sum(due) AS brier_max
    FROM prices
    GROUP BY cell
    HAVING sum(n) > 0
),

days AS (
    SELECT DISTINCT
        pool,
        date
    FROM pairs
    WHERE y IS NOT NULL AND date IS NOT NULL
),

dated AS (
    SELECT
        members.cell,
        min(days.date) AS first_date,
        max(days.date) AS last_date,
        count(DISTINCT days.date) AS days
    FROM days
    INNER JOIN members ON days.pool = members.pool
    GROUP BY members.cell
)

SELECT
    cells.* EXCLUDE (loss),  -- noqa: AM04, RF02
    dated.first_date,
    dated.last_date,
    coalesce(dated.days, 0) AS days,
    CASE WHEN cells.certain_misses > 0 THEN CAST('inf' AS DOUBLE) ELSE cells.loss END AS log_loss
FROM cells
LEFT JOIN dated ON cells.cell = dated.cell
