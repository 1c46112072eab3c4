-- One row per question that differs in any way between the versions `earlier` and `results`.
WITH gone AS (
    SELECT old.question_id
    FROM earlier.stored.digests AS old
    ANTI JOIN results.stored.digests AS new ON old.digest = new.digest
),

come AS (
    SELECT new.question_id
    FROM results.stored.digests AS new
    ANTI JOIN earlier.stored.digests AS old ON new.digest = old.digest
)

SELECT
    old.namespace,
    old.question
FROM earlier.questions AS old
SEMI JOIN gone ON old.question_id = gone.question_id
UNION
SELECT
    new.namespace,
    new.question
FROM results.questions AS new
SEMI JOIN come ON new.question_id = come.question_id
