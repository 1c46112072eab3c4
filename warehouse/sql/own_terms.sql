-- As bias_terms, for pairs that bring their own `x` and `swing`.
SELECT
    pool,
    cluster,
    cancels,
    FALSE AS are_copies,
    w,
    p,
    y,
    { 'x': CAST(x AS DOUBLE), 'swing': CAST(swing AS DOUBLE) } AS of_x
FROM pairs
