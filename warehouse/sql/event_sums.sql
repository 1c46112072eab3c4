-- One row per pool, cluster and statistic: the six sums from which an interval follows, made in one pass over `terms`.
-- A cluster is the independent unit: an event, unless days or a column stand in for it. A pool is some whole clusters.
-- Clusters of one pair that `are_copies` of each other come under one number, and share a row that sums all `copies`.
WITH chances AS (
    SELECT
        *,
        least(greatest(p, 0.001), 0.999) AS chance
    FROM terms
),

misses AS (
    SELECT
        *,
        w * (y - chance) AS miss,
        w * w * chance * (1 - chance) AS fair_square
    FROM chances
),

-- The struct is made for each `of_` column, and keeps its name. In the method's letters, weight is m and the struct
-- holds T, R, A, e and f.
side_by_side AS (
    SELECT
        pool,
        count(*) AS n,
        CASE WHEN are_copies THEN count(*) ELSE 1 END AS copies,
        sum(w) AS weight,
        sum(w * p) AS price,
        sum(w * y) AS yes,
        bool_and(cancels) AS cancels,
        {
            'total': sum(w * COLUMNS('^of_')['x']),
            'net': sum(miss * COLUMNS('^of_')['swing']),
            'gross': sum(abs(miss * COLUMNS('^of_')['swing'])),
            'observed': sum(miss * miss * COLUMNS('^of_')['swing'] * COLUMNS('^of_')['swing']),
            'expected': sum(fair_square * COLUMNS('^of_')['swing'] * COLUMNS('^of_')['swing'])
        }
    FROM misses
    GROUP BY pool, cluster, are_copies
),

stacked AS (
    UNPIVOT side_by_side ON COLUMNS('^of_') INTO NAME statistic VALUE sums
)

SELECT
    pool,
    statistic,
    n,
    copies,
    weight / copies AS weight,
    price,
    yes,
    cancels,
    sums['total'] AS total,
    sums['net'] AS net,
    sums['gross'] AS gross,
    sums['observed'] AS observed,
    sums['expected'] AS expected
FROM stacked
