-- One row per cell and price of the resolved pairs, in order. The fits need no more than this.
SELECT
    cell,
    p,
    count(*) AS n,
    sum(w) AS weight,
    sum(w * y) AS yes
FROM pairs
WHERE y IS NOT NULL
GROUP BY cell, p
ORDER BY cell, p
