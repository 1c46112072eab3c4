"""Proposing which questions of different namespaces are the same, by their wording and dates."""

from itertools import combinations

import numpy as np
import polars as pl
from rapidfuzz import fuzz, process

from oddsaudit.transforms.display import question_name
from oddsaudit.transforms.groups import question_dates

PROPOSAL = {
    **dict.fromkeys(("confirmed", "opposite"), pl.String),
    **dict.fromkeys(("similarity", "days_apart"), pl.Int64),
    **dict.fromkeys(("title_a", "title_b", "namespace_a", "question_a", "namespace_b", "question_b"), pl.String),
}
BLOCK_ROWS = 500
FILLER = r"\b(will|the|a|an|of|in|on|for|to|be|by|at|is|which|who|what|party|election|race|u s|us)\b"
NEGATION = r"\b(not|no|never|fails?|won t|without)\b"
# Each pair of opposites is scored as one word, and a difference between them raises the flag.
OPPOSITES = {
    "democrat": (r"\b(democrat\w*|dems?)\b", r"\b(republican\w*|gop)\b"),
    "win": (r"\b(wins?|winner)\b", r"\b(loses?|loser)\b"),
    "above": (r"\b(above|over|more|higher|exceeds?)\b", r"\b(below|under|less|fewer|lower)\b"),
    "rise": (r"\b(rises?|increases?|up)\b", r"\b(falls?|decreases?|down)\b"),
}


def propose_matches(questions: pl.DataFrame, least_similarity: int, most_days: int) -> pl.DataFrame:
    """For each question, its likeliest twin in each other namespace. Nothing is confirmed."""
    worded = _worded(questions).sort("day", "question", nulls_last=True)
    namespaces = [frame for _, frame in sorted(worded.partition_by("namespace", as_dict=True).items())]
    found = [_candidates(a, b, least_similarity, most_days) for a, b in combinations(namespaces, 2)]
    proposals = pl.concat([pl.DataFrame(schema=PROPOSAL), *found], how="diagonal_relaxed").select(PROPOSAL.keys())
    return proposals.sort(-pl.col("similarity"), "namespace_a", "question_a", "namespace_b", "question_b")


def _worded(questions: pl.DataFrame) -> pl.DataFrame:
    title = question_name()
    words = title.str.to_lowercase().str.replace_all(r"[^\w.]+|\.(\D|$)", " ${1}")
    reversals = words.str.count_matches(NEGATION)
    for word, (same, opposite) in OPPOSITES.items():
        reversals = reversals + words.str.contains(opposite)
        words = words.str.replace_all(f"{same}|{opposite}", word)
    return questions.select(
        pl.col("namespace").cast(pl.String),
        "question",
        title=title,
        words=words.str.replace_all(f"{NEGATION}|{FILLER}", " "),
        reversed=reversals % 2 == 1,
        day=question_dates(questions).cast(pl.Int64),
    )


def _candidates(a: pl.DataFrame, b: pl.DataFrame, least_similarity: int, most_days: int) -> pl.DataFrame:
    blocks = []
    for block in a.iter_slices(BLOCK_ROWS):
        days = block["day"]
        in_reach = pl.col("day").is_between(pl.lit(days.min()) - most_days, pl.lit(days.max()) + most_days)
        near = b if days.has_nulls() else b.filter(in_reach.fill_null(True))
        texts = block["words"].to_list(), near["words"].to_list()
        # One scorer forgives extra words and the other does not; their mean ranks the closer wording first.
        scorers = (fuzz.token_set_ratio, fuzz.token_sort_ratio)
        similarity = np.mean([process.cdist(*texts, scorer=scorer, workers=-1) for scorer in scorers], axis=0)
        left, right = np.nonzero(similarity >= least_similarity)
        pairs = block[left].rename(lambda name: f"{name}_a").hstack(near[right].rename(lambda name: f"{name}_b"))
        pairs = pairs.with_columns(
            similarity=similarity[left, right].round().astype(np.int64),
            days_apart=(pl.col("day_a") - pl.col("day_b")).abs(),
            opposite=pl.when(pl.col("reversed_a") != pl.col("reversed_b")).then(pl.lit("yes")).otherwise(pl.lit("no")),
        )
        blocks.append(_best(pairs.filter((pl.col("days_apart") <= most_days).fill_null(True)), "question_a"))
    return _best(pl.concat(blocks), "question_b")


def _best(pairs: pl.DataFrame, of: str) -> pl.DataFrame:
    ranked = pairs.sort(-pl.col("similarity"), "opposite", "days_apart", "question_a", "question_b", nulls_last=True)
    return ranked.unique(of, keep="first", maintain_order=True)
