import pytest
from random_kernels.generator import generate
from random_kernels.reducer import reduce
from random_kernels.runner import difference, module_of

from spirula.cpu import SUBGROUP_SIZES


@pytest.mark.parametrize("seed", range(18))
def test_the_engine_agrees_with_numpy(seed):
    program = generate(seed)
    assert difference(program, module_of(program), subgroup_size=SUBGROUP_SIZES[seed % len(SUBGROUP_SIZES)]) is None


@pytest.mark.parametrize("seed", range(100, 106))
def test_the_engine_agrees_with_numpy_on_optimized_modules(seed, peer):
    peer("glslang"), peer("spirv-opt")
    program = generate(seed)
    assert difference(program, module_of(program, "glslang", optimize=True), subgroup_size=16) is None


def test_a_seed_fixes_the_kernel():
    assert generate(7).source() == generate(7).source() != generate(8).source()


def test_reduction_keeps_the_fault_and_little_else():
    program = generate(3)
    before = program.source()
    reduce(program, lambda smaller: "atomicMax" in smaller.source())
    assert "atomicMax" in program.source()
    assert len(program.source()) < len(before) / 5
