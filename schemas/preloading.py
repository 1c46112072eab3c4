"""Importing the libraries of a run's later steps while its first ones wait on the disk and on native code."""

import threading
from functools import cache
from importlib import import_module

_importing = threading.Lock()


@cache
def preload(*modules: str) -> None:
    def load() -> None:
        try:
            for module in modules:
                import_module(module)
        finally:
            _importing.release()

    _importing.acquire()
    threading.Thread(target=load).start()


def finish_preloading() -> None:
    """Call before importing scipy late: two threads that enter its cycles from different ends can fail."""
    with _importing:
        pass
