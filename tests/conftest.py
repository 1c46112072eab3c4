import os
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, Phase, settings
from support import Lab, prefect_server

from oddsaudit.flows.launch import silence_prefect

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    max_examples=12,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """No test may see the developer's own Prefect server or workspace."""
    for name in [name for name in os.environ if name.startswith(("PREFECT_", "ODDSAUDIT_"))]:
        del os.environ[name]
    os.environ["PREFECT_HOME"] = str(tmp_path_factory.mktemp("prefect"))
    silence_prefect()


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the public data in ../shared is absent")
    return folder


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture(scope="session")
def prefect_url(tmp_path_factory):
    with prefect_server(tmp_path_factory.mktemp("prefect-server")) as url:
        yield url


@pytest.fixture(scope="session")
def method(shared):
    """The formulas in plain numpy, as a witness."""
    return SimpleNamespace(**runpy.run_path(shared / "method.py"))


@pytest.fixture(scope="session")
def fair_markets(shared):
    return SimpleNamespace(**runpy.run_path(shared / "cases/fair_markets.py"))
