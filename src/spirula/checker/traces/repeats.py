"""Spares a repeated dispatch the tracing of each route that its data cannot steer.

Such a route touches the same bytes of its buffer each time, so the first trace is moved to where the buffer now is.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from spirula.checker.traces.tracing import Plan, Touch
from spirula.runtime import Dispatch

_MAX_BYTES = 64 << 20
_ENTRY_BYTES = 2048  # apart from its runs and marks


class _Traced(NamedTuple):
    """Each of the `touches` has its place in the list, and the address that the buffer had."""

    plan: Plan  # so that no other gets its id
    untraced: list[int]
    touches: list[tuple[int, int, Touch]]


class Repeats:
    def __init__(self) -> None:
        self._known: dict[object, _Traced] = {}
        self._bytes = 0

    def touches(
        self,
        plan: Plan,
        wanted: Sequence[int],
        dispatch: Dispatch,
        launch: object,
        trace: Callable[[Sequence[int]], list[Touch]],
    ) -> list[Touch]:
        """`trace` runs the dispatch, with the routes that are still wanted."""
        if plan.suspects:  # that build reads its own marks
            return trace(wanted)
        key = id(plan), launch, *wanted
        if known := self._known.get(key):
            touches = trace(known.untraced)
            for number, address, (route, runs, mixed) in known.touches:
                moved = runs.moved(route.ranges(dispatch)[0].address - address)
                touches.insert(number, Touch(route, moved, mixed))
            return touches
        touches = trace(wanted)
        self._keep(key, plan, wanted, dispatch, touches)
        return touches

    def _keep(self, key: object, plan: Plan, wanted: Sequence[int], dispatch: Dispatch, touches: list[Touch]) -> None:
        fixed = {id(route) for route in plan.routes if not route.is_steered and len(route.ranges(dispatch)) == 1}
        untraced = [0 if id(route) in fixed else groups for route, groups in zip(plan.routes, wanted, strict=True)]
        kept = [(n, t.route.ranges(dispatch)[0].address, t) for n, t in enumerate(touches) if id(t.route) in fixed]
        size = _ENTRY_BYTES + sum(8 * len(touch.runs.words) + len(touch.mixed) for _, _, touch in kept)
        if self._bytes + size > _MAX_BYTES:
            self._known, self._bytes = {}, 0
        if size <= _MAX_BYTES:
            self._known[key] = _Traced(plan, untraced, kept)
            self._bytes += size


REPEATS = Repeats()
