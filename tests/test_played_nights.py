"""A short form of bench/nights.py."""

from played_nights import LENGTHS, play
from venue_support import quick_retries  # noqa: F401


def test_each_fault_shows_or_heals_and_is_told_once(tmp_path):
    counted = play(tmp_path, nights=12, seed=22)
    assert all(counted[what] for what in (*LENGTHS, "exit 0", "exit 3", "an outcome was reversed"))
