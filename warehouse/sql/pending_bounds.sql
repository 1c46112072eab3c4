-- One row per cell of `weighted`, whose y is null where pending: how far those outcomes could still move it.
WITH extremes AS (
    SELECT
        cell,
        w,
        y,
        p - 1e9 * coalesce(y, 1) AS if_yes,
        p - 1e9 * coalesce(y, 0) AS if_no
    FROM weighted
)

SELECT
    cell,
    count(*) - count(y) AS pending,
    sum(w * if_yes) / sum(w) / 1e7 AS bias_min_pp,
    sum(w * if_no) / sum(w) / 1e7 AS bias_max_pp,
    sum(w * least(if_yes * if_yes, if_no * if_no)) / sum(w) / 1e18 AS brier_min,
    sum(w * greatest(if_yes * if_yes, if_no * if_no)) / sum(w) / 1e18 AS brier_max
FROM extremes
GROUP BY cell
