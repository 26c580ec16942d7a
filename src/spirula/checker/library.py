"""The checker's native code, compiled once for a machine."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from spirula.checker import records
from spirula.checker.races import judge, pages
from spirula.checker.traces import native as traces
from spirula.runtime.library import native_code
from spirula.runtime.pages import Code

T = TypeVar("T")

_EXPORTS: tuple[Callable[..., object], ...] = (
    *(records.note, records.compare),
    *(pages.page_for, pages.find_conflicts, pages.restore, pages.forget),
    *(judge.touch_lanes, judge.touch_lines, judge.synchronize, judge.end_subgroup, judge.adjourn),
    *(traces.mark_lanes, traces.mark_lines, traces.unwritten_lanes, traces.unwritten_elements, traces.collect),
    *(
        traces.unmark,
        traces.first_unwritten,
        traces.first_common,
        traces.subtract,
        traces.fill,
        traces.overlaps,
    ),
)


@cache
def _code() -> Code:
    return native_code({function.__name__: function for function in _EXPORTS}, "checker")


@cache
def address_of(function: Callable[..., object]) -> int:
    return _code().address(function.__name__)


@cache
def compiled(function: Callable[..., object]) -> Callable[..., int]:
    """It takes addresses for records."""
    return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * function.__code__.co_argcount)(address_of(function))


@contextmanager
def borrowed(idle: list[T], make: Callable[[], T]) -> Iterator[T]:
    """Native state for one dispatch. As many are made as there are dispatches at once."""
    try:
        kept = idle.pop()
    except IndexError:
        kept = make()
    try:
        yield kept
    finally:
        idle.append(kept)
