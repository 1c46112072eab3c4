"""Setting up the command's own process, before any library loads. The Python API leaves its caller's as it is."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import LazyLoader

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # of glibc's malloc.h


class _Unused:
    """Spares the libraries' loading of others that no command uses."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name in ("pandas", "hypothesis"):  # which pandera and Arrow would spend a second on
            raise ModuleNotFoundError(f"No module named '{name}'", name=name)
        if name in ("numpy.f2py", "numpy.testing") and (spec := PathFinder.find_spec(name, path)) and spec.loader:
            spec.loader = LazyLoader(spec.loader)  # scipy copies all of numpy's names
            return spec
        return None


def _keep_freed_memory() -> None:
    """A run frees and takes again several times what it ever holds, and Linux clears each page that it hands out."""
    os.environ.setdefault("POLARS_THP", "1")
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:2000,narenas:1")  # polars' allocator
    mallopt = ctypes.CDLL(None).mallopt  # numpy's
    mallopt(M_MMAP_THRESHOLD, 16 << 20)  # larger arrays still go back at once, which holds the peak down
    mallopt(M_TRIM_THRESHOLD, 128 << 20)
    mallopt(M_ARENA_MAX, 4)  # each arena keeps its own, and with fewer the threads would queue


def prepare_process() -> None:
    # The libraries make millions of objects as they load and free none; looking for cycles among them is wasted.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # A thread that comes back from a library would wait 5 ms for the interpreter, with its core idle.
    sys.setswitchinterval(0.0003)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing here needs BLAS, whose idle threads spin
    if platform.libc_ver()[0] == "glibc":
        _keep_freed_memory()
    # Dask warns of a client whose libraries are not its workers'.
    if not any(word.startswith("--dask") for word in sys.argv):
        sys.meta_path.insert(0, _Unused)
