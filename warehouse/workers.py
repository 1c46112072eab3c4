"""Where a step's jobs run: on threads here, unless a flow hands the step workers of another sort."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from oddsaudit.warehouse.workspace import Workspace

Job = TypeVar("Job")
Result = TypeVar("Result")
Progress = Callable[[Iterable[Any], str, int | None], Iterable[Any]]

# Each thread holds one chunk of quotes, so this cap is what keeps a large machine's memory like a small one's.
THREADS = min(os.cpu_count() or 1, 4)


@contextmanager
def thread_pool(threads: int = THREADS) -> Iterator[ThreadPoolExecutor]:
    """Threads suffice, as polars, Arrow and DuckDB release the interpreter. After a failure no further job starts."""
    pool = ThreadPoolExecutor(threads)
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


class Workers:
    """`progress` may wrap the results as they come, given a title and their number."""

    are_local = True  # their jobs run on this process's threads, and nobody else is told of them

    def __init__(self, progress: Progress | None = None) -> None:
        self._progress = progress

    def track(self, items: Iterable[Result], title: str, total: int | None) -> Iterable[Result]:
        return self._progress(items, title, total) if self._progress and total != 0 else items

    def map(
        self,
        title: str,
        work: Callable[[Workspace, Job], Result],
        workspace: Workspace,
        jobs: Sequence[Job],
        threads: int = THREADS,
    ) -> list[Result]:
        """Do each job on this machine. Jobs that mostly wait for the disk may have more threads."""
        with thread_pool(threads) as pool:
            return list(self.track(pool.map(partial(work, workspace), jobs), title, len(jobs)))

    def spread(
        self, title: str, work: Callable[[Workspace, Job], Result], workspace: Workspace, jobs: Sequence[Job]
    ) -> list[Result]:
        """Do each job anywhere that can see the workspace. A job must need nothing else, and may be done twice."""
        return self.map(title, work, workspace, jobs)
