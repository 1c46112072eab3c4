"""The lake as analysts see it: every quote and every claim about an outcome, with the file and line of each."""

from collections.abc import Sequence
from typing import cast

import duckdb
import polars as pl

from oddsaudit.schemas.columns import INSTANT
from oddsaudit.schemas.stages import QUOTES, RESOLUTIONS, empty
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import CERTAIN
from oddsaudit.transforms.publishing import divided
from oddsaudit.transforms.spelling import folded
from oddsaudit.warehouse.catalog import withheld_by_source
from oddsaudit.warehouse.chunks import INDEX, TIMELINE_KEYS
from oddsaudit.warehouse.connections import fetch, literal, sql
from oddsaudit.warehouse.ingest import Bundle
from oddsaudit.warehouse.lake import Part
from oddsaudit.warehouse.workspace import Workspace


def add_lake_views(
    connection: duckdb.DuckDBPyConnection,
    workspace: Workspace,
    study: Study,
    bundles: Sequence[Bundle],
    questions: Sequence[str] | None = None,
) -> list[str]:
    """Make the views `quotes` and `resolutions`, of all questions or some. Returns the files that they read."""
    paths: list[str] = []
    labels = {"chunk": pl.UInt64, "timeline": pl.UInt32, "namespace": pl.String, "first_input": pl.UInt32}
    labels |= {"price_step": pl.Int32}
    indexes, claims = (
        [pl.DataFrame(schema=dict.fromkeys(TIMELINE_KEYS, pl.String) | labels)],
        [empty(RESOLUTIONS).with_columns(namespace=pl.lit(""))],
    )
    wanted = pl.lit(True) if questions is None else pl.col("question").is_in(questions)
    withheld = withheld_by_source(workspace, study, bundles)
    for bundle in bundles:
        part, source = cast(Part, Part.find(workspace, bundle.key)), study.sources[bundle.source]
        namespace = pl.lit(source.question_namespace)
        for name in part.files("resolutions"):
            found = part.read(name).filter(wanted)
            found = withheld[bundle.source].applied(found, bundle.precedence, study.shares_namespace(source))
            claims.append(found.with_columns(pl.col("file") + bundle.first_input, namespace=namespace))
        for chunk in range(part.summary.chunks):
            keys = part.read(f"index-{chunk}", without=INDEX.keys() - TIMELINE_KEYS)
            if len(
                index := pl.concat([indexes[0].select(TIMELINE_KEYS), keys], how="diagonal")
                .with_row_index("timeline")
                .filter(wanted)
            ):
                part.checked(f"quotes-{chunk}")
                path = str(part.path(f"quotes-{chunk}"))
                paths += [path] * (path not in paths)
                own = {"chunk": paths.index(path), "namespace": namespace, "first_input": bundle.first_input}
                own |= {"price_step": part.price_step(f"quotes-{chunk}")}
                indexes.append(index.with_columns(pl.col("forecaster").fill_null(source.name), **own).cast(labels))  # type: ignore[arg-type]

    files = pl.Series([member.name for bundle in bundles for member in bundle.inputs], dtype=pl.String)
    resolutions = pl.concat(claims, how="diagonal").select(
        "namespace",
        "question",
        pl.col("outcome").cast(pl.String),
        divided(pl.col("payout"), CERTAIN),
        pl.col("resolved_at", "seen_at").cast(INSTANT),
        pl.lit(files).gather(pl.col("file")).alias("file"),
        "line",
    )
    connection.register("resolutions", resolutions.to_arrow())
    # A forecaster typed in two ways is spelled as in the ledger.
    names, typed = fetch(connection, "SELECT DISTINCT forecaster FROM status_counts").to_series(), pl.col("forecaster")
    known = names.to_frame().with_columns(key=folded(typed)).unique("key")
    respelled = folded(typed).replace_strict(known["key"], known["forecaster"], default=typed)
    timelines = pl.concat(indexes, how="diagonal").with_columns(
        pl.when(typed.is_in(names.implode())).then(typed).otherwise(respelled)
    )
    connection.register("timelines", timelines.select(*labels, *TIMELINE_KEYS).to_arrow())
    connection.register("lake_files", pl.DataFrame({"name": files}).with_row_index("file").to_arrow())
    connection.register("lake_columns", empty(QUOTES).with_columns(chunk=pl.lit(0, pl.UInt64), series=0).to_arrow())
    listed = ", ".join(map(literal, paths))
    stored = f"SELECT *, file_index AS chunk FROM read_parquet([{listed}], union_by_name=true, hive_partitioning=false)"
    connection.execute(
        f"CREATE OR REPLACE TEMP VIEW lake_rows AS FROM lake_columns{f' UNION ALL BY NAME {stored}' * bool(paths)}"
    )
    connection.execute(sql("quotes"))
    return paths
