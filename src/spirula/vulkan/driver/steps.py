"""What a command buffer records for the checker beside each command, and what a queue does when it gets there.

A dispatch always has its writes traced. Its reads, which are far more, are traced in full only where they are known to
matter: if an earlier write may not be visible, or if the commands that follow could overwrite them before a barrier.
For what other queues and later command buffers may overwrite, its first workgroups stand for all. That is done for the
first dispatch of each shape, and for any that no barrier follows.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from spirula.checker.report import Source
from spirula.checker.traces.tracing import ALL_GROUPS, Plan, Route, Touch
from spirula.checker.traces.unwritten import UNWRITTEN
from spirula.runtime import DescriptorSet, Dispatch
from spirula.support.errors import Finding
from spirula.vulkan.driver import ordering
from spirula.vulkan.driver.clashes import Dispatched, Part, Transferred, finding_of
from spirula.vulkan.driver.findings import FINDINGS, Entry
from spirula.vulkan.driver.hazards import Access, Hazards
from spirula.vulkan.driver.ordering import Barrier, Span, Use

_LOOKAHEAD = 256  # steps
_SAMPLED_GROUPS = 256
_MAX_SHAPES = 1 << 12
_WRITING_STAGES = ordering.COMPUTE | ordering.COPY | ordering.CLEAR
_READS = {
    "uniform buffer": ordering.UNIFORM_READ,
    "sampled image": ordering.SAMPLED_READ,
    "sampled texel buffer": ordering.SAMPLED_READ,
}


class Position(threading.local):
    """Where this thread's queue has got to: so many `dispatches` into the command buffer with that number."""

    hazards: Hazards
    queue: int
    labels: list[str]
    buffer = dispatches = 0
    dispatching: Dispatching

    def enter(self, hazards: Hazards, queue: int, buffer: int, labels: list[str]) -> None:
        self.hazards, self.queue, self.buffer, self.dispatches, self.labels = hazards, queue, buffer, 0, labels

    @property
    def dispatch(self) -> str:
        return f"{self.buffer}.{self.dispatches}"


HERE = Position()


@dataclass(eq=False)
class Step:
    """`next` is the one after it, if that is known to be recorded in the same command buffer."""

    next: Step | None = field(default=None, init=False, repr=False)

    def run(self) -> None:
        raise NotImplementedError


@dataclass(eq=False)
class Barriers(Step):
    barriers: Sequence[Barrier]

    def run(self) -> None:
        with HERE.hazards.lock:
            HERE.hazards.order.barrier(HERE.queue, self.barriers)


@dataclass(eq=False)
class Transfer(Step):
    """`copies` are the target, the source and the size of each stretch that stays as unwritten as it was."""

    command: str
    parts: Sequence[Part]
    copies: Sequence[tuple[int, int, int]] = ()
    is_hidden: bool = False

    def written(self, stages: int) -> list[Span]:
        return [(runs.start, runs.end) for use, runs, _, _ in self.parts if use.writes and use.stage & stages]

    def run(self) -> None:
        for part in self.parts:
            if part.use.writes:
                UNWRITTEN.written(part.runs)
        for copy in self.copies if UNWRITTEN else ():
            UNWRITTEN.copied(*copy, is_hidden=self.is_hidden)
        after = f" after dispatch {HERE.dispatch}" if HERE.dispatches else f" in command buffer {HERE.buffer}"
        accesses = [Access(part.use, part.runs, Transferred(self.command, after, part)) for part in self.parts]
        for hazard in HERE.hazards.command(HERE.queue, accesses):
            finding, identity = finding_of(hazard)
            finding.notes.append(f"  first{after}" + "".join(f", under {label!r}" for label in HERE.labels))
            FINDINGS.add(finding, identity)


@dataclass(eq=False)
class Dispatching(Step):
    follower: Follower
    sets: Mapping[int, DescriptorSet]

    def run(self) -> None:
        HERE.dispatching, HERE.dispatches = self, HERE.dispatches + 1

    def written(self) -> Iterator[Span]:
        plan = self.follower.plan
        if plan is None or any(route.writes and not route.slot for route in plan.routes):
            yield ordering.EVERYWHERE
            return
        for number, binding in {route.slot for route in plan.routes if route.writes and route.slot}:
            descriptors = self.sets.get(number)
            for element in range(descriptors.layout.places.get(binding, (0, 0))[1]) if descriptors else ():
                start, size, _ = self.sets[number].read(binding, element)
                yield start, start + size

    def exposed(self) -> tuple[list[Span], bool]:
        """What the commands in sight may write without waiting for this one, and whether later dispatches wait."""
        spans, step, ordered = [], self.next, 0
        for _ in range(_LOOKAHEAD):
            if step is None or ordered & _WRITING_STAGES == _WRITING_STAGES:
                break
            if isinstance(step, Barriers):
                for barrier in [each for each in step.barriers if each.first.orders & (ordered | ordering.COMPUTE)]:
                    ordered |= barrier.second.orders
            elif isinstance(step, Transfer):
                spans += step.written(~ordered)
            elif isinstance(step, Dispatching) and not ordered & ordering.COMPUTE:
                spans += step.written()
            step = step.next
        return spans, bool(ordered & ordering.COMPUTE)


def _use_of(route: Route) -> Use:
    return ordering.STORAGE_WRITE if route.writes else _READS.get(route.descriptor, ordering.STORAGE_READ)


class Follower:
    """One pipeline's part in this, for the checker's session. `facts` are the pipeline's, as a finding has them."""

    def __init__(self, facts: Entry) -> None:
        self.facts = facts
        self.plan: Plan | None = None
        self._shapes: set[object] = set()

    def wanted(self, dispatch: Dispatch, plan: Plan, shape: object, /) -> list[int]:
        self.plan = plan
        exposed, is_shielded = HERE.dispatching.exposed()
        otherwise = 0 if is_shielded and shape in self._shapes else _SAMPLED_GROUPS
        if len(self._shapes) > _MAX_SHAPES:
            self._shapes.clear()
        self._shapes.add(shape)

        def matters(route: Route) -> bool:
            return route.writes or any(
                any(low < start + size and start < high for low, high in exposed)
                or HERE.hazards.may_miss_a_write(HERE.queue, _use_of(route), start, start + size)
                for start, size, _ in route.ranges(dispatch)
            )

        return [ALL_GROUPS if matters(route) else otherwise for route in plan.routes]

    def touched(self, dispatch: Dispatch, touches: Sequence[Touch], source: Callable[[], Source]) -> list[Finding]:
        accesses = []
        for touch in touches:
            maker = Dispatched(self.facts, HERE.dispatch, touch, touch.route.ranges(dispatch), source)
            accesses.append(Access(_use_of(touch.route), touch.runs, maker, touch.route.is_atomic))
        return [finding_of(hazard)[0] for hazard in HERE.hazards.command(HERE.queue, accesses)]
