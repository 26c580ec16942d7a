"""Native code: whether one access is location-ordered before another, as the Vulkan memory model defines that.

It is a breadth-first search of `history` from the earlier access. A step is at an event, in some lanes, and in a stage:

    HELD        the access happens-before whatever these lanes do next
    RELEASED    it has passed a release, which waits for an atomic write or a control barrier to carry it
    SENT        it is on that channel
    RECEIVED    these lanes have read from the channel, and an acquire is still to come

A step also has the storage class through which it is ordered, since happens-before does not mix them, and says how far
a write has been made available and visible. Chains of such operations are taken to be supported.

Under GLSL's rules, what has passed a memory barrier is complete. So it needs no acquire, and any channel carries it on.

With some `leniency` the search also takes steps that have such a flaw. The first that succeeds explains a race.
"""

from __future__ import annotations

from ctypes import Structure, sizeof

from spirula.checker.races.history import Event, Strand, has_lane
from spirula.checker.races.records import Accessor, Flaw, Races, Reach, Storage, Sync
from spirula.support.native import at, libc, offset_of, record, ref

MAX_STEPS = 1 << 19

_HELD, _RELEASED, _SENT, _RECEIVED = range(4)
# In the place of a lane: all of the subgroup, all of the workgroup, and the one of either that moves a matrix element.
_SUBGROUP, _WORKGROUP, _SOME_LANE, _SOME_INVOCATION = range(128, 132)


@record
class Step(Structure):
    event: int
    # These make it differ from another at that event.
    stage: int
    lane: int
    relation: int  # a storage class
    available: int  # the `Reach`, around the earlier access, within which its write is available
    unseen: int  # and that, around the later one, within which it is not visible yet
    scope: int  # of the release; once received, the least that the acquire must have
    classes: int  # of the release; once received, those of which the acquire must have one
    sender: int  # a strand, or 0 for another of the receiver's workgroup
    # These are only carried along.
    release: int
    blame: int  # the event that has the flaw
    sibling: int


_IDENTITY_BYTES = offset_of(Step, "release") - offset_of(Step, "stage")


@record
class Side(Structure):
    """An access. `event` is the last of its strand by then, or its own."""

    accessor: int
    event: int
    lane: int


@record
class Search(Structure):
    earlier: Side
    later: Side
    distance: int  # the `Reach` that holds both
    received: int  # the last atomic read in the later one's workgroup
    leniency: int
    most: int  # steps
    loose: int
    steps: int
    count: int
    serial: int
    found: int
    blame: int
    lanewise: int  # whether the answer may differ for other lanes of the same two subgroups


def side_lane(accessor: Accessor, lane: int) -> int:
    if accessor.matrix:
        return _SOME_LANE if accessor.matrix == Reach.SUBGROUP else _SOME_INVOCATION
    return lane


def _between(one: int, other: int) -> int:
    """The `Reach` that holds different lanes of two strands."""
    if one == other:
        return Reach.SUBGROUP
    return Reach.WORKGROUP if at(Strand, one).turn == at(Strand, other).turn else Reach.DEVICE


def _strand_of(side: Side) -> int:
    return at(Event, side.event).strand


def _from_earlier(search: Search, step: Step) -> int:
    strand = at(Event, step.event).strand
    if strand == _strand_of(search.earlier) and step.lane == search.earlier.lane:
        return Reach.INVOCATION
    return _between(strand, _strand_of(search.earlier))


def _to_later(search: Search, step: Step) -> int:
    strand, lane = at(Event, step.event).strand, search.later.lane
    if strand != _strand_of(search.later):
        return _between(strand, _strand_of(search.later))
    if step.lane == _WORKGROUP or (step.lane == _SUBGROUP and lane != _SOME_INVOCATION):
        return Reach.INVOCATION
    return Reach.INVOCATION if step.lane == lane and lane < _SUBGROUP else Reach.SUBGROUP


def _next(search: Search, step: Step) -> int:
    """A copy to be changed, which counts once it is given to `_go`."""
    return libc.memcpy(search.steps + search.count * sizeof(Step), ref(step.event), sizeof(Step))


def _go(search: Search, step: Step, address: int) -> None:
    """Queue what `_next` has given at an event, unless the same is there."""
    if not address or search.count >= search.most:
        return
    event = at(Event, address)
    if event.search != search.serial:
        event.search, event.steps = search.serial, 0
    other = event.steps
    while other:
        if not libc.memcmp(ref(at(Step, other).stage), ref(step.stage), _IDENTITY_BYTES) & 0xFFFFFFFF:
            return
        other = at(Step, other).sibling
    step.event, step.sibling = address, event.steps
    event.steps = ref(step.event)
    search.count += 1


def _tolerates(search: Search, step: Step, flaw: int, event: int) -> int:
    if flaw and flaw == search.leniency and not step.blame:
        step.blame = event
    return flaw <= search.leniency


def _hold(search: Search, step: Step) -> None:
    """Queue what `_next` has given as held at its event. That may be the goal."""
    step.stage, step.scope, step.classes, step.sender = _HELD, 0, 0, 0
    later = at(Accessor, search.later.accessor)
    is_seen = step.available >= search.distance and step.unseen <= later.scope
    if is_seen and step.relation == later.storage and _to_later(search, step) == Reach.INVOCATION:
        search.found, search.blame = 1, step.blame
    _go(search, step, step.event)


def _spread(search: Search, step: Step, available: int, unseen: int) -> None:
    """An operation that makes a write available or visible is itself ordered through any of its classes."""
    for number in range(3):
        if at(Sync, at(Event, step.event).sync).classes >> number & 1:
            new = at(Step, _next(search, step))
            new.relation, new.available, new.unseen = 1 << number, available, unseen
            _hold(search, new)


def _while_held(search: Search, step: Step, sync: Sync) -> None:
    earlier = at(Accessor, search.earlier.accessor)
    if earlier.writes and sync.classes & earlier.storage and sync.classes & step.relation:
        if sync.makes_available and _from_earlier(search, step) <= step.available:
            _spread(search, step, min(sync.scope, search.distance), step.unseen)
        is_available = step.available >= search.distance
        if sync.makes_visible and is_available and sync.scope >= step.unseen and _to_later(search, step) < step.unseen:
            _spread(search, step, step.available, _to_later(search, step))
    if not (sync.releases or sync.sends):
        return
    new = at(Step, _next(search, step))
    flaw = Flaw.RELEASE if not sync.releases else Flaw.NONE if sync.classes & step.relation else Flaw.CLASS
    if _tolerates(search, new, flaw, step.event):
        new.stage, new.scope, new.classes, new.release = _RELEASED, sync.scope, sync.classes, step.event
        if sync.storage:  # an atomic releases for itself alone
            _send(search, new, sync)
        else:
            _go(search, new, step.event)


def _is_meeting(sync: Sync) -> int:
    """At a whole barrier of the workgroup, a subgroup sends once to itself and once, with no name, to all.

    So what many subgroups send alike goes along the channel as one step.
    """
    return sync.execution == Reach.WORKGROUP and sync.sends and sync.receives


def _likeliest_receiver(search: Search, event: Event, sync: Sync) -> int:
    """The later access's own subgroup at a barrier, and otherwise the last atomic read of its workgroup."""
    if _is_meeting(sync):
        address = event.origin
        while address and at(Event, address).strand != _strand_of(search.later):
            address = at(Event, address).along
        return address
    reader = at(Event, search.received)
    return search.received if search.received and reader.origin == event.origin and reader.serial > event.serial else 0


def _send(search: Search, new: Step, sync: Sync) -> None:
    """`new` is what `_next` has given. A channel may be long, so the likeliest receiver is tried at once."""
    if new.lane == _SOME_INVOCATION and sync.execution != Reach.WORKGROUP:
        return
    event = at(Event, new.event)
    new.stage, new.lane, new.classes, new.sender = _SENT, 0, 0, event.strand
    if _is_meeting(sync):
        _go(search, new, new.event)
        new = at(Step, _next(search, new))
        new.sender = 0
    receiver = _likeliest_receiver(search, event, sync)
    if receiver:
        _go(search, new, receiver)
        new = at(Step, _next(search, new))
    _go(search, new, event.along if sync.storage else event.origin)


def _while_released(search: Search, step: Step, sync: Sync) -> None:
    if sync.sends:
        new = at(Step, _next(search, step))
        fits = search.loose or not sync.storage or sync.storage & step.classes
        if _tolerates(search, new, Flaw.NONE if fits else Flaw.CLASS, step.release):
            _send(search, new, sync)


def _while_sent(search: Search, step: Step, sync: Sync, lanes: int) -> None:
    event = at(Event, step.event)
    if event.whole:
        _receive(search, step, sync, _WORKGROUP if sync.execution == Reach.WORKGROUP else _SUBGROUP)
        return
    search.lanewise = 1
    for lane in range(lanes):
        if has_lane(event.low, event.high, lane):
            _receive(search, step, sync, lane)


def _receive(search: Search, step: Step, sync: Sync, lane: int) -> None:
    event = at(Event, step.event)
    distance = _between(step.sender, event.strand) if step.sender else Reach.WORKGROUP
    new = at(Step, _next(search, step))
    if not _tolerates(search, new, Flaw.NONE if distance <= step.scope else Flaw.SCOPE, step.release):
        return
    new.lane, new.sender = lane, 0
    new.stage = _RELEASED if search.loose else _RECEIVED
    new.scope, new.classes = step.scope if search.loose else distance, sync.storage or Storage.ANY
    _go(search, new, event.next)
    new = at(Step, _next(search, new))
    new.event = step.event
    if search.loose:
        _hold(search, new)
    else:
        new.classes = Storage.ANY
        _acquire(search, new, sync)


def _acquire(search: Search, new: Step, sync: Sync) -> None:
    """`new` is what `_next` has given, and has been received."""
    flaw = Flaw.NONE
    if not sync.acquires:
        flaw = Flaw.ACQUIRE
    elif sync.scope < new.scope:
        flaw = Flaw.SCOPE
    elif not (sync.classes & new.relation and sync.classes & new.classes):
        flaw = Flaw.CLASS
    if _tolerates(search, new, flaw, new.event):
        _hold(search, new)


def _take(search: Search, step: Step, lanes: int) -> None:
    event = at(Event, step.event)
    sync = at(Sync, event.sync)
    if not (step.sender and _is_meeting(sync)):
        _go(search, at(Step, _next(search, step)), event.along if step.stage == _SENT else event.next)
    if step.stage == _SENT:
        if sync.receives:
            _while_sent(search, step, sync, lanes)
    elif event.whole or _is_in(search, step, event, lanes):
        if step.stage == _HELD:
            _while_held(search, step, sync)
        elif step.stage == _RELEASED:
            _while_released(search, step, sync)
        elif sync.acquires and not sync.storage:
            _acquire(search, at(Step, _next(search, step)), sync)


def _is_in(search: Search, step: Step, event: Event, lanes: int) -> int:
    """Whether a step takes part in an event of only some lanes. One of all lanes does so as each of those."""
    search.lanewise = 1
    if step.lane < _SUBGROUP:
        return has_lane(event.low, event.high, step.lane)
    for lane in range(lanes if step.lane <= _WORKGROUP else 0):
        if has_lane(event.low, event.high, lane):
            new = at(Step, _next(search, step))
            new.lane = lane
            _go(search, new, step.event)
    return 0


def has_path(races: Races, search: Search, leniency: int) -> int:
    """A search that runs out of steps has none."""
    earlier, later = at(Accessor, search.earlier.accessor), at(Accessor, search.later.accessor)
    search.leniency, search.loose, search.count, search.found, search.lanewise = leniency, races.loose, 0, 0, 0
    search.serial += 1
    if (earlier.private or later.private) and not leniency:
        return 0
    first = at(Step, libc.memset(search.steps, 0, sizeof(Step)))
    first.lane, first.relation, first.available = search.earlier.lane, earlier.storage, search.distance
    if earlier.writes and not leniency:
        first.available, first.unseen = min(earlier.scope, search.distance), search.distance if later.reads else 0
    own = search.earlier.event
    _go(search, first, own if earlier.sync else at(Event, own).next)
    if earlier.sync and races.loose:  # an atomic is complete when another has read from it
        new = at(Step, _next(search, first))
        new.scope, new.release = earlier.scope, own
        _send(search, new, at(Sync, at(Event, own).sync))
    taken = 0
    while taken < search.count and not search.found:
        _take(search, at(Step, search.steps, taken), races.lanes)
        taken += 1
    return search.found


def has_path_for_all(races: Races, search: Search) -> int:
    """Whether there is a path whichever lanes of their subgroups make the two accesses."""
    earlier, later = search.earlier.lane, search.later.lane
    search.earlier.lane, search.later.lane = max(earlier, _SOME_LANE), max(later, _SOME_LANE)
    found = has_path(races, search, Flaw.NONE)
    search.earlier.lane, search.later.lane = earlier, later
    return found
