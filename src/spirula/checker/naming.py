"""How a kernel's author would name a variable, or a part of one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from spirula.checker.facts import Holder
from spirula.spirv import layout, types
from spirula.spirv.shader import Shader

if TYPE_CHECKING:
    from spirula.cpu.observing import Pointer


def variable_name(shader: Shader, variable: int) -> str:
    return shader.index.names.get(variable) or f"%{variable}"


def holder_of(pointer: Pointer) -> Holder:
    return Holder(pointer.memory.name, pointer.steps[0][1] if pointer.steps else pointer.type)


def spelt(pointer: Pointer, steps: int) -> str:
    """The name of what the first `steps` of a pointer lead to."""
    name = pointer.memory.name
    for index, whole in pointer.steps[:steps]:
        name = types.member_name(name, whole, index.low) if isinstance(whole, types.Struct) else f"{name}[...]"
    return name


def member_steps(pointer: Pointer) -> list[int]:
    """For each member on a pointer's way, how many of its steps lead to it."""
    return [at + 1 for at, (_, whole) in enumerate(pointer.steps) if isinstance(whole, types.Struct)]


def outer_member(pointer: Pointer) -> str:
    """The name of the first member on a pointer's way, or else of its variable."""
    return spelt(pointer, min(member_steps(pointer), default=0))


def element_at(holder: Holder, offset: int) -> str:
    """The name of what lies `offset` bytes into a variable."""
    name, t = holder.name, holder.type
    while isinstance(t, types.Struct | types.Array):
        if isinstance(t, types.Array):
            at, offset = divmod(offset, max(1, layout.stride_of(t)))
            name += f"[{at}]"
        else:
            starts = [(layout.offset_of(t, n), n) for n in range(len(t.members))]
            start, at = max((pair for pair in starts if pair[0] <= offset), default=starts[0])
            name, offset = types.member_name(name, t, at), offset - start
        t = types.part_type(t, at)
    return name
