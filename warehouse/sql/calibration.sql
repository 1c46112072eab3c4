-- One row per cell that has resolved pairs and each of `bins`, empty or not: the figures of calibration,
-- calibration_by_segment and comparison_calibration.
WITH clusters AS (
    SELECT
        cell,
        bin,
        count(*) AS n,
        sum(w) AS weight,
        sum(w * p) AS price,
        sum(w * y) AS yes
    FROM pairs
    GROUP BY cell, bin, cluster
),

filled AS MATERIALIZED (
    SELECT
        cell,
        bin,
        CAST(sum(n) AS BIGINT) AS n,
        count(*) AS events,
        sum(weight) * sum(weight) / sum(weight * weight) AS effective_events,
        round(sum(price) / sum(weight), 14) AS mean_p,
        sum(yes) / sum(weight) AS yes_rate
    FROM clusters
    GROUP BY cell, bin
),

cells AS (
    SELECT DISTINCT cell FROM filled
)

SELECT
    cells.cell,
    bins.bin,
    bins.bin_lo,
    bins.bin_hi,
    coalesce(filled.n, 0) AS n,
    coalesce(filled.events, 0) AS events,
    filled.effective_events,
    filled.mean_p,
    filled.yes_rate,
    round(100 * (filled.mean_p - filled.yes_rate), 12) AS bias_pp
FROM cells
CROSS JOIN bins
LEFT JOIN filled ON cells.cell = filled.cell AND bins.bin = filled.bin
