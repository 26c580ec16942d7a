"""Watches accesses to the memory that invocations share, and whatever may order them.

During the walk each event only leaves a node in the graph. Those that are still there at the end get their numbers and
their probes, since only then is it known what is loaded, how finely each memory is used, and what barriers suffice.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from math import gcd

from spirula.checker import probes
from spirula.checker.facts import message
from spirula.checker.naming import holder_of, outer_member
from spirula.checker.races import screen
from spirula.checker.races.model import Model, after_fence, orders_all
from spirula.checker.races.phases import last_barriers
from spirula.checker.races.records import MAX_GRANULE, Accessor, Described, Mode, Plan, Reach, Storage, Sync, Traffic
from spirula.checker.races.touches import End, Synchronization, Target, TouchLanes, TouchLines
from spirula.checker.steering import steered_nodes
from spirula.cpu.observing import (
    Memory,
    Node,
    Place,
    Pointer,
    Probe,
    Space,
    bodies,
    events,
    nodes_in,
    scalars_in,
    stretches,
)
from spirula.spirv import layout

_SHADOWED = (Space.DESCRIPTOR, Space.SHARED, Space.PHYSICAL)
_MESSAGE = "{_verb} of {element} races with the {_other}: {cause}"


@dataclass(slots=True)
class _Touch:
    """`needed` has the offsets and lengths of the scalars that are really loaded: `s[i].xy` reads all of `s[i]`."""

    pointer: Pointer
    use: events.Use
    operands: events.Operands
    modes: int = Mode.EITHER
    lines: events.Lines | None = None
    is_timed: bool = False  # see `screen.Way`
    needed: set[tuple[int, int]] = field(default_factory=set)
    row: Accessor = field(init=False)

    def runs(self) -> tuple[tuple[int, int], ...]:
        """The offset from the pointer and the length of each stretch without a gap."""
        if self.lines:
            return ((0, self.lines.bytes),)
        return stretches(self.needed or [(at, layout.size_of(t)) for at, t in scalars_in(self.pointer.type)])

    def distances(self) -> Iterable[int]:
        """All that goes into the start or the end of an access."""
        pointer = self.pointer
        strides = [stride for _, stride in pointer.terms]
        if pointer.memory.space is Space.PHYSICAL:  # an address is taken to be aligned for its scalars
            strides = [layout.alignment_of(pointer.type)]
        unit = self.lines.unit if self.lines else 0
        return pointer.offset, unit, *strides, *(number for run in self.runs() for number in run)

    @property
    def screened_as(self) -> int:
        """An atomic whose scope leaves some invocations out is a write to the screen."""
        row = self.row
        if row.atomic and row.scope >= (Reach.WORKGROUP if row.storage == Storage.SHARED else Reach.DEVICE):
            return screen.ATOMIC
        return screen.WRITE if row.writes or row.atomic else screen.READ


class Watcher(probes.Watcher):
    def __init__(self, probes: probes.Probes) -> None:
        super().__init__(probes)
        self._model = Model(self.unit)
        self._touches: dict[Node, _Touch] = {}
        self._orders: dict[Node, events.Barrier | events.Fenced] = {}
        self._latest: _Touch | None = None
        self._accessors: dict[tuple[bytes, Described], int] = {}
        self._syncs: dict[tuple[bytes, Described], int] = {}
        self._traffic: dict[Memory, Traffic] = {}

    def on(self, event: events.Event) -> None:
        match event:
            case events.Accessed(pointer, use, operands, where) if pointer.memory.space in _SHADOWED:
                self._add(_Touch(self._model.touched(pointer, use), use, operands), where)
            case events.Compared(access, swapped, unequal) if self._latest:
                # The screen must come before a write, and only the judge cares whether there was one.
                self._latest.modes = Mode.SCREEN
                self._add(_Touch(access.pointer, access.use, access.operands, Mode.JUDGE), swapped)
                failed = replace(access.operands, semantics=unequal)
                self._add(_Touch(access.pointer, events.Use.ATOMIC_READ, failed, Mode.JUDGE), ~swapped)
            case events.Moved(lines, use, operands):
                self._add(_Touch(lines.pointer, use, operands, lines=lines), lines.stride)
            case events.Barrier() | events.Fenced():
                self._orders[self.graph.perform("probe.active", detail=Probe())] = event
            case _:
                pass

    def _add(self, touch: _Touch, last: Node) -> None:
        node = self.graph.perform("probe", args=[*Place.args(touch.pointer), last], detail=Probe())
        self._touches[node] = self._latest = touch

    def finish(self) -> None:
        touches = self._live_touches()
        for touch in touches.values():
            touch.row = self._model.accessor(touch.pointer, touch.use, touch.operands)
        syncs = {node: self._sync_of(self._orders[node]) for node in nodes_in(self.graph.body) if node in self._orders}
        shared = [touch.row for touch in touches.values() if touch.row.storage == Storage.SHARED]
        plain = {node: sync.execution for node, sync in syncs.items() if sync.execution and orders_all(sync, shared)}
        self._drop_parted(touches, [node for node, execution in plain.items() if execution == Reach.WORKGROUP])
        for_buffers = self._time_buffers(touches, syncs)
        self._spare_screen(touches)
        steered = steered_nodes(self.graph.body)
        are_syncs_steered = not steered.isdisjoint(syncs)
        for node, touch in touches.items():
            self._note_traffic(touch, are_syncs_steered or node in steered)
        self._informative = {touch.row.storage for node, touch in touches.items() if self._is_heeded(node, touch)}
        stamps = screen.Stamps.of(
            self.unit.lanes, self.unit.subgroups, Reach.SUBGROUP in plain.values(), bool(for_buffers)
        )
        for node, touch in touches.items():
            node.detail = self._probe(node, touch, stamps)
        has_shared = any(memory.space is Space.SHARED for memory in self._traffic)
        for node, sync in syncs.items():
            verb = "barrier" if sync.execution else "memory barrier"
            number = _numbered(self._syncs, sync, Described(self.probes.trail(node.site), verb))
            node.detail = Synchronization(number, plain.get(node, 0) if has_shared else 0, node in for_buffers, stamps)
        self.graph.perform("probe", detail=End())

    def _sync_of(self, event: events.Barrier | events.Fenced) -> Sync:
        if isinstance(event, events.Barrier):
            return self._model.barrier(event)
        return self._model.fence(event.scope, event.semantics)

    def _live_touches(self) -> dict[Node, _Touch]:
        """In program order, and each told what is loaded for it."""
        touches: dict[Node, _Touch] = {}
        latest = None
        for node in nodes_in(self.graph.body):
            if node in self._touches:
                touches[node] = latest = self._touches[node]
            elif node.op == "load" and latest and node.access.memory is latest.pointer.memory:
                latest.needed.add((node.access.offset - latest.pointer.offset, node.bits // 8))
        return touches

    def _drop_parted(self, touches: dict[Node, _Touch], barriers: list[Node]) -> None:
        phases = last_barriers(self.graph.body, barriers)
        users: dict[Memory, dict[int, int]] = defaultdict(lambda: defaultdict(int))  # the phases of each use
        shared = {node: touch for node, touch in touches.items() if touch.row.storage == Storage.SHARED}
        for node, touch in shared.items():
            users[touch.pointer.memory][touch.screened_as] |= phases[node]
        dropped = set()
        for node, touch in shared.items():
            rivals = [
                bits for use, bits in users[touch.pointer.memory].items() if use | touch.screened_as == screen.WRITE
            ]
            if not any(bits & phases[node] for bits in rivals):
                if touch.row.atomic:  # it may still carry a release
                    touch.modes &= Mode.JUDGE
                else:
                    dropped.add(node)
                    del touches[node]
        for body in bodies(self.graph.body):
            body[:] = [s for s in body if not (isinstance(s, Node) and s in dropped)]

    def _time_buffers(self, touches: dict[Node, _Touch], syncs: dict[Node, Sync]) -> Collection[Node]:
        """The barriers that order a write to a buffer or an image. Marks the accesses that they all order."""
        outside = {node: touch for node, touch in touches.items() if touch.row.storage != Storage.SHARED}
        writes = {bytes(touch.row): touch.row for touch in outside.values() if touch.screened_as == screen.WRITE}
        barriers: dict[Node, Sync] = {}
        for body in bodies(self.graph.body):
            fenced = 0
            for s in body:
                if not isinstance(s, Node) or s in outside:
                    fenced = 0
                elif (sync := syncs.get(s)) is not None:
                    if self._model.loose and sync.releases and sync.scope >= Reach.WORKGROUP:
                        fenced |= sync.classes
                    whole = after_fence(sync, fenced)
                    if sync.execution == Reach.WORKGROUP and any(orders_all(whole, [row]) for row in writes.values()):
                        barriers[s] = whole
        kinds = {bytes(barrier): barrier for barrier in barriers.values()}.values()
        for touch in outside.values() if barriers else ():
            touch.is_timed = all(orders_all(barrier, [touch.row]) for barrier in kinds)
        return barriers

    def _spare_screen(self, touches: dict[Node, _Touch]) -> None:
        """To the screen, a read adds nothing to a write of the same bytes by the same lanes, as in `x[i] += y`."""
        for body in bodies(self.graph.body):
            reads: dict[object, _Touch] = {}
            for s in body:
                if not isinstance(s, Node) or s in self._orders:
                    reads.clear()
                elif (touch := touches.get(s)) and not touch.row.atomic:
                    key = Place.of(touch.pointer), touch.runs(), touch.row.matrix, touch.is_timed, *s.args
                    if not touch.row.writes:
                        reads[key] = touch
                    elif key in reads:
                        reads.pop(key).modes &= Mode.JUDGE

    def _note_traffic(self, touch: _Touch, is_steered: bool) -> None:
        memory = touch.pointer.memory
        slot = memory.slot if memory.space is Space.DESCRIPTOR else None
        old = self._traffic.get(memory) or Traffic(slot, memory.size, MAX_GRANULE)
        self._traffic[memory] = replace(
            old,
            granule=gcd(old.granule, *touch.distances()),
            is_read=old.is_read or touch.use.reads,
            is_written=old.is_written or touch.use.writes,
            is_steered=old.is_steered or is_steered or memory.space is Space.PHYSICAL,
        )

    def _is_heeded(self, node: Node, touch: _Touch) -> bool:
        """Nothing can rely on the order that an atomic brings unless it looks at what it has read."""
        return touch.use.is_atomic and node.site[-1].result in self.unit.shader.used

    def _probe(self, node: Node, touch: _Touch, stamps: screen.Stamps) -> Probe:
        pointer, row, memory = touch.pointer, touch.row, touch.pointer.memory
        self.graph.site = node.site
        trail, verb = self.probes.trail(node.site), touch.use.value
        if touch.operands.matrix is not None:
            verb = "matrix store" if row.writes else "matrix load"
        told = message(_MESSAGE, ("element", "element"), _verb=verb)
        row.spot = self.probes.spot("data-race", told, memory.name, holder_of(pointer))
        row.route = list(self._traffic).index(memory)
        if row.atomic and row.storage in self._informative:
            row.sync = 1 + _numbered(self._syncs, self._model.atomic(row, touch.operands), Described(trail, verb))
            self._traffic[memory] = replace(self._traffic[memory], carries_order=True)
        described = Described(trail, verb, touch.use.value, bool(row.matrix), outer_member(pointer))
        number = _numbered(self._accessors, row, described)
        shadow, shift = None, self._traffic[memory].granule.bit_length() - 1
        if memory.space is Space.SHARED and touch.modes & Mode.SCREEN:
            size = screen.bytes_of_stamps((memory.size or 0) >> shift)
            shadow = self.unit.allocate((memory, "stamps"), Space.SHARED, "", size).start
        way = screen.Way(stamps, memory.space is Space.SHARED, touch.is_timed, row.matrix)
        target = Target(Place.of(pointer), number, row.route, touch.modes, touch.screened_as, way, shadow)
        return (
            TouchLines(target, touch.lines.bytes, touch.lines.count)
            if touch.lines
            else TouchLanes(target, touch.runs())
        )

    def facts(self) -> Plan:
        return Plan(
            accessors=b"".join(row for row, _ in self._accessors),
            syncs=b"".join(row for row, _ in self._syncs),
            described_accessors=tuple(described for _, described in self._accessors),
            described_syncs=tuple(described for _, described in self._syncs),
            traffic=tuple(self._traffic.values()),
            invocations=self.unit.invocations,
            lanes=self.unit.lanes,
            loose=self._model.loose,
            crosses=bool(self._informative - {Storage.SHARED}),
            language=self._model.language,
        )


def _numbered(table: dict[tuple[bytes, Described], int], row: Accessor | Sync, described: Described) -> int:
    return table.setdefault((bytes(row), described), len(table))
