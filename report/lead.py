"""The one horizon and price rule that the findings lead with. The results have no say in it."""

from collections import Counter
from collections.abc import Mapping

import polars as pl

from oddsaudit.schemas.horizons import Horizon, latest_first
from oddsaudit.schemas.study import Study
from oddsaudit.warehouse.statistics.sampling import inner_horizons


def lead_of(tables: Mapping[str, pl.DataFrame], horizons: list[str], study: Study) -> tuple[str, str]:
    """Where most forecasters, then most cycles, have pairs; then the first price rule and the latest look.

    A horizon that counts from the close leads only where no other has pairs. So does one inside a long range,
    which has no comparisons.
    """
    is_own, counts = ~pl.col("forecaster").is_in(list(study.controls)), tables["status_counts"]
    series = counts.filter(is_own, status="scored")
    scored, inner = Counter(series.select("horizon", "price_rule").rows()), inner_horizons(series, study)
    cycles: Counter[tuple[str, str]] = Counter()
    if "bias_across_cycles" in tables:
        most = tables["bias_across_cycles"].filter(is_own).group_by("horizon", "price_rule", "forecaster")
        for horizon, rule, _, count in most.agg(pl.max("cycles")).rows():
            cycles[horizon, rule] += count - 1

    def merit(choice: tuple[str, str]) -> tuple[int, ...]:
        is_sound = scored[choice] > 0 and str(Horizon.parse(choice[0]).anchor) != "closed"
        return is_sound, choice[0] not in inner, scored[choice], cycles[choice]

    return max(((horizon, rule) for rule in study.price for horizon in latest_first(horizons)), key=merit)
