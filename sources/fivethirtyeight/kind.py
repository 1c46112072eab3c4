"""FiveThirtyEight as a kind of source: its terms, keys, defaults and caveats."""

from oddsaudit.sources.fetching import Fetcher
from oddsaudit.sources.fivethirtyeight.reading import published_facts
from oddsaudit.sources.kind import FILE_KEYS, Access, Kind

TERMS = (
    'Data from FiveThirtyEight, "How Good Are FiveThirtyEight Forecasts?", under CC BY 4.0. Credit '
    "FiveThirtyEight, and say that the data was reshaped."
)
FILES = Access(
    keys=(*FILE_KEYS, "member"), fetcher=Fetcher, parse=published_facts, defaults={"timezone": "America/New_York"}
)
KIND = Kind(title="FiveThirtyEight", terms=TERMS, files=FILES)
