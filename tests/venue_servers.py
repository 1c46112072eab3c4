"""Loopback stand-ins for the venues. Each enforces its venue's contract, logs its requests and can be told to fail.

with Manifold() as venue:
    venue.add("a", opened="2024-01-01", bets={"2024-01-02": 0.7}, resolution="YES")
    ...  # run a study whose source has `venue.keys`
    venue.resolve("a", "NO")
    venue.asked("/bets")

Faults that last until `venue.heal()`: `freeze()`, `lag(seconds)`, `rename_price()` and `throttle(per_second)`.
`reverse(id)` turns a result round for good.

To play nights, move the wall clock. The product and these servers read it only through `time.time` and
`datetime.now`, and pace themselves by `time.monotonic`, which goes on as usual. Run in this process, and let it tick:

with time_machine.travel(datetime(2025, 3, 1, 3, tzinfo=UTC), tick=True) as clock:
    for night in range(30):
        ...  # add the day's prices and results, and run
        clock.shift(DAY)

A window counts as empty if it has no price in the day before its cutoff, so give sound markets one at least that often.
"""

import json
import re
import threading
import time
from copy import deepcopy
from dataclasses import dataclass
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, unquote, urlsplit

from support import http_server

DAY = 86_400


def seconds(when):
    """Unix seconds of an ISO time in UTC, or of a number of seconds."""
    if isinstance(when, int | float):
        return when
    read = datetime.fromisoformat(when)
    return (read if read.tzinfo else read.replace(tzinfo=UTC)).timestamp()


def millis(when):
    return round(seconds(when) * 1000)


def iso(when):
    return datetime.fromtimestamp(seconds(when), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Refusal(Exception):
    """A status and a message."""


@dataclass
class Request:
    path: str
    query: dict
    headers: dict
    status: int = 0
    posted: dict | None = None

    def one(self, name, default=None):
        return self.query.get(name, [default])[0]


class Server:
    """`fault` is asked before each request. It may give a status, "cut", "html", "repeat" or a whole body as bytes."""

    kind, routes, price_fields = "", {}, ""

    def __init__(self):
        self.requests, self.fault = [], lambda request: None
        self.heal()
        self.in_flight = self.most_in_flight = 0
        self.delay, self._lock, self._times, self._last = 0, threading.Lock(), [], {}

    def heal(self):
        self.per_second, self._frozen_at, self._lag, self._is_renamed = None, None, None, False

    def freeze(self):
        """Serve no price from after this moment."""
        self._frozen_at = time.time()

    def lag(self, by=2 * DAY):
        """Serve a price only once it is this many seconds old."""
        self._lag = by

    def rename_price(self):
        """Serve the prices under a name that no client knows."""
        self._is_renamed = True

    def throttle(self, per_second=4):
        """Past this many requests in a real second, answer 429 with no Retry-After."""
        self.per_second = per_second

    def _serves(self, when):
        return when <= min(self._frozen_at or float("inf"), time.time() - self._lag if self._lag else float("inf"))

    def _spelled(self, body):
        text = json.dumps(body)
        return (re.sub(f'"({self.price_fields})":', r'"\1_v2":', text) if self._is_renamed else text).encode()

    @property
    def keys(self):
        """A source's keys in a study."""
        return f'kind = "{self.kind}"\nbase_url = "{self.url}"\nrate = 1000\n'

    def asked(self, part=""):
        return [request for request in self.requests if part in request.path]

    def __enter__(self):
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                server._handle(self)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._serving = http_server(Handler)
        self.url = self._serving.__enter__()
        return self

    def __exit__(self, *error):
        self._serving.__exit__(*error)

    def _handle(self, handler):
        parts = urlsplit(handler.path)
        request = Request(parts.path, parse_qs(parts.query), dict(handler.headers))
        if handler.command == "POST":
            request.posted = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))
        with self._lock:
            self.requests.append(request)
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
            self._times = [at for at in self._times if at > time.monotonic() - 1] + [time.monotonic()]
            fault = 429 if self.per_second and len(self._times) > self.per_second else self.fault(request)
        time.sleep(self.delay)
        with self._lock:
            self.in_flight -= 1
            request.status, body = self._answer(request, fault)
        handler.send_response(request.status)
        handler.send_header("Content-Length", str(len(body)))
        handler.end_headers()
        handler.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    def _answer(self, request, fault):
        if isinstance(fault, int):
            return fault, b'{"error": "injected"}'
        if isinstance(fault, bytes) or fault == "html":
            return 200, b"<html>Just a moment...</html>" if fault == "html" else fault
        if fault == "repeat":  # the venue ignores the cursor, and starts over
            query = {key: value for key, value in request.query.items() if key not in CURSORS}
            request = Request(request.path, query, request.headers, posted=request.posted)
        try:
            for pattern, (method, known) in self.routes.items():
                if found := re.fullmatch(pattern, request.path):
                    if unknown := request.query.keys() - set(known.split()):
                        raise Refusal(400, f"unknown parameters {unknown}")
                    return 200, self._spelled(getattr(self, method)(request, *map(unquote, found.groups())))
            raise Refusal(404, "no such path")
        except Refusal as refusal:
            return refusal.args[0], json.dumps({"message": refusal.args[1]}).encode()


CURSORS = ("before", "beforeTime", "cursor", "after_cursor")


def _limit(request, default, most):
    if (limit := int(request.one("limit", default))) > most:
        raise Refusal(400, f"limit is above {most}")
    return limit


def _page(rows, cursor, size):
    """A corrupt cursor silently starts over."""
    start = int(cursor[1:]) if cursor and re.fullmatch(r"c\d+", cursor) else 0
    return rows[start : start + size], f"c{start + size}" if start + size < len(rows) else None


class Manifold(Server):
    kind, price_fields = "manifold", "probAfter"
    routes = {
        "/markets": ("_markets", "limit sort order before userId groupId"),
        "/market/([^/]+)": ("_market", ""),
        "/group/([^/]+)": ("_group", ""),
        "/bets": ("_bets", "contractId answerId limit order beforeTime afterTime includeZeroShareRedemptions"),
    }
    ONLY_IN_DETAIL = ("answers", "shouldAnswersSumToOne", "groupSlugs", "textDescription")

    def __init__(self):
        super().__init__()
        self.markets, self.bets, self.groups = {}, [], {}

    def add(self, id, opened="2024-01-01", closes="2024-03-01", bets=None, resolution=None, at="2024-03-02", **fields):
        self.markets[id] = {
            "id": id,
            "question": f"Will {id} happen?",
            "outcomeType": "BINARY",
            "mechanism": "cpmm-1",
            "createdTime": millis(opened),
            "closeTime": millis(closes),
            "isResolved": False,
            "creatorUsername": "SecretCreator",
            "url": f"https://manifold.example/SecretCreator/{id}",
        } | fields
        for when, probability in (bets or {}).items():
            self.bet(id, when, probability)
        if resolution:
            self.resolve(id, resolution, at)

    def bet(self, market, when, probability, **fields):
        bet = {
            "id": f"bet{len(self.bets)}",
            "contractId": market,
            "createdTime": millis(when),
            "userId": "SecretBettor",
        }
        self.bets.append(bet | {"probBefore": 0.5, "probAfter": probability, "amount": 10, "shares": 15} | fields)

    def resolve(self, id, resolution, at=None, **fields):
        """Resolve a market, or reverse its outcome. As on the venue, this overwrites a later closeTime."""
        market, when = self.markets[id], millis(at or time.time())
        market |= {"isResolved": True, "resolution": resolution, "resolutionTime": when} | fields
        market["closeTime"] = min(market["closeTime"], when)

    def reverse(self, id):
        self.markets[id]["resolution"] = {"YES": "NO", "NO": "YES"}[self.markets[id]["resolution"]]

    def _members(self, group):
        by_slug = [id for id, row in self.markets.items() if group in [f"id-{s}" for s in row.get("groupSlugs", ())]]
        return {*self.groups.get(group, ()), *by_slug}

    def _group(self, request, slug):
        if not self._members(f"id-{slug}"):
            raise Refusal(404, "Group not found")
        return {"id": f"id-{slug}", "slug": slug, "name": slug.title()}

    def unresolve(self, id):
        market = self.markets[id]
        for name in ("resolution", "resolutionTime", "resolutionProbability"):
            market.pop(name, None)
        market |= {"isResolved": False, "closeTime": millis(time.time())}

    def _markets(self, request):
        rows = sorted(self.markets.values(), key=lambda market: -market["createdTime"])
        if group := request.one("groupId"):
            members = self._members(group)
            rows = [row for row in rows if row["id"] in members]
        if cursor := self.markets.get(request.one("before")):
            rows = [row for row in rows if row["createdTime"] < cursor["createdTime"]]
        rows = rows[: _limit(request, 500, 1000)]
        return [{name: value for name, value in row.items() if name not in self.ONLY_IN_DETAIL} for row in rows]

    def _market(self, request, id):
        if id not in self.markets:
            raise Refusal(404, "Contract not found")
        return self.markets[id]

    def _bets(self, request):
        self._market(request, request.one("contractId"))
        after, before = int(request.one("afterTime", 0)), int(request.one("beforeTime", 10**18))
        shows_all = request.one("includeZeroShareRedemptions") == "true"
        rows = [
            bet
            for bet in self.bets
            if bet["contractId"] == request.one("contractId")
            and after < bet["createdTime"] < before
            and self._serves(bet["createdTime"] / 1000)
            and (shows_all or not (bet.get("isRedemption") and bet["shares"] == 0))
        ]
        return sorted(rows, key=lambda bet: -bet["createdTime"])[: _limit(request, 1000, 1000)]


class Kalshi(Server):
    kind, price_fields = "kalshi", "close_dollars"
    CANDLES = "start_ts end_ts period_interval"
    TIMES = "min_settled_ts min_created_ts min_updated_ts"
    FILTER_OF_STATUS = {"initialized": "unopened", "active": "open", "inactive": "paused", "finalized": "settled"}
    FILTER_OF_STATUS |= dict.fromkeys(("closed", "determined", "disputed", "amended"), "closed")
    routes = {
        "/markets": ("_live", f"limit cursor status series_ticker event_ticker tickers mve_filter {TIMES}"),
        "/markets/candlesticks": ("_batch", f"market_tickers {CANDLES}"),
        "/historical/markets": ("_historical", "limit cursor tickers event_ticker series_ticker mve_filter"),
        "/historical/cutoff": ("_cutoff", ""),
        "/events": ("_events", "limit cursor status series_ticker tickers with_milestones"),
        "/series": ("_series", "category tags"),
        "/series/([^/]+)/markets/([^/]+)/candlesticks": ("_candles", CANDLES),
        "/historical/()markets/([^/]+)/candlesticks": ("_candles", CANDLES),
    }

    def __init__(self):
        super().__init__()
        self.markets, self.candles, self.events, self.series = {}, {}, {}, {}
        self.cutoff, self.page_cap = "2024-01-01T00:00:00Z", 1000
        self.milestones, self.omitted = [], set()  # a batch leaves out the tickers that are `omitted`

    def add(self, ticker, scheduled="2024-03-01", trades=None, result=None, series="S", category="Politics", **fields):
        event = fields.get("event_ticker", ticker.rpartition("-")[0] or ticker)
        self.series.setdefault(series, {"ticker": series, "category": category, "tags": [f"{category} tag"]})
        self.events[event] = {"event_ticker": event, "series_ticker": series, "title": f"Event {event}"}
        self.markets[ticker] = {
            "ticker": ticker,
            "event_ticker": event,
            "market_type": "binary",
            "title": f"Will {ticker} happen?",
            "status": "active",
            "result": "",
            "can_close_early": True,
            "created_time": iso(time.time()),
            "open_time": iso(seconds(scheduled) - 60 * DAY),
            "close_time": iso(seconds(scheduled) + 14 * DAY),
            "expected_expiration_time": iso(scheduled),
        }
        self.candles[ticker] = []
        for when, price in (trades or {}).items():
            self.candle(ticker, when, price, price - 0.01, price + 0.01)
        if result:
            self.settle(ticker, result, seconds(scheduled) + 3600)
        self.markets[ticker] |= fields

    def milestone(self, start, primary=(), related=(), category="Elections"):
        tickers = {"primary_event_tickers": [*primary], "related_event_tickers": [*primary, *related]}
        self.milestones.append({"id": f"m{len(self.milestones)}", "category": category, "start_date": iso(start)})
        self.milestones[-1] |= tickers

    def settle(self, ticker, result, at):
        paid = {"yes": "1.0000", "no": "0.0000"}.get(result, "0.5000")
        self.markets[ticker] |= {"status": "finalized", "result": result, "settlement_value_dollars": paid}
        self.markets[ticker] |= {"settlement_ts": iso(at), "close_time": iso(seconds(at) - 300)}

    def reverse(self, ticker):
        market = self.markets[ticker]
        self.settle(ticker, {"yes": "no", "no": "yes"}[market["result"]], market["settlement_ts"])
        market["updated_time"] = iso(time.time())

    def candle(self, ticker, end, trade, bid, ask):
        """In the live tier's shape."""
        self.candles[ticker].append(
            {
                "end_period_ts": int(seconds(end)),
                "volume_fp": "0.00" if trade is None else "12.50",
                "price": {"previous_dollars": "0.7700"} if trade is None else {"close_dollars": f"{trade:.4f}"},
                "yes_bid": {"close_dollars": f"{bid:.4f}"},
                "yes_ask": {"close_dollars": f"{ask:.4f}"},
            }
        )

    def _has_moved(self, market):
        return market["status"] == "finalized" and seconds(market["settlement_ts"]) < seconds(self.cutoff)

    def _listed(self, request, rows):
        if series := request.one("series_ticker"):
            rows = [row for row in rows if self.events[row["event_ticker"]]["series_ticker"] == series]
        if tickers := request.one("tickers"):
            rows = [row for row in rows if row["ticker"] in tickers.split(",")]
        if request.one("mve_filter") == "exclude":
            rows = [row for row in rows if "mve_collection_ticker" not in row]
        rows, cursor = _page(rows, request.one("cursor"), min(_limit(request, 100, 1000), self.page_cap))
        return {"markets": rows, "cursor": cursor or ""}

    def _live(self, request):
        rows, status = [row for row in self.markets.values() if not self._has_moved(row)], request.one("status")
        if status not in (None, *self.FILTER_OF_STATUS.values()) or (
            "min_settled_ts" in request.query and status not in ("settled", None)
        ):
            raise Refusal(400, "invalid status")
        if since := request.one("min_updated_ts"):
            others = request.query.keys() - {"limit", "cursor", "min_updated_ts", "series_ticker"}
            if others != {"mve_filter"} and (others or "series_ticker" in request.query):
                raise Refusal(400, "min_updated_ts combines only with mve_filter, and then with series_ticker")
            rows = [row for row in rows if seconds(row.get("updated_time", row.get("created_time", 0))) >= int(since)]
        if since := request.one("min_created_ts"):
            if "min_settled_ts" in request.query or status not in ("unopened", "open", None):
                raise Refusal(400, "one family of times a call")
            rows = [row for row in rows if seconds(row.get("created_time", 0)) >= int(since)]
        if since := request.one("min_settled_ts"):
            rows = [row for row in rows if seconds(row.get("settlement_ts", 0)) >= int(since)]
        return self._listed(request, [row for row in rows if status in (None, self.FILTER_OF_STATUS[row["status"]])])

    def _historical(self, request):
        if len(request.query.keys() - {"limit", "cursor"}) > 1:
            raise Refusal(400, "the filters exclude each other")
        return self._listed(request, [row for row in self.markets.values() if self._has_moved(row)])

    def _cutoff(self, request):
        return {"market_settled_ts": self.cutoff, "trades_created_ts": self.cutoff}

    def _events(self, request):
        rows = [self.events[ticker] for ticker in request.one("tickers").split(",") if ticker in self.events]
        rows, cursor = _page(rows, request.one("cursor"), min(_limit(request, 200, 200), self.page_cap))
        tickers = {row["event_ticker"] for row in rows if request.one("with_milestones") == "true"}
        milestones = [one for one in self.milestones if tickers.intersection(one["related_event_tickers"])]
        return {"events": rows, "milestones": milestones, "cursor": cursor or ""}

    def _series(self, request):
        return {"series": list(self.series.values())}

    def _candles(self, request, series, ticker):
        market = self.markets.get(ticker)
        if not market or series != (
            "" if self._has_moved(market) else self.events[market["event_ticker"]]["series_ticker"]
        ):
            raise Refusal(404, "not in this tier")
        start, end, period = (int(request.one(name)) for name in self.CANDLES.split())
        if period not in (1, 60, 1440) or not 0 <= (end - start) / (60 * period) <= 5000:
            raise Refusal(400, "too many periods")
        return {"ticker": ticker, "candlesticks": self._between(ticker, start, end)}

    def _between(self, ticker, start, end):
        return [
            c for c in self.candles[ticker] if start <= c["end_period_ts"] <= end and self._serves(c["end_period_ts"])
        ]

    def _batch(self, request):
        tickers = request.one("market_tickers").split(",")
        start, end, period = (int(request.one(name)) for name in self.CANDLES.split())
        if len(tickers) > 100 or len(tickers) * ((end - start) // (60 * period) + 1) > 10_000:
            raise Refusal(400, "too many candles")
        live = [
            t for t in tickers if t in self.markets and t not in self.omitted and not self._has_moved(self.markets[t])
        ]
        return {"markets": [{"market_ticker": t, "candlesticks": self._between(t, start, end)} for t in reversed(live)]}


class Polymarket(Server):
    kind, price_fields = "polymarket", "price|p"
    KEYSET = "limit after_cursor cursor offset closed order ascending"
    routes = {
        "/markets/keyset": ("_markets", f"{KEYSET} id slug condition_ids tag_id include_tag end_date_min end_date_max"),
        "/events/keyset": ("_events", f"{KEYSET} tag_slug series_id"),
        "/v2/prices-history": ("_history", "token_id interval start end bucket_seconds limit cursor"),
        "/batch-prices-history": ("_batch", ""),
        "/prices-history": ("_older_history", "market interval startTs endTs fidelity"),
    }

    def __init__(self):
        super().__init__()
        self.markets, self.points, self.series = {}, {}, {}
        self.omitted = set()  # the markets whose tokens a batch leaves out
        self.page_cap, self.finest_grain = 100, 60  # a finer grain has expired; None leaves only the older service

    def add(self, id, scheduled="2024-03-01", prices=None, paid=None, **fields):
        self.markets[id] = {
            "id": id,
            "slug": f"market-{id}",
            "conditionId": f"0x{id}",
            "question": f"Will {id} happen?",
            "outcomes": '["Yes", "No"]',
            "outcomePrices": '["0.5", "0.5"]',
            "clobTokenIds": json.dumps([f"{10**70}{id}", f"{2 * 10**70}{id}"]),
            "closed": False,
            "startDate": iso(seconds(scheduled) - 60 * DAY),
            "endDate": iso(scheduled),
            "submitted_by": "0xSecretCreator",
        }
        if paid is not None:
            self.close(id, paid, seconds(scheduled) + 3600)
        self.markets[id] |= fields
        self.quote(id, prices or {})

    def quote(self, id, prices, place=0):
        token = json.loads(self.markets[id]["clobTokenIds"])[place]
        self.points[token] = sorted((int(seconds(when)), price) for when, price in prices.items())

    def close(self, id, paid, at):
        self.markets[id] |= {"closed": True, "outcomePrices": json.dumps([f"{paid:g}", f"{1 - paid:g}"])}
        self.markets[id]["closedTime"] = iso(at).replace("T", " ").replace("Z", "+00")

    def reverse(self, id):
        self.markets[id]["outcomePrices"] = json.dumps(json.loads(self.markets[id]["outcomePrices"])[::-1])

    def _points(self, token):
        return [(stamp, price) for stamp, price in self.points.get(token, []) if self._serves(stamp)]

    def _batch(self, request):
        asked = request.posted or {}
        if not 0 < len(asked.get("markets", ())) <= 20 or asked.get("fidelity", 1) < 720:
            raise Refusal(400, "give 1 to 20 markets")
        omitted = {token for id in self.omitted for token in json.loads(self.markets[id]["clobTokenIds"])}
        tokens = [token for token in reversed(asked["markets"]) if token not in omitted]
        return {"history": {token: [{"t": t, "p": p} for t, p in self._points(token)] for token in tokens}}

    def _keyset(self, request, name, rows):
        if "offset" in request.query or request.one("closed") not in ("true", "false"):
            raise Refusal(422, "offset is not allowed, and `closed` has no reliable default")
        rows = [row for row in rows if row["closed"] == (request.one("closed") == "true")]
        if request.one("order") == "closedTime":
            rows.sort(key=lambda row: row["closedTime"], reverse=request.one("ascending") == "false")
        rows, cursor = _page(rows, request.one("after_cursor"), min(int(request.one("limit", 20)), self.page_cap))
        return {name: rows} | ({"next_cursor": cursor} if cursor else {})

    def _markets(self, request):
        rows = list(self.markets.values())
        for parameter, field in {"id": "id", "slug": "slug", "condition_ids": "conditionId"}.items():
            rows = [row for row in rows if row[field] in request.query.get(parameter, [row[field]])]
        if tag := request.one("tag_id"):
            rows = [row for row in rows if any(own["id"] == tag for own in row.get("tags", []))]
        low, high = request.one("end_date_min", "0"), request.one("end_date_max", "9")
        return self._keyset(request, "markets", [row for row in rows if low <= row["endDate"] <= high])

    def _events(self, request):
        slug, series = request.one("tag_slug"), request.one("series_id")
        rows = [
            {"id": f"e{row['id']}", "closed": row["closed"], "tags": row.get("tags", []), "markets": [row]}
            for row in self.markets.values()
            if any(tag["slug"] == slug for tag in row.get("tags", [])) or row["id"] in self.series.get(series, ())
        ]
        return self._keyset(request, "events", rows)

    def _history(self, request):
        bucket, start = int(request.one("bucket_seconds")), int(request.one("start", 0))
        end = int(request.one("end", 10**12))
        if ("interval" in request.query) == ("start" in request.query) or not 60 <= bucket <= DAY:
            raise Refusal(400, "give an interval or a start")
        if "start" in request.query and end - start > 15 * DAY:
            raise Refusal(400, "the window is longer than 15 days")
        points = self._points(request.one("token_id")) if bucket >= (self.finest_grain or 10**9) else []
        last_in_bucket = {stamp - stamp % bucket: price for stamp, price in points}
        rows = [
            {"timestamp": stamp, "price": price, "resolution_seconds": bucket}
            for stamp, price in last_in_bucket.items()
            if start <= stamp < end
        ]
        rows, cursor = _page(rows, request.one("cursor"), min(_limit(request, 100, 10_000), self.page_cap))
        return {"data": rows, "pagination": {"has_more": bool(cursor), "next_cursor": cursor}}

    def _older_history(self, request):
        points = self._points(request.one("market")) if int(request.one("fidelity", 1)) >= 720 else []
        return {"history": [{"t": stamp, "p": price} for stamp, price in points]}


class PredictIt(Server):
    kind, price_fields = "predictit", "lastTradePrice|bestBuyYesCost|bestSellYesCost"
    routes = {"/api/marketdata/all/": ("_all", "")}
    feed = _served = None

    def freeze(self):
        """Serve the feed as it stands now, whatever `feed` becomes."""
        super().freeze()
        self._served = deepcopy(self.feed)

    def _all(self, request):
        if request.headers.get("Accept") != "application/json":
            raise Refusal(406, "it would answer in XML")
        if not (self._served and (self._frozen_at or self._lag)):  # the feed has no past, so a lag repeats its last
            self._served = deepcopy(self.feed)
        return self._served
