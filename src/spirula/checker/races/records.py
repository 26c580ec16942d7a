"""The data of race detection: what a build says of its accesses and barriers, and the words of a run."""

from __future__ import annotations

from ctypes import Structure
from dataclasses import dataclass

from spirula.checker.facts import Trail
from spirula.support.native import record

PART = "races.accesses"  # under which `Facts.parts` has the `Plan`
MAX_GRANULE = 16
ACCESSOR_SHIFT, TURN_SHIFT = 14, 32  # a "who" is a turn, one more than an accessor's number, and a local index


class Reach:
    """A scope, or the narrowest scope that holds two invocations. A dispatch has only one queue family."""

    INVOCATION, SUBGROUP, WORKGROUP, DEVICE = range(4)


class Storage:
    """The storage classes that memory semantics tell apart, as bits."""

    BUFFER, SHARED, IMAGE, ANY = 1, 2, 4, 7


class Mode:
    """Who is told of the accesses to a memory, as bits."""

    SCREEN, JUDGE, EITHER = 1, 2, 3


class Flaw:
    """What a path between two accesses lacks. Each is looked for only if those before it do not explain the race."""

    NONE, COHERENCE, CLASS, SCOPE, ACQUIRE, RELEASE, PATH = range(7)


@record
class Accessor(Structure):
    """An instruction that touches a memory that invocations share."""

    spot: int
    route: int
    storage: int
    reads: int
    writes: int
    atomic: int
    scope: int  # of an atomic, or at which the access itself is made available or visible
    private: int
    matrix: int  # the `Reach` of the invocations, any of which may be the one to make the access
    sync: int  # one more than the number of an atomic's `Sync`, if anything may learn from it


@record
class Sync(Structure):
    """A barrier or an atomic, as far as it orders. What it `sends` reaches later ones of its kind that `receive`."""

    scope: int
    classes: int
    releases: int
    acquires: int
    makes_available: int
    makes_visible: int
    sends: int
    receives: int
    execution: int  # the `Reach` of a control barrier
    storage: int  # of an atomic


@record
class Route(Structure):
    """How one memory is shadowed in this run."""

    mode: int
    shift: int  # of the size of its granules
    cells: int  # for shared memory, the number of its first granule among the workgroup's
    races: int  # that the judge has found in it
    low: int  # the addresses between which it lies
    high: int
    is_patient: int  # whether the screen runs on after an alarm here
    is_suspect: int  # whether it has had one


@record
class Races(Structure):
    routes: int
    shadows: int  # the address of `pages.Shadows`
    stop: int  # and of `context.STOP`
    route_count: int
    is_cut_short: int  # by an alarm
    exhausted: int  # memory has run out
    saves: int  # whether pages are copied, since a second run would read what the first has written
    # The addresses of native functions.
    page_for: int
    touch_lanes: int
    touch_lines: int
    synchronize: int
    end_subgroup: int
    # The rest is the judge's.
    accessors: int
    syncs: int
    invocations: int
    lanes: int
    shared_cells: int
    loose: int  # see `Plan`
    crosses: int
    court: int  # the address of its `history.Court`


@dataclass(frozen=True, slots=True)
class Traffic:
    """How a memory is used anywhere in the kernel. Every access starts and ends at a multiple of `granule`."""

    slot: tuple[int, int] | None  # None for shared memory, and for what addresses reach
    shared_bytes: int | None
    granule: int
    is_read: bool = False
    is_written: bool = False
    carries_order: bool = False  # an atomic on it has a `Sync`
    is_steered: bool = False  # the data may decide which bytes are touched, or which barriers lie between


@dataclass(frozen=True, slots=True)
class Described:
    """An accessor or a sync, for a report."""

    trail: Trail
    verb: str
    use: str = ""
    matrix: bool = False
    variable: str = ""


@dataclass(frozen=True, slots=True)
class Plan:
    """`accessors` and `syncs` are arrays of those structures. `traffic` is in the order of the routes.

    `loose` says that GLSL's rules apply and not the Vulkan memory model's. `crosses` says that workgroups may learn
    from each other. `language` is that in which to spell a cure.
    """

    accessors: bytes
    syncs: bytes
    described_accessors: tuple[Described, ...]
    described_syncs: tuple[Described, ...]
    traffic: tuple[Traffic, ...]
    invocations: int
    lanes: int
    loose: bool
    crosses: bool
    language: int
