"""Threads that run machine code while the caller waits, so that Ctrl-C and timeouts reach the caller."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Sequence
from queue import SimpleQueue

from spirula.errors import Error, Timeout

_MAX_WAIT = 0.1  # seconds; on Windows, a signal does not interrupt a wait
_STACK_BYTES = 255 << 20  # address space for the spills of the largest kernel; Windows allows no more
_starting = threading.Lock()
_idle: list[SimpleQueue[tuple[Callable[[], object], threading.Lock]]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_starting.release)
    os.register_at_fork(after_in_child=_idle.clear)  # a child has none of the threads


def default_threads() -> int:
    chosen = os.environ.get("SPIRULA_THREADS")
    if not chosen:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not chosen.isdecimal() or not 1 <= int(chosen) <= 1024:
        raise Error(f"SPIRULA_THREADS is {chosen!r}; it must be a number from 1 to 1024")
    return int(chosen)


def _serve(inbox: SimpleQueue[tuple[Callable[[], object], threading.Lock]]) -> None:
    while True:
        task, done = inbox.get()
        task()
        del task  # it holds the caller's arrays
        _idle.append(inbox)
        done.release()


def _start(task: Callable[[], object], done: threading.Lock) -> None:
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        with _starting:
            usual = threading.stack_size(_STACK_BYTES)
            try:
                threading.Thread(target=_serve, args=(inbox,), name="spirula", daemon=True).start()
            finally:
                threading.stack_size(usual)
    inbox.put((task, done))


def run_on_threads(tasks: Sequence[Callable[[], object]], stop: Callable[[], None], timeout: float | None) -> None:
    """Run each task on a thread of its own. On a timeout or an exception, `stop` ends them before this returns."""
    deadline = time.monotonic() + timeout if timeout else None
    running: list[threading.Lock] = []
    try:
        for task in tasks:
            done = threading.Lock()
            done.acquire()
            _start(task, done)
            running.append(done)
        while running:
            remaining = _MAX_WAIT if deadline is None else deadline - time.monotonic()
            if running[-1].acquire(timeout=max(0, min(remaining, _MAX_WAIT))):
                running.pop()
            elif remaining <= 0:
                raise Timeout(f"the kernel was stopped after its timeout of {timeout:g} s")
    except BaseException:
        stop()
        for done in running:
            done.acquire(timeout=5)  # bounded, since an interrupt may have come between an acquire and its pop
        raise
