"""Seeded nights over four loopback venues and a folder, with faults. `play` asserts what each night must do."""

import os
import random
import time
from collections import Counter
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import cycle
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl
import typer
from night_support import FIRST_NIGHT, moved_clock, webhook
from polars.testing import assert_frame_equal
from venue_servers import DAY, Kalshi, Manifold, Polymarket, PredictIt, iso

import oddsaudit
from oddsaudit.commands.summary import show_results

HOUR = 3600
WINDOWED = ("kalshi", "manifold", "polymarket")
KINDS = dict.fromkeys(WINDOWED, ("freeze", "lag", "rename", "throttle"))
KINDS |= {"predictit": ("freeze", "rename"), "folder": ("freeze", "empty", "cut")}
LENGTHS = {"freeze": 4, "lag": 3, "rename": 1, "throttle": 1, "empty": 2, "cut": 1}
SOUND_AT_FIRST, NEW_A_DAY, FILES_KEPT = 3, 3, 5


@dataclass(frozen=True)
class Fault:
    source: str
    kind: str
    nights: range

    def must_show(self, night):
        """A freeze takes days to tell from a quiet spell. A lag may only heal."""
        return self.kind in ("rename", "empty", "cut") or (self.kind == "freeze" and night == self.nights[-1])


def deal_faults(rng, nights):
    faults = []
    for source, kinds in KINDS.items():
        start = SOUND_AT_FIRST + rng.randrange(2)
        for kind in cycle(rng.sample(kinds, len(kinds))):
            if start + LENGTHS[kind] > nights - 2:
                break
            faults.append(Fault(source, kind, range(start, start + LENGTHS[kind])))
            start += LENGTHS[kind] + rng.randint(1, 3)
    return faults


class World:
    """Questions open three days before their noon, and are priced every six hours. Every source has them all."""

    def __init__(self, rng, folder, venues):
        self.rng, self.folder, self.venues = rng, folder, venues
        self.scheduled, self.prices, self.outcomes, self.snapshots = {}, {}, {}, {}

    def pass_a_day(self, night):
        kalshi, manifold, polymarket = (self.venues[name] for name in WINDOWED)
        now = FIRST_NIGHT.timestamp() + night * DAY
        for number in range(NEW_A_DAY):
            id, noon = f"{night + 10}{number}", now + 2 * DAY + 9 * HOUR
            self.scheduled[id], self.prices[id] = noon, {}
            kalshi.add(id, noon, open_time=iso(now - DAY))
            manifold.add(id, opened=now - DAY + number, closes=noon)
            polymarket.add(id, noon, startDate=iso(now - DAY))
        for id, noon in self.scheduled.items():
            if id in self.outcomes:
                continue
            for when in range(int(now - DAY + 2 * HOUR), int(min(now, noon)), 6 * HOUR):
                price = self.prices[id][when] = self.rng.randint(10, 90) / 100
                kalshi.candle(id, when, price, price - 0.01, price + 0.01)
                manifold.bet(id, when, price)
            polymarket.quote(id, self.prices[id])
            if noon < now:
                won = self.outcomes[id] = self.rng.random() < 0.5
                kalshi.settle(id, "yes" if won else "no", noon + HOUR)
                manifold.resolve(id, "YES" if won else "NO", noon + HOUR)
                polymarket.close(id, int(won), noon + HOUR)
        self._poll(now)
        rows = [
            f"{id},{iso(self.scheduled[id])},{iso(when)},{price:.2f}\n"
            for id, prices in self.prices.items()
            for when, price in prices.items()
            if when > now - DAY
        ]
        self.snapshots[night] = "question,scheduled,time,last\n" + "".join(rows)
        schedules = "".join(f"{id},{iso(noon)}\n" for id, noon in self.scheduled.items())
        (self.folder / "schedules.csv").write_text(f"question,scheduled\n{schedules}")
        known = "".join(f"{id},{self.outcomes.get(id, '')}\n" for id in self.scheduled)
        (self.folder / "outcomes.csv").write_text(f"question,outcome\n{known}")

    def _poll(self, now):
        def eastern(when):
            return f"{datetime.fromtimestamp(when, ZoneInfo('America/New_York')):%Y-%m-%dT%H:%M:%S}"

        def market(id, price):
            contract = {"id": int(id), "name": id, "lastTradePrice": price, "dateEnd": eastern(self.scheduled[id])}
            return {"id": int(id), "name": f"Will {id} happen?", "timeStamp": eastern(now), "contracts": [contract]}

        listed = [market(id, prices[max(prices)]) for id, prices in self.prices.items() if id not in self.outcomes]
        self.venues["predictit"].feed = {"markets": listed}

    def write_snapshots(self, nights, fault=None):
        """The folder has only these. While it is frozen, nothing is added or rotated out."""
        if fault == "freeze":
            return
        wanted = {self.folder / "snaps" / f"{night:03}.csv": self.snapshots[night] for night in nights}
        if fault:
            wanted[max(wanted)] = "" if fault == "empty" else wanted[max(wanted)][:-2]
        for path in set(self.folder.glob("snaps/*")) - set(wanted):
            path.unlink()
        for path, text in wanted.items():
            path.write_text(text)

    def price_at_cutoff(self, id):
        return self.prices[id][max(when for when in self.prices[id] if when <= self.scheduled[id] - DAY)]


def exit_status(results):
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        try:
            show_results(results, as_json=True)
        except typer.Exit as status:
            return status.exit_code
    return 0


def write_study(folder, venues, hook):
    sources = {name: venue.keys for name, venue in venues.items()}
    sources["predictit"] += 'questions = "outcomes.csv"'
    sources["manifold"] += 'questions = "schedules.csv"'  # a fresh workspace cannot learn those of resolved markets
    sources["folder"] = 'path = "snaps/*.csv"\nquestions = "outcomes.csv"\naccumulate = true'
    text = f'name = "desk"\nhorizons = ["1d"]\nnotify = "{hook.url}"\n'
    text += "".join(f'[[sources]]\nname = "{name}"\n{keys}\n' for name, keys in sources.items())
    (folder / "snaps").mkdir()
    (folder / "study.toml").write_text(text)
    return folder / "study.toml"


def switch(venues, faults, night):
    for name, venue in venues.items():
        fault = next((one for one in faults if one.source == name and night in one.nights), None)
        if fault is None:
            venue.heal()
        elif night == fault.nights[0]:
            switches = {"freeze": venue.freeze, "lag": venue.lag, "rename": venue.rename_price}
            switches.get(fault.kind, lambda venue=venue: venue.throttle(5))()


def play(folder, nights, seed, say=lambda line: None):
    """Returns a count of the faults, the exit statuses and the messages."""
    rng = random.Random(seed)
    faults = deal_faults(rng, nights)
    reversals = {rng.randrange(SOUND_AT_FIRST + 2, nights - 1): name for name in WINDOWED}
    counted, told, was_bad, flipped = Counter(fault.kind for fault in faults), Counter(), set(), set()
    with ExitStack() as stack:
        clock, hook = stack.enter_context(moved_clock()), stack.enter_context(webhook())
        venues = {kind.kind: stack.enter_context(kind()) for kind in (Kalshi, Manifold, Polymarket, PredictIt)}
        world, study = World(rng, folder, venues), write_study(folder, venues, hook)
        for night in range(nights):
            switch(venues, faults, night)  # at the last night's time, so that a freeze holds back a whole day
            clock.move_to(datetime.fromtimestamp(FIRST_NIGHT.timestamp() + night * DAY, UTC))
            active = {fault.source: fault for fault in faults if night in fault.nights}
            reversed_now = [(reversals[night], max(world.outcomes))] if night in reversals else []
            for name, id in reversed_now:
                venues[name].reverse(id)
            flipped.update(reversed_now)
            world.pass_a_day(night)
            fault = active.get("folder")
            world.write_snapshots(range(max(0, night + 1 - FILES_KEPT), night + 1), fault and fault.kind)

            began = time.process_time()
            results = oddsaudit.run(study, workspace=folder / "nightly")
            bad, news, status = set(results.failed_sources), hook.news(), exit_status(results)
            said = f"night {night + 1}: exit {status}, faults {[f'{name} {one.kind}' for name, one in active.items()]}"
            say(f"{said}, out of date {sorted(bad)}, {len(news)} messages, {time.process_time() - began:.1f} CPU s")

            assert {name for name, fault in active.items() if fault.must_show(night)} <= bad, said
            assert bad <= {name for name, fault in active.items() if fault.kind != "throttle"}, results.failed_sources
            assert status == (3 if bad else 0) and ("out_of_date" in results.notes["topic"]) == bool(bad)
            expected = [("a source is out of date", name) for name in bad - was_bad]
            expected += [("a source has recovered", name) for name in was_bad - bad]
            expected += [("an outcome was reversed", id) for _, id in reversed_now]
            assert sorted((title, text.split("'")[1]) for title, text in news) == sorted(expected), (said, news)
            told.update(active[name] for name in bad - was_bad)
            counted.update([f"exit {status}", *(title for title, _ in news)])
            was_bad = bad
        assert set(told.values()) == {1}, told

        world.write_snapshots(range(nights))
        fresh = oddsaudit.run(study, workspace=folder / "fresh")
    repeatable = [one.ledger.filter(pl.col("source") != "predictit").drop("file", "line") for one in (results, fresh)]
    assert_frame_equal(*repeatable, check_row_order=False)
    for name in (*WINDOWED, "folder"):
        pairs = results.pairs.filter(source=name).select("question", "p", "y").rows()
        true = [(id, world.price_at_cutoff(id), won != ((name, id) in flipped)) for id, won in world.outcomes.items()]
        assert sorted(pairs) == true, name
    return counted + Counter(pairs=len(results.pairs))
