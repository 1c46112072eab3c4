"""One parser for each venue's payloads."""
