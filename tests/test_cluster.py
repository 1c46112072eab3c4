"""A real Dask scheduler and two worker processes on loopback."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from distributed import Client
from support import COMMAND, Lab, free_port, process, wait_for

from oddsaudit import AuditError

FILES = 8


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    """Files large enough to be a job each, and the version that one machine gives."""
    lab, random, size = Lab(tmp_path_factory.mktemp("market")), np.random.default_rng(1), 260_000
    for day in range(FILES):
        time = 1_700_000_000_000_000 + day * 86_400_000_000 + random.integers(0, 86_400_000_000, size)
        quotes = pl.DataFrame({"question": random.integers(0, 500, size), "time": time, "last": random.random(size)})
        quotes.write_parquet(lab.folder / f"q{day}.parquet", compression="uncompressed")
    pl.DataFrame({"question": range(500), "outcome": random.integers(0, 2, 500)}).write_csv(lab.folder / "outcomes.csv")
    source = 'questions = "outcomes.csv"\nset.scheduled = "2023-11-23T00:00Z"'
    version = lab.run(top='horizons = ["5d", "1d"]', path="q*.parquet", source=source).version
    assert len(list(lab.workspace.glob("lake/*"))) == FILES + 1
    return lab, version


@pytest.fixture
def cluster(tmp_path):
    address = f"tcp://127.0.0.1:{free_port()}"
    dask = [sys.executable, "-m", "dask"]
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    quiet = {"cwd": tmp_path, "stderr": subprocess.DEVNULL}
    with ExitStack() as stack:
        stack.enter_context(process([*dask, "scheduler", *local, "--port", address.rpartition(":")[2]], **quiet))
        worker = [*dask, "worker", address, *local, "--nthreads", 1, "--no-nanny"]
        workers = [stack.enter_context(process(worker, **quiet)) for _ in range(2)]
        client = stack.enter_context(Client(address, timeout=120, set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        yield address, client, workers


def test_the_version_is_the_same_when_a_worker_is_killed_midway(market, cluster, tmp_path):
    (lab, version), (address, client, workers) = market, cluster
    pids = client.run(os.getpid)
    words = [*COMMAND, "run", lab.study_path, "--workspace", tmp_path / "ws", "--dask", address]
    with process(words, stdout=subprocess.PIPE, text=True) as run:
        busy = wait_for(lambda: [worker for worker, tasks in client.processing().items() if len(tasks) > 1])
        next(worker for worker in workers if worker.pid == pids[busy[0]]).kill()
        assert f"Published version {version}" in run.communicate(timeout=200)[0]
    assert len(client.nthreads()) == 1


def test_under_prefect_the_cluster_is_the_task_runner(market, cluster, tmp_path, prefect_url):
    (lab, version), (address, client, _) = market, cluster
    done = lab.json(
        "backfill",
        lab.study_path,
        "--workspace",
        tmp_path / "ws",
        "--dask",
        address,
        env={"PREFECT_API_URL": prefect_url},
    )
    assert done["version"] == version
    executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert min(executed.values()) > 0
    assert sum(executed.values()) > FILES + 1
    assert not Path(os.environ["PREFECT_HOME"], "prefect.db").exists(), "a worker started a server of its own"


def test_a_scheduler_that_is_down_is_named(market, monkeypatch):
    monkeypatch.setattr("oddsaudit.flows.cluster.CONNECT_SECONDS", 0.2)
    with pytest.raises(AuditError, match="No Dask scheduler"):
        market[0].run(options={"dask": f"tcp://127.0.0.1:{free_port()}"})
