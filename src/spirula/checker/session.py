"""The checker's run side, which `Kernel` and the driver share.

Each dispatch of a pipeline that `Checker.pipeline` has made gives its findings, if it has any, to its sink.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Protocol

from spirula.checker import records
from spirula.checker.facts import Facts
from spirula.checker.library import address_of
from spirula.checker.races import running
from spirula.checker.races.records import PART, Plan
from spirula.checker.records import Record, State
from spirula.checker.report import Reporter, Source
from spirula.checker.traces import tracing
from spirula.checker.traces.detour import Detour
from spirula.checker.traces.repeats import REPEATS
from spirula.checker.traces.unwritten import UNWRITTEN
from spirula.cpu import context
from spirula.runtime import Dispatch, Dispatched, Observation, Pipeline
from spirula.spirv.module import Module
from spirula.support.errors import CheckError, Finding, Timeout

if TYPE_CHECKING:
    from spirula.checker.instrument import Instrument

_MAX_SETTLED = 1 << 12


@dataclass(frozen=True, slots=True)
class Checker:
    """An observer of builds, for these `kinds` of finding.

    One that `remembers` is for a whole program, which may repeat a dispatch thousands of times. It does not look for
    races in the repetitions of one that has raced, or that no data could make race. One that `suspects_buffers` is for
    the dispatches that may load unwritten bytes, since its code is slower.
    """

    kinds: tuple[str, ...]
    remembers: bool = field(default=False, repr=False)
    suspects_buffers: bool = False

    def hooks(self) -> Instrument:
        from spirula.checker.instrument import Instrument  # a cached kernel never pays for importing the compiler

        return Instrument(self.kinds, self.suspects_buffers)

    def pipeline(
        self,
        build: Callable[[Observation, Sequence[Detour]], Pipeline],
        module: Module | None = None,
        follower: Follower | None = None,
    ) -> Pipeline:
        """`build` makes one with the checker's observation, and with the detour before the sessions of all observers.

        A `module` that was compiled here knows more of its source than its binary does.
        """
        session = Session(module, self.remembers, follower)
        return build((self, session), [Detour(lambda: build((replace(self, suspects_buffers=True), session), []))])


class Follower(Protocol):
    """Compares what a dispatch touches with what other commands do."""

    def wanted(self, dispatch: Dispatch, plan: tracing.Plan, launch: object, /) -> list[int]:
        """In how many workgroups each route is to be traced: in all, if it writes. Repetitions have equal launches."""

    def touched(
        self, dispatch: Dispatch, touches: Sequence[tracing.Touch], source: Callable[[], Source]
    ) -> list[Finding]: ...


class Session:
    def __init__(self, module: Module | None, remembers: bool, follower: Follower | None) -> None:
        self._module, self._follower = module, follower
        self._remembers = remembers
        self._settled: set[object] = set()  # the launches that need no search for races
        self._source: Source | None = None

    def around(self, dispatch: Dispatch, run: Callable[[], None], /) -> None:
        facts: Facts = dispatch.observed
        found = (Record * len(facts.spots))()
        state = State(ctypes.addressof(found), 0, address_of(records.note), address_of(records.compare))
        dispatch.words[context.CHECKER] = ctypes.addressof(state)
        dispatch.reports_faults = False
        launch = _launch_of(dispatch) if self._remembers else None
        try:
            touches = self._run_traced(dispatch, launch, state, run, partial(self._run, dispatch, launch, state, found))
        except Timeout as error:  # what was found may be why it never ended
            if findings := self._findings(dispatch, found):
                error.args = (f"{error}. By then the checker had found:\n{CheckError(findings)}",)
            raise
        findings = self._findings(dispatch, found)
        if any(finding.kind == "data-race" for finding in findings):
            self._settle(launch)
        if self._follower:
            findings += self._follower.touched(dispatch, touches, partial(self._source_of, dispatch.pipeline))
        if findings:
            dispatch.sink.found(dispatch, findings)

    def _run_traced(
        self,
        dispatch: Dispatch,
        launch: object,
        state: State,
        run: Callable[[], None],
        drive: Callable[[Callable[[], None]], None],
    ) -> list[tracing.Touch]:
        plan: tracing.Plan | None = dispatch.observed.parts.get(tracing.PART)
        if plan is None:
            drive(run)
            return []
        if self._follower:
            wanted = self._follower.wanted(dispatch, plan, launch)
        else:
            wanted = [
                tracing.ALL_GROUPS if r.writes and UNWRITTEN.is_in(r.ranges(dispatch)) else 0 for r in plan.routes
            ]
        trace = partial(tracing.traced, plan, dispatch, state, run, drive)
        touches = REPEATS.touches(plan, wanted, dispatch, launch, trace) if launch else trace(wanted)
        for touch in touches:
            if touch.route.writes:
                UNWRITTEN.written(touch.runs)
        return touches

    def _run(
        self, dispatch: Dispatch, launch: object, state: State, found: ctypes.Array[Record], run: Callable[[], None]
    ) -> None:
        plan: Plan | None = dispatch.observed.parts.get(PART)
        if plan is None:
            run()
        elif launch in self._settled:
            running.run_unwatched(plan, state, run)
        elif running.run_watched(plan, dispatch, state, found, run):
            self._settle(launch)

    def _settle(self, launch: object) -> None:
        if len(self._settled) >= _MAX_SETTLED:
            self._settled.clear()
        if launch:
            self._settled.add(launch)

    def _source_of(self, pipeline: Dispatched) -> Source:
        self._source = self._source or Source(self._module or pipeline.shader.module)
        return self._source

    def _findings(self, dispatch: Dispatch, found: ctypes.Array[Record]) -> list[Finding]:
        if not records.any_fired(found):
            return []
        return Reporter(self._source_of(dispatch.pipeline), dispatch).findings(found)


def _launch_of(dispatch: Dispatch) -> object:
    """What a dispatch has in common with its repetitions, which may be on other memory that overlaps alike."""
    ranges = [each for some in dispatch.resources.values() for each in some]
    places, first, end = [(0, 0)] * len(ranges), 0, 0
    for number in sorted(range(len(ranges)), key=ranges.__getitem__):
        start, size, _ = ranges[number]
        first, end = first if start < end else number, max(end, start + size)
        places[number] = first, start - ranges[first].address
    shapes = [tuple([each[1:] for each in some]) for some in dispatch.resources.values()]
    return dispatch.groups, dispatch.base, dispatch.push, *places, *shapes
