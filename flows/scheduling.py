"""`schedule`: serving the nightly flow on a cron, on the configured Prefect server or on one started for it."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import tenacity

from oddsaudit.flows.launch import has_server, silence_prefect
from oddsaudit.flows.studies import load_study, study_keys
from oddsaudit.flows.study_text import values_of
from oddsaudit.schemas.environment import expand
from oddsaudit.schemas.errors import AuditError
from oddsaudit.warehouse.workspace import Workspace

STARTUP_SECONDS = 180


def serve_study(
    study: str, folder: Path | None, mirrors: Sequence[Path], dask: str | None, cron: str, timezone: str, port: int
) -> None:
    name, workspace = load_study(study).study.name, Workspace.at(folder)
    if (file := Path(study).expanduser()).is_file():
        _require_variables(file)
    silence_prefect()
    from prefect.client.schemas.schedules import CronSchedule
    from prefect.settings import PREFECT_API_URL, temporary_settings
    from prefect.types.entrypoint import EntrypointType

    from oddsaudit.flows.launch import require_server
    from oddsaudit.flows.nightly import nightly

    try:
        when = CronSchedule(cron=cron, timezone=timezone)
    except ValueError:
        raise AuditError(
            f"--cron '{cron}' --timezone '{timezone}' is not a schedule. "
            "Write them like --cron '0 4 * * *' --timezone America/New_York."
        ) from None
    parameters = {
        "study": str(Path(study).expanduser().absolute()) if Path(study).expanduser().is_file() else study,
        "workspace": str(workspace.root),
        "mirrors": [str(mirror.absolute()) for mirror in mirrors],
        "dask": dask,
    }
    # A service manager's SIGTERM must stop the server too, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        if not has_server():
            url = stack.enter_context(_local_server(workspace.root / "prefect", port))
            stack.enter_context(temporary_settings({PREFECT_API_URL: url}))
        require_server()
        nightly.serve(
            name=name, schedules=[when], parameters=parameters, limit=1, entrypoint_type=EntrypointType.MODULE_PATH
        )


def _require_variables(file: Path) -> None:
    """Each night inherits this environment. A missing `notify` would otherwise fail when nobody can be told."""
    keys = study_keys(file)
    for key in ("path", "url", "base_url", "questions", "notify", "publish_to"):
        for place in values_of(keys, key):
            expand(place)


@contextmanager
def _local_server(home: Path, port: int) -> Iterator[str]:
    """A Prefect server on loopback, whose history stays in the workspace."""
    url = f"http://127.0.0.1:{port}/api"
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError):
        raise AuditError(
            f"Port {port} is not free. Give another --port or, if that is a Prefect server, set PREFECT_API_URL={url}."
        ) from None
    home.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-P", "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    settings = os.environ | {"PREFECT_HOME": str(home), "PREFECT_API_URL": url}
    with (home / "server.log").open("ab") as log:
        # In a session of its own, it outlasts Ctrl-C long enough for the schedule to be paused.
        server = subprocess.Popen(
            [*command, "--analytics-off"], env=settings, stdout=log, stderr=log, start_new_session=True
        )
    try:
        waiting = tenacity.Retrying(
            wait=tenacity.wait_fixed(0.5),
            stop=tenacity.stop_after_delay(STARTUP_SECONDS) | (lambda _: server.poll() is not None),  # type: ignore[operator]
        )
        try:
            waiting(lambda: httpx.get(f"{url}/health", trust_env=False).raise_for_status())
        except tenacity.RetryError:
            raise AuditError(f"The Prefect server did not start. Its log is {home / 'server.log'}.") from None
        yield url
    finally:
        server.terminate()
        server.wait()
