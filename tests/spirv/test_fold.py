import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spirula.spirv import op
from spirula.spirv.fold import fold

NUMPY = {  # opcode: whether it is signed, and the same operation
    op.IAdd: (False, np.add),
    op.ISub: (False, np.subtract),
    op.IMul: (False, np.multiply),
    op.UDiv: (False, np.floor_divide),
    op.UMod: (False, np.mod),
    op.SDiv: (True, lambda a, b: (a - np.fmod(a, b)) // b),
    op.SRem: (True, np.fmod),
    op.SMod: (True, np.mod),
    op.BitwiseXor: (False, np.bitwise_xor),
    op.ULessThan: (False, np.less),
    op.SLessThan: (True, np.less),
    op.SGreaterThanEqual: (True, np.greater_equal),
}


@pytest.mark.parametrize("opcode", NUMPY)
@given(bits=st.sampled_from([8, 16, 32, 64]), a=st.integers(-(2**63), 2**63), b=st.integers(-(2**63), 2**63))
def test_integer_operations_agree_with_numpy(opcode, bits, a, b):
    signed, operation = NUMPY[opcode]
    a, b = a % 2**bits, b % 2**bits or 1
    x, y = (np.array([value], f"uint{bits}").view(f"{'' if signed else 'u'}int{bits}") for value in (a, b))
    with np.errstate(all="ignore"):
        assert fold(opcode, [a, b], bits, bits) == int(operation(x, y)[0]) % 2**bits


@pytest.mark.parametrize(
    ("opcode", "arguments", "bits", "result_bits", "result"),
    [
        (op.UDiv, [7, 0], 32, 32, 7),
        (op.SRem, [7, 0], 32, 32, 0),
        (op.SDiv, [0x80, 0xFF], 8, 8, 0x80),
        (op.ShiftLeftLogical, [1, 33], 32, 32, 2),
        (op.ShiftRightArithmetic, [0x80, 7], 8, 8, 0xFF),
        (op.ShiftRightLogical, [0x80, 7], 8, 8, 1),
        (op.SConvert, [0x80], 8, 16, 0xFF80),
        (op.UConvert, [0x1280], 16, 8, 0x80),
        (op.LogicalNot, [0], 1, 1, 1),
    ],
)
def test_edges(opcode, arguments, bits, result_bits, result):
    assert fold(opcode, arguments, bits, result_bits) == result
