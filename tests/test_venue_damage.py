"""Each parser, fed damaged payloads, rejects them or parses them. It never crashes, and its rows add up."""

import json
import random
from contextlib import suppress
from copy import deepcopy

import polars as pl
import pytest
from support import Lab
from test_venue_failures import SCHEDULE, stocked
from test_venue_files import kalshi_dump, polymarket_dump
from venue_servers import Kalshi, Manifold, Polymarket, PredictIt
from venue_support import preview, quick_retries  # noqa: F401

from oddsaudit.schemas.errors import AuditError, CheckError
from oddsaudit.schemas.records import Input
from oddsaudit.sources.bundles import bundles_of
from oddsaudit.sources.registry import validate_study
from oddsaudit.warehouse import raw
from oddsaudit.warehouse.ingest import ingest_bundle
from oddsaudit.warehouse.lake import Part
from oddsaudit.warehouse.workspace import Workspace

JUNK = [None, "", " ", "x", "../..", "\ud83d", "\0", "[", '["a"]', "9999-99-99T00:00:00Z", "0001-01-01T00:00:00Z", True]
JUNK += [0, -1, 1.5, 1e308, 10**30, float("nan"), [], {}, [None], [[1]], {"id": {}}, "CANCEL", "scalar", "finalized"]
SEEDS = range(4)


def damaged(value, chance, rate):
    if chance.random() < rate:
        return deepcopy(chance.choice(JUNK))
    if isinstance(value, dict):
        return {key: damaged(item, chance, rate) for key, item in value.items() if chance.random() > rate / 2}
    return [damaged(item, chance, rate) for item in value] if isinstance(value, list) else value


def survives(work):
    try:
        work()
    except AuditError as error:
        assert not isinstance(error, CheckError), error
        return False
    return True


def rich(kind):
    venue = stocked(kind, 3)
    if kind is Manifold:
        answers = [{"id": "x", "text": "X", "resolution": "MKT", "resolutionProbability": 0.2}, {"id": "y"}]
        venue.markets["3"] |= {"outcomeType": "MULTIPLE_CHOICE", "mechanism": "cpmm-multi-1", "answers": answers}
        venue.markets["3"] |= {"resolution": "y", "groupSlugs": ["a"]}
    if kind is Polymarket:
        tags = [{"id": "2", "slug": "a", "label": "A"}]
        venue.markets["3"] |= {
            "tags": tags,
            "events": [{"id": "9", "tags": tags, "series": tags}],
            "positionIds": ["1"],
        }
    return venue


@pytest.mark.parametrize("kind", [Manifold, Kalshi, Polymarket, PredictIt])
def test_hundreds_of_damaged_responses(lab, kind):
    with rich(kind) as venue:
        preview(lab, venue.keys + SCHEDULE)
    workspace, chance, inputs = Workspace(lab.workspace), random.Random(1), []
    for receipt in raw.read_receipts(workspace):
        for _ in range(40 if kind is not PredictIt else 400) if receipt.request.count("#") == 0 else ():
            with suppress(ValueError):
                body = json.loads(raw.blob_path(workspace, receipt.sha256).read_bytes())
                text = json.dumps(damaged(body, chance, 0.08) if kind is not PredictIt else damaged_feed(body, chance))
                stored = raw.store(workspace, [text.encode()], "m", receipt.request)
                inputs.append(Input(source="m", name=f"{receipt.request}#1", receipt=stored))
    study = validate_study({"name": "s", "sources": [{"name": "m", "kind": kind.kind}]}, "test")
    counts = []
    for bundle in bundles_of(study, inputs):
        ingest_bundle(workspace, bundle)
        counts.append(Part.find(workspace, bundle.key).summary.counts)
    assert all(count.reconcile() for count in counts)
    assert sum(count.rejected for count in counts) and sum(count.stored for count in counts)


def damaged_feed(body, chance):
    return {"markets": [damaged(market, chance, 0.15) for market in body["markets"]]}


@pytest.mark.parametrize("kind", [Manifold, Kalshi, Polymarket, PredictIt])
def test_a_run_on_a_venue_that_damages_its_answers(tmp_path, kind):
    outcomes = []
    for seed in SEEDS:
        with rich(kind) as venue:

            def fault(request, venue=venue, seed=seed):
                status, body = venue._answer(request, None)
                chance = random.Random(f"{seed} {request.path} {request.query}")
                return json.dumps(damaged(json.loads(body), chance, 0.04)).encode() if status == 200 else None

            venue.fault = fault
            outcomes.append(survives(lambda: preview(Lab(tmp_path / str(seed)), venue.keys + SCHEDULE)))  # noqa: B023
    assert any(outcomes)


@pytest.mark.parametrize("write", [kalshi_dump, polymarket_dump])
def test_damaged_dumps(tmp_path, write):
    outcomes = []
    for seed in SEEDS:
        lab, chance = Lab(tmp_path / str(seed)), random.Random(seed)
        keys = write(lab)
        for path in sorted(lab.folder.glob("data/*/*")):
            frame = pl.read_parquet(path)
            junk = chance.choice([None, "x", "", -1, 1e300, 2**62, float("nan"), [1], b"\xff", True])
            frame.with_columns(pl.Series(chance.choice(frame.columns), [junk] * len(frame))).write_parquet(path)
        if seed % 4 == 3:
            path.write_bytes(path.read_bytes()[:-20])
        outcomes.append(survives(lambda: preview(lab, keys, 'horizons = ["2024-01-08"]')))  # noqa: B023
    assert not all(outcomes)


@pytest.mark.parametrize(
    "kind, name",
    [
        ("predictit", "venues/predictit/chart_90d_congress_2020.csv"),
        ("fivethirtyeight", "data/fte_checking_our_work/world_cup_matches_men.csv"),
    ],
)
def test_damaged_tables(tmp_path, shared, kind, name):
    outcomes = []
    for seed in SEEDS:
        lab, chance, content = Lab(tmp_path / str(seed)), random.Random(seed), bytearray((shared / name).read_bytes())
        for _ in range(4 ** (seed % 4 + 1)):
            content[chance.randrange(len(content))] = chance.choice(b',"\n$-/9x ')
        lab.write("t.csv", bytes(content))
        outcomes.append(survives(lambda: preview(lab, f'kind = "{kind}"\npath = "t.csv"')))  # noqa: B023
    assert any(outcomes)
