"""A moved clock, and a webhook that listens."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import time_machine
from support import http_server

FIRST_NIGHT = datetime(2025, 3, 3, 3, tzinfo=UTC)  # a Monday
TOKEN = "T0kenOfTheHook"


def moved_clock():
    return time_machine.travel(FIRST_NIGHT, tick=True)


@contextmanager
def webhook():
    """`news()` gives the title and text of each message since it was last called."""
    heard = []

    def news():
        messages, heard[:] = [(one["title"].partition(": ")[2], one["message"]) for one in heard], []
        return messages

    hook = SimpleNamespace(status=200, news=news)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            heard.extend([message] * (hook.status == 200))
            self.send_response(hook.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with http_server(Handler) as url:
        hook.url = f"{url.replace('http', 'json')}/{TOKEN}"
        yield hook
