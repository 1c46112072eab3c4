-- One row per cell and price, in order. The fits, log loss and pending bounds need no more than this.
-- `weight` and `yes` are of the resolved pairs, and the `due_` weights count the pending ones too.
WITH pooled AS (
    SELECT
        pool,
        p,
        y,
        count(*) AS n,
        sum(w) AS w,
        sum(w_due) AS w_due,
        sum(share) AS share,
        sum(share_due) AS share_due,
        sum(CAST(has_every_answer AS DOUBLE)) AS covered
    FROM pairs
    GROUP BY pool, p, y
),

scaled AS (
    SELECT
        members.cell,
        pooled.p,
        pooled.y,
        CAST(pooled.n AS DOUBLE) AS n,
        pooled.covered,
        CASE WHEN members.per_event THEN pooled.share ELSE pooled.w END AS w,
        CASE WHEN members.per_event THEN pooled.share_due ELSE pooled.w_due END AS w_due
    FROM pooled
    INNER JOIN members ON pooled.pool = members.pool
)

SELECT
    cell,
    p,
    sum(CASE WHEN y IS NULL THEN 0 ELSE n END) AS n,
    sum(CASE WHEN y IS NULL THEN n ELSE 0 END) AS pending,
    sum(CASE WHEN p = 1 - y THEN n ELSE 0 END) AS certain_misses,
    sum(covered) AS covered,
    sum(CASE WHEN y IS NULL THEN 0 ELSE w END) AS weight,
    sum(CASE WHEN y = 1 THEN w ELSE 0 END) AS yes,
    sum(CASE WHEN y = 1 THEN w_due ELSE 0 END) AS due_yes,
    sum(CASE WHEN y = 0 THEN w_due ELSE 0 END) AS due_no,
    sum(CASE WHEN y IS NULL THEN w_due ELSE 0 END) AS due_open
FROM scaled
GROUP BY cell, p
ORDER BY cell, p
