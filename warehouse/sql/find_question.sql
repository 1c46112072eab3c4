-- One row per question whose id, title or side holds every word of $2. `closeness` ranks an exact id ($1) first.
WITH questions AS (
    SELECT DISTINCT
        namespace,
        question,
        title,
        side
    FROM ledger
),

worded AS (
    SELECT
        namespace,
        question,
        title,
        lower(concat_ws(' ', question, title, side)) AS words
    FROM questions
)

SELECT
    namespace,
    question,
    title,
    CASE
        WHEN question = $1 THEN 3
        WHEN lower(title) = lower($1) THEN 2
        WHEN contains(words, lower($1)) THEN 1
        ELSE 0
    END AS closeness
FROM worded
WHERE list_bool_and([contains(words, word) FOR word IN $2])
ORDER BY namespace, question
