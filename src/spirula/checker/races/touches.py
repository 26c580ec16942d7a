"""The probes of race detection. Each hands its access or its barrier to the screen or to the judge, as the run says."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import sizeof
from dataclasses import dataclass

from spirula.checker.placement import unaddressed
from spirula.checker.probes import group_of, member_of
from spirula.checker.races import screen
from spirula.checker.races.records import Mode, Races, Reach, Route
from spirula.checker.races.screen import Stamps
from spirula.checker.records import Group, State
from spirula.cpu import context
from spirula.cpu.observing import Emitter, Fields, Function, Node, Place, Probe, Space, Value, as_word
from spirula.support.native import offset_of


def _races(words: Value) -> Value:
    """The address of the run's `Races`, from the context."""
    return words.word(context.CHECKER, "ptr").word(offset_of(State, "races") // 8, "ptr")


def _route(e: Emitter, number: int) -> Value:
    return _races(e.context).word(offset_of(Races, "routes") // 8, "ptr").at(number * sizeof(Route))


@contextmanager
def _if_judged(e: Emitter) -> Iterator[Fields]:
    races = _races(e.context)
    with e.f.when(races.word(offset_of(Races, "court") // 8).ne(0), likely=False):
        yield Fields(Races, races)


def _halves(lanes: Value) -> tuple[Value, Value]:
    """The low and the high word of a bit for each lane."""
    return lanes.resize(64), (lanes >> 64).resize(64) if lanes.bits > 64 else lanes.f.constant("i64", 0)


@dataclass(frozen=True, slots=True)
class Target:
    """An accessor. `use` is what it is to the screen, whose stamps for shared memory start at the byte `shadow`."""

    place: Place
    accessor: int
    route: int
    modes: int
    use: int
    way: screen.Way
    shadow: int | None

    @contextmanager
    def if_watched(self, e: Emitter, node: Node) -> Iterator[list[Value]]:
        """Gives the first arguments of a helper."""
        memory, f = self.place.memory, e.f
        route = _route(e, self.route)
        mode = route.word(offset_of(Route, "mode") // 8)
        with f.when((mode & self.modes).ne(0), likely=None if self.modes & Mode.SCREEN else False):
            base, limit, *_ = e.bounds(memory, node.args[0])
            if memory.space is Space.SHARED:
                base = e.shared.at(self.shadow or 0)
            elif memory.space is Space.PHYSICAL:
                limit = f.constant("i64", -1)
            numbers = [f.constant("i64", number) for number in (self.accessor, self.use)]
            arguments = [group_of(e).pointer, mode, route, e.subgroup.resize(64), *numbers]
            yield [*arguments, as_word(base), limit]


@dataclass(frozen=True, slots=True)
class TouchLanes(Probe):
    """`runs` are the offset and the length of each stretch of bytes that a lane touches."""

    target: Target
    runs: tuple[tuple[int, int], ...]

    def lower(self, e: Emitter, node: Node) -> None:
        place, way = self.target.place, self.target.way
        if not self.target.modes:
            return
        with self.target.if_watched(e, node) as arguments:
            for start, length in self.runs:
                offsets, size = place.offsets(e, node) + start, e.f.constant("i64", length)
                lanes = e.active() & e.value(node.args[-1])
                if place.memory.space is Space.PHYSICAL:
                    lanes &= ~unaddressed(e, e.bounds(place.memory, node.args[0]), offsets, size, lanes)
                e.f.outlined(_touch_lanes, (way,), *arguments, size, offsets, lanes.regrouped(f"i{e.width}"))


def _touch_lanes(f: Function, way: screen.Way, *parameters: Value) -> None:
    group, mode, route, subgroup, accessor, use, base, limit, length, offsets, lanes = parameters
    races = Fields(Group, group).follow("state", State).follow("races", Races)
    lanes &= (offsets < limit).regrouped(lanes.kind)
    listed = f.scratch("offsets", 8 * offsets.lanes)
    listed.store(offsets)
    with f.when(mode.eq(Mode.JUDGE), likely=False):
        races.call("touch_lanes", group, accessor, subgroup, base, limit, length, listed, *_halves(lanes))
        f.leave()
    screen.Stamper(way, group, races, route, subgroup, use, base, limit).stamp_lanes(offsets, listed, length, lanes)


@dataclass(frozen=True, slots=True)
class TouchLines(Probe):
    """The rows or the columns of a matrix."""

    target: Target
    length: int
    count: int

    def lower(self, e: Emitter, node: Node) -> None:
        place, way, f = self.target.place, self.target.way, e.f
        moves = e.active().any()
        if way.matrix == Reach.WORKGROUP:
            moves &= e.subgroup.eq(e.unit.subgroups - 1 if e.unit.options.reverse else 0)
        with self.target.if_watched(e, node) as arguments:
            offset, stride = place.offsets(e, node).lane(0), e.lane(node.args[-1], 0)
            count = stride.eq(0).select(stride.like(1), self.count)
            if place.memory.space is Space.PHYSICAL:
                moves &= e.bounds(place.memory, node.args[0]).inside(offset, stride * (count - 1) + self.length)
            with f.when(moves):
                f.outlined(_touch_lines, (way,), *arguments, stride.like(self.length), offset, stride, count)


def _touch_lines(f: Function, way: screen.Way, *parameters: Value) -> None:
    group, mode, route, subgroup, accessor, use, base, limit, length, offset, stride, count = parameters
    races = Fields(Group, group).follow("state", State).follow("races", Races)
    with f.when(mode.eq(Mode.JUDGE), likely=False):
        races.call("touch_lines", group, accessor, subgroup, base, limit, length, offset, stride, count)
        f.leave()
    screen.Stamper(way, group, races, route, subgroup, use, base, limit).stamp_lines(offset, stride, count, length)


@dataclass(frozen=True, slots=True)
class Synchronization(Probe):
    """A barrier of either kind.

    `orders` is the `Reach` in which it is enough for the screen of shared memory, if any.
    """

    number: int
    orders: int
    orders_buffers: bool
    stamps: Stamps

    def lower(self, e: Emitter, node: Node) -> None:
        group = group_of(e)
        own = member_of(group, e.subgroup)
        if self.orders_buffers:
            own["buffer_time"] += 1
        if self.orders:
            later = self.stamps.after_barrier(own["time"], self.orders)
            if self.orders == Reach.SUBGROUP and e.mask:
                missing = e.missing_lanes()
                later = (e.mask | missing if missing else e.mask).all().select(later, own["time"])
            own["time"] = later
        with _if_judged(e) as races:
            races.call("synchronize", group.pointer, self.number, e.subgroup, *_halves(e.active_bits()))


@dataclass(frozen=True, slots=True)
class End(Probe):
    def lower(self, e: Emitter, node: Node) -> None:
        with _if_judged(e) as races:
            races.call("end_subgroup", group_of(e).pointer)
