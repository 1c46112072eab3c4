-- One row per series of `quotes`, the scored ledger rows. Controls have no quotes, and are not among them.
SELECT
    series,
    count(*) AS n,
    quantile_cont(age_hours, [0.5, 0.9])[1] AS age_median_hours,
    quantile_cont(age_hours, [0.5, 0.9])[2] AS age_p90_hours,
    max(age_hours) AS age_max_hours,
    quantile_cont(spread, [0.5, 0.9])[1] AS spread_median,
    quantile_cont(spread, [0.5, 0.9])[2] AS spread_p90,
    max(spread) AS spread_max
FROM quotes
GROUP BY series
