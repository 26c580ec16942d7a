"""Matrix multiplication, in blocks of accumulators that fill the host's registers.

Floats start from C and add one fused product at a time, in order of k, in float32 or float64; a narrower result is
rounded once at the end. The blocking therefore never changes a result.
"""

from __future__ import annotations

from math import gcd

from spirula.cpu.emit.emitter import Emitter, lowers
from spirula.cpu.emit.llvm import Function, Value
from spirula.cpu.emit.matrices import once
from spirula.cpu.emit.scalars import SIGN_BITS, byte_products, converted, has_byte_products
from spirula.cpu.emit.shuffles import permuted
from spirula.cpu.ir.graph import FORMATS
from spirula.cpu.ir.nodes import Node, Tile
from spirula.cpu.translate.scalars import FLOAT32, Number
from spirula.spirv import types
from spirula.spirv.enums import CooperativeMatrixOperands as Flags

_MAX_FLIPPED_BYTES = 1 << 16
_PRODUCTS_PER_TRIP = 64


@lowers("matrix.multiply")
def _lower(e: Emitter, node: Node) -> None:
    tiles = tuple(e.slot_of(matrix)[0] for matrix in (node, *node.args))
    slots = [e.matrix(matrix) for matrix in (node, *node.args)]
    with once(e, tiles[0]):
        e.f.outlined(_multiply, (tiles, *node.detail), *slots)


def _number(kind: str, signed: int) -> Number:
    return types.Float(FORMATS[kind]) if kind in FORMATS else types.Int(int(kind[1:]), bool(signed))


def _as(x: Value, signed: int, target: Number) -> Value:
    source = _number(x.kind, signed)
    if isinstance(source, types.Int) and isinstance(target, types.Int):
        return x.resize(target.bits, signed=source.signed)
    return x if source == target else converted(x, source, target)


def _largest_divisor(number: int, limit: int) -> int:
    return next(divisor for divisor in range(min(number, limit), 0, -1) if number % divisor == 0)


def _multiply(f: Function, tiles: tuple[Tile, ...], element: types.Scalar, flags: int, *slots: Value) -> None:
    (result, left, right, addend), (d, a, b, c), host = tiles, slots, f.unit.host
    a_signed, b_signed = flags & Flags.MatrixASignedComponentsKHR, flags & Flags.MatrixBSignedComponentsKHR
    working = _number(result.kind, flags & Flags.MatrixResultSignedComponentsKHR)
    saturates = isinstance(working, types.Int) and flags & Flags.SaturatingAccumulationKHR
    depth, width = left.columns, result.columns

    lanes = gcd(width, host.vector_bits // working.bits)
    vectors = _largest_divisor(width // lanes, host.vector_registers // 8)
    rows = _largest_divisor(result.rows, min(16, (host.vector_registers - 2 - vectors) // vectors))
    packs = (left.kind, right.kind, result.kind) == ("i8", "i8", "i32") and depth % 4 == 0
    packs = packs and has_byte_products(f, lanes) and left.bytes <= _MAX_FLIPPED_BYTES
    flips = packs and bool(a_signed) == bool(b_signed)
    step = 4 if packs else 1
    unrolled = _largest_divisor(depth // step, max(1, _PRODUCTS_PER_TRIP // (rows * vectors)))
    if flips:
        flipped, run = f.scratch("flipped", left.bytes), gcd(left.bytes, 256)
        with f.count(left.bytes, run) as at:
            flipped.at(at).store(a.at(at).load("i8", run) ^ 0x80)
        a = flipped

    def place(slot: Value, tile: Tile, row: Value, column: Value) -> Value:
        return slot.at((row * tile.columns + column) * tile.element_bytes)

    def of_c(corner: Value, y: int, x: int) -> Value:
        value = corner.at((y * width + x * lanes) * addend.element_bytes).load(addend.kind, lanes)
        return _as(value, flags & Flags.MatrixCSignedComponentsKHR, working)

    def of_b(corner: Value, k: int, x: int) -> Value:
        if not packs:
            value = corner.at((k * width + x * lanes) * right.element_bytes).load(right.kind, lanes)
            return _as(value, b_signed, working)
        four = [corner.at((k + n) * width + x * lanes).load("i8", lanes) for n in range(4)]
        if width == lanes:
            return (
                corner.at(k * width)
                .load("i8", 4 * lanes)
                .shuffled([n * lanes + at for at in range(lanes) for n in range(4)])
                .regrouped("i32")
            )
        return permuted(four, [[(n, at) for at in range(lanes) for n in range(4)]], 64)[0].regrouped("i32")

    def of_a(corner: Value, y: int, k: int) -> Value:
        pointer = corner.at((y * depth + k) * left.element_bytes)
        return (pointer.load("i32") if packs else _as(pointer.load(left.kind), a_signed, working)).spread(lanes)

    def plus_product(total: Value, x: Value, y: Value) -> Value:
        if packs:
            return byte_products(total, x, y, bool(b_signed))
        if isinstance(working, types.Float):
            return f.pure_call(f.unit.numerics.function("fma", working.format, lanes), total.kind, lanes, x, y, total)
        return total + x * y

    zero = f.constant(result.kind, 0).spread(lanes)
    with f.count(width, lanes * vectors) as column, f.count(result.rows, rows) as row:
        c_corner, d_corner = place(c, addend, row, column), place(d, result, row, column)
        totals = {
            (y, x): f.cell(zero if saturates else of_c(c_corner, y, x)) for y in range(rows) for x in range(vectors)
        }
        excess = [f.cell(zero) for _ in range(vectors * flips)]
        with f.count(depth, unrolled * step) as first:
            a_corner, b_corner = place(a, left, row, first), place(b, right, first, column)
            for k in range(0, unrolled * step, step):
                columns = [of_b(b_corner, k, x) for x in range(vectors)]
                for cell, value in zip(excess, columns, strict=False):
                    cell.set(plus_product(cell.get(), zero.like(SIGN_BITS), value))
                for y in range(rows):
                    factor = of_a(a_corner, y, k)
                    for x, value in enumerate(columns):
                        totals[y, x].set(plus_product(totals[y, x].get(), factor, value))
        for (y, x), cell in totals.items():
            total = cell.get() - excess[x].get() if flips else cell.get()
            if saturates:
                total = total.apply(
                    "sadd.sat" if working == types.Int(working.bits, True) else "uadd.sat", of_c(c_corner, y, x)
                )
            if isinstance(element, types.Float) and element.bits < 32:
                total = converted(converted(total, FLOAT32, element), element, FLOAT32)
            d_corner.at((y * width + x * lanes) * result.element_bytes).store(total)
