"""Adds the probes that mark what is touched of buffers, and that make a load of unwritten bytes an undefined value.

Each route has a switch, so a probe that is not wanted costs one test. Following undefined values costs far more, so
only a build that `suspects` its buffers does that.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from spirula.checker import probes
from spirula.checker.facts import Trail, message
from spirula.checker.naming import holder_of, outer_member
from spirula.checker.placement import unaddressed
from spirula.checker.records import State
from spirula.checker.steering import steered_nodes
from spirula.checker.traces.native import Trace
from spirula.checker.traces.tracing import Plan, Route
from spirula.checker.values import taint
from spirula.cpu import context
from spirula.cpu.observing import (
    Atomic,
    Emitter,
    Fields,
    Function,
    Node,
    Place,
    Pointer,
    Probe,
    Space,
    Tile,
    Value,
    as_word,
    events,
    nodes_in,
    once,
    stretches,
    whole_result,
)
from spirula.spirv import layout, reflection
from spirula.support.native import offset_of

_BUFFERS = (Space.DESCRIPTOR, Space.PHYSICAL)
_MAX_TRAILS = 254
_NO_LIMIT = 1 << 56
_SETTING = ("swap", "and")  # as for shared memory: the second is how a word is cleared


@dataclass(slots=True)
class _Access:
    """`nodes` are the loads, stores or atomics that it has come to. A load counts only `where` that holds."""

    pointer: Pointer
    use: events.Use
    where: Node
    lines: events.Lines | None = None
    nodes: list[Node] = field(default_factory=list)
    route: Route = field(init=False)

    def runs(self) -> tuple[tuple[int, int], ...]:
        """The offset from the pointer and the length of each stretch without a gap."""
        return stretches((node.access.offset - self.pointer.offset, _bytes_of(node)) for node in self.nodes)


def _bytes_of(node: Node) -> int:
    return (node.data[0] if node.op == "store" else node).bits // 8


class Watcher(probes.Watcher):
    def __init__(self, probes: probes.Probes) -> None:
        super().__init__(probes)
        self._accesses: dict[Node, _Access] = {}  # by the node that holds its place
        self._owners: dict[Node, _Access] = {}
        self._trails: dict[Route, list[Trail]] = {}
        self._marks: dict[Node, Route] = {}
        self._steered: set[Route] = set()
        self._loaded: dict[Route, None] = {}
        self._descriptors = {binding.slot: binding.kind for binding in reflection.bindings(self.unit.shader)}

    def on(self, event: events.Event) -> None:
        match event:
            case events.Accessed(pointer, use, _, where) if pointer.memory.space in _BUFFERS:
                self._hold(_Access(pointer, use, where))
            case events.Moved(lines, use) if lines.pointer.memory.space in _BUFFERS:
                self._hold(_Access(lines.pointer, use, self.probes.always, lines))
            case _:
                pass

    def _hold(self, access: _Access) -> None:
        self._accesses[self.graph.perform("probe", args=[access.where], detail=_Held())] = access

    def finish(self) -> None:
        latest = None
        for node in nodes_in(self.graph.body):
            if node in self._accesses:
                latest = self._accesses[node]
            elif latest and node.has_access and node.access.memory is latest.pointer.memory:
                latest.nodes.append(node)
                self._owners[node] = latest
        live = [access for access in self._accesses.values() if access.nodes]
        for access in sorted(live, key=lambda access: not access.use.writes):
            access.route = self._route(access)
            if access.use.writes or "missing-barrier" in self.probes.kinds:
                self._trails.setdefault(access.route, [])
            if access.use.reads and "uninitialized" in self.probes.kinds:
                self._loaded[access.route] = None
        self.probes.after_each(self._visit)
        steered = steered_nodes(self.graph.body)
        self._steered = {route for mark, route in self._marks.items() if mark in steered or not route.slot}

    def _route(self, access: _Access) -> Route:
        pointer, use = access.pointer, access.use
        if pointer.memory.space is Space.PHYSICAL:
            return Route(
                None, "memory reached by address", holder_of(pointer), "storage buffer", use.writes, use.is_atomic
            )
        name, slot = outer_member(pointer), pointer.memory.slot
        return Route(slot, name, holder_of(pointer), self._descriptors[slot], use.writes, use.is_atomic)

    def _visit(self, node: Node) -> None:
        if (access := self._accesses.get(node)) and access.nodes:
            first = access.nodes[0]
            is_update = first.op == "atomic" and first.detail_as(Atomic).operation not in ("read", *_SETTING)
            if is_update and self.probes.suspects_buffers:
                self._doubt(access, first)
            if access.route in self._trails and not access.lines:
                self._mark(access, first)
        elif access := self._owners.get(node):
            if access.route in self._trails and access.lines:
                self._mark(access, node)
            if node.kind != "void" and not access.use.writes and self.probes.suspects_buffers:
                self._doubt(access, node)

    def _mark(self, access: _Access, first: Node) -> None:
        trails, trail = self._trails[access.route], self.probes.trail(first.site)
        if trail not in trails and len(trails) < _MAX_TRAILS:
            trails.append(trail)
        tag = [*self._trails].index(access.route) << 8 | 1 + [*trails, trail].index(trail)
        place, args = _place(access, first)
        if access.lines:
            tile = first.tile or first.args[-1].tile
            assert tile
            detail = _MarkLines(place, tag, access.lines.bytes, access.lines.count, tile)
            mark = self.graph.perform("probe.active", args=[*args, first.args[len(args)]], detail=detail)
        else:
            lanes = _MarkLanes(place, tag, access.runs())
            mark = self.graph.perform("probe", args=[*args, access.where], detail=lanes)
        self._marks[mark] = access.route

    def _doubt(self, access: _Access, node: Node) -> None:
        """An atomic update leaves its result in the buffer, so it matters at once."""
        graph, name, holder = self.graph, access.route.name, holder_of(access.pointer)
        place, args = _place(access, node)
        place = replace(place, offset=node.access.offset)
        if access.lines and node.tile:
            detail = _UnwrittenElements(place, layout.size_of(access.lines.matrix.element), access.lines.by_columns)
            wrong = graph.perform("probe.matrix", "matrix", node.args, detail, replace(node.tile, kind="i8"))
            told = message("a matrix is loaded from a part of {variable} that nothing has written", variable=name)
            taint(self.probes, node, wrong, "uninitialized", told, subject=name, holder=holder)
            return
        wrong = graph.perform("probe.read", "i1", [*args, access.where], _UnwrittenLanes(place, _bytes_of(node)))
        offset = graph.perform("probe.read", "i64", args, _Offset(place))
        told = message(
            "{_verb} of {element}, which nothing has written", ("element", "element"), _verb=access.use.value
        )
        if access.use.writes:
            self.probes.report_if(wrong, "uninitialized", told, offset, subject=name, holder=holder)
        else:
            taint(self.probes, node, wrong, "uninitialized", told, offset, subject=name, holder=holder)

    def facts(self) -> Plan:
        routes = [
            replace(route, trails=tuple(trails), is_steered=route in self._steered)
            for route, trails in self._trails.items()
        ]
        return Plan(tuple(routes), tuple(self._loaded), self.probes.suspects_buffers)


def _place(access: _Access, node: Node) -> tuple[Place, list[Node]]:
    """That of the whole access, with the indices as one of its nodes has them."""
    strides = node.access.strides
    return Place(node.access.memory, access.pointer.offset, strides), [*node.args[: 1 + len(strides)]]


@dataclass(frozen=True, slots=True)
class _Held(Probe):
    """Says which access the nodes that follow belong to."""

    def lower(self, e: Emitter, node: Node) -> None:
        pass


def _trace(e: Emitter) -> Value:
    return e.context.word(context.CHECKER, "ptr").word(offset_of(State, "trace") // 8, "ptr")


@contextmanager
def _if_traced(e: Emitter, tag: int) -> Iterator[None]:
    with e.f.when(probes.group_of(e)["turn"] < _trace(e).word(offset_of(Trace, "routes") // 8, "ptr").word(tag >> 8)):
        yield


def _extent(e: Emitter, place: Place, node: Node) -> tuple[Value, Value]:
    """The base and the limit."""
    if place.memory.space is Space.PHYSICAL:
        return e.f.constant("i64", 0), e.f.constant("i64", _NO_LIMIT)
    base, limit, *_ = e.bounds(place.memory, node.args[0])
    return as_word(base), limit


def _lanes(e: Emitter, place: Place, node: Node, start: int, length: Value) -> tuple[Value, Value]:
    """The offsets, and a bit for each lane that counts."""
    offsets, lanes = place.offsets(e, node) + start, e.active() & e.value(node.args[-1])
    if place.memory.space is Space.PHYSICAL:
        lanes &= ~unaddressed(e, e.bounds(place.memory, node.args[0]), offsets, length, lanes)
    return offsets, lanes.regrouped(f"i{e.width}")


def _listed(offsets: Value, lanes: Value) -> Value:
    listed = offsets.f.scratch("traced offsets", 8 * offsets.lanes)
    listed.store(lanes.regrouped("i1").select(offsets, -1))
    return listed


@dataclass(frozen=True, slots=True)
class _MarkLanes(Probe):
    place: Place
    tag: int
    runs: tuple[tuple[int, int], ...]

    def lower(self, e: Emitter, node: Node) -> None:
        with _if_traced(e, self.tag):
            for start, length in self.runs:
                tag, size = e.f.constant("i64", self.tag), e.f.constant("i64", length)
                lanes = _lanes(e, self.place, node, start, size)
                e.f.outlined(_mark_lanes, (), _trace(e), tag, *_extent(e, self.place, node), size, *lanes)


def _mark_lanes(f: Function, trace: Value, tag: Value, base: Value, limit: Value, *parameters: Value) -> None:
    """Most often the lanes touch one run."""
    length, offsets, lanes = parameters
    first, count = offsets.lane(0), offsets.lanes
    with f.when(lanes.eq(-1) & offsets.eq(first + f.constants("i64", range(count)) * length).all()):
        Fields(Trace, trace).call("mark_lines", trace, tag, base, limit, length * count, first, 0, 1)
        f.leave()
    Fields(Trace, trace).call("mark_lanes", trace, tag, base, limit, length, _listed(offsets, lanes), count)


@contextmanager
def _lines(e: Emitter, place: Place, node: Node, length: int, count: int) -> Iterator[tuple[Value, Value]]:
    """The first offset and the stride, unless they are addresses that leave their array."""
    first, stride = place.offsets(e, node).lane(0), e.lane(place.rest(node)[0], 0)
    is_inside = e.f.constant("i1", 1)
    if place.memory.space is Space.PHYSICAL:
        is_inside = e.bounds(place.memory, node.args[0]).inside(first, stride * (count - 1) + length)
    with e.f.when(is_inside):
        yield first, stride


@dataclass(frozen=True, slots=True)
class _MarkLines(Probe):
    place: Place
    tag: int
    length: int
    count: int
    tile: Tile

    def lower(self, e: Emitter, node: Node) -> None:
        with _if_traced(e, self.tag), once(e, self.tile), _lines(e, self.place, node, self.length, self.count) as lines:
            trace, extent = _trace(e), _extent(e, self.place, node)
            Fields(Trace, trace).call("mark_lines", trace, self.tag, *extent, self.length, *lines, self.count)


@dataclass(frozen=True, slots=True)
class _Offset(Probe):
    place: Place

    def lower(self, e: Emitter, node: Node) -> Value:
        return self.place.offsets(e, node)


@dataclass(frozen=True, slots=True)
class _UnwrittenLanes(Probe):
    place: Place
    length: int

    def lower(self, e: Emitter, node: Node) -> Value:
        length = e.f.constant("i64", self.length)
        arguments = *_extent(e, self.place, node), length, *_lanes(e, self.place, node, 0, length)
        return probes.called(e, _unwritten_lanes, (), _trace(e), *arguments).regrouped("i1")


def _unwritten_lanes(f: Function, trace: Value, base: Value, limit: Value, *parameters: Value) -> Value:
    length, offsets, lanes = parameters
    inside = lanes.regrouped("i1") & (offsets < limit)
    low = f.pure_call("@llvm.vector.reduce.umin", "i64", 1, inside.select(offsets, limit))
    high = f.pure_call("@llvm.vector.reduce.umax", "i64", 1, inside.select(offsets, 0))
    own = Fields(Trace, trace)
    with f.when(own.call("overlaps", own["unwritten"], own["unwritten_count"], base + low, base + high + length).eq(0)):
        f.leave(lanes.like(0))
    flags, listed = f.scratch("flags", offsets.lanes), _listed(offsets, lanes)
    own.call("unwritten_lanes", trace, base, limit, length, listed, offsets.lanes, flags)
    return flags.load("i8", offsets.lanes).ne(0).regrouped(lanes.kind)


@dataclass(frozen=True, slots=True)
class _UnwrittenElements(Probe):
    place: Place
    size: int
    by_columns: bool

    def lower(self, e: Emitter, node: Node) -> None:
        assert node.tile
        f, rows, columns = e.f, node.tile.rows, node.tile.columns
        count, length, across, along = (columns, rows, 1, columns) if self.by_columns else (rows, columns, columns, 1)
        with whole_result(e, node) as flags:
            f.clear(flags, node.tile.bytes)
            with _lines(e, self.place, node, length * self.size, count) as (first, stride), f.count(count) as line:
                extent, row = _extent(e, self.place, node), (first + line * stride, length, flags.at(line * across))
                Fields(Trace, _trace(e)).call("unwritten_elements", _trace(e), *extent, self.size, *row, along)
