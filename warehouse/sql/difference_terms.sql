-- As bias_terms, for pairs with two prices. Midway between them, neither would score better.
SELECT
    pool,
    cluster,
    cancels,
    FALSE AS are_copies,
    w,
    (p + rival) / 2 AS p,
    y,
    { 'x': (p - rival) * (p + rival - 2 * y), 'swing': 2 * (rival - p) } AS of_difference
FROM pairs
WHERE y IS NOT NULL
