"""PredictIt as a kind of source: its terms, keys, defaults and caveats."""

from dataclasses import replace

from oddsaudit.sources.grouping import Group
from oddsaudit.sources.kind import FILE_KEYS, LIVE_KEYS, Access, Kind
from oddsaudit.sources.predictit.fetching import PredictItFiles, PredictItPolls
from oddsaudit.sources.predictit.parsing import ZONE
from oddsaudit.sources.predictit.reading import predictit_facts

TERMS = (
    "Data from PredictIt (predictit.org). Its data is reported to be licensed for non-commercial use, with "
    "PredictIt credited as the source. No right to redistribute it is known. Read its terms before you publish."
)
FILES = Access(
    keys=(*FILE_KEYS, "member", "ids", "sample", "rate"),
    fetcher=PredictItFiles,
    parse=predictit_facts,
    depends_on=Group.timed_origins,  # its clock repeats an hour each autumn, and ours tells the two apart
    defaults={"timezone": ZONE},
)
POLLS = replace(FILES, keys=("ids", "sample", *LIVE_KEYS), fetcher=PredictItPolls)
KIND = Kind(title="PredictIt", terms=TERMS, files=FILES, live=POLLS)
