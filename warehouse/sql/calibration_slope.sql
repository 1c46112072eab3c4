-- One row per cell with pairs priced between 0 and 1: the variance of its logistic fit, which `fits` has if one exists.
WITH fitted AS (
    SELECT
        pairs.cell,
        pairs.cluster,
        pairs.w,
        pairs.y,
        ln(pairs.p / (1 - pairs.p)) AS x,
        1 / (1 + exp(least(-fits.intercept - fits.slope * ln(pairs.p / (1 - pairs.p)), 700))) AS rate
    FROM pairs
    INNER JOIN fits ON pairs.cell = fits.cell
    WHERE pairs.y IS NOT NULL AND pairs.p > 0 AND pairs.p < 1
),

-- Each cluster's score (s), its information (i), and the variance of its score if its pairs were independent (v).
clusters AS MATERIALIZED (
    SELECT
        cell,
        count(*) AS n,
        sum(w) AS weight,
        sum(w * (y - rate)) AS s0,
        sum(w * (y - rate) * x) AS s1,
        sum(w * rate * (1 - rate)) AS i00,
        sum(w * rate * (1 - rate) * x) AS i01,
        sum(w * rate * (1 - rate) * x * x) AS i11,
        sum(w * w * rate * (1 - rate)) AS v00,
        sum(w * w * rate * (1 - rate) * x) AS v01,
        sum(w * w * rate * (1 - rate) * x * x) AS v11
    FROM fitted
    GROUP BY cell, cluster
),

totals AS MATERIALIZED (
    SELECT
        cell,
        CAST(sum(n) AS BIGINT) AS n,
        count(*) AS events,
        round(sum(weight) * sum(weight) / sum(weight * weight), 9) AS effective_events,
        sum(COLUMNS('^[iv]\d\d$'))
    FROM clusters
    GROUP BY cell
),

others AS (
    SELECT
        clusters.cell,
        clusters.s0,
        clusters.s1,
        totals.i00 - clusters.i00 AS i00,
        totals.i01 - clusters.i01 AS i01,
        totals.i11 - clusters.i11 AS i11
    FROM clusters
    INNER JOIN totals ON clusters.cell = totals.cell
),

-- One Newton step from the full fit stands for the fit without each cluster.
shifts AS (
    SELECT
        cell,
        (i11 * s0 - i01 * s1) / (i00 * i11 - i01 * i01) AS intercept,
        (i00 * s1 - i01 * s0) / (i00 * i11 - i01 * i01) AS slope,
        i00 * i11 - i01 * i01 > 1e-9 * i00 * i11 AS rest_has_a_fit
    FROM others
),

jackknife AS (
    SELECT
        cell,
        count(*) >= 3 AND bool_and(rest_has_a_fit) AS has_interval,
        (count(*) - 1) / count(*) * sum(intercept * intercept) AS intercept_variance,
        (count(*) - 1) / count(*) * sum(slope * slope) AS slope_variance,
        sum(intercept * intercept * intercept * intercept) AS intercept_fourth,
        sum(slope * slope * slope * slope) AS slope_fourth
    FROM shifts
    GROUP BY cell
),

-- Never less than for independent pairs.
variances AS (
    SELECT
        t.cell,
        t.n,
        t.events,
        t.effective_events,
        j.has_interval,
        j.intercept_fourth,
        j.slope_fourth,
        greatest(
            j.intercept_variance,
            (t.i11 * t.i11 * t.v00 - 2 * t.i11 * t.i01 * t.v01 + t.i01 * t.i01 * t.v11)
            / pow(t.i00 * t.i11 - t.i01 * t.i01, 2)
        ) AS intercept_variance,
        greatest(
            j.slope_variance,
            (t.i01 * t.i01 * t.v00 - 2 * t.i00 * t.i01 * t.v01 + t.i00 * t.i00 * t.v11)
            / pow(t.i00 * t.i11 - t.i01 * t.i01, 2)
        ) AS slope_variance
    FROM totals AS t
    INNER JOIN jackknife AS j ON t.cell = j.cell
)

-- With rare outcomes the variance rests on the few events that had a YES. Satterthwaite's rule counts those.
SELECT
    cell,
    n,
    events,
    effective_events,
    CASE WHEN has_interval THEN sqrt(intercept_variance) END AS intercept_se,
    CASE WHEN has_interval THEN sqrt(slope_variance) END AS slope_se,
    greatest(least(pow(intercept_variance, 2) / intercept_fourth, effective_events - 2), 1) AS intercept_freedom,
    greatest(least(pow(slope_variance, 2) / slope_fourth, effective_events - 2), 1) AS slope_freedom
FROM variances
