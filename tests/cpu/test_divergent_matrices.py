"""Random programs in which invocations treat their own shares of matrices differently, against a run of each in Python.

Every way of making, copying, selecting, merging, passing and returning a matrix is among the statements, and so are
cooperative vectors and tensor layouts. SPIRULA_SEEDS=1000 runs more programs.
"""

import os
from random import Random

import numpy as np
import pytest
from glsl_harness import matrix_type, run
from numpy.testing import assert_array_equal
from random_flow import Flow

from spirula.cpu import ELEMENT_LAYOUTS

KEPT = ["m0", "m1", "global_", "list[0]", "list[1]", "list[2]", "pair.first", "pair.rest[0]", "pair.rest[1]"]
NAMES = [*KEPT, "list[own % 3]", "pair.rest[own & 1]"]
EXTENSIONS = ["GL_EXT_cooperative_matrix_maintenance1", "GL_NV_cooperative_matrix2", "GL_NV_cooperative_vector"]
ROWS = "N, gl_CooperativeMatrixLayoutRowMajor"

# X, Y and Z are matrices, K is a number, and C a condition. In Python a matrix is an array of the invocation's share.
STATEMENTS = {
    "{X} = {Y};": "{X} = {Y}",
    "{X} = M(5);": "{X} = filled(5)",
    "{X} = M({K});": "{X} = filled({K})",
    "{X} = {C} ? {Y} : M(6);": "{X} = {Y} if {C} else filled(6)",
    "{X} = {C} ? {Y} : {Z};": "{X} = {Y} if {C} else {Z}",
    "{{ M t = {X}; {X} = {Y}; {Y} = t; }}": "t = {X}; {X} = {Y}; {Y} = t",
    "{X}[{K} % m0.length()] = {K};": "{X} = inserted({X}, {K}, {K})",
    "{{ M t = M(0); t[0] = {Y}[{K} % m0.length()]; {X} = t; }}": "{X} = inserted(filled(0), 0, {Y}[{K} % len(m0)])",
    "{X} = {Y} * 3 - {Z};": "{X} = {Y} * 3 - {Z}",
    "{X} = M(U({Y}) + U(2u));": "{X} = {Y} + 2",
    "{X} = chosen({Y}, {K});": "{X} = chosen({Y}, {K})",
    "{{ M t = {X}; reset(t, {K}); {X} = t; }}": "{X} = filled(9) if {K} & 2 else {X}",
    "{X} = table[{K} % 2];": "{X} = filled(11 + {K} % 2)",
    "list = M[3](list[1], M(8), {X});": "list = [list[1], filled(8), {X}]",
    "pair = Pair({X}, table);": "pair.first, pair.rest = {X}, [filled(11), filled(12)]",
    "pair = turned(pair, {K});": "if {K} & 1: pair.first, pair.rest = pair.rest[0], [filled(4), pair.first]",
    "v = v * 3 + V({K});": "v = v * 3 + np.int32({K})",
    "if ({C}) v = V(2); v[{K} % 5] = {X}[0];": "v = inserted(v * 0 + 2 if {C} else v, {K}, {X}[0])",
    "{X}[0] = v[{K} % 5];": "{X} = inserted({X}, 0, v[{K} % 5])",
    "views[{K} & 1] = sliceTensorLayoutNV(views[own & 1], 1, N * N);": "views[{K} & 1] = views[own & 1] + 1",
    "coopMatLoadTensorNV({X}, ramp, 0, views[{K} & 1]);": "{X} = numbers + views[{K} & 1]",
}
# These need the whole subgroup. Without it, the lanes that take part still get their shares, and the rest keep theirs.
WHOLE = {
    f"coopMatLoad({{X}}, ramp, 4, {ROWS});": "{X} = numbers + 4",
    "{X} = coopMatMulAdd(ones_a, ones_b, {Y});": "{X} = {Y} + n",
}
FUNCTIONS = """
    struct Pair { M first; M rest[2]; };
    const M table[2] = M[2](M(11), M(12));
    M global_ = M(1);
    M chosen(M x, int k) { if (k % 3 == 0) return M(3); if (k % 3 == 1) { x[0] = k; return x; } return global_; }
    void reset(inout M x, int k) { if ((k & 2) != 0) x = M(9); }
    Pair turned(Pair p, int k) { if ((k & 1) == 0) return p; return Pair(p.rest[0], M[2](M(4), p.first)); }"""
PRELUDE = """
class pair: rest = [None, None]
def filled(k): return np.full(len(numbers), k, np.int32)
def inserted(x, k, value): return np.where(np.arange(len(x)) == k % len(x), np.int32(value), x)
def chosen(x, k): return [filled(3), inserted(x, 0, k), global_][k % 3]
list, v, views = [None] * 3, np.zeros(5, np.int32), [0, 0]
"""


@pytest.mark.parametrize("seed", range(int(os.environ.get("SPIRULA_SEEDS", 10))))
def test_each_invocation_keeps_its_own_share(seed):
    random = Random(seed)
    scope, n = ["Subgroup", "Workgroup"][seed % 2], random.choice([8, 16])
    subgroup_size, subgroups = random.choice([4, 8, 16, 32]), random.choice([1, 2])
    size, teams = subgroup_size * subgroups, subgroups if scope == "Subgroup" else 1
    flow = Flow(random, STATEMENTS | WHOLE if scope == "Subgroup" else STATEMENTS, NAMES)
    blocks = [flow.block(2, ["own", "own", "id", "(id >> 2)", "subgroup"]) for _ in range(3)]
    glsl, python = zip(*blocks, strict=True)

    def each(call):
        return [
            f"{call}({name}, matrices, (team * {len(KEPT)} + {at}) * N * N, {ROWS});" for at, name in enumerate(KEPT)
        ]

    types = {"M": ("int", "Accumulator"), "U": ("uint", "Accumulator"), "A": ("int", "A"), "B": ("int", "B")}
    before = "".join(f"#define {name} {matrix_type(t, n, n, use, scope)}\n" for name, (t, use) in types.items())
    before += f"#define N {n}\n#define V coopvecNV<int, 5>\n{FUNCTIONS}"
    lines = [
        "int id = int(gl_LocalInvocationIndex), own = owns[id], subgroup = int(gl_SubgroupID);",
        f"int team = {'subgroup' if scope == 'Subgroup' else 0};",
        "M m0, m1, list[3]; Pair pair; V v = V(0); A ones_a = A(1); B ones_b = B(1); tensorLayoutNV<1> views[2];",
        "views[0] = views[1] = setTensorLayoutDimensionNV(createTensorLayoutNV(1), N * N);",
        f"coopMatLoad(m0, ramp, 0, {ROWS});",
        "for (int e = 0; e < m0.length(); e++) places[id * m0.length() + e] = m0[e];",
        *each("coopMatLoad"),
        *glsl,
        "m0 = coopMatMulAdd(ones_a, ones_b, m0) - M(N);",  # so that lanes which wait still hold their ones
        *each("coopMatStore"),
        "coopVecStoreNV(v, vectors, id * 32);",
    ]
    first = np.frombuffer(random.randbytes(teams * len(KEPT) * n * n * 4), np.int32).reshape(teams, len(KEPT), -1)
    owns = np.array([random.randrange(100) for _ in range(size)], np.int32)
    matrices, places, vectors = first.copy(), np.zeros(teams * n * n, np.int32), np.zeros((size, 8), np.int32)
    buffers = {"matrices": matrices, "owns": owns, "places": places, "vectors": vectors}
    buffers["ramp"] = np.arange(4096, dtype=np.int32)
    options = {"subgroup_size": subgroup_size, "element_layout": random.choice(ELEMENT_LAYOUTS)}
    print(before, *lines, size, options, sep="\n")
    run("\n".join(lines), buffers, before=before, extensions=EXTENSIONS, size=size, reverse=seed % 3 == 0, **options)

    program = compile("if True:\n" + "\n".join(python), "program", "exec")
    for id, numbers in enumerate(places.reshape(size, -1)):
        team = id * teams // size
        state = {"np": np, "n": n, "numbers": numbers, "id": id, "own": int(owns[id]), "subgroup": id // subgroup_size}
        state["shares"] = first[team][:, numbers]
        exec(PRELUDE + ", ".join(KEPT) + " = shares", state)
        exec(program, state)
        assert_array_equal(matrices[team][:, numbers], [eval(name, state) for name in KEPT], f"invocation {id}")
        assert_array_equal(vectors[id, :5], state["v"])


@pytest.mark.parametrize("scope", ["Subgroup", "Workgroup"])
def test_a_constant_under_a_branch_leaves_barriers_in_step(scope):
    x = np.zeros(16, np.int32)
    body = """
        uint id = gl_LocalInvocationIndex;
        M m = M(1);
        if (id >= 4 && id < 12) m = M(2);
        if (id >= 8) m[0] += m[1];
        passed[id] = m[0];
        barrier();
        x[id] = passed[15 - id];"""
    before = f"#define M {matrix_type('int', 8, 8, scope=scope)}\nshared int passed[16];"
    run(body, {"x": x}, before=before, size=16, subgroup_size=8)
    assert x[::-1].tolist() == [1] * 4 + [2] * 4 + [4] * 4 + [2] * 4


def test_a_subgroup_that_is_not_full_still_fills_and_copies_whole_matrices():
    x = np.zeros(64, np.float32)
    body = """
        M m = M(1);
        for (int i = 0; i < int(x[0]) + 2; i++) m = x[1] == i ? M(3) : m;
        coopMatStore(m, x, 0, 8, gl_CooperativeMatrixLayoutRowMajor);"""
    run(body, {"x": x}, before=f"#define M {matrix_type('float', 8, 8)}", size=5, subgroup_size=8)
    assert x.tolist() == [3] * 64
