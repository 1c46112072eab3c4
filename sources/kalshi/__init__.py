"""Kalshi: its API, and the public dump of its trades."""
