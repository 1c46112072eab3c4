-- One row per cell: a weighted mean and its 95% interval. This one interval serves every mean.
-- `cluster_sums` names a table or CTE with a row per cell and cluster (the independent unit), summing its pairs:
--   n, weight, total   their count, sum(w) and sum(w * x)
--   swings             sum(w * swing * swing), where swing is x if the outcome is YES less x if it is NO
--   fair               sum(w * w * the variance of x if the price is right), where that is a floor; else 0
CREATE MACRO cluster_interval(cluster_sums) AS TABLE (
    WITH clusters AS MATERIALIZED (
        SELECT
            cell,
            n,
            weight,
            total,
            swings,
            fair
        FROM query_table(cluster_sums)
    ),

    cells AS MATERIALIZED (
        SELECT
            cell,
            CAST(sum(n) AS BIGINT) AS n,
            count(*) AS events,
            sum(weight) AS weight,
            sum(total) / sum(weight) AS estimate,
            -- Rounded so that ten equal events are ten, whatever their weights' last digits.
            round(sum(weight) * sum(weight) / sum(weight * weight), 9) AS effective_events,
            sum(swings) / sum(weight) AS squared_swing,
            sum(fair) / (sum(weight) * sum(weight)) AS least_variance
        FROM clusters
        GROUP BY cell
    ),

    -- How far the mean moves when each cluster is left out.
    shifts AS (
        SELECT
            clusters.cell,
            (clusters.total - clusters.weight * cells.estimate) / nullif(cells.weight - clusters.weight, 0) AS shift
        FROM clusters
        INNER JOIN cells ON clusters.cell IS NOT DISTINCT FROM cells.cell
    ),

    jackknife AS (
        SELECT
            cell,
            (count(*) - 1) / count(*) * sum(shift * shift) AS variance
        FROM shifts
        GROUP BY cell
    ),

    errors AS (
        SELECT
            cells.*,
            jackknife.variance,
            greatest(cells.effective_events - 1, 1) AS freedom,
            t975(greatest(cells.effective_events - 1, 1)) AS t,
            -- The second term allows for one surprise that the sample has not yet seen.
            CASE WHEN cells.events > 1 THEN sqrt(
                greatest(jackknife.variance, cells.least_variance)
                + cells.squared_swing / pow(cells.effective_events + 2, 2)
            ) END AS standard_error
        FROM cells
        INNER JOIN jackknife ON cells.cell IS NOT DISTINCT FROM jackknife.cell
    )

    SELECT
        cell,
        n,
        events,
        effective_events,
        estimate,
        estimate - t * standard_error AS lo,
        estimate + t * standard_error AS hi,
        variance,
        standard_error,
        freedom
    FROM errors
);

-- The same, from a table or CTE with one row per pair: cell, cluster, w, x, swing and fair.
CREATE MACRO mean_interval(observations) AS TABLE (
    WITH summed_observations AS (  -- noqa: ST03
        SELECT
            cell,
            count(*) AS n,
            sum(w) AS weight,
            sum(w * x) AS total,
            sum(w * swing * swing) AS swings,
            sum(w * w * fair) AS fair
        FROM query_table(observations)
        GROUP BY cell, cluster
    )

    FROM cluster_interval('summed_observations')
)
