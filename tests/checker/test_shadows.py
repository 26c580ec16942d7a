"""The native code that reads a run's shadows afterwards, against plain models."""

import ctypes
import itertools
import random
from array import array

import pytest

from spirula.checker.library import compiled
from spirula.checker.races import pages
from spirula.checker.races.records import Races, Route
from spirula.checker.records import State
from spirula.checker.traces import native, tracing
from spirula.runtime.pages import Pages
from spirula.support.native import u32

BASE = 1 << 20  # nothing is read or written at the addresses that are shadowed


@pytest.mark.parametrize("seed", range(20))
def test_each_touched_byte_keeps_its_last_trail(seed):
    rng, state, marks = random.Random(seed), State(), ({}, {})
    trails = tuple((number,) for number in range(3))
    routes = tuple(tracing.Route((0, n), "x", None, "storage buffer", False, False, trails) for n in range(2))

    def run():
        for _ in range(12):
            route, trail, start = rng.randrange(2), rng.randrange(3), rng.randrange(3 * native.PAGE_BYTES)
            length, count = rng.choice([(1, 900), (4, 700), (23, 50), (24, 50), (5000, 1)])
            stride, tag = length * rng.choice([1, 2, 3]), route << 8 | trail + 1
            compiled(native.mark_lines)(state.trace, tag, BASE, 1 << 20, length, start, stride, count)
            for line, byte in itertools.product(range(count), range(length)):
                marks[route][BASE + start + line * stride + byte] = trails[trail]

    touches = tracing.traced(tracing.Plan(routes, (), False), None, state, run, lambda run: run(), [1, 1])
    for touch, expected in zip(touches, marks, strict=True):
        found = [(at, touch.trail_at(at)) for start, end, _ in touch.runs for at in range(start, end)]
        assert found == sorted(expected.items())


def test_threads_conflict_unless_all_read_or_all_are_atomic():
    rng, leaves, stop = random.Random(0), Pages(8 * pages.TABLE_WORDS), array("q", [0])
    shadows = pages.Shadows(leaves.address)
    routes = (Route * 2)(Route(low=BASE - 8, high=BASE + 8), Route(low=BASE - 8, high=BASE))
    races = Races(ctypes.addressof(routes), ctypes.addressof(shadows), stop.buffer_info()[0], len(routes))
    address = ctypes.addressof(races)
    for _ in range(500):
        shifts, users = rng.sample(range(5), 2), {}
        for owner in range(1, rng.randint(2, 7)):
            shift, use = rng.choice(shifts), rng.choice([pages.READ, pages.ATOMIC, pages.WRITE])
            granule = rng.choice([0, 1] if shift == shifts[0] else [(pages.PAGE_BYTES >> shift) - 1])
            stamps = compiled(pages.page_for)(address, BASE, owner, shift) + pages.HEADER_BYTES
            u32[stamps + 4 * granule] = rng.getrandbits(27) << 5 | use << pages.ALL_SHIFT | rng.getrandbits(3)
            users.setdefault((shift, granule), []).append(use)
        pairs = [pair for uses in users.values() for pair in itertools.combinations(uses, 2)]
        expected = any(one != other or one == pages.WRITE for one, other in pairs)
        routes[0].is_suspect = 0
        compiled(pages.find_conflicts)(address)
        assert [route.is_suspect for route in routes] == [expected, False]
        compiled(pages.forget)(address)
