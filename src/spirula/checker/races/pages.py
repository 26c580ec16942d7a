"""Native code: the shadows of buffers, found by address and made a page at a time where a run first touches them.

A table of two levels leads from an address to a list of pages, one for each owner that has touched it. The screen's
owners are threads, so that none writes another's stamps. The first page for an address may also keep a copy of the
bytes, which no thread can have written by then.
"""

from __future__ import annotations

from ctypes import Array, Structure, c_uint64

from spirula.checker.races.records import Races, Route
from spirula.support.native import at, atomic_load, atomic_swap, libc, lock, record, ref, u32, u64, unlock

PAGE_SHIFT, LEAF_SHIFT = 12, 30
PAGE_BYTES = 1 << PAGE_SHIFT
TABLE_WORDS = 1 << (LEAF_SHIFT - PAGE_SHIFT)
HEADER_BYTES = PADDING = 64  # before and after the cells of a page
CELL_BYTES = 24  # of the judge's

READ, ATOMIC, WRITE = 1, 2, 3  # the uses in a stamp of `screen`
ALL_SHIFT = 3  # of those by all teams

_COPY = 2  # the shift whose pages have room for a copy
_MAX_SPARE_BYTES = 256 << 20
_READS = (1 << 32 | 1) * READ << ALL_SHIFT  # in a pair of stamps


class BySize(Array[c_uint64]):
    _type_, _length_ = c_uint64, 5


@record
class Shadows(Structure):
    """It outlives a run, so that the next finds its tables and spare pages in memory."""

    leaves: int
    lock: int
    touched: int  # a list of every page in use
    spare: BySize  # lists of the screen's pages, by shift
    spare_bytes: int


@record
class Page(Structure):
    owner: int
    shift: int
    address: int
    older: int  # another page for the same address
    next: int  # in `touched` or `spare`
    copy: int


def allocated(races: Races, size: int) -> int:
    """Zeros, or 0 after stopping the run."""
    address = libc.calloc(1, size)
    if not address:
        races.exhausted = 1
        u64[races.stop] = 1
    return address


def _stamp_bytes(shift: int) -> int:
    return HEADER_BYTES + 4 * (PAGE_BYTES >> shift) + PADDING


def _entry(races: Races, address: int) -> int:
    """The address of the word that has the latest page."""
    shadows = at(Shadows, races.shadows)
    leaf = shadows.leaves + 8 * (address >> LEAF_SHIFT & TABLE_WORDS - 1)
    if not atomic_load(leaf):
        lock(ref(shadows.lock))
        if not u64[leaf]:
            atomic_swap(leaf, allocated(races, 8 * TABLE_WORDS))
        unlock(ref(shadows.lock))
    return u64[leaf] and u64[leaf] + 8 * (address >> PAGE_SHIFT & TABLE_WORDS - 1)


def _taken(races: Races, shift: int) -> int:
    shadows = at(Shadows, races.shadows)
    lock(ref(shadows.lock))
    page = shadows.spare[shift]
    if page:
        shadows.spare[shift] = at(Page, page).next
        shadows.spare_bytes -= _stamp_bytes(shift)
    unlock(ref(shadows.lock))
    return page or allocated(races, _stamp_bytes(shift))


def page_for(races: Races, address: int, owner: int, shift: int) -> int:
    """Returns 0 if memory has run out."""
    entry = _entry(races, address)
    if not entry:
        return 0
    found = atomic_load(entry)
    is_first = not found
    while found:
        if at(Page, found).owner == owner:
            return found
        found = at(Page, found).older
    fresh = allocated(races, HEADER_BYTES + CELL_BYTES * (PAGE_BYTES >> shift)) if races.court else _taken(races, shift)
    if not fresh:
        return 0
    if not races.court:
        libc.memset(fresh, 0, _stamp_bytes(shift))
    page, shadows = at(Page, fresh), at(Shadows, races.shadows)
    page.owner, page.shift, page.address = owner, shift, address & -PAGE_BYTES
    page.copy = _taken(races, _COPY) if races.saves and is_first else 0
    if page.copy:
        libc.memcpy(page.copy + HEADER_BYTES, page.address, PAGE_BYTES)
    lock(ref(shadows.lock))
    page.older, page.next = u64[entry], shadows.touched
    shadows.touched = fresh
    atomic_swap(entry, fresh)
    unlock(ref(shadows.lock))
    return fresh


def _uses(page: Page, granule: int) -> int:
    return u32[ref(page.owner) + HEADER_BYTES + 4 * granule] >> ALL_SHIFT & WRITE


def _merge(page: Page, older: Page) -> int:
    """Adds a page's uses to those of another, and returns whether any two may race.

    A write counts as a read and an atomic, so that is where one page has a read and the other an atomic.
    """
    some, others, clashes = ref(page.owner) + HEADER_BYTES, ref(older.owner) + HEADER_BYTES, 0
    for pair in range(PAGE_BYTES >> page.shift >> 1):
        one, other = u64[some + 8 * pair], u64[others + 8 * pair]
        clashes |= one & other >> 1 | other & one >> 1
        u64[others + 8 * pair] = other | one & _READS * WRITE
    return clashes & _READS


def _has_conflict(page: Page) -> int:
    """With the next page for its address. Those whose granules differ are for arrays that have no byte in common."""
    older = page.older
    while older and at(Page, older).shift != page.shift:
        older = at(Page, older).older
    return older and _merge(page, at(Page, older))


def find_conflicts(races: Races) -> None:
    """Suspects each route in a page where two of the screen's owners have used one granule in ways that may race.

    The latest pages come first, so each has gathered the uses of all later ones when its turn comes.
    """
    address = at(Shadows, races.shadows).touched
    while address:
        page = at(Page, address)
        for number in range(races.route_count if _has_conflict(page) else 0):
            route = at(Route, races.routes, number)
            if route.low < page.address + PAGE_BYTES and page.address < route.high:
                route.is_suspect = 1
        address = page.next


def restore(races: Races) -> None:
    """Put back what the screen has seen written, and nothing else: the rest of a page may be in use."""
    address = at(Shadows, races.shadows).touched
    while address and races.saves:
        page, first = at(Page, address), at(Page, address)
        while first.older:
            first = at(Page, first.older)
        for granule in range(PAGE_BYTES >> page.shift):
            if _uses(page, granule) & ATOMIC:
                offset = granule << page.shift
                libc.memcpy(page.address + offset, first.copy + HEADER_BYTES + offset, 1 << page.shift)
        address = page.next


def _give_back(shadows: Shadows, page: int, shift: int) -> None:
    if shadows.spare_bytes > _MAX_SPARE_BYTES:
        libc.free(page)
    else:
        at(Page, page).next = shadows.spare[shift]
        shadows.spare[shift] = page
        shadows.spare_bytes += _stamp_bytes(shift)


def forget(races: Races) -> None:
    shadows = at(Shadows, races.shadows)
    while shadows.touched:
        address = shadows.touched
        page = at(Page, address)
        shadows.touched = page.next
        u64[_entry(races, page.address)] = 0
        if page.copy:
            _give_back(shadows, page.copy, _COPY)
        if races.court:
            libc.free(address)
        else:
            _give_back(shadows, address, page.shift)
