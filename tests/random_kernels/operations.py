"""What random kernels compute: each operation's GLSL beside its meaning in NumPy.

In a template, T is the type of the operands. Guards against undefined cases are part of the template.
"""

import operator

import numpy as np

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "ui" for size in (1, 2, 4, 8)]


def _unsigned(x):
    return x.astype(f"u{x.itemsize}")


def _count(x):
    return x & (8 * x.itemsize - 1)


def _divide(a, b):
    return (a - np.fmod(a, b)) // b


def _top_bit(x):
    return np.frexp(x.astype(np.float64))[1] - 1


def _operators(names):
    return {f"({{0}} {symbol} {{1}})": getattr(operator, name) for symbol, name in names.items()}


WRAPPING = _operators({"+": "add", "-": "sub", "*": "mul", "&": "and_", "|": "or_", "^": "xor"})
COMPARISONS = _operators({"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"})
LOGICAL = _operators({"&&": "and_", "||": "or_", "^^": "xor", "==": "eq"}) | {"(!{0})": operator.invert}
ANY_INTEGER = {
    "(~{0})": operator.invert,
    "(-{0})": operator.neg,
    "({0} << ({1} & T(BITS - 1)))": lambda a, b: a << _count(b),
    "({0} >> ({1} & T(BITS - 1)))": lambda a, b: a >> _count(b),
    "({0} / (({1} & T(63)) + T(1)))": lambda a, b: _divide(a, (b & 63) + 1),
    "min({0}, {1})": np.minimum,
    "max({0}, {1})": np.maximum,
    "clamp({0}, T(3), T(100))": lambda a: np.clip(a, 3, 100),
}
SIGNED = {
    "abs({0} | T(1))": lambda a: abs(a | 1),
    "sign({0})": np.sign,
    "({0} / (T(-2) - ({1} & T(63))))": lambda a, b: _divide(a, -2 - (b & 63)),
    "(({0} & T(127)) % (({1} & T(15)) + T(1)))": lambda a, b: (a & 127) % ((b & 15) + 1),
}
UNSIGNED = {
    "({0} / max({1}, T(1)))": lambda a, b: a // np.maximum(b, 1),
    "({0} % ({1} | T(1)))": lambda a, b: a % (b | 1),
}
WORDS = {
    "T(bitCount({0}))": lambda a: np.bitwise_count(_unsigned(a)),
    "T(findMSB({0}))": lambda a: _top_bit(np.where(a < 0, ~a, a)),
    "T(findLSB({0}))": lambda a: _top_bit(_unsigned(a & -a)),
    "bitfieldExtract({0}, int({1} & T(15)), 9)": lambda a, b: a << (23 - (b & 15)) >> 23,
    "bitfieldInsert({0}, {1}, 5, 7)": lambda a, b: a ^ ((a ^ b << 5) & 0xFE0),
    "T(unpack8({0})[{1} & T(3)])": lambda a, b: (a >> 8 * (b & 3)).astype(f"{a.dtype.kind}1"),
    # Floats, with values for which every step is exact.
    "T(float({0} & T(1023)) * float({1} & T(1023)) + 0.5)": lambda a, b: (a & 1023) * (b & 1023),
    "T(float16_t({0} & T(31)) * float16_t({1} & T(31)))": lambda a, b: (a & 31) * (b & 31),
    "T(floor(double({0}) * 0.25lf))": lambda a: a >> 2,
}


def integer_operations(type):
    return ANY_INTEGER | (SIGNED if type.kind == "i" else UNSIGNED) | (WORDS if type.itemsize == 4 else {})


def _axis(linear, sizes, axis):
    return np.unravel_index(linear, sizes, order="F")[axis]


def built_ins(size, groups):
    """Name: whether it is uniform in a workgroup, its largest value, and how a `State` finds it."""
    table = {
        "gl_LocalInvocationIndex": (False, np.prod(size) - 1, lambda s: s.index),
        "gl_SubgroupInvocationID": (False, 127, lambda s: s.lane),
        "gl_SubgroupID": (False, np.prod(size) // 4, lambda s: s.index // s.subgroup_size),
        "gl_SubgroupSize": (True, 128, lambda s: s.subgroup_size),
        "gl_NumSubgroups": (True, np.prod(size), lambda s: -(-np.prod(size) // s.subgroup_size)),
    }
    for i, axis in enumerate("xyz"):
        table[f"gl_LocalInvocationID.{axis}"] = (False, size[i] - 1, lambda s, i=i: _axis(s.index, size, i))
        table[f"gl_WorkGroupID.{axis}"] = (True, groups[i] - 1, lambda s, i=i: _axis(s.group, groups, i))
        table[f"gl_NumWorkGroups.{axis}"] = (True, groups[i], lambda s, i=i: groups[i])
        table[f"gl_GlobalInvocationID.{axis}"] = (
            False,
            size[i] * groups[i] - 1,
            lambda s, i=i: _axis(s.group, groups, i) * size[i] + _axis(s.index, size, i),
        )
    return table


# Arithmetic on indices. Template: its meaning, and the largest result given the largest operands.
INDEX_BY_CONSTANT = {
    "({0} + {1})": (operator.add, operator.add),
    "({0} * {1})": (operator.mul, operator.mul),
    "({0} / {1})": (operator.floordiv, operator.floordiv),
    "({0} % {1})": (operator.mod, lambda a, k: k - 1),
    "({0} & ({1} - 1u))": (lambda a, k: a & (k - 1), lambda a, k: k - 1),
    "({0} & ~({1} - 1u))": (lambda a, k: a & ~np.uint32(k - 1), lambda a, k: a),
    "({0} << ({1} % 5u))": (lambda a, k: a << k % 5, lambda a, k: a << k % 5),
    "({0} >> ({1} % 7u))": (lambda a, k: a >> k % 7, lambda a, k: a >> k % 7),
    "({0} ^ {1})": (operator.xor, operator.add),
    "({0} - {1})": (operator.sub, lambda a, k: 2**32),
    "({1} - {0})": (lambda a, k: k - a, lambda a, k: k if a <= k else 2**32),
    "min({0}, {1})": (np.minimum, min),
    "uint((int({0}) - 9) / int({1}) + 9)": (lambda a, k: _divide(a.astype(np.int32) - 9, k) + 9, lambda a, k: 2**32),
    "uint(uint8_t({0} + {1}))": (lambda a, k: (a + k) & 255, lambda a, k: 255),
}
INDEX_BY_INDEX = {
    "({0} + {1})": (operator.add, operator.add),
    "({0} | {1})": (operator.or_, operator.add),
    "({0} * {1})": (operator.mul, operator.mul),
    "({0} - {1})": (operator.sub, lambda a, b: 2**32),
    "({0} / ({1} % 64u + 1u))": (lambda a, b: a // (b % 64 + 1), lambda a, b: a),
    "({0} % ({1} % 64u + 1u))": (lambda a, b: a % (b % 64 + 1), lambda a, b: 63),
}

# Name: the combining function, and its identity given the type's limits.
COMBINING = {
    "Add": (np.add, lambda limits: 0),
    "Min": (np.minimum, lambda limits: limits.max),
    "Max": (np.maximum, lambda limits: limits.min),
    "And": (np.bitwise_and, lambda limits: limits.max + limits.min),
    "Or": (np.bitwise_or, lambda limits: 0),
    "Xor": (np.bitwise_xor, lambda limits: 0),
    "Mul": (np.multiply, lambda limits: 1),
}
ATOMICS = [name for name in COMBINING if name != "Mul"]

# A subgroup operation maps `x` and `live`, with a row for each subgroup and a column for each lane, to such a matrix.


def _scans(name):
    combine, identity = COMBINING[name]

    def padded(x, live):
        return np.where(live, x, np.array(identity(np.iinfo(x.dtype)), x.dtype))

    def inclusive(x, live):
        return combine.accumulate(padded(x, live), axis=1, dtype=x.dtype)

    def exclusive(x, live):
        return padded(np.roll(inclusive(x, live), 1, axis=1), np.arange(x.shape[1]) > 0)

    def clustered(size):
        return lambda x, live: inclusive(x.reshape(-1, size), live.reshape(-1, size))[:, [-1] * size].reshape(x.shape)

    return {
        f"subgroup{name}({{0}})": lambda x, live: inclusive(x, live)[:, -1:],
        f"subgroupInclusive{name}({{0}})": inclusive,
        f"subgroupExclusive{name}({{0}})": exclusive,
        f"subgroupClustered{name}({{0}}, 2u)": clustered(2),
        f"subgroupClustered{name}({{0}}, 4u)": clustered(4),
    }


def _first(x, live):
    return np.take_along_axis(x, live.argmax(axis=1, keepdims=True), axis=1)


def _lanes(x):
    return np.arange(x.shape[1])


SCANS = {template: function for name in COMBINING for template, function in _scans(name).items()}
VOTES = {
    "subgroupBroadcastFirst({0})": _first,
    "T(subgroupAllEqual({0}))": lambda x, live: ((x == _first(x, live)) | ~live).all(axis=1, keepdims=True),
    "T(subgroupElect())": lambda x, live: live.cumsum(axis=1) == 1,
    "T(subgroupBallotFindLSB(subgroupBallot(true)))": lambda x, live: live.argmax(axis=1, keepdims=True),
    "T(subgroupBallotFindMSB(subgroupBallot(true)))": lambda x, live: (_lanes(x) * live).max(axis=1, keepdims=True),
}
BALLOTS = {  # of a condition
    "T(subgroupAll({0}))": lambda x, live: (x | ~live).all(axis=1, keepdims=True),
    "T(subgroupAny({0}))": lambda x, live: (x & live).any(axis=1, keepdims=True),
    "T(subgroupBallot({0}).x)": lambda x, live: (x & live)[:, :32] @ (1 << _lanes(x)[:32, None]),
    "T(subgroupBallotBitCount(subgroupBallot({0})))": lambda x, live: (x & live).sum(axis=1, keepdims=True),
    "T(subgroupBallotInclusiveBitCount(subgroupBallot({0})))": lambda x, live: (x & live).cumsum(axis=1),
    "T(subgroupBallotExclusiveBitCount(subgroupBallot({0})))": lambda x, live: (x & live).cumsum(axis=1) - (x & live),
    "T(subgroupBallotBitCount(subgroupBallot({0}) & gl_SubgroupGeMask))": (
        lambda x, live: (x & live)[:, ::-1].cumsum(axis=1)[:, ::-1]
    ),
}

# Template: the lane that is read, in GLSL and in NumPy. K is a small constant, and I any index.
SHUFFLES = {
    "subgroupShuffle({0}, I % SIZE)": ("I % SIZE", lambda lane, size, k, i: i % size),
    "subgroupShuffleXor({0}, K)": ("LANE ^ K", lambda lane, size, k, i: lane ^ k),
    "subgroupShuffleUp({0}, K)": ("LANE - K", lambda lane, size, k, i: lane - k),
    "subgroupShuffleDown({0}, K)": ("LANE + K", lambda lane, size, k, i: lane + k),
    "subgroupBroadcast({0}, K)": ("K", lambda lane, size, k, i: lane * 0 + k),
    "subgroupRotate({0}, K)": ("(LANE + K) % SIZE", lambda lane, size, k, i: (lane + k) % size),
    "subgroupQuadBroadcast({0}, K)": ("LANE & ~3u | K", lambda lane, size, k, i: lane & ~3 | k),
    "subgroupQuadSwapVertical({0})": ("LANE ^ 2u", lambda lane, size, k, i: lane ^ 2),
}
