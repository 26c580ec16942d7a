"""The kernels of the engine benchmark, with their inputs. All values are small integers, so every result is exact."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import ml_dtypes
import numpy as np

KERNELS = Path(__file__).parent / "kernels"
ONE_SUBGROUP = {0: "subgroup_size"}


@dataclass
class Workload:
    """`work` counts `unit`s. `matmul` is the same product in NumPy. `peer` holds the fields that lavapipe changes."""

    name: str
    shader: str
    groups: int | tuple[int, int]
    inputs: list[np.ndarray]
    expected: np.ndarray
    push: dict[str, int]
    work: int
    unit: str
    spec: dict = field(default_factory=dict)
    defines: dict = field(default_factory=dict)
    matmul: Callable[[], object] | None = None
    peer: dict = field(default_factory=dict)


def small(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).integers(-3, 4, shape, np.int8).astype(np.float32)


def stream(n: int) -> Workload:
    x, y = small(2, n)
    return Workload("streaming", "stream.comp", n // 256, [x, y], 2 * x + y, {"n": n}, 12 * n, "B")


def reduction(rows: int, n: int) -> Workload:
    x = small(rows, n)
    return Workload("row sums", "reduce.comp", rows, [x], x.sum(1), {"n": n}, x.nbytes, "B")


def divergent(n: int, limit: int = 200) -> Workload:
    starts = np.random.default_rng(0).integers(1, 10_000, n, np.uint32)
    x, steps = np.arange(10_000, dtype=np.uint32), np.zeros(10_000, np.uint32)
    for _ in range(limit):
        steps += x != 1
        x = np.where(x == 1, x, np.where(x % 2, 3 * x + 1, x // 2))
    work = int(steps[starts].sum())
    return Workload("divergent", "divergent.comp", n // 64, [starts], steps[starts], {"limit": limit}, work, "step")


def matvec(rows: int, n: int) -> Workload:
    blocks, x = np.zeros((rows, n), [("scale", "f4"), ("nibbles", "u1", 16)]), small(32 * n)
    blocks["scale"], blocks["nibbles"] = small(rows, n), np.random.default_rng(0).integers(0, 256, (rows, n, 16))
    nibbles = np.stack([blocks["nibbles"] & 15, blocks["nibbles"] >> 4], -1).reshape(rows, n, 32)
    y = ((nibbles - np.float32(8)) * blocks["scale"][..., None]).reshape(rows, -1) @ x
    inputs = [blocks.view(np.uint8), x]
    return Workload("4-bit mat-vec", "matvec_4bit.comp", rows, inputs, y, {"n": n}, 64 * rows * n, "FLOP", ONE_SUBGROUP)


def gemm(n: int) -> Workload:
    a, b = small(2, n, n)
    c, groups = a @ b, (n // 64, n // 64)
    workload = Workload("tiled GEMM, f32", "gemm_tiled.comp", groups, [a, b], c.copy(), {"n": n}, 2 * n**3, "FLOP")
    workload.matmul = lambda: np.matmul(a, b, out=c)
    return workload


def matrix_gemm(n: int, name: str, glsl: str, dtype: type) -> Workload:
    """lavapipe lists matrices of 8 x 8 only, so it runs with those."""
    workload, total = gemm(n), ("int", np.int32) if dtype is np.int8 else ("float", np.float32)
    workload.name, workload.shader, workload.spec = f"matrix GEMM, {name}", "gemm_matrix.comp", ONE_SUBGROUP
    workload.inputs, workload.expected = [x.astype(dtype) for x in workload.inputs], workload.expected.astype(total[1])
    workload.defines = {"INPUT": glsl, "SUM": total[0]}
    workload.peer = {"spec": {**ONE_SUBGROUP, "TILE": 8}, "groups": (n // 32, n // 32)}
    return workload


def workloads(n: int) -> Iterator[Workload]:
    """`n` is the side of the GEMMs, and a multiple of 64."""
    yield stream(8 * n * n)
    yield reduction(4 * n, 4 * n)
    yield divergent(n * n)
    yield matvec(4 * n, n // 8)
    yield gemm(n)
    yield matrix_gemm(n, "f16", "float16_t", np.float16)
    yield matrix_gemm(n, "bf16", "bfloat16_t", ml_dtypes.bfloat16)
    yield matrix_gemm(n, "fp8", "floate4m3_t", ml_dtypes.float8_e4m3fn)
    yield matrix_gemm(n, "int8", "int8_t", np.int8)
