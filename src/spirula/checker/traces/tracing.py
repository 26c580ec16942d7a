"""The run side: switches on the routes of a dispatch that are wanted, and collects what they have touched."""

from __future__ import annotations

import ctypes
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from spirula.checker.facts import Holder, Trail
from spirula.checker.library import address_of, borrowed, compiled
from spirula.checker.records import State
from spirula.checker.traces import native
from spirula.checker.traces.native import Trace
from spirula.checker.traces.runs import Runs
from spirula.checker.traces.unwritten import UNWRITTEN
from spirula.runtime import Dispatch, Range
from spirula.runtime.pages import Pages
from spirula.support.errors import Error

PART = "traces.watcher"
ALL_GROUPS = 1 << 62
_FUNCTIONS = (
    native.mark_lanes,
    native.mark_lines,
    native.overlaps,
    native.unwritten_lanes,
    native.unwritten_elements,
)
_NOTHING = Runs.of(())
_idle: list[tuple[Trace, Pages]] = []


@dataclass(frozen=True, slots=True)
class Route:
    """One use of one variable, or of addresses if it has no `slot`. `descriptor` is a kind of `reflection.Binding`.

    The mark of a byte is one more than the number of the trail that last touched it, or is past them all.
    """

    slot: tuple[int, int] | None
    name: str
    holder: Holder
    descriptor: str
    writes: bool
    is_atomic: bool
    trails: tuple[Trail, ...] = ()
    is_steered: bool = True  # the data may decide which bytes it touches

    def ranges(self, dispatch: Dispatch) -> Sequence[Range]:
        return dispatch.resources.get(self.slot, ()) if self.slot else dispatch.addresses.ranges()


@dataclass(frozen=True, slots=True)
class Plan:
    """The routes that write come first. Those in `loaded` give values to the shader, and `suspects` follows these."""

    routes: tuple[Route, ...]
    loaded: tuple[Route, ...]
    suspects: bool

    def loaded_ranges(self, dispatch: Dispatch) -> list[Range]:
        return [each for route in self.loaded for each in route.ranges(dispatch)]


class Touch(NamedTuple):
    """The tags of `runs` are as `native.collect` makes them, and some lead into `mixed`."""

    route: Route
    runs: Runs
    mixed: bytes

    def trail_at(self, address: int) -> Trail:
        trails, (start, _, tag) = self.route.trails, self.runs.run_at(address)
        mark = tag & 255 or self.mixed[((tag & native.PLACE) >> native.PLACE_SHIFT) + address - start]
        return trails[mark - 1] if mark <= len(trails) else ()


def _new_trace() -> tuple[Trace, Pages]:
    buckets = Pages(8 * native.BUCKETS)
    return Trace(buckets=buckets.address, **{each.__name__: address_of(each) for each in _FUNCTIONS}), buckets


@contextmanager
def _trace() -> Iterator[Trace]:
    with borrowed(_idle, _new_trace) as (trace, _):
        try:
            yield trace
        finally:
            compiled(native.unmark)(ctypes.addressof(trace))


def _suspected(ranges: Sequence[Range]) -> Runs:
    if not ranges:
        return _NOTHING
    spans = Runs.united((start, start + size) for start, size, _ in ranges)
    return Runs.of(run for start, end, _ in spans for run in UNWRITTEN.within(start, end))


def traced(
    plan: Plan,
    dispatch: Dispatch,
    state: State,
    run: Callable[[], None],
    drive: Callable[[Callable[[], None]], None],
    wanted: Sequence[int],
) -> list[Touch]:
    """Each route is `wanted` in so many workgroups, from the first.

    `drive` gets a stand-in for `run`, and may call it several times. The last time counts.
    """
    unwritten = _suspected(plan.loaded_ranges(dispatch) if plan.suspects else ())
    switches = array("q", wanted)
    with _trace() as trace:
        state.trace = address = ctypes.addressof(trace)
        trace.routes, trace.writers = switches.buffer_info()[0], sum(route.writes for route in plan.routes)
        trace.unwritten, trace.unwritten_count = unwritten.native

        def afresh() -> None:
            compiled(native.unmark)(address)
            run()

        drive(afresh)
        if not trace.touched and not trace.exhausted:
            return []
        compiled(native.collect)(address)
        if trace.exhausted:
            raise Error("there is not enough memory to follow what this dispatch touches")
        found, mixed = [ctypes.string_at(each.address, each.size) for each in (trace.found, trace.mixed)]
    words, tags = array("q", found), memoryview(found).cast("q")[2::3]
    edges = [3 * bisect_left(tags, number << native.ROUTE_SHIFT) for number in range(len(plan.routes) + 1)]
    parts = zip(plan.routes, edges, edges[1:], strict=False)
    return [Touch(route, Runs(words[start:end]), mixed) for route, start, end in parts if start < end]
