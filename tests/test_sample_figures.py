"""The recipes for odds and trades, against the tables in their samples' SOURCE.txt, which are read in place."""

import re
import tomllib

import pytest
from pytest import approx
from support import PROJECT, one

import oddsaudit

PAGE = (PROJECT / "docs/recipes.md").read_text()
RECIPES = {tomllib.loads(block)["name"]: block for block in re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)}
FOLDERS = {"football": "football_odds", "moneylines": "nba_moneylines", "histories": "manifold_trades"}


@pytest.fixture(scope="module")
def cook(shared, tmp_path_factory):
    """Run a recipe with some of its top keys changed."""
    folder = tmp_path_factory.mktemp("samples")
    for path in (path for name in FOLDERS.values() for path in (shared / "samples" / name).glob("*.*[vz]")):
        (folder / path.name).symlink_to(path)

    def run(name, **keys):
        kept = [line for line in RECIPES[name].splitlines() if line.partition(" =")[0] not in keys]
        (folder / "study.toml").write_text("\n".join([*(f"{key} = {value}" for key, value in keys.items()), *kept]))
        return oddsaudit.run(folder / "study.toml", workspace=folder / "workspace", offline=True)

    return run


def lines(shared, recipe, start):
    """The numbers after `start`, on each line of the table that has it."""
    text = (shared / "samples" / FOLDERS[recipe] / "SOURCE.txt").read_text()
    return [[*map(float, rest.split())] for rest in re.findall(rf"^ +{start} +([-+\d. ]+)$", text, re.MULTILINE)]


@pytest.mark.parametrize(("method", "key"), [("proportional", "true"), ("Shin", '"shin"'), ("power", '"power"')])
def test_football_scores(shared, cook, method, key):
    scores = cook("football", rescale_sides=key).event_scores
    figures = scores.select("forecaster", "events", "brier", "log_loss", "rps").rows_by_key("forecaster", unique=True)
    assert figures["Bet365"] == approx([1520, *lines(shared, "football", f"all +{method}")[0]], abs=1e-6)
    if method == "proportional":
        both = [lines(shared, "football", name)[-1] for name in ("brier", "log", "rps")]
        for place, when in enumerate(("opening", "closing")):
            assert figures[f"Pinnacle {when}"] == approx([760, *(row[place] for row in both)], abs=1e-6)


@pytest.mark.parametrize(("recipe", "forecaster"), [("football", "Bet365"), ("moneylines", "NBA")])
def test_returns_by_band(shared, cook, recipe, forecaster):
    edges = [0.1, 0.2, 0.3, 0.5, 0.7]
    results = cook(recipe, rescale_sides="false", bins=edges, bands=f"{{ p = {edges} }}")
    own = {"forecaster": forecaster, "weighting": "equal"}
    bands = lines(shared, recipe, r"\[\d\.\d, \d\.\d\)")
    for rows, expected in [
        (results.calibration.filter(**own), bands),
        (results.bias_by_segment.filter(**own, split="p"), bands),
        (results.bias.filter(**own), lines(shared, recipe, "all")[-1:]),
    ]:
        for row, (*figures, error) in zip(rows.to_dicts(), expected, strict=True):
            found = [row["n"], row["events"], row["mean_p"], row["yes_rate"], row["return_pct"] / 100]
            assert found == approx(figures, abs=1e-6)
            # The table's error is the plain clustered one. With few wins the one interval is wider, as it must be.
            width = (row["return_hi_pct"] - row["return_lo_pct"]) / (200 * 1.96 * error)
            assert 0.99 < width < (1.05 if row["mean_p"] > 0.1 else 1.5)
    assert one(results.bias, **own)["return_verdict"] == "overround"


@pytest.fixture(scope="module")
def manifold(cook):
    return cook("histories", horizons='["close-30d..1d", "close-7d"]', max_age='"100%"')


def test_manifolds_published_scores_from_the_close(manifold):
    rows = [one(manifold.bias, horizon=f"close-{days}d", weighting="equal") for days in (30, 7, 1)]
    assert [(row["n"], round(row["brier"], 4)) for row in rows] == [(163, 0.1323), (161, 0.1321), (129, 0.0862)]


def test_manifolds_slopes_by_category(shared, manifold):
    where = {"horizon": "close-7d", "weighting": "equal"}
    rows = manifold.calibration_slope_by_segment.filter(**where).to_dicts()
    assert len(rows) == 7
    for row in [*rows, one(manifold.calibration_slope, **where) | {"segment": "all"}]:
        [[n, _, intercept, slope, error]] = lines(shared, "histories", row["segment"])
        if row["segment"] == "tech_ai":  # almost separated, so its digits mean nothing
            assert row["verdict"] in ("not_detected", "too_few_events")
        else:
            assert [row["n"], row["intercept"], row["slope"]] == approx([n, intercept, slope], abs=1e-5)
            assert row["slope_hi"] is None or row["slope_hi"] - slope > 1.96 * error


def test_manifolds_time_averaged_score(shared, manifold):
    [[points, _, n, brier, *_]] = lines(shared, "histories", "age limit as published")
    row = one(manifold.average_brier)
    assert [row["points"], row["n"], row["brier"]] == approx([points, n, brier], abs=1e-6)


def test_manifold_on_a_fixed_set_of_questions(shared, cook):
    fixed = '[{ name = "fixed", forecasters = ["Manifold"], every_horizon = true }]'
    results = cook("histories", horizons='["close-30d..1d"]', max_age='"100%"', comparisons=fixed, splits="[]")
    [[*_, n, brier]] = lines(shared, "histories", "age limit as published")
    rows = results.comparison_bias.filter(weighting="equal")
    assert (rows["n"].to_list(), rows["brier"].mean()) == ([n] * 30, approx(brier, abs=1e-6))
