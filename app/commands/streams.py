"""What keeps any text from crashing or commanding a terminal. It loads nothing slow."""

import io
import logging
import re
import sys


def harmless(text: object) -> str:
    """Text without its control characters, but for tabs and line ends."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", str(text))


class _HarmlessRecord(logging.LogRecord):
    def getMessage(self) -> str:
        return harmless(super().getMessage())


def guard_streams() -> None:
    """For the command line alone: a program that calls the API keeps its own streams and logging."""
    logging.setLogRecordFactory(_HarmlessRecord)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
