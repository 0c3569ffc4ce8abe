"""Keeps Python's garbage collector from slowing the jobs that make an object for each box."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_FEW_OBJECTS = 10_000  # some Pythons start with a few frozen
_LOCK = threading.Lock()
_pauses: list[bool] = []  # for each that is open in any thread, whether the collector was on before it


@contextmanager
def collector_paused() -> Iterator[None]:
    """Documents hold no cycles, so collecting while they pile up would only scan them again and again."""
    with _LOCK:
        _pauses.append(gc.isenabled())
        gc.disable()
    try:
        yield
    finally:
        with _LOCK:
            if _pauses.pop() and not _pauses:
                gc.enable()


@contextmanager
def collector_on_new_objects() -> Iterator[None]:
    """Else each full collection walks all of FiftyOne's modules again, for a third of a second."""
    ours = gc.get_freeze_count() < _FEW_OBJECTS  # or an outer job, or the user's program, has seen to it
    if ours:
        gc.freeze()
    try:
        yield
    finally:
        if ours:
            gc.unfreeze()
