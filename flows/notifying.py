"""Telling people: each event goes to the study's `notify` addresses, and waits in the workspace until it has."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from oddsaudit.flows.events import OUTCOMES, Event, Told, Unsent, failure_events, night_events, reversal_events
from oddsaudit.flows.request import Request
from oddsaudit.flows.results import Results
from oddsaudit.flows.studies import study_keys, study_name
from oddsaudit.schemas.addresses import without_credentials
from oddsaudit.schemas.environment import concealed, expand
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.keys import as_list
from oddsaudit.schemas.records import Scope
from oddsaudit.warehouse.nights import Nights
from oddsaudit.warehouse.workspace import Workspace, log

TOLD = "told.json"
MOST_UNSENT, LONGEST_TEXT = 100, 6000


@dataclass(frozen=True)
class Notifier:
    nights: Nights
    addresses: Sequence[str]  # as the study spells them
    emit: Callable[[Event], None] | None = None  # to Prefect
    spelled: str = ""  # the study, whose variables' values an error may hold

    @property
    def has_listeners(self) -> bool:
        return bool(self.addresses or self.emit)

    def tell_of_night(self, results: Results, questions: pl.DataFrame) -> list[Event]:
        """With the workspace's lock held."""
        if not self.has_listeners:
            return []
        before = self.nights.read(TOLD, Told)
        told, events = night_events(before, results)
        outcomes, reversals = reversal_events(self.nights, questions) if told.version != before.version else (b"", [])
        self._tell(told, events := events + reversals)
        if outcomes:
            self.nights.workspace.write_cached(self.nights.path(OUTCOMES), outcomes)
        return events

    @contextmanager
    def telling_of_failure(self) -> Iterator[None]:
        """Enter it without the workspace's lock."""
        try:
            yield
        except Exception as error:
            self.tell_of_failure(error)
            raise

    def tell_of_failure(self, error: Exception) -> None:
        if not self.has_listeners:
            return
        cause = str(error) if isinstance(error, AuditError | OSError) else f"{type(error).__name__}: {error}"
        with ExitStack() as lock:
            told = Told()
            with suppress(OSError):  # a full disk is just what people must hear of
                lock.enter_context(self.nights.workspace.writing())
                told = self.nights.read(TOLD, Told)
            self._tell(*failure_events(told, without_credentials(concealed(cause, self.spelled))))

    def _tell(self, told: Told, events: list[Event]) -> None:
        """Events are stored before they are sent, so a run that is killed may repeat one, but loses none."""
        places = list(range(len(self.addresses)))
        unsent = [*told.unsent, *(Unsent(event=event, places=places) for event in events)][-MOST_UNSENT:]
        self._store(told, unsent)
        if self.emit:
            for event in events:
                self.emit(event)
        broken: set[int] = set()
        for number, message in enumerate(unsent):
            title = f"oddsaudit, {self.nights.study}: {message.event.title}"
            for place in set(message.places).intersection(places) - broken:
                if why := send(self.addresses[place], title, message.event.text):
                    log.warning("notify[%d] %s. The next run tries again.", place + 1, why)
                    broken.add(place)
            unsent[number] = Unsent(event=message.event, places=sorted(broken.intersection(message.places)))
            self._store(told, unsent)

    def _store(self, told: Told, unsent: list[Unsent]) -> None:
        with suppress(OSError):
            self.nights.write(TOLD, told.model_copy(update={"unsent": [one for one in unsent if one.places]}))


def notifier_of(request: Request, emit: Callable[[Event], None] | None = None) -> Notifier:
    """Nobody is told of a trial, or of a run that looks at the past, at a part or only at the archive."""
    study = request.file.study
    if request.dry_run or request.offline or request.as_of or request.scope != Scope():
        return Notifier(Nights(request.workspace, study.name), [])
    return Notifier(Nights(request.workspace, study.name), study.notify, emit, request.file.text)


@contextmanager
def telling_of_a_failed_start(parameters: Mapping[str, Any]) -> Iterator[None]:
    """For a study that cannot be loaded, or a server that is down. What the run has told is not told again."""
    try:
        yield
    except AuditError as error:
        if not any(parameters.get(name) for name in ("dry_run", "offline", "as_of", "cycles", "start", "end")):
            with suppress(AuditError, OSError):
                keys = study_keys(Path(parameters["study"]).expanduser())
                nights = Nights(Workspace.at(parameters["workspace"]), study_name(parameters["study"]))
                Notifier(nights, [*map(str, as_list(keys.get("notify", [])))], None, str(keys)).tell_of_failure(error)
        raise


def send(address: str, title: str, text: str) -> str | None:
    """Returns why it failed, in words that hold nothing of the address."""
    import apprise

    try:
        expanded = expand(address)
    except AuditError as error:
        return f"cannot be used. {str(error).rstrip('.')}"
    with _no_logging():
        # On this thread, so that nothing of Apprise's outlasts the silence.
        sender = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False))
        if not sender.add(expanded):
            return "is not a URL that Apprise knows"
        was_sent = sender.notify(as_text(text), title, body_format=apprise.NotifyFormat.TEXT)
    return None if was_sent else "did not take the message"


@contextmanager
def _no_logging() -> Iterator[None]:
    """Apprise and the libraries under it log their addresses, tokens and all."""
    level = logging.root.manager.disable
    logging.disable()
    try:
        yield
    finally:
        logging.disable(level)


def as_text(text: str) -> str:
    """A question's title must not call a whole channel (@everyone, <!here>) or become a link under other words."""
    text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text[:LONGEST_TEXT])
    return re.sub(r"(@(?=\S)|<(?=[!@#]|\w+:)|\](?=\())", "\\1\u200b", text)
