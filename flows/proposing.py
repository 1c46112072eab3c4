"""`match`: adding proposals to a study's table of matches, and keeping what a person has already put there."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from oddsaudit.flows.pipeline import analyse, fetch_sources
from oddsaudit.flows.request import Request
from oddsaudit.flows.steps import Steps
from oddsaudit.schemas.errors import AuditError
from oddsaudit.sources.tables.match_sheet import add_matches, match_table
from oddsaudit.transforms.matching import ENDS
from oddsaudit.transforms.proposals import propose_matches
from oddsaudit.warehouse.workers import Workers


def add_proposals(
    request: Request, output: Path, least_similarity: int, most_days: int, workers: Workers
) -> pl.DataFrame:
    """Returns the new proposals."""
    if output.suffix.lower() != ".csv":
        raise AuditError(f"{output}: `match` writes CSV. Give --output a name that ends in .csv.")
    study = request.file.study.model_copy(update={"matches": None})
    request = replace(request, file=replace(request.file, study=study))
    steps = Steps(request.workspace, study, workers)
    with request.workspace.writing() as workspace, request.fetchers(workers) as fetchers:
        fetch_sources(fetchers, steps)
        questions = analyse(fetchers, steps).ledger.questions
        with workspace.draft() as scratch:
            kept = [match_table(output, str(output), scratch)] if output.exists() else []
    if questions["namespace"].n_unique() < 2:
        raise AuditError(f"Study '{study.name}' has one namespace, so there is nothing to match across.")
    new = propose_matches(questions, least_similarity, most_days)
    for table in kept:
        new = new.join(table, on=ENDS, how="anti", maintain_order="left")
    if len(new) or not kept:
        add_matches(output, new)
    return new
