"""The Vulkan memory model, GLSL's rules and WGSL's, and what a report says is missing."""

import numpy as np
import pytest
from glsl_harness import assert_marked, build, findings, glsl, twins
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import spirula

VULKAN = "#pragma use_vulkan_memory_model\n"
SHORT = """
#define Buffer gl_StorageSemanticsBuffer
#define Shared gl_StorageSemanticsShared
#define Device gl_ScopeDevice
#define Workgroup gl_ScopeWorkgroup
#define Acquire gl_SemanticsAcquire
#define Release gl_SemanticsRelease
#define Both gl_SemanticsAcquireRelease
#define Available gl_SemanticsMakeAvailable
#define Visible gl_SemanticsMakeVisible
"""
EXCHANGE = "d[id] = id; {}; a[id] = d[63 - id];"
MESSAGE = "if (id != 0) return; if (group == 1) {{ d[0] = 1; {}; }} else {{ {}; a[1] = d[0]; }}"
SEND, RECEIVE = "atomicStore(a[0], 1, {})", "while (atomicLoad(a[0], {}) == 0) {{}}"
RELAXED = "Device, 0, 0"


def causes(body, qualifier, groups=1, model=VULKAN):
    source = glsl(body, f"{model}{SHORT} layout(binding = 2) {qualifier} buffer D {{ uint d[]; }}; shared uint s[64];")
    found = findings(build(source), groups=groups, buffers={2: np.zeros(256, np.uint32)})
    assert all(finding.kind == "data-race" for finding in found)
    return " / ".join(finding.details["cause"] for finding in found)


def assert_cause(said, expected):
    assert expected in said if expected else not said


@pytest.mark.parametrize(
    ("qualifier", "between", "cause"),
    [
        ("coherent", "memoryBarrierBuffer(); barrier()", ""),
        ("volatile", "groupMemoryBarrier(); barrier()", ""),
        ("coherent", "barrier()", "orders shared memory only; add memoryBarrierBuffer() before it"),
        ("coherent", "barrier(); memoryBarrierBuffer()", "orders shared memory only"),
        ("coherent", "memoryBarrierBuffer()", "no barrier lies between them"),
        ("coherent", "subgroupMemoryBarrierBuffer(); barrier()", "add memoryBarrierBuffer()"),
        ("", "barrier()", "before it, and declare d coherent"),
        ("", "memoryBarrierBuffer(); barrier()", "d is not coherent"),
    ],
)
def test_glsl_wants_coherent_a_memory_barrier_and_a_barrier(qualifier, between, cause):
    assert_cause(causes(EXCHANGE.format(between), qualifier, model=""), cause)


@pytest.mark.parametrize(
    ("scope", "cause"), [("Workgroup", ""), ("Subgroup", "the atomic has subgroup scope; give it")]
)
def test_an_atomic_sees_a_plain_write_only_within_its_scope(scope, cause):
    body = f"if (id == 0) s[0] = 0; barrier(); if (id == 63) a[0] = atomicLoad(s[0], gl_Scope{scope}, 0, 0);"
    assert_cause(causes(body, ""), cause)


@pytest.mark.parametrize(
    ("qualifier", "between", "cause"),
    [
        ("workgroupcoherent", "controlBarrier(Workgroup, Workgroup, Buffer, Both)", ""),
        ("nonprivate", "controlBarrier(Workgroup, Workgroup, Buffer, Both | Available | Visible)", ""),
        ("coherent", "memoryBarrierBuffer(); controlBarrier(Workgroup, Workgroup, 0, 0); memoryBarrierBuffer()", ""),
        ("coherent", "memoryBarrierBuffer(); barrier()", "add gl_StorageSemanticsBuffer"),
        ("coherent", "controlBarrier(Workgroup, Workgroup, 0, 0)", "orders no memory"),
        ("coherent", "controlBarrier(Workgroup, Workgroup, Buffer, Release)", "does not acquire"),
        ("coherent", "controlBarrier(Workgroup, gl_ScopeSubgroup, Buffer, Both)", "give it workgroup scope"),
        ("subgroupcoherent", "controlBarrier(Workgroup, Workgroup, Buffer, Both)", "declare d workgroupcoherent"),
        ("nonprivate", "controlBarrier(Workgroup, Workgroup, Buffer, Both | Available)", "not made available and"),
        ("", "controlBarrier(Workgroup, Workgroup, Buffer, Both | Available | Visible)", "a private access"),
    ],
)
def test_barriers_under_the_vulkan_model(qualifier, between, cause):
    assert_cause(causes(EXCHANGE.format(between), qualifier), cause)


@pytest.mark.parametrize(
    ("sending", "receiving", "cause"),
    [
        (SEND.format("Device, Buffer, Release"), RECEIVE.format("Device, Buffer, Acquire"), ""),
        (f"memoryBarrierBuffer(); {SEND.format(RELAXED)}", f"{RECEIVE.format(RELAXED)} memoryBarrierBuffer()", ""),
        (SEND.format(RELAXED), RECEIVE.format("Device, Buffer, Acquire"), "does not release"),
        (f"memoryBarrierBuffer(); {SEND.format(RELAXED)}", RECEIVE.format(RELAXED), "does not acquire"),
        (SEND.format("Device, Shared, Release"), RECEIVE.format("Device, Buffer, Acquire"), "shared memory only"),
        (f"groupMemoryBarrier(); {SEND.format(RELAXED)}", RECEIVE.format("Device, Buffer, Acquire"), "workgroup scope"),
        (
            f"atomicStore(a[2], 1, Device, Buffer, Release); {SEND.format(RELAXED)}",
            RECEIVE.format("Device, Buffer, Acquire"),
            "does not release",
        ),
        (
            "atomicStore(a[0], 0, Device, Buffer, Release); atomicAdd(a[0], 1)",
            RECEIVE.format("Device, Buffer, Acquire"),
            "",
        ),
        (
            f"atomicStore(a[0], 0, Device, Buffer, Release); {SEND.format(RELAXED)}",
            RECEIVE.format("Device, Buffer, Acquire"),
            "does not release",
        ),
        (
            "atomicCompSwap(a[0], 5, 1, Device, Buffer, Both, 0, 0); atomicAdd(a[0], 1)",
            RECEIVE.format("Device, Buffer, Acquire"),
            "does not release",
        ),
    ],
)
def test_a_message_between_workgroups(sending, receiving, cause):
    assert_cause(causes(MESSAGE.format(sending, receiving), "devicecoherent", 2), cause)


@pytest.mark.parametrize(("semantics", "cause"), [("Release | Available", ""), ("Release", "declare d devicecoherent")])
def test_a_write_may_be_made_available_in_a_chain(semantics, cause):
    body = f"""
        if (group == 0 && id == 40) d[0] = 1;
        controlBarrier(Workgroup, Workgroup, Buffer, Both);
        if (group == 0 && id == 0) atomicStore(a[0], 1, Device, Buffer, {semantics});
        if (group == 1 && id == 0) {{ {RECEIVE.format("Device, Buffer, Acquire | Visible")} }}
        controlBarrier(Workgroup, Workgroup, Buffer, Both);
        if (group == 1) a[1 + id] = d[0];"""
    assert_cause(causes(body, "workgroupcoherent", 2), cause)


def test_atomics_must_have_each_other_in_scope():
    assert not causes("atomicAdd(a[group], 1, Workgroup, 0, 0);", "", 2)
    assert "they need device scope" in causes("atomicAdd(a[0], 1, Workgroup, 0, 0);", "", 2)


def test_a_release_covers_only_the_lanes_that_are_ordered_before_it():
    twins(
        """
        if (id == 0) ready = 0;
        barrier();
        if (gl_SubgroupID == 1) {
            s[lane] = 1;
            if (!bug) subgroupBarrier();
            if (subgroupElect()) atomicStore(ready, 1, Workgroup, Shared, Release);
        } else {
            while (atomicLoad(ready, Workgroup, Shared, Acquire) == 0) {}
            a[id] = s[lane];  // data-race: read of s[1] races
        }
        """,
        f"{VULKAN}{SHORT} shared uint s[128], ready;",
        size=256,
        subgroup_size=128,
    )


def test_many_workgroups_may_count_themselves_in():
    body = """
        if (id < 8) d[1 + 8 * group + id] = 1;
        controlBarrier(Workgroup, Workgroup, Buffer, Both);
        if (id == 0) last = atomicAdd(d[0], 1, Device, Buffer, Both) + 1 == gl_NumWorkGroups.x;
        controlBarrier(Workgroup, Workgroup, Buffer | Shared, Both);
        for (uint i = id; last && i < 8 * gl_NumWorkGroups.x; i += 64) a[id] += d[1 + i];"""
    source = glsl(body, f"{VULKAN}{SHORT} layout(binding = 2) coherent buffer D {{ uint d[]; }}; shared bool last;")
    totals = np.zeros(64, np.uint32)
    assert not findings(build(source), groups=4096, buffers={0: totals, 2: np.zeros(1 + 8 * 4096, np.uint32)})
    assert (totals == 512).all()


WGSL = """
@group(0) @binding(0) var<storage, read_write> a: array<u32>;
@group(0) @binding(1) var<storage, read_write> v: array<vec4f>;
var<immediate> wrong: u32;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) id: u32) {
    a[id] = id;
    if wrong == 0 { storageBarrier(); } else { workgroupBarrier(); }
    a[64 + id] = a[63 - id];  // data-race: orders shared memory only; use storageBarrier()
    v[id >> wrong][(id + 1) % 4] = 1;  // data-race: write of v[0]
    v[64 + id].y = v[64 + id].x;
}
"""


def test_wgsl():
    kernel = spirula.Kernel(spirula.compile(source=WGSL, language="wgsl"), check=True)
    assert not findings(kernel, 0)
    assert_marked(findings(kernel, 1), WGSL)


def test_a_dispatch_that_runs_again_has_its_effect_once_and_one_report():
    kernel = build(glsl("a[global] += 3; atomicAdd(a[64 * 999], 1); if (group % 499 == 498 && id == 5) f[0] = group;"))
    reports = set()
    for _ in range(5):
        data = np.arange(64 * 999 + 2, dtype=np.uint32)
        reports.add("\n".join(map(str, findings(kernel, groups=999, buffers={0: data}))))
        assert_array_equal(data - np.arange(len(data)), [3] * 64 * 999 + [64 * 999, 0])
    (report,) = reports
    assert "first in invocation (5, 0, 0) of workgroup (997, 0, 0)" in report


@pytest.mark.parametrize(
    ("fence", "after", "is_race"),
    [("true", "barrier()", False), ("id != 9", "barrier()", True), ("true", "subgroupBarrier()", True)],
)
def test_a_message_for_a_whole_workgroup_must_hold_for_each_lane(fence, after, is_race):
    body = f"""
        if (group == 0) d[id] = 1;
        if ({fence}) memoryBarrierBuffer();
        barrier();
        if (id == 0 && group == 0) atomicExchange(a[0], 1);
        if (id == 0) while (atomicOr(a[0], 0) == 0) {{}}
        {after};
        if (group == 1) a[1 + id] = d[id];"""
    assert bool(causes(body, "coherent", groups=2, model="")) == is_race


def test_the_screen_compares_the_pages_of_different_owners():
    """A workgroup that is parked has pages of its own, as a thread has."""
    twins(
        """
        if (id == 0) {
            atomicAdd(a[0], 1);
            while (atomicAdd(a[0], 0) < 3) {}
            f[group >> wrong] = 2;  // data-race: write of f[0]
        }
        """,
        groups=3,
    )


READ, WRITE, ATOMIC = 1, 2, 3
INTERPRETER = """
for (uint step = 0; step < a[0]; step++) {
    uint kind = a[1 + 65 * step], order = a[2 + 65 * step + global], at = order / 4;
    if (kind == 1) subgroupBarrier();
    if (kind == 2) { memoryBarrierBuffer(); barrier(); }
    if (order % 4 == 1) f[global] += cells[at];
    if (order % 4 == 2) cells[at] = 1;
    if (order % 4 == 3) atomicAdd(cells[at], 1);
}
"""
MEMORIES = {
    "buffer": "layout(binding = 2) coherent buffer Cells { uint cells[]; };",
    "shared": "shared uint cells[1300] = {};",
}
STEP = st.fixed_dictionaries(
    {
        "barrier": st.sampled_from([0, 0, 1, 2]),
        "use": st.integers(READ, ATOMIC),
        "first": st.sampled_from([0, 1, 8, 16, 32]),
        "count": st.sampled_from([1, 2, 7, 16, 32, 64]),
        "start": st.sampled_from([1000, 1000, 1001, 1008, 1016]),
        "stride": st.sampled_from([1, 1, 0, 2, 3, -1]),
    }
)


@pytest.mark.parametrize("memory", MEMORIES)
def test_random_schedules_against_the_definition_of_a_race(memory):
    """Each step is a barrier, or none, and then an access by some of two workgroups of two subgroups."""
    kernel = build(glsl(INTERPRETER, MEMORIES[memory], 32, ["GL_EXT_null_initializer"]), subgroup_size=16)

    @settings(max_examples=250)
    @given(st.lists(STEP, min_size=1, max_size=4))
    def check(steps):
        program, accesses, races = np.zeros(1024, np.uint32), [], False
        program[0] = len(steps)
        for now, step in enumerate(steps):
            program[1 + 65 * now], use = step["barrier"], step["use"]
            for who in range(step["first"], min(64, step["first"] + step["count"])):
                cell = step["start"] + step["stride"] * who
                program[2 + 65 * now + who] = 4 * cell + use
                for then, other, other_use, other_cell in accesses:
                    reach = (1, 16, 32)[max((later["barrier"] for later in steps[then + 1 : now + 1]), default=0)]
                    is_common = cell == other_cell and (memory == "buffer" or who // 32 == other // 32)
                    races |= is_common and (use != other_use or use == WRITE) and who // reach != other // reach
                accesses.append((now, who, use, cell))
        cells = {2: np.zeros(1300, np.uint32)} if memory == "buffer" else {}
        assert bool(findings(kernel, 0, 2, {0: program, **cells})) == races

    check()
