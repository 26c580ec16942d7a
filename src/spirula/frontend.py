"""What both front ends need: a list of diagnostics, room to recurse, and a guess at a misspelt name."""

from __future__ import annotations

import sys
from _thread import allocate_lock

from spirula.errors import CompileError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import TypeVar

    from spirula.errors import Diagnostic

    T = TypeVar("T")

MAX_NESTING = 1000  # of brackets and blocks
_EXTRA_FRAMES = 200_000


class Diagnostics:
    """The errors and warnings of one compile. Each front end adds its own way to carry on after an error."""

    def __init__(self, limit: int) -> None:
        self.errors: list[Diagnostic] = []
        self.warnings: list[Diagnostic] = []
        self._limit = limit

    @property
    def is_full(self) -> bool:
        return len(self.errors) >= self._limit

    def keep(self, diagnostic: Diagnostic) -> None:
        if diagnostic.severity != "warning":
            self.errors.append(diagnostic)
        elif len(self.warnings) < self._limit:
            self.warnings.append(diagnostic)

    def failure(self) -> CompileError:
        return CompileError([*self.errors, *self.warnings])

    def stop_on_errors(self) -> None:
        if self.errors:
            raise self.failure()


class _Headroom:
    """Raises the recursion limit, which all threads share, while any compile runs."""

    def __init__(self) -> None:
        self._lock = allocate_lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                sys.setrecursionlimit(sys.getrecursionlimit() + _EXTRA_FRAMES)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users and sys.getrecursionlimit() > _EXTRA_FRAMES:
                sys.setrecursionlimit(sys.getrecursionlimit() - _EXTRA_FRAMES)


_HEADROOM = _Headroom()


def run_deep(function: Callable[[], T]) -> T:
    """Call `function` with room for 200,000 more Python frames.

    A plain call from Python to Python uses no C stack, so this is safe on any thread. Recursion that passes through C
    (generators, `map`, `sum`, `__init__`, calls with `*args`) does use it: the caller must limit that to a few hundred
    levels.
    """
    with _HEADROOM:
        return function()


def suggestion(name: str, candidates: Iterable[str]) -> str:
    """The end of a message about an unknown name: "; did you mean 'x'?", or nothing."""
    from difflib import get_close_matches  # only a failed compile pays for this import

    others = [other for other in candidates if other != name]
    name = name[:100]
    # In a short name, two swapped letters are too large a share for difflib.
    swapped = {name[:at] + name[at + 1] + name[at] + name[at + 2 :] for at in range(len(name) - 1)}
    close = sorted(swapped.intersection(others)) or get_close_matches(name, others, n=1, cutoff=0.75)
    return f"; did you mean '{close[0]}'?" if close else ""
