"""What a polars user would write instead of a study: python bench/plain_script.py FOLDER HOURS...

It prints each horizon's pairs and Brier score. It trusts the order of the files, and keeps no ledger or interval.
"""

import json
import sys
from datetime import timedelta

import polars as pl

folder, hours = sys.argv[1], [int(word) for word in sys.argv[2:]]
ids = pl.col("question").cast(pl.Categorical)
questions = pl.scan_parquet(f"{folder}/questions.parquet").drop_nulls("outcome")
cutoffs = pl.concat(
    questions.select(
        ids,
        horizon=pl.lit(f"{h}h"),
        y=pl.col("outcome") == "yes",
        cutoff=pl.col("scheduled") - timedelta(hours=h),
        oldest=pl.col("scheduled") - timedelta(hours=h + max(24, h / 10)),
    )
    for h in hours
)
quotes = pl.scan_parquet(f"{folder}/quotes/*.parquet").select(ids, "time", "last").set_sorted("time")
picks = cutoffs.sort("cutoff").join_asof(
    quotes, left_on="cutoff", right_on="time", by="question", check_sortedness=False
)
scores = (
    picks.filter(pl.col("time") >= pl.col("oldest"))
    .group_by("horizon")
    .agg(pl.len(), ((pl.col("last") - pl.col("y")) ** 2).mean())
)
print(json.dumps({horizon: figures for horizon, *figures in scores.collect(engine="streaming").rows()}))
