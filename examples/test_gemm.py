"""How a kernel's own tests might look. Run them with `pytest examples`."""

from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16

import spirula
from spirula.testing import assert_close, each_subgroup_size, sweep

SHADER = Path(__file__).with_name("gemm_bf16.comp")
SPEC = {0: "subgroup_size"}
M, N, K = 64, 96, 48


def problem():
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape).astype(bfloat16) for shape in ((M, K), (K, N)))
    buffers = {"A": a, "B": b, "C": np.full((M, N), np.nan, bfloat16)}
    return buffers, a.astype(np.float64) @ b.astype(np.float64)


@each_subgroup_size(16, 32, 64)
def test_is_correct_and_free_of_findings(subgroup_size):
    buffers, product = problem()
    kernel = spirula.Kernel(SHADER, spec=SPEC, subgroup_size=subgroup_size, check=True)
    kernel.run((N // 32, M // 32), buffers, push={"m": M, "n": N, "k": K})
    assert_close(buffers["C"], product)


def test_relies_on_nothing_that_devices_differ_in():
    buffers, product = problem()
    report = sweep(SHADER, (N // 32, M // 32), buffers, {"m": M, "n": N, "k": K}, spec=SPEC, expected={"C": product})
    assert report, str(report)
