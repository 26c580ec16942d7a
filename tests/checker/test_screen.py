"""The screen spares the judge what plain barriers order, and hides no race from it."""

import numpy as np
import pytest
from glsl_harness import build, findings, glsl

from spirula.checker.races import running

VULKAN = "#pragma use_vulkan_memory_model\n"
BARRIER = "controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, gl_StorageSemanticsBuffer, {})"
ORDERS = BARRIER.format("gl_SemanticsAcquireRelease")
FLUSHES = BARRIER.format("gl_SemanticsAcquireRelease | gl_SemanticsMakeAvailable | gl_SemanticsMakeVisible")
FENCES = "memoryBarrierBuffer(); barrier()"


@pytest.fixture
def judged(monkeypatch):
    """For each run of the judge, how many memories it has watched."""
    counts, judge = [], running._Run.judge

    def counting(run, *arguments):
        judge(run, *arguments)
        counts.append(sum(route.mode != 0 for route in run.routes))

    monkeypatch.setattr(running._Run, "judge", counting)
    return counts


def races(body, qualifier="coherent", model="", groups=3, size=64):
    """`d` has the qualifier, and `same` is the same array without it."""
    before = f"{model}layout(binding = 2) {qualifier} buffer D {{ uint d[]; }}; shared uint s[64];"
    before += "layout(binding = 3) buffer Same { uint same[]; };"
    data = np.zeros(groups * size, np.uint32)
    found = findings(build(glsl(body, before, size)), groups=groups, buffers={2: data, 3: data})
    assert {finding.kind for finding in found} <= {"data-race"}
    return len(found)


@pytest.mark.parametrize(
    ("qualifier", "model", "between"),
    [("coherent", "", FENCES), ("workgroupcoherent", VULKAN, ORDERS), ("nonprivate", VULKAN, FLUSHES)],
)
def test_an_exchange_through_a_buffer_needs_no_judge(judged, qualifier, model, between):
    body = f"for (uint k = 1; k < 300 + a[0]; k++) {{ uint x = d[global ^ k]; {between}; d[global] = x; {between}; }}"
    assert not races(body, qualifier, model, groups=300, size=512) and not judged


@pytest.mark.parametrize(
    "body",
    [
        f"d[global] = 1; {FENCES}; a[global] = d[(global + 64) % 192];",
        f"d[global] = 1; {FENCES}; a[global] = same[global ^ 1];",
        f"same[global] = 1; {FENCES}; a[global] = d[global ^ 1];",
        "memoryBarrierBuffer(); d[global] = 1; barrier(); a[global] = d[global ^ 1];",
        "d[global] = 1; if (id < 63) memoryBarrierBuffer(); barrier(); a[global] = d[global ^ 1];",
        f"{FENCES}; d[global] = 1; barrier(); a[global] = d[global ^ 1];",
        f"a[global] = d[global ^ 1]; for (uint k = 0; k < a[999]; k++) {{ {FENCES}; }} d[global] = 1;",
    ],
)
def test_a_barrier_excuses_only_what_it_orders(body):
    assert races(body) == 1


LAST_GROUP = """
    s[id] = id; barrier(); f[global] = s[63 - id];
    if (id != 0) return;
    d[group] = 1; memoryBarrierBuffer();
    if (atomicAdd(a[0], 1) == 2) { memoryBarrierBuffer(); a[1] = d[0] + d[1] + d[2]; }"""


def test_memories_that_the_screen_has_passed_are_not_judged(judged):
    assert not races(LAST_GROUP) and judged == [2]


@pytest.mark.parametrize("more", ["f[64] = 1;", "a[2 + group] = same[(group + 1) % 3];", "s[5] = 1;"])
def test_a_race_beside_a_message_between_workgroups_is_found(more):
    assert races(LAST_GROUP + more)
