"""What the checker takes to be beyond the reach of data must really be the same for all data."""

from random import Random

import numpy as np
from glsl_harness import build, glsl
from random_flow import Flow

from spirula.checker.traces.tracing import PART

STATEMENTS = dict.fromkeys(
    [
        "{X} = {Y} + {K};",
        "{X} = {C} ? {Y} : 3;",
        "{X} = int(subgroupBallot(true).x % 11);",
        "{X} = subgroupMax({Y}) & 7;",
        "{{ int list[3] = int[3](1, {Y}, 2); {X} = list[{K} % 3]; }}",
        "if ({C} && {X} == 2) return;",
        "f[id * 16 + ({X} & 15)] = 1;",
    ],
    "",
)
EXTENSIONS = ["GL_KHR_shader_subgroup_ballot", "GL_KHR_shader_subgroup_arithmetic"]


def test_a_route_that_is_not_steered_writes_the_same_bytes_for_all_data():
    seen = set()
    for seed in range(30):
        random = Random(seed)
        flow = Flow(random, STATEMENTS, ["p", "q", "r"])
        blocks = [flow.block(2, ["me"] * 6 + ["p", "data"])[0] for _ in range(2)]
        start = "int me = int(id), data = int(a[id]), p = 0, q = 1, r = 2;"
        body = "\n".join([start, *blocks, "f[id * 16 + (q & 15)] = 1;"])
        kernel, written = build(glsl(body, extensions=EXTENSIONS)), set()
        for _ in range(6):
            data, out = np.uint32([random.randrange(40) for _ in range(64)]), np.zeros(1024, np.float32)
            kernel.run(1, {0: data, 1: out}, bytes(4))
            written.add(out.tobytes())
        (route,) = [route for route in kernel._pipeline.observed.parts[PART].routes if route.writes]
        assert route.is_steered or len(written) == 1, body
        seen.add((route.is_steered, len(written) > 1))
    assert seen >= {(False, False), (True, True)}
