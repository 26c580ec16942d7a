"""Runs a dispatch under the screen and, if that does not pass it, again under the judge.

Where workgroups learn from each other by atomics, an alarm in a buffer is usually no race. So the screen runs on to the
end, and the judge is spared each memory that it has passed.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from math import gcd

from spirula.checker.library import address_of, borrowed, compiled
from spirula.checker.races import judge, pages
from spirula.checker.races.history import Court
from spirula.checker.races.pages import Shadows
from spirula.checker.races.records import Mode, Plan, Races, Route, Traffic
from spirula.checker.records import Record, State, any_fired
from spirula.cpu import context
from spirula.runtime import Dispatch, Range
from spirula.runtime.pages import Pages
from spirula.support.errors import Error

_FUNCTIONS = (pages.page_for, judge.touch_lanes, judge.touch_lines, judge.synchronize, judge.end_subgroup)
_idle: list[tuple[Shadows, Pages]] = []


@cache
def _functions() -> dict[str, int]:
    return {function.__name__: address_of(function) for function in _FUNCTIONS}


def _new_shadows() -> tuple[Shadows, Pages]:
    leaves = Pages(8 * pages.TABLE_WORDS)
    return Shadows(leaves.address), leaves


def _ranges(traffic: Traffic, dispatch: Dispatch) -> Sequence[Range]:
    if traffic.shared_bytes is not None:
        return ()
    return dispatch.resources.get(traffic.slot, ()) if traffic.slot else dispatch.addresses.ranges()


def _aliased(plan: Plan, ranges: Sequence[Sequence[Range]]) -> set[int]:
    """The memories that have bytes in common with another, where one of the two is written."""
    return {
        number
        for writer, each in enumerate(plan.traffic)
        if each.is_written
        for other, some in enumerate(ranges)
        if other != writer
        for start, size, _ in some
        for own, own_size, _ in ranges[writer]
        if start < own + own_size and own < start + size
        for number in (writer, other)
    }


def _granules(plan: Plan, ranges: Sequence[Sequence[Range]], aliased: set[int]) -> list[int]:
    """The size of each memory's granules, or 0 if nothing writes it.

    Shadows are found by address, so memories that may have bytes in common get granules of one size.
    """
    traffic = plan.traffic
    own = [
        gcd(each.granule, *[one.address | one.size for one in some]) if each.is_written or number in aliased else 0
        for number, (each, some) in enumerate(zip(traffic, ranges, strict=True))
    ]
    common = gcd(*[own[number] for number in aliased])
    granules = [common if number in aliased else size for number, size in enumerate(own)]
    return [each.granule if each.shared_bytes else size for each, size in zip(traffic, granules, strict=True)]


class _Run:
    def __init__(self, plan: Plan, dispatch: Dispatch, shadows: int) -> None:
        ranges = [_ranges(each, dispatch) for each in plan.traffic]
        self._aliased = _aliased(plan, ranges)
        self._granules = _granules(plan, ranges, self._aliased)
        self.routes = routes = (Route * len(plan.traffic))()
        self._court, self._passed = Court(), set[int]()
        self.races = races = Races(ctypes.addressof(routes), shadows, dispatch.stop, len(routes), **_functions())
        self.address = ctypes.addressof(races)
        for route, granule, traffic, some in zip(routes, self._granules, plan.traffic, ranges, strict=True):
            route.shift, route.cells = max(granule.bit_length() - 1, 0), races.shared_cells
            races.shared_cells += -(-traffic.shared_bytes // granule) if traffic.shared_bytes else 0
            if granule and some:
                route.low, route.high = min(one.address for one in some), max(one.address + one.size for one in some)
                route.is_patient = plan.crosses
                races.saves |= traffic.is_read

    def _set_mode(self, mode: int) -> None:
        for number, (route, granule) in enumerate(zip(self.routes, self._granules, strict=True)):
            route.mode = mode if granule and number not in self._passed else 0

    def screen(self, plan: Plan, run: Callable[[], None], is_settled: Callable[[], bool]) -> bool:
        """Returns whether the dispatch has passed. If not, it can be run again."""
        self._set_mode(Mode.SCREEN)
        try:
            run()
            self._require_memory()
            if not self.races.is_cut_short:
                compiled(pages.find_conflicts)(self.address)
                suspects = {number for number, route in enumerate(self.routes) if route.is_suspect}
                if not suspects and is_settled():
                    return True
                if plan.crosses:
                    suspects |= self._aliased if suspects & self._aliased else set()
                    self._passed = {n for n, each in enumerate(plan.traffic) if not each.carries_order} - suspects
            compiled(pages.restore)(self.address)
            return False
        finally:
            compiled(pages.forget)(self.address)

    def judge(self, plan: Plan, run: Callable[[], None]) -> None:
        self._set_mode(Mode.JUDGE)
        races, tables = self.races, [ctypes.create_string_buffer(rows) for rows in (plan.accessors, plan.syncs)]
        races.accessors, races.syncs = map(ctypes.addressof, tables)
        races.invocations, races.lanes, races.loose, races.crosses = (
            plan.invocations,
            plan.lanes,
            plan.loose,
            plan.crosses,
        )
        races.saves, races.court = 0, ctypes.addressof(self._court)
        try:
            run()
            self._require_memory()
        finally:
            compiled(judge.adjourn)(self.address)
            compiled(pages.forget)(self.address)

    def _require_memory(self) -> None:
        if self.races.exhausted:
            raise Error("there is not enough memory to check this dispatch for races")


def run_unwatched(plan: Plan, state: State, run: Callable[[], None]) -> None:
    routes = (Route * len(plan.traffic))()
    races = Races(ctypes.addressof(routes))
    state.races = ctypes.addressof(races)
    run()


def run_watched(
    plan: Plan, dispatch: Dispatch, state: State, records: ctypes.Array[Record], run: Callable[[], None]
) -> bool:
    """Returns whether it is now known that no data could make this dispatch race."""

    def is_settled() -> bool:
        """Other findings may depend on the order in which threads came to an atomic."""
        return not (plan.crosses and any_fired(records))

    with borrowed(_idle, _new_shadows) as (shadows, _):
        one = _Run(plan, dispatch, ctypes.addressof(shadows))
        state.races = one.address
        prints = context.PRINTS in dispatch.words  # what it has printed cannot be taken back
        if not prints and one.screen(plan, run, is_settled):
            return not any(route.mode and each.is_steered for route, each in zip(one.routes, plan.traffic, strict=True))
        ctypes.memset(records, 0, ctypes.sizeof(records))
        dispatch.threads = 1
        one.judge(plan, run)
        return False
