-- One row per cell of `quotes`, the scored ledger rows. Controls have no source, and no quotes.
WITH measured AS (
    SELECT
        cell,
        (cutoff - quoted_at) / 36e8 AS age,
        (ask - bid) / 1e9 AS spread
    FROM quotes
    WHERE source IS NOT NULL
)

SELECT
    cell,
    count(*) AS n,
    quantile_cont(age, [0.5, 0.9])[1] AS age_median_hours,
    quantile_cont(age, [0.5, 0.9])[2] AS age_p90_hours,
    max(age) AS age_max_hours,
    quantile_cont(spread, [0.5, 0.9])[1] AS spread_median,
    quantile_cont(spread, [0.5, 0.9])[2] AS spread_p90,
    max(spread) AS spread_max
FROM measured
GROUP BY cell
