"""Recorded commands, replayed."""

import ctypes
import ctypes.util
import os
import platform
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import spirula
from spirula.runtime import AddressSpace, Commands, DescriptorSet, Pipeline, Range, SetLayout
from spirula.spirv.shader import Shader

HEAD = """#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_nonuniform_qualifier : require
#extension GL_EXT_debug_printf : require
layout(local_size_x = 1) in;
"""
X = "layout(binding = 0) buffer X { uint x[]; };"
ADD = X + "layout(push_constant) uniform P { uint a, b; }; void main() { x[gl_WorkGroupID.x] += a * b; }"
LONG = X + "void main() { uint s = x[gl_WorkGroupID.x]; while (s % 64 != 63) s++; x[gl_WorkGroupID.x] = s + 1; }"


class Log(list):
    def printed(self, dispatch, text):
        self.append((dispatch.number, text))

    def out_of_bounds(self, dispatch, fault):
        self.append((dispatch.number, "outside"))

    def failed(self, pipeline, number, error):
        self.append((number, type(error)))


@cache
def shader(source):
    return Shader(spirula.compile(source=HEAD + source, target_env="vulkan1.2"))


def set_of(*arrays):
    descriptors = DescriptorSet(SetLayout(dict.fromkeys(range(len(arrays)), 1)))
    for binding, array in enumerate(arrays):
        descriptors.write(binding, 0, array.ctypes.data, array.nbytes)
    return descriptors


def bound(source, *arrays, **options):
    commands = Commands()
    commands.bind_pipeline(Pipeline(shader(source), **options))
    commands.bind_set(0, set_of(*arrays))
    return commands


def words(*values):
    return np.array(values, np.uint32)


def test_what_is_bound_and_pushed_lasts_until_it_is_replaced():
    x, y = words(0, 0, 0), words(0, 0, 0)
    commands = bound(ADD, x)
    commands.push(0, words(2, 3).tobytes())
    commands.dispatch(3, 1, 1)
    commands.push(4, words(50).tobytes())
    commands.dispatch(1, 1, 1, base=(2, 0, 0))
    commands.dispatch(3, 0, 1)
    commands.bind_set(0, set_of(y))
    commands.dispatch(2, 1, 1)
    commands.run(Log())
    commands.run(Log())
    assert (x.tolist(), y.tolist()) == ([12, 12, 212], [200, 200, 0])


def test_indirect_counts_and_descriptors_are_read_when_the_dispatch_runs():
    x, counts, descriptors = words(0, 0, 0, 0), words(0, 0, 0), set_of(words(0))
    commands = bound(ADD)
    commands.bind_set(0, descriptors)
    commands.push(0, words(1, 1).tobytes())
    commands.update(counts.ctypes.data, words(3, 2, 1).tobytes())
    commands.dispatch_indirect(counts.ctypes.data)
    descriptors.write(0, 0, x.ctypes.data, x.nbytes)
    commands.run(Log())
    assert x.tolist() == [2, 2, 2, 0]


def test_arrays_of_descriptors_in_a_later_set():
    source = (
        X
        + """layout(set = 5, binding = 70) buffer A { uint a; } all[];
        void main() { x[gl_WorkGroupID.x] = all[2 - gl_WorkGroupID.x].a; }"""
    )
    x, items, descriptors = words(0, 0, 0), words(7, 8, 9), DescriptorSet(SetLayout({3: 2, 70: 3}))
    for element in range(3):
        descriptors.write(70, element, items.ctypes.data + 4 * element, 4)
    commands = bound(source, x)
    commands.bind_set(5, descriptors.copy())
    descriptors.write(70, 0, 0, 0)
    commands.dispatch(3, 1, 1)
    commands.run(Log())
    assert x.tolist() == [9, 8, 7]
    assert descriptors.read(70, 1) == Range(items.ctypes.data + 4, 4)


def test_a_set_that_is_not_bound_is_null_even_after_other_commands():
    x = words(0)
    first = bound(ADD, x)
    first.push(0, words(1, 1).tobytes())
    first.dispatch(1, 1, 1)
    first.run(Log())
    second = Commands()
    second.bind_pipeline(Pipeline(shader(ADD)))
    second.push(0, words(1, 1).tobytes())
    second.dispatch(1, 1, 1)
    second.dispatch(1, 1, 1)
    second.run(log := Log())
    assert x[0] == 1 and log == [(0, "outside"), (1, "outside")]


@pytest.mark.parametrize("seed", range(4))
def test_transfers_do_what_numpy_does(seed):
    chance, size = random.Random(seed), 1 << (23 if seed == 0 else 9)
    memory = np.random.default_rng(seed).integers(0, 256, 2 * size, np.uint8)
    expected, start, commands = memory.copy(), memory.ctypes.data, Commands()
    for _ in range(30):
        target, source, length = chance.randrange(size), chance.randrange(size), chance.randrange(size // 8) * 4
        match chance.choice(["copy", "rows", "fill", "update"]):
            case "copy":
                commands.copy(start + target, start + source, length)
                expected[target : target + length] = expected[source : source + length].copy()
            case "rows":
                commands.copy(start + target, start + source, 5, 3, 16, 7)
                for row in range(3):
                    expected[target + 16 * row :][:5] = expected[source + 7 * row :][:5].copy()
            case "fill":
                commands.fill(start + target, length, word := chance.getrandbits(32))
                expected[target : target + length] = np.full(length // 4, word, np.uint32).view(np.uint8)
            case "update":
                commands.update(start + target, data := chance.randbytes(chance.randrange(20)))
                expected[target : target + len(data)] = list(data)
    commands.run(Log())
    assert_array_equal(memory, expected)


def test_calls_timestamps_and_secondary_commands_keep_their_order():
    x, times, seen = np.zeros(64, np.uint32), np.zeros(2, np.uint64), []
    secondary, primary = bound(LONG, x), Commands()
    secondary.dispatch(64, 1, 1)
    secondary.call(lambda: seen.append(set(x.tolist())))
    primary.timestamp(times.ctypes.data)
    primary.execute(secondary)
    primary.execute(secondary)
    primary.timestamp(times.ctypes.data + 8)
    secondary.clear()
    before = time.perf_counter_ns()
    primary.run(Log())
    assert seen == [{64}, {128}]
    assert times[0] < times[1] and (sys.platform != "linux" or before < times[0] < times[1] < time.perf_counter_ns())


def test_wrong_commands_are_refused():
    for record, message in [
        (lambda c: c.dispatch(1, 1, 1), "no pipeline"),
        (lambda c: c.bind_set(64, set_of()), "64 sets"),
        (lambda c: c.push(1 << 20, b"1234"), "push constants"),
    ]:
        record(commands := Commands())
        with pytest.raises(spirula.Error, match=message):
            commands.run(Log())


@pytest.mark.parametrize("threads", ["1", "2", "7"])
def test_each_dispatch_is_complete_before_the_next_whoever_submits(threads, monkeypatch):
    monkeypatch.setenv("SPIRULA_THREADS", threads)
    pipeline = Pipeline(shader(LONG))

    def submit(seed):
        x, commands = np.zeros(40, np.uint32), Commands()
        counts = random.Random(seed).choices(range(41), k=300)
        commands.bind_pipeline(pipeline)
        commands.bind_set(0, set_of(x))
        for count in counts:
            commands.dispatch(count, 1, 1)
        for _ in range(5):
            commands.run(Log())
        assert x.tolist() == [5 * 64 * sum(count > at for count in counts) for at in range(40)]

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(submit, range(6)))


def test_a_timeout_ends_the_replay_and_the_next_one_works():
    x = words(1, 0)
    endless = bound("layout(binding = 0) volatile buffer X { uint x[]; }; void main() { while (x[0] != 0) {} }", x)
    endless.dispatch(0, 1, 1)
    endless.dispatch(4, 1, 1)
    endless.fill(x.ctypes.data + 4, 4, 9)
    with pytest.raises(spirula.Timeout):
        endless.run(log := Log(), timeout=0.05)
    assert x[1] == 0 and log == [(1, spirula.Timeout)]
    x[0] = 0
    endless.run(Log(), timeout=20)
    assert x[1] == 9


def test_sessions_nest_see_the_dispatch_and_may_repeat_it():
    x, seen = words(0, 0), []

    class Twice:
        def around(self, dispatch, run):
            seen.append((dispatch.number, dispatch.groups, dispatch.base, dispatch.push, dispatch.resources))
            run()
            run()

    commands = bound(ADD, x, sessions=[Twice(), Twice()])
    commands.push(0, words(1, 3).tobytes())
    commands.dispatch(0, 1, 1)
    commands.dispatch(1, 1, 1, base=(1, 0, 0))
    commands.run(Log())
    assert x.tolist() == [0, 12]
    assert seen == 3 * [(1, (1, 1, 1), (1, 0, 0), words(1, 3).tobytes(), {(0, 0): [Range(x.ctypes.data, 8)]})]


def test_prints_reach_the_sink():
    commands, log = bound('void main() { debugPrintfEXT("%u", gl_WorkGroupID.x); }'), Log()
    commands.dispatch(2, 1, 1)
    commands.dispatch(1, 1, 1)
    commands.run(log)
    assert log == [(0, "0\n1\n"), (1, "0\n")]


@pytest.mark.parametrize("seed", range(5))
def test_an_address_is_readable_just_if_one_range_holds_it(seed):
    source = """layout(buffer_reference, buffer_reference_align = 4) buffer Word { uint value; };
        layout(binding = 0) buffer X { uint x[]; }; layout(binding = 1) buffer A { Word places[]; };
        void main() { x[gl_WorkGroupID.x] = places[gl_WorkGroupID.x].value; }"""
    chance, memory, space, spans = random.Random(seed), np.arange(1, 201, dtype=np.uint32), AddressSpace(), []
    places = memory.ctypes.data + 4 * np.arange(200, dtype=np.uint64)
    x = np.zeros(200, np.uint32)
    commands = bound(source, x, places)
    commands.dispatch(200, 1, 1)
    for _ in range(40):
        if spans and chance.random() < 0.4:
            space.remove(*spans.pop(chance.randrange(len(spans))))
        else:
            spans.append(chance.choice([*spans[:1], (int(chance.choice(places[:150])), 4 * chance.randrange(50))]))
            space.add(*spans[-1])
        commands.run(Log(), space)
        inside = [any(start <= place < start + size for start, size in spans) for place in places.tolist()]
        assert_array_equal(x, np.where(inside, memory, 0))


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="knows glibc's constants there")
@pytest.mark.parametrize("groups", [1, 1 << 17])
def test_the_callers_rounding_mode_neither_matters_nor_changes(groups):
    source = "layout(binding = 0) buffer X { float x[]; }; void main() { x[gl_WorkGroupID.x] += 1e-10; }"
    libm, upward, x = ctypes.CDLL(ctypes.util.find_library("m")), 0x800, np.ones(groups, np.float32)
    commands = bound(source, x)
    commands.dispatch(groups, 1, 1)
    tiny = np.float32(1e-10)
    libm.fesetround(upward)
    try:
        commands.run(Log())
        assert x[0] + tiny > 1
    finally:
        libm.fesetround(0)
    assert (x == 1).all()


limits_address_space = pytest.mark.skipif(
    sys.platform != "linux" or "QEMU_LD_PREFIX" in os.environ, reason="needs /proc, and a limit that qemu would ignore"
)


@limits_address_space
@pytest.mark.parametrize(("spare", "outcome"), [(3 << 30, "ran"), (100 << 20, "ulimit -v")])
def test_under_a_limit_on_address_space_there_are_fewer_threads_or_a_clear_error(spare, outcome):
    script = f"""if True:
        import resource, numpy as np, spirula
        kernel, x = spirula.Kernel(spirula.compile(source={HEAD + LONG!r})), np.zeros(64, np.uint32)
        limit = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + {spare}
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        try:
            kernel.run(64, {{0: x}})
            print("ran" if (x == 64).all() and np.empty(1 << 30, np.uint8).size else "wrong")
        except spirula.Error as error:
            print(error)"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, env=os.environ | {"SPIRULA_THREADS": "64"}
    )
    assert outcome in done.stdout.decode(), done.stderr


@limits_address_space
def test_a_limit_that_leaves_no_room_for_llvm_is_a_clear_error():
    script = """if True:
        import resource, numpy, spirula
        module = spirula.compile(source="#version 450\\nvoid main() {}")
        limit = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + (40 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        try:
            spirula.Kernel(module)
        except spirula.Error as error:
            print(error)"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "LLVM cannot be loaded" in done.stdout and "ulimit -v" in done.stdout, done.stderr


def test_the_runtime_needs_no_numpy():
    script = "import sys, spirula.runtime as r; r.Commands(); assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
