"""The words that instrumented code shares with the session, and the native code that writes findings into them."""

from __future__ import annotations

from ctypes import Array, Structure, c_uint64, sizeof

from spirula.support.native import at, atomic_add, atomic_load, libc, lock, record, ref, stack, u64, unlock

MAX_VALUES = 6


@record
class State(Structure):
    """One run of a dispatch. `context.CHECKER` has its address."""

    records: int  # a `Record` for each spot
    races: int  # the address of `races.records.Races`, or 0 if no race is looked for
    note: int  # the addresses of the functions below
    compare: int
    trace: int  # the address of `traces.native.Trace`


class Values(Array[c_uint64]):
    _type_, _length_ = c_uint64, MAX_VALUES


@record
class Record(Structure):
    """How often a spot has fired, and its first time in the earliest workgroup, whichever thread ran that."""

    count: int
    lock: int
    after: int  # one more than that workgroup's turn
    invocation: int
    values: Values


@record
class Group(Structure):
    """A workgroup's own words, which are zeros at its start. A `Member` follows for each subgroup."""

    state: int
    turn: int  # its place in the order in which one thread would run the workgroups
    diverged: int  # from then on, its races would only be noise
    history: int  # for `races.judge`


@record
class Member(Structure):
    waits_at: int  # one more than the first of the spots of what it has suspended for; see `Disagreement`
    round: int  # a hash of the counters of the loops around that
    operands: int  # and one of its operands
    time: int  # for `races.screen`, as is the next
    buffer_time: int


class Disagreement:
    """How a subgroup may differ from the others, as a distance from the first spot of what they wait at."""

    OPERANDS, ROUND, ELSEWHERE, ENDED = range(4)


def note(group: Group, spot: int, invocation: int, count: int, values: int) -> None:
    """`values` is the address of `MAX_VALUES` words."""
    found = at(Record, at(State, group.state).records, spot)
    atomic_add(ref(found.count), count)
    earliest = atomic_load(ref(found.after))
    if not earliest or group.turn + 1 < earliest:
        lock(ref(found.lock))
        if not found.after or group.turn + 1 < found.after:
            found.after, found.invocation = group.turn + 1, invocation
            libc.memcpy(ref(found.values[0]), values, 8 * MAX_VALUES)
        unlock(ref(found.lock))


def compare(group: Group, subgroups: int, lanes: int) -> None:
    """All subgroups have suspended or ended. They must be at one instance of one operation."""
    members = ref(group.state) + sizeof(Group)
    there = 0
    while not at(Member, members, there).waits_at:
        there += 1
    first, values = at(Member, members, there), stack(8 * MAX_VALUES)
    for number in range(subgroups):
        other = at(Member, members, number)
        how = _disagreement(first, other)
        if how >= 0 and not group.diverged:
            group.diverged = 1
            u64[values], u64[values + 8] = number, other.waits_at - 1
            note(group, first.waits_at - 1 + how, there * lanes, 1, values)
    for number in range(subgroups):
        at(Member, members, number).waits_at = 0


def _disagreement(first: Member, other: Member) -> int:
    if other.waits_at != first.waits_at:
        return Disagreement.ELSEWHERE if other.waits_at else Disagreement.ENDED
    if other.round != first.round:
        return Disagreement.ROUND
    return Disagreement.OPERANDS if other.operands != first.operands else -1


def any_fired(records: Array[Record]) -> bool:
    return bytes(records) != bytes(sizeof(records))
