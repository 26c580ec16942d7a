"""Random programs on a few cooperative matrices, each written in GLSL and in Python, to test how matrices share memory.

The components are integers, so results are exact. SPIRULA_SEEDS=1000 runs more programs.
"""

import os
from random import Random

import numpy as np
import pytest
from glsl_harness import matrix_type, run
from numpy.testing import assert_array_equal
from random_flow import Flow

from spirula.cpu import ELEMENT_LAYOUTS

NAMES = ["m0", "m1", "m2", "m3", "list[0]", "list[1]", "list[number & 1]"]
EXTENSIONS = ["GL_EXT_cooperative_matrix_maintenance1", "GL_NV_cooperative_matrix2"]
SPACE = "team * N * N, N, gl_CooperativeMatrixLayout"

# X, Y and Z are matrices, and K is a number that is the same for all who hold them.
STATEMENTS = {
    "{X} = {Y};": "{X} = {Y}",
    "{{ M t = {X}; {X} = {Y}; {Y} = t; }}": "{X}, {Y} = {Y}, {X}",
    "{X} = {Y} + {Z};": "{X} = {Y} + {Z}",
    "{X} = {Y} * {Z} - {X};": "{X} = {Y} * {Z} - {X}",
    "{X} = {Y} * ({K} | 1) + M({K});": "{X} = {Y} * np.int32({K} | 1) + np.int32({K})",
    "{X} = coopMatMulAdd(A({Y}), B({Z}), {X});": "{X} = {Y} @ {Z} + {X}",
    "{X} = coopMatMulAdd(A({X}), B({Y}), {Z});": "{X} = {X} @ {Y} + {Z}",
    "{X} = coopMatMulAdd(a, b, {Y});": "{X} = a @ b + {Y}",
    "a = A({X});": "a = {X}",
    "coopMatTransposeEXT(b, {X});": "b = {X}.T",
    "{X} = M(b);": "{X} = b",
    "coopMatReduceEXT({X}, {Y}, gl_CooperativeMatrixReduceRowEXT, sum);": "{X} = {Y} @ np.ones_like({Y})",
    "coopMatPerElementEXT({X}, {Y}, mixed, {Z});": "{X} = {Y} * row + {Z} + column",
    "for (int e = 0; e < m0.length(); e++) {X}[e] = {X}[e] * 3 + {Y}[e];": "{X} = {X} * 3 + {Y}",
    "for (int e = 0; e < m0.length(); e++) if (({Y}[e] & 2) == 0) {X}[e] = 7;": "{X} = np.where({Y} & 2, {X}, 7)",
    "{X} = twice({Y}, m3);": "t, m3 = {Y} + {Y}, m3 + {Y}; {X} = t",
    f"barrier(); coopMatStore({{X}}, tile, {SPACE}RowMajor); barrier();": "tile = {X}",
    f"coopMatLoad({{X}}, tile, {SPACE}ColumnMajor);": "{X} = tile.T",
}
FUNCTIONS = """
    int sum(const in int x, const in int y) { return x + y; }
    int mixed(const in uint row, const in uint column, const in int x, const in int y) {
        return x * int(row) + y + int(column);
    }
    M twice(M x, inout M total) { total = total + x; x = x + x; return x; }"""


@pytest.mark.parametrize("seed", range(int(os.environ.get("SPIRULA_SEEDS", 8))))
def test_random_matrix_programs(seed):
    random = Random(seed)
    scope, n = random.choice(["Subgroup", "Workgroup"]), random.choice([8, 16, 24])
    subgroup_size, subgroups = random.choice([4, 16, 32]), random.choice([1, 2, 4])
    subgroups = min(subgroups, 64 // subgroup_size)  # so that every invocation owns as many elements as any other
    teams, flow = subgroups if scope == "Subgroup" else 1, Flow(random, STATEMENTS, NAMES, apart="team")
    glsl, python = zip(*(flow.block(3, ["number", "other"]) for _ in range(2)), strict=True)
    numbers = np.array([random.randrange(12), random.randrange(12)], np.int32)
    matrices = np.frombuffer(random.randbytes(teams * 6 * n * n * 4), np.int32).reshape(teams, 6, n, n).copy()
    expected = matrices.copy()
    for team, (m0, m1, m2, m3, *rest) in enumerate(matrices):
        row, column = np.indices((n, n), np.int32)
        state = {"m0": m0, "m1": m1, "m2": m2, "m3": m3, "list": rest, "a": m0, "b": m1, "tile": m2, "team": team}
        state |= {"np": np, "number": int(numbers[0]), "other": int(numbers[1]), "row": row, "column": column}
        exec("if True:\n" + "\n".join(python), state)
        expected[team] = [eval(name, state) for name in NAMES[:6]]

    def each(call):
        places = (f"(team * 6 + {i}) * N * N, N, gl_CooperativeMatrixLayoutRowMajor" for i in range(6))
        return "\n".join(f"{call}({name}, matrices, {place});" for name, place in zip(NAMES, places, strict=False))

    types = {"M": "Accumulator", "A": "A", "B": "B"}
    before = "".join(f"#define {name} {matrix_type('int', n, n, use, scope)}\n" for name, use in types.items())
    before += f"#define N {n}\nshared int tile[{teams} * N * N];{FUNCTIONS}"
    lines = [
        f"int team = {'int(gl_SubgroupID)' if scope == 'Subgroup' else 0}, number = numbers[0], other = numbers[1];",
        "M m0, m1, m2, m3, list[2];",
        each("coopMatLoad"),
        f"A a = A(m0); B b = B(m1); coopMatStore(m2, tile, {SPACE}RowMajor); barrier();",
        *glsl,
        each("coopMatStore"),
    ]
    options = {"subgroup_size": subgroup_size, "element_layout": random.choice(ELEMENT_LAYOUTS), "reverse": seed % 2}
    print(before, *lines, numbers, subgroups, options, sep="\n")
    buffers = {"matrices": matrices, "numbers": numbers}
    run("\n".join(lines), buffers, before=before, extensions=EXTENSIONS, size=subgroups * subgroup_size, **options)
    assert_array_equal(matrices, expected)
