"""Native code: finds each race exactly, on one thread.

Each granule has a cell with its last plain write, and a list of marks for the reads and atomics since then. An access
must be ordered after each of those that it conflicts with. A plain write then replaces them all, since whatever is
ordered after it is ordered after them too.
"""

from __future__ import annotations

from ctypes import Structure, sizeof

from spirula.checker.races import history
from spirula.checker.races.history import Arena, Court, Event, Strand, Workgroup, has_lane, take, workgroup_of
from spirula.checker.races.order import MAX_STEPS, Search, Side, Step, has_path, has_path_for_all, side_lane
from spirula.checker.races.pages import HEADER_BYTES, PAGE_BYTES, page_for
from spirula.checker.races.records import (
    ACCESSOR_SHIFT,
    TURN_SHIFT,
    Accessor,
    Flaw,
    Races,
    Reach,
    Route,
    Storage,
    Sync,
)
from spirula.checker.records import MAX_VALUES, Group, Record, State, note
from spirula.support.native import at, record, ref, stack, u64

_INVOCATION_MASK = (1 << ACCESSOR_SHIFT) - 1
_ACCESSOR_MASK = (1 << TURN_SHIFT - ACCESSOR_SHIFT) - 1
_STEPS_TO_COUNT = 512  # for an instruction that has raced already
_VERDICTS = 1024
_ENOUGH_RACES = 1 << 20  # in one memory, which is then no longer watched

# What a list of marks holds, from one of them on.
_ATOMIC_WRITES, _UNLIKE_ATOMICS = 1, 2


@record
class Cell(Structure):
    who: int
    event: int
    marks: int


@record
class Mark(Structure):
    who: int
    event: int
    next: int
    holds: int
    atomic: int  # the latest mark of an atomic, from this one on
    read: int  # and of a plain read


@record
class Verdict(Structure):
    """The answer for any two lanes of a pair of subgroups, kept because the next lane is likely to ask the same."""

    earlier: int  # the serials of the events
    later: int
    accessors: int
    ordered: int
    lanewise: int  # there is no such answer


@record
class Visit(Structure):
    """The access that is being judged."""

    races: int
    group: int
    workgroup: int
    accessor: int
    who: int
    event: int
    offset: int  # of the granule in question
    has_raced: int
    has_company: int  # whether other lanes or elements are touched with it


def _accessor(races: Races, who: int) -> int:
    return races.accessors + sizeof(Accessor) * ((who >> ACCESSOR_SHIFT & _ACCESSOR_MASK) - 1)


def _distance(races: Races, one: int, other: int) -> int:
    if one >> TURN_SHIFT != other >> TURN_SHIFT:
        return Reach.DEVICE
    apart = (one ^ other) & _INVOCATION_MASK
    return Reach.WORKGROUP if apart >= races.lanes else Reach.SUBGROUP if apart else Reach.INVOCATION


def _search(races: Races) -> int:
    """It is followed by the verdicts."""
    court = at(Court, races.court)
    if not court.search:
        steps = take(races, court.arena, sizeof(Step) * (MAX_STEPS + 1))
        court.search = steps and take(races, court.arena, sizeof(Search) + sizeof(Verdict) * _VERDICTS)
        if court.search:
            at(Search, court.search).steps = steps
    return court.search


def _fill(races: Races, side: Side, who: int, event: int) -> None:
    side.accessor, side.event = _accessor(races, who), event
    side.lane = side_lane(at(Accessor, side.accessor), who & races.lanes - 1)


def _has_fired(visit: Visit) -> int:
    state = at(State, at(Group, visit.group).state)
    return at(Record, state.records, at(Accessor, visit.accessor).spot).count


def _posed(visit: Visit, who: int, event: int, later: int) -> int:
    """The search from an earlier access to this one as `later` would make it, or 0 if there can be no path."""
    races = at(Races, visit.races)
    distance = _distance(races, who, later)
    if (distance == Reach.DEVICE and not races.crosses) or not _search(races):
        return 0
    search = at(Search, _search(races))
    _fill(races, search.earlier, who, event)
    _fill(races, search.later, later, visit.event)
    matrices = max(at(Accessor, search.earlier.accessor).matrix, at(Accessor, search.later.accessor).matrix)
    search.distance, search.received = max(distance, matrices), at(Workgroup, visit.workgroup).received
    search.most = _STEPS_TO_COUNT if _has_fired(visit) else MAX_STEPS
    return ref(search.earlier.accessor)


def _is_ordered(visit: Visit, who: int, event: int, later: int) -> int:
    """A matrix may be stored where its scope has just loaded one, or where the same instruction stored one."""
    races = at(Races, visit.races)
    old, new = at(Accessor, _accessor(races, who)), at(Accessor, _accessor(races, later))
    distance = _distance(races, who, later)
    if old.matrix or new.matrix:
        is_in_place = not old.writes or old.spot == new.spot
        if is_in_place and old.matrix and new.matrix and distance <= min(old.matrix, new.matrix):
            return 1
    elif distance == Reach.INVOCATION or (old.atomic and new.atomic and distance <= min(old.scope, new.scope)):
        return 1
    address = _posed(visit, who, event, later)
    if not address:
        return 0
    search, earlier, now = at(Search, address), at(Event, event).serial, at(Event, visit.event).serial
    accessors = (who >> ACCESSOR_SHIFT & _ACCESSOR_MASK) << 32 | later >> ACCESSOR_SHIFT & _ACCESSOR_MASK
    verdict = at(
        Verdict, address + sizeof(Search), (earlier * 31 + now * 7 + (accessors >> 32) + accessors) % _VERDICTS
    )
    is_known = verdict.earlier == earlier and verdict.later == now and verdict.accessors == accessors
    if not is_known and visit.has_company and not new.sync:
        verdict.earlier, verdict.later, verdict.accessors, is_known = earlier, now, accessors, True
        verdict.ordered = has_path_for_all(races, search) or _is_not_worth_counting(search)
        verdict.lanewise = search.lanewise and not verdict.ordered
    if is_known and not verdict.lanewise:
        return verdict.ordered
    return has_path(races, search, Flaw.NONE) or _is_not_worth_counting(search)


def _is_not_worth_counting(search: Search) -> int:
    return search.count == search.most and search.most == _STEPS_TO_COUNT


def _was_made_visible(visit: Visit, cell: Cell) -> int:
    """Whether an earlier read of this invocation's has made the last write visible for this one."""
    races, own, mark = at(Races, visit.races), at(Accessor, visit.accessor), cell.marks
    while mark and not (own.scope or own.private or own.matrix):
        who = at(Mark, mark).who
        if not _distance(races, who, visit.who) and at(Accessor, _accessor(races, who)).scope:
            return _is_ordered(visit, cell.who, cell.event, who)
        mark = at(Mark, mark).next
    return 0


def _report(visit: Visit, who: int, event: int) -> None:
    """The values are those that `explaining.Race` reads."""
    races, values = at(Races, visit.races), stack(8 * MAX_VALUES)
    flaw, culprit = Flaw.PATH, 0
    address = 0 if _has_fired(visit) else _posed(visit, who, event, visit.who)
    for leniency in range(Flaw.COHERENCE, Flaw.PATH if address else 0):
        if has_path(races, at(Search, address), leniency):
            flaw, culprit = leniency, at(Search, address).blame
            break
    u64[values], u64[values + 8], u64[values + 16], u64[values + 24] = visit.offset, who, visit.who, flaw
    u64[values + 32] = (at(Event, culprit).sync - races.syncs) // sizeof(Sync) + 1 if culprit else 0
    u64[values + 40] = _distance(races, who, visit.who)
    note(at(Group, visit.group), at(Accessor, visit.accessor).spot, visit.who & _INVOCATION_MASK, 1, values)
    visit.has_raced = 1
    at(Route, races.routes, at(Accessor, visit.accessor).route).races += 1


def _holds(visit: Visit, marks: int) -> int:
    """What the list holds once this access is on it. Atomics are alike if all have one scope, and are within it."""
    races, own = at(Races, visit.races), at(Accessor, visit.accessor)
    holds, latest = at(Mark, marks).holds if marks else 0, at(Mark, marks).atomic if marks else 0
    if not own.atomic:
        return holds
    if latest:
        who = at(Mark, latest).who
        if at(Accessor, _accessor(races, who)).scope != own.scope or _distance(races, who, visit.who) > own.scope:
            holds |= _UNLIKE_ATOMICS
    return holds | _ATOMIC_WRITES if own.writes else holds


def _check(visit: Visit, cell: Cell) -> None:
    races, own = at(Races, visit.races), at(Accessor, visit.accessor)
    if cell.who and not _is_ordered(visit, cell.who, cell.event, visit.who) and not _was_made_visible(visit, cell):
        _report(visit, cell.who, cell.event)
        return
    if own.atomic:
        reads, atomics = own.writes, _holds(visit, cell.marks) & _UNLIKE_ATOMICS
    else:
        reads, atomics = own.writes, own.writes or _holds(visit, cell.marks) & _ATOMIC_WRITES
    address = _rival(cell.marks, reads, atomics)
    while address:
        mark = at(Mark, address)
        conflicts = own.writes or at(Accessor, _accessor(races, mark.who)).writes
        if conflicts and not _is_ordered(visit, mark.who, mark.event, visit.who):
            _report(visit, mark.who, mark.event)
            return
        address = _rival(mark.next, reads, atomics)


def _rival(marks: int, reads: int, atomics: int) -> int:
    """The latest of a list among the plain reads, the atomics or both."""
    if not marks or (reads and atomics):
        return marks
    return at(Mark, marks).read if reads else atomics and at(Mark, marks).atomic


def _arena(visit: Visit) -> int:
    if at(Accessor, visit.accessor).storage == Storage.SHARED:
        return visit.workgroup
    return at(Races, visit.races).court


def _is_needless(visit: Visit, latest: Mark) -> int:
    """Unless workgroups learn from each other, one mark of another stands for all later ones of its instruction."""
    if latest.who == visit.who and latest.event == visit.event:
        return 1
    is_same = not (latest.who ^ visit.who) >> ACCESSOR_SHIFT & _ACCESSOR_MASK
    return is_same and (latest.who ^ visit.who) >> TURN_SHIFT and not at(Races, visit.races).crosses


def _remember(visit: Visit, cell: Cell) -> None:
    own, arena = at(Accessor, visit.accessor), at(Arena, _arena(visit))
    if own.writes and not own.atomic:
        cell.who, cell.event = visit.who, visit.event
        while cell.marks:
            mark = at(Mark, cell.marks)
            cell.marks, mark.next, arena.spare_marks = mark.next, arena.spare_marks, cell.marks
    elif not (cell.marks and _is_needless(visit, at(Mark, cell.marks))):
        address = arena.spare_marks or take(at(Races, visit.races), arena, sizeof(Mark))
        if address:
            mark = at(Mark, address)
            arena.spare_marks = mark.next
            mark.who, mark.event, mark.next, mark.holds = visit.who, visit.event, cell.marks, _holds(visit, cell.marks)
            mark.atomic = address if own.atomic else cell.marks and at(Mark, cell.marks).atomic
            mark.read = cell.marks and at(Mark, cell.marks).read if own.atomic else address
            cell.marks = address


def _cell(visit: Visit, base: int, offset: int) -> int:
    races, own = at(Races, visit.races), at(Accessor, visit.accessor)
    route = at(Route, races.routes, own.route)
    if own.storage == Storage.SHARED:
        return at(Workgroup, visit.workgroup).cells + sizeof(Cell) * (route.cells + (offset >> route.shift))
    page = page_for(races, base + offset, route.shift, route.shift)
    return page and page + HEADER_BYTES + sizeof(Cell) * ((base + offset & PAGE_BYTES - 1) >> route.shift)


def _add_atomic(visit: Visit, cell: Cell, strand: Strand, lane: int) -> None:
    """A store starts a new release sequence."""
    races, own, workgroup = at(Races, visit.races), at(Accessor, visit.accessor), at(Workgroup, visit.workgroup)
    low, high = 1 << lane if lane < 64 else 0, 0 if lane < 64 else 1 << lane - 64
    event = history.append(races, workgroup, strand, races.syncs + sizeof(Sync) * (own.sync - 1), low, high)
    latest = cell.marks and at(Mark, cell.marks).atomic
    if event and own.reads:
        is_logged = latest and at(Accessor, _accessor(races, at(Mark, latest).who)).sync
        history.link(at(Mark, latest).event if is_logged else 0, event)
        workgroup.received = event


def _touch(visit: Visit, subgroup: int, lane: int, base: int, start: int, end: int) -> None:
    """An access counts as one finding, however many of its granules race."""
    races, own = at(Races, visit.races), at(Accessor, visit.accessor)
    strand = at(Strand, at(Workgroup, visit.workgroup).strands, subgroup)
    visit.who = visit.who & ~_INVOCATION_MASK | subgroup * races.lanes + lane
    route = at(Route, races.routes, own.route)
    visit.has_raced = at(Group, visit.group).diverged or route.races >= _ENOUGH_RACES
    for offset in range(start, end, 1 << route.shift):
        address = _cell(visit, base, offset)
        if address and own.sync and offset == start:
            _add_atomic(visit, at(Cell, address), strand, lane)
        if races.exhausted:
            return
        visit.event, visit.offset = strand.last, offset
        if not visit.has_raced:
            _check(visit, at(Cell, address))
        _remember(visit, at(Cell, address))


def _begin(visit: Visit, group: Group, accessor: int) -> int:
    """Returns whether the access is to be judged."""
    races = at(Races, at(State, group.state).races)
    visit.races, visit.group, visit.workgroup = ref(races.routes), ref(group.state), workgroup_of(races, group)
    visit.who = group.turn << TURN_SHIFT | accessor + 1 << ACCESSOR_SHIFT
    visit.accessor = _accessor(races, visit.who)
    own = at(Accessor, visit.accessor)
    return visit.workgroup and (own.sync or at(Route, races.routes, own.route).races < _ENOUGH_RACES)


def _end(offset: int, length: int, limit: int) -> int:
    """`limit` is -1 where there is none."""
    return offset + length if limit < 0 else min(offset + length, limit)


def touch_lanes(
    group: Group, accessor: int, subgroup: int, base: int, limit: int, length: int, offsets: int, low: int, high: int
) -> None:
    visit = at(Visit, stack(sizeof(Visit)))
    visit.has_company = low & low - 1 or high
    for lane in range(at(Races, visit.races).lanes if _begin(visit, group, accessor) else 0):
        if has_lane(low, high, lane):
            offset = u64[offsets + 8 * lane]
            _touch(visit, subgroup, lane, base, offset, _end(offset, length, limit))


def touch_lines(
    group: Group, accessor: int, subgroup: int, base: int, limit: int, length: int, first: int, stride: int, count: int
) -> None:
    visit = at(Visit, stack(sizeof(Visit)))
    visit.has_company = 1
    for line in range(count if _begin(visit, group, accessor) else 0):
        offset = first + line * stride
        if offset >= 0:
            _touch(visit, subgroup, 0, base, offset, _end(offset, length, limit))


def synchronize(group: Group, sync: int, subgroup: int, low: int, high: int) -> None:
    races = at(Races, at(State, group.state).races)
    workgroup = at(Workgroup, workgroup_of(races, group))
    if not races.exhausted:
        strand = at(Strand, workgroup.strands, subgroup)
        history.add_barrier(races, workgroup, strand, at(Sync, races.syncs, sync), low, high)


def end_subgroup(group: Group) -> None:
    races = at(Races, at(State, group.state).races)
    workgroup = at(Workgroup, workgroup_of(races, group))
    if not races.exhausted:
        workgroup.ended += 1
        if workgroup.ended == history.subgroups(races):
            history.end(races, group.history)


def adjourn(races: Races) -> None:
    """Frees all but the pages."""
    court = at(Court, races.court)
    while court.running:
        history.end(races, court.running)
    history.free(court.arena)
