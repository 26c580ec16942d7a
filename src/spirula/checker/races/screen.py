"""Generated code that raises the alarm at any access that may race.

Each granule of memory has a stamp of 32 bits. It names the last invocation to touch it, and says twice over what uses
have been made of the granule and whether by many: by the members of that invocation's team since its last barrier, and
by all teams. Uses combine by `or`, so that many and `WRITE` together are the alarm. Stamps carry a count of barriers.
That may wrap, which can only make an old stamp look new.

For shared memory a team is a subgroup, and the workgroup's barrier ends a stamp's life. These stamps are in the
workgroup's own memory. For a buffer a team is a workgroup. Those accesses of it that barriers do not order, as they are
not coherent, are another team. These stamps are in `pages` that belong to one thread, which are compared after the run.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from spirula.checker.probes import member_of
from spirula.checker.races import pages
from spirula.checker.races.pages import ALL_SHIFT, ATOMIC, READ, WRITE, Page, Shadows
from spirula.checker.races.records import Reach, Route
from spirula.checker.records import Group
from spirula.cpu.observing import Fields, Value, as_word

__all__ = ["ATOMIC", "READ", "WRITE", "Stamper", "Stamps", "Way", "bytes_of_stamps"]

_MANY = 4
_TEAM_FIELD = WRITE | _MANY
_ALL_FIELD = _TEAM_FIELD << ALL_SHIFT
_LANE_SHIFT = 2 * ALL_SHIFT
_CHUNK = pages.PADDING // 4  # stamps in a vector
_SHORTEST_VECTOR = 4
_WIDEST_STEP = 8  # granules from lane to lane in a run
_ONE_LANE = 31  # as the logarithm of the bytes of each lane


def bytes_of_stamps(granules: int) -> int:
    return 4 * (granules + 1) + pages.PADDING


@dataclass(frozen=True, slots=True)
class Stamps:
    """Where the fields start, above the uses: the lane, a subgroup's matrix, the subgroup, a workgroup's matrix, and
    how many barriers the team has passed.

    For shared memory, there follows how many the workgroup has. For a buffer, there follow a bit that says that they
    order this access, if they order any, and the workgroup's turn.
    """

    matrix: int
    subgroup: int
    wide: int
    tick: int
    epoch: int
    timed: int
    turn: int

    @staticmethod
    def of(lanes: int, subgroups: int, has_subgroup_barriers: bool, has_buffer_barriers: bool) -> Stamps:
        matrix = _LANE_SHIFT + (lanes - 1).bit_length()
        wide = matrix + 1 + (subgroups - 1).bit_length()
        tick = wide + 1
        middle = tick + (32 - tick) // 2
        timed, turn = (middle, middle + 1) if has_buffer_barriers else (tick, tick)
        return Stamps(matrix, matrix + 1, wide, tick, middle if has_subgroup_barriers else tick, timed, turn)

    def after_barrier(self, time: Value, reach: int) -> Value:
        ticks = _between(self.tick, self.epoch)
        if reach == Reach.WORKGROUP:
            return (time & ~ticks) + (1 << self.epoch)
        return time & ~ticks | (time + (1 << self.tick)) & ticks


def _between(low: int, high: int) -> int:
    return (1 << high) - (1 << low)


@dataclass(frozen=True, slots=True)
class Way:
    """What the code is specialised for. `matrix` is as in `records.Accessor`.

    An access to a buffer `is_timed` if the barriers that are counted for buffers order it.
    """

    stamps: Stamps
    is_shared: bool
    is_timed: bool
    matrix: int

    @property
    def masks(self) -> tuple[int, int, int, int]:
        """The bits of a stamp for the member of a team, the team, its time, and the stamp's life."""
        s = self.stamps
        if self.is_shared:
            member, team = _between(_LANE_SHIFT, s.subgroup), _between(s.subgroup, s.tick)
            return member, team, _between(s.tick, s.epoch), _between(s.epoch, 32)
        return _between(_LANE_SHIFT, s.tick), _between(s.timed, 32), _between(s.tick, s.timed), 0


class _Run(NamedTuple):
    """From the lane of `me` on, each has `length` of the next `1 << lane_shift` bytes."""

    me: Value
    lane_shift: Value
    length: Value


class Stamper:
    """`base` is the address of a buffer, or of the stamps of shared memory. Nothing at `limit` or above is touched."""

    def __init__(self, way: Way, group: Value, races: Fields, *parameters: Value) -> None:
        route, subgroup, use, self._base, self._limit = parameters
        self._route = Fields(Route, route)
        self._shift = self._route["shift"]
        self._way, self._races, self._f, stamps = way, races, group.f, way.stamps
        own = Fields(Group, group)
        time = member_of(own, subgroup)["time"] if way.is_shared else own["turn"] << stamps.turn
        if way.is_timed:
            passed = member_of(own, subgroup)["buffer_time"] << stamps.tick
            time |= passed & _between(stamps.tick, stamps.timed) | 1 << stamps.timed
        who = subgroup << stamps.subgroup | (1 << stamps.matrix if way.matrix else 0)
        if way.matrix == Reach.WORKGROUP:
            who, time = who.like(1 << stamps.wide), time & -(1 << stamps.epoch) if way.is_shared else time
        self._me = (time | who | use << ALL_SHIFT | use).resize(32)
        # Turns that are too far apart for a stamp get different pages, as threads do.
        self._owner = as_word(group) + (own["turn"] >> (32 - stamps.turn) << 48) + self._shift
        self._leaves = races.follow("shadows", Shadows)["leaves"]
        self._alarms = {lanes: self._f.cell(self._f.constant("i1", 0).spread(lanes)) for lanes in (1, _CHUNK)}

    def stamp_lanes(self, offsets: Value, listed: Value, length: Value, active: Value) -> None:
        """`length` bytes at the offset of each active lane. Lanes at even and short distances are stamped as a run."""
        f = self._f
        steps = offsets - offsets.shuffled([0, *range(offsets.lanes - 1)])

        def lanes_after(step: Value | int) -> Value:
            """Those that are `step` bytes past the lane before, where both are active."""
            return steps.eq(step).regrouped(active.kind) & active & active << 1

        step = steps.lane(1)
        step = ((step >= length) & (step >> self._shift <= _WIDEST_STEP)).select(step, length)
        follows, repeats = step.apply("ctpop").eq(1).select(lanes_after(step), 0), lanes_after(0)
        wanted = active & ~(repeats & repeats << 1)  # two lanes at one place stand for any more
        with f.when(follows.eq(0) & (length >> self._shift).eq(1)):
            self._stamp_scattered(listed, wanted)
            self._finish()
            f.leave()
        remaining, each = f.cell(wanted), step.apply("cttz").resize(32)
        with f.forever() as done:
            f.jump_unless(remaining.get().ne(0), done)
            lowest = remaining.get().apply("cttz")
            more = (~(follows >> lowest >> 1)).apply("cttz")
            remaining.set(remaining.get() & active.like(-2) << lowest + more)
            run = _Run(self._of_lane(lowest), more.eq(0).select(each.like(_ONE_LANE), each), length.resize(32))
            self._stamp_bytes(listed.at(lowest.resize(64) * 8).load("i64"), step * more.resize(64) + length, run)
        self._finish()

    def stamp_lines(self, first: Value, stride: Value, count: Value, length: Value) -> None:
        f, run = self._f, _Run(self._me, self._me.like(_ONE_LANE), length.resize(32))
        with f.count(count) as line, f.when(first + line * stride < self._limit):
            self._stamp_bytes(first + line * stride, length, run)
        self._finish()

    def _of_lane(self, lane: Value) -> Value:
        return self._me if self._way.matrix else self._me + (lane.resize(32) << _LANE_SHIFT)

    def _stamp_scattered(self, offsets: Value, lanes: Value) -> None:
        """One granule for each lane."""
        with self._f.set_bits(lanes) as lane:
            stamp = self._stamp_at(offsets.at(lane * 8).load("i64"))
            stamp.store(self._after(stamp.load("i32"), self._of_lane(lane), self._f.constant("i1", 1)))

    def _finish(self) -> None:
        f, route = self._f, self._route
        is_alarm = self._alarms[1].get() | self._alarms[_CHUNK].get().any()
        with f.when(is_alarm, likely=False), f.when(route["is_suspect"].eq(0)):
            route["is_suspect"] = 1
            with f.when(route["is_patient"].eq(0)):
                self._races["is_cut_short"] = 1
                self._races["stop"].cast("inttoptr", "ptr").store(f.constant("i64", 1))

    def _stamp_at(self, offset: Value) -> Value:
        """A pointer to the stamp of a byte."""
        start = self._base
        if not self._way.is_shared:
            start, offset = self._page(start + offset) + pages.HEADER_BYTES, start + offset & pages.PAGE_BYTES - 1
        return (start + (offset >> self._shift) * 4).cast("inttoptr", "ptr")

    def _stamp_bytes(self, offset: Value, size: Value, run: _Run) -> None:
        f, size = self._f, size.apply("umin", self._limit - offset)
        if self._way.is_shared:
            self._stamp_granules(self._stamp_at(offset), size.like(0), size, run)
            return
        done = f.cell(size.like(0))
        with f.forever() as finished:
            start = done.get()
            room = pages.PAGE_BYTES - (self._base + offset + start & pages.PAGE_BYTES - 1)
            done.set(size.apply("umin", start + room))
            self._stamp_granules(self._stamp_at(offset + start), start, done.get(), run)
            f.jump_unless(done.get() < size, finished, likely=False)

    def _page(self, address: Value) -> Value:
        """As `pages.page_for`, which it calls unless the page is the latest for that address."""
        f = self._f

        def entry(table: Value, shift: int) -> Value:
            return (table + (address >> shift & pages.TABLE_WORDS - 1) * 8).cast("inttoptr", "ptr").load("i64")

        page, missed, found = f.cell(address.like(0)), f.label(), f.label()
        leaf = entry(self._leaves, pages.LEAF_SHIFT)
        f.jump_unless(leaf.ne(0), missed, likely=True)
        page.set(entry(leaf, pages.PAGE_SHIFT))
        f.jump_unless(page.get().ne(0), missed, likely=True)
        f.jump_unless(Fields(Page, page.get().cast("inttoptr", "ptr"))["owner"].eq(self._owner), missed, likely=True)
        f.jump(found)
        f.start(missed)
        page.set(self._races.call("page_for", self._races.pointer, address, self._owner, self._shift))
        with f.when(page.get().eq(0), likely=False):  # memory has run out, and the run is being stopped
            f.leave()
        f.start(found)
        return page.get()

    def _stamp_granules(self, stamps: Value, start: Value, end: Value, run: _Run) -> None:
        """Those of the run's bytes from `start` to `end`. What lies between or after them is put back as it was."""
        f, shift = self._f, self._shift
        count = (end - start - 1 >> shift) + 1

        def stamp(lanes: int) -> None:
            with f.count(count, lanes) as at:
                byte = (f.constants("i32", range(lanes)) << shift.resize(32)) + ((at << shift) + start).resize(32)
                meant = (byte < end.resize(32)) & (byte & (byte.like(1) << run.lane_shift) - 1 < run.length)
                me = run.me if self._way.matrix else run.me + (byte >> run.lane_shift << _LANE_SHIFT)
                old = stamps.at(at * 4).load("i32", lanes)
                stamps.at(at * 4).store(meant.select(self._after(old, me, meant), old))

        f.either(count < _SHORTEST_VECTOR, lambda: stamp(1), lambda: stamp(_CHUNK))

    def _after(self, old: Value, me: Value, meant: Value) -> Value:
        """The stamp that stands for both. If that is an alarm, it is noted where it is `meant`."""
        other_member, other_team, is_stale, is_dead = (((old ^ me) & mask).ne(0) for mask in self._way.masks)
        is_live = old.ne(0) & ~is_dead
        if self._way.matrix:  # a matrix may replace what its scope has loaded, but nothing may follow a store
            other_member |= (old & WRITE).eq(WRITE)
        of_all = old & _ALL_FIELD | other_team.select(old.like(_MANY << ALL_SHIFT), 0)
        of_team = old & _TEAM_FIELD | other_member.select(old.like(_MANY), 0)
        new = me | is_live.select(of_all, 0) | (is_live & ~is_stale & ~other_team).select(of_team, 0)
        is_alarm = (new & _ALL_FIELD).eq(_ALL_FIELD) | (new & _TEAM_FIELD).eq(_TEAM_FIELD)
        alarms = self._alarms[old.lanes]
        alarms.set(alarms.get() | is_alarm & meant)
        return new
