-- One row per cell and statistic of `cell_moments`: the mean, its 95% score interval, and the test that it is zero.
WITH totals AS MATERIALIZED (
    SELECT
        cell,
        statistic,
        CAST(sum(n) AS BIGINT) AS n,
        CAST(sum(clusters) AS BIGINT) AS events,
        sum(clusters * weight) AS weight,
        -- Rounded so that errors which cancel give 0, and ten equal events are ten, whatever their last digits.
        round(sum(total) / sum(clusters * weight), 14) AS estimate,
        round(sum(price) / sum(clusters * weight), 14) AS mean_p,
        round(sum(yes) / sum(clusters * weight), 15) AS yes_rate,
        round(pow(sum(clusters * weight), 2) / sum(clusters * weight * weight), 9) AS effective_events,
        sum(squared_jump) / (sum(clusters * weight) * sum(jump) + 1e-30) AS usual_jump,
        sum(lean) / (sum(clusters * weight) * sum(jump) + 1e-30) / 2 AS skew
    FROM cell_moments
    GROUP BY cell, statistic
),

-- The squares of how far the mean moves when each cluster is left out. Null for a single cluster: it has no interval.
jackknife AS (
    SELECT
        m.cell,
        m.statistic,
        sum(
            (t.events - 1) / t.events * m.clusters
            * (m.total_variance + pow(m.total / m.clusters - m.weight * t.estimate, 2))
            / pow(nullif(t.weight - m.weight, 0), 2)
        ) AS variance
    FROM cell_moments AS m
    INNER JOIN totals AS t ON m.cell IS NOT DISTINCT FROM t.cell AND m.statistic = t.statistic
    GROUP BY m.cell, m.statistic
),

spreads AS (
    SELECT
        totals.*,
        sqrt(jackknife.variance) AS standard_error,
        jackknife.variance + totals.usual_jump * totals.usual_jump / 2 + 1e-18 AS variance,
        -- DuckDB has no t quantile. This Chebyshev series in 1 / degrees of freedom gives t(0.975) to ten digits.
        exp(list_dot_product(
            [
                1.533874183166e+00, 9.401080094823e-01, 7.414875203239e-02, -5.719475081385e-03,
                -5.049495306881e-04, 1.982094781424e-04, -1.044457541268e-05, -4.693300023995e-06,
                7.679067026256e-07, 1.235015633094e-07, -4.732090124193e-08, -3.589356212252e-09,
                5.159138760646e-09, -1.441396402235e-09, 1.537461269407e-10, 4.364046901628e-11,
                -3.484632582484e-11, 1.590700904330e-11, -5.939870817429e-12, 1.742606059452e-12
            ],
            [cos(degree * acos(2 / totals.effective_events - 1)) FOR degree IN range(20)]  -- noqa: RF02
        )) AS quantile
    FROM totals
    INNER JOIN jackknife ON totals.cell IS NOT DISTINCT FROM jackknife.cell AND totals.statistic = jackknife.statistic
),

reaches AS (
    SELECT
        *,
        estimate + quantile * quantile * skew / 2 AS centre,
        quantile * sqrt(variance + quantile * quantile * skew * skew / 4) AS reach,
        -- An analyst's own mean can have any size.
        CASE statistic WHEN 'of_x' THEN CAST('-inf' AS DOUBLE) WHEN 'of_brier' THEN 0 ELSE -1 END AS lowest,
        CASE WHEN statistic IN ('of_x', 'of_return') THEN CAST('inf' AS DOUBLE) ELSE 1 END AS highest
    FROM spreads
)

SELECT
    cell,
    statistic,
    n,
    events,
    effective_events,
    mean_p,
    yes_rate,
    estimate,
    CASE WHEN centre - reach < lowest THEN lowest ELSE centre - reach END AS lo,
    CASE WHEN centre + reach > highest THEN highest ELSE centre + reach END AS hi,
    standard_error,
    CASE WHEN variance IS NOT NULL THEN estimate / sqrt(greatest(variance - skew * estimate, 1e-30)) END AS t
FROM reaches
