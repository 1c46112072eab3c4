"""Questions of different namespaces that a person has confirmed to be the same, or each other's opposite."""

import numpy as np
import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Note

ENDS = ("namespace_a", "question_a", "namespace_b", "question_b")


def with_items(questions: pl.DataFrame, confirmed: pl.DataFrame | None) -> tuple[pl.DataFrame, list[Note]]:
    """Add `item`, which matched questions share, and `flipped`, true where a question is its item's opposite."""
    own = questions.with_columns(item=pl.int_range(pl.len(), dtype=pl.UInt32), flipped=False)
    if confirmed is None:
        return own, []
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links, ids = confirmed, own.select(pl.col("namespace").cast(pl.String), "question", "item")
    for end in "ab":
        links = links.join(
            ids.rename({name: f"{name}_{end}" for name in ids.columns}), on=[f"namespace_{end}", f"question_{end}"]
        )
    a, b, opposite = (links[name].to_numpy().astype(np.int64) for name in ("item_a", "item_b", "opposite"))

    # Node 2q stands for question q, and node 2q + 1 for its opposite.
    nodes = 2 * len(own)
    edges = (np.concatenate([2 * a, 2 * a + 1]), np.concatenate([2 * b + opposite, 2 * b + 1 - opposite]))
    _, group = connected_components(coo_array((np.ones(2 * len(a)), edges), shape=(nodes, nodes)), directed=False)
    first_node = np.unique(group, return_index=True)[1][group[::2]]
    matched = own.with_columns(item=(first_node // 2).astype(np.uint32), flipped=first_node % 2 == 1)

    clashes = matched.filter(pl.struct("namespace", "item").is_duplicated() | pl.Series(group[::2] == group[1::2]))
    if not clashes.is_empty():
        raise AuditError(
            f"The confirmed matches make '{clashes['question'][0]}' its own opposite, or the same as another question "
            "of its namespace. Confirm one match for each question and venue."
        )
    # Both venues are priced at one instant: counted from the earlier schedule or close, and from the later opening.
    earliest = pl.col("scheduled", "scheduled_zone").sort_by("scheduled", nulls_last=True).first()
    shared = pl.struct(earliest, pl.col("resolved_at").min(), pl.col("opened").max()).over("item")
    matched = matched.with_columns(item_times=shared)
    text = f"Confirmed matches: {len(links):,}, of which {opposite.sum():,} are opposites, read as 1 − p."
    if lost := len(confirmed) - len(links):
        text += f" Another {lost:,} name a question that the study does not have."
    return matched, [Note(topic="matches", text=text)]
