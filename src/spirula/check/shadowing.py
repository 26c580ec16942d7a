"""Machine code that finds races and reads of unwritten shared memory.

Workgroups run one after another, and each granule of memory keeps two stamps: of its last write, and of its reads. An
access races with a stamp that is not ordered before it. Reads that are not ordered among themselves share one stamp,
which stays that of the earliest and gains a flag for the company that it had; atomic writes do the same.
"""

from __future__ import annotations

from dataclasses import dataclass

from spirula.check.recording import ACCESS_KINDS, Words, record, state_of
from spirula.check.state import Header, Region, Stamps, Subgroup
from spirula.cpu.emit.bounds import Bounds
from spirula.cpu.emit.llvm import Function, Value
from spirula.cpu.hooks import Use

ATOMIC, MATRIX = 1, 2  # the bits of an accessor's byte in `Shadowing.traits`


@dataclass(frozen=True, slots=True)
class Shadowing:
    """What the code is specialised for. `table` is the header's word for shared memory's regions, or for buffers'."""

    stamps: Stamps
    lanes: int
    traits: bytes
    table: Header
    use: Use

    @property
    def subgroup_mask(self) -> int:
        return self.stamps.invocation_mask & -self.lanes


def touch_lanes(f: Function, how: Shadowing, *parameters: Value) -> None:
    """`length` bytes at the offset of each active lane. `who` is the low part of the stamp, for lane 0."""
    words, probe, who, origin, base, limit, length, offsets, active = parameters
    toucher = _Toucher(how, state_of(words), probe, who, origin, Bounds(base, limit))
    with f.set_bits(active) as lane:
        toucher.touch(offsets.at(lane * 8).load("i64"), length, lane)


def touch_lines(f: Function, how: Shadowing, *parameters: Value) -> None:
    """The rows or columns of a matrix."""
    words, probe, who, origin, base, limit, length, offset, stride, count = parameters
    toucher = _Toucher(how, state_of(words), probe, who, origin, Bounds(base, limit))
    with f.count(stride.eq(0).select(count.like(1), count)) as line:
        toucher.touch(offset + line * stride, length, line.like(0))


class _Toucher:
    def __init__(self, how: Shadowing, state: Words, probe: Value, who: Value, origin: Value, bounds: Bounds) -> None:
        self._how, self._state, self._probe, self._origin, self._bounds = how, state, probe, origin, bounds
        self._f = f = probe.f
        self._first = state[Header.NOW] | who
        self._group_start, self._epoch_start = state[Header.GROUP_START], state[Header.EPOCH_START]
        self._since = state.subgroup((who & how.subgroup_mask) // how.lanes)[Subgroup.SINCE]
        self._region = [f.cell(f.constant("i64", 0)) for _ in range(Region.END)]

    def _report(self, kind: str, me: Value, *values: Value) -> None:
        invocation = me & self._how.stamps.invocation_mask
        record(self._state, self._probe + ACCESS_KINDS.index(kind), invocation, 1, *values)

    def _find_region(self, address: Value) -> Value:
        """Whether a region holds the address. The last one found is tried first."""
        f, region = self._f, self._region

        def holds() -> Value:
            return address - region[Region.START].get() < region[Region.SIZE].get()

        with f.when(~holds(), likely=False):
            table = self._state.follow(self._how.table)
            with f.count(table[0]) as number:
                entry = table.after(number * Region.END + 1)
                with f.when(address - entry[Region.START] < entry[Region.SIZE]):
                    for field, cell in enumerate(region):
                        cell.set(entry[field])
        return holds()

    def touch(self, offset: Value, length: Value, lane: Value) -> None:
        f, me, address = self._f, self._first + lane, self._origin + offset
        inside = self._bounds.inside(offset, length)
        if self._bounds.limit.kind == "ptr":  # every other kind of memory has a cheaper test of its own
            with f.when(~inside, likely=False):
                self._report("out-of-bounds", me, offset, length)
        with f.when(inside, likely=True), f.when(self._find_region(address)):
            start, _, shift, writes, reads, uninitialized = (cell.get() for cell in self._region)
            first, last = (address - start) >> shift, (address - start + length - 1) >> shift
            with f.count(last - first + 1) as step:
                granule = first + step
                slots = [(plane + granule * 8).cast("inttoptr", "ptr") for plane in (writes, reads)]
                self._granule(me, offset + (step << shift), slots, reads.ne(0), uninitialized)

    def _granule(self, me: Value, offset: Value, slots: list[Value], has_reads: Value, uninitialized: Value) -> None:
        f, use, (write_slot, read_slot) = self._f, self._how.use, slots
        write = self._earlier(write_slot)
        if self._how.table is Header.SHARED and use not in (Use.WRITE, Use.ATOMIC_WRITE):
            with f.when(write.eq(0) & uninitialized.ne(0), likely=False), f.when(self._state[Header.MUTED].eq(0)):
                self._report("uninitialized", me, offset)
        ordered = self._check(write, me, offset, 1)
        if use in (Use.READ, Use.ATOMIC_READ):
            read = self._earlier(read_slot)
            read_slot.store(self._joined(read, me, self._is_ordered(read, me)))
            return
        with f.when(has_reads):
            self._check(self._earlier(read_slot), me, offset, 0)
        write_slot.store(me if use is Use.WRITE else self._joined(write, me, ordered))

    def _earlier(self, slot: Value) -> Value:
        """A stamp, or zero for none. Shared memory is new for each workgroup."""
        stamp = slot.load("i64")
        return (stamp < self._group_start).select(stamp.like(0), stamp) if self._how.table is Header.SHARED else stamp

    def _is_ordered(self, old: Value, me: Value) -> Value:
        """By program order, or by a whole barrier."""
        stamps, flags, difference = self._how.stamps, old | me, old ^ me
        same_subgroup = (difference & self._how.subgroup_mask | flags & stamps.many_subgroups).eq(0)
        same_lane = (difference & stamps.invocation_mask | flags & stamps.many_lanes).eq(0)
        within_group = (old < self._epoch_start) | same_subgroup & ((old < self._since) | same_lane)
        return old.eq(0) | (old >= self._group_start) & within_group

    def _joined(self, old: Value, me: Value, ordered: Value) -> Value:
        stamps = self._how.stamps
        apart = ((old ^ me) & self._how.subgroup_mask).ne(0)
        company = apart.select(me.like(stamps.many_subgroups), stamps.many_lanes) | me & stamps.many_subgroups
        return ordered.select(me, old | company)

    def _check(self, old: Value, me: Value, offset: Value, was_write: int) -> Value:
        f, how = self._f, self._how
        ordered = self._is_ordered(old, me)
        both_atomic = (_traits(how, old) & ATOMIC).ne(0) & int(how.use not in (Use.READ, Use.WRITE))
        with f.when(~(ordered | both_atomic), likely=False):
            arguments = (self._state.pointer, old, me, me.like(was_write))
            with f.when(~f.outlined(_is_excused, (how,), *arguments, cold=True)):
                self._report("data-race", me, offset, old, me.like(was_write))
        return ordered


def _accessor(how: Shadowing, stamp: Value) -> Value:
    return stamp >> how.stamps.access_shift & ((1 << how.stamps.access_bits) - 1)


def _traits(how: Shadowing, stamp: Value) -> Value:
    return stamp.f.unit.data(stamp.f, how.traits).at(_accessor(how, stamp)).load("i8", invariant=True)


def _is_excused(f: Function, how: Shadowing, pointer: Value, old: Value, me: Value, was_write: Value) -> Value:
    """The rarer kinds of order: split barriers, atomics, and a matrix that is stored where it was loaded or stored."""
    state = Words(pointer)
    with f.when(state[Header.MUTED].ne(0)):
        f.leave(f.constant("i1", 1))
    with f.when(old < state[Header.GROUP_START]):
        with f.when(state[Header.ACQUIRED].ne(0)):
            f.leave(old < state.follow(Header.RELEASED)[old >> state[Header.TURN_SHIFT]])
        f.leave(f.constant("i1", 0))
    theirs, own = (state.subgroup((stamp & how.subgroup_mask) // how.lanes) for stamp in (old, me))
    published = old < theirs[Subgroup.RELEASED].apply("umin", own[Subgroup.ACQUIRED])
    whole_group = (me & how.stamps.many_subgroups).ne(0)
    same_scope = whole_group | ((old ^ me) & how.subgroup_mask | old & how.stamps.many_subgroups).eq(0)
    replaces = was_write.eq(0) | _accessor(how, old).eq(_accessor(how, me))
    matrices = (_traits(how, old) & _traits(how, me) & MATRIX).ne(0) & same_scope & replaces
    return (old < theirs[Subgroup.PASSED]) | published | matrices
