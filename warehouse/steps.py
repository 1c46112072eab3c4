"""How steps are run. The pipeline is handed one of these; under Prefect, it is handed one that makes them tasks."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, ParamSpec, TypeVar

from oddsaudit.warehouse.workspace import Workspace

Job = TypeVar("Job")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")
Progress = Callable[[Iterable[Any], str, int | None], Iterable[Any]]

# Each worker holds one run of quotes, so this cap is what keeps a large machine's memory like a small one's.
WORKERS = min(os.cpu_count() or 1, 4)


@contextmanager
def worker_pool() -> Iterator[ThreadPoolExecutor]:
    """Threads, as polars, Arrow and DuckDB release the interpreter. After a failure no further job starts."""
    pool = ThreadPoolExecutor(WORKERS)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def one_ahead(items: Iterable[Result]) -> Generator[Result, None, None]:
    """Make each item, none of which may be None, while the caller works on the one before."""
    rest = iter(items)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, rest, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, rest, None)
            yield item


class Steps:
    """Runs steps in this process. `progress` may wrap a step's results, given its title and their number."""

    def __init__(self, progress: Progress | None = None) -> None:
        self._progress = progress

    def track(self, items: Iterable[Result], title: str, total: int | None) -> Iterable[Result]:
        return self._progress(items, title, total) if self._progress and total != 0 else items

    def map(
        self, title: str, step: Callable[[Workspace, Job], Result], workspace: Workspace, jobs: Sequence[Job]
    ) -> list[Result]:
        """Run a step on each job, anywhere that can see the workspace. A step may be run twice without harm."""
        with worker_pool() as pool:
            return list(self.track(pool.map(partial(step, workspace), jobs), title, len(jobs)))

    def call(
        self, title: str, step: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Run a step here, in the process that holds the workspace's lock."""
        [result] = [step(*args, **kwargs) for _ in self.track([None], title, None)]
        return result
