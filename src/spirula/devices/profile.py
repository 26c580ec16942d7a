"""A device's limits, capabilities and matrix shapes, and why it could not run a kernel."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod

from spirula.devices import needs
from spirula.devices.needs import SCOPES, Product, Shape, shape_text
from spirula.spirv.enums import CooperativeMatrixUse, Scope
from spirula.spirv.reflection import slot_text
from spirula.spirv.shader import Shader
from spirula.spirv.types import CooperativeMatrix, Int

LIMITS = {  # each limit that is one number, and what it counts
    "shared_bytes": "bytes of shared memory",
    "workgroup_invocations": "invocations in a workgroup",
    "push_constant_bytes": "bytes of push constants",
    "storage_buffers": "storage buffers",
    "storage_buffer_bytes": "bytes in a storage buffer",
    "uniform_buffers": "uniform buffers",
    "uniform_buffer_bytes": "bytes in a uniform buffer",
    "descriptor_sets": "descriptor sets",
}
# The capabilities of the ML extensions, which a profile never assumes.
_ML_CAPABILITY = re.compile(r"Cooperative|Tensor|BFloat16|Float[468](?!\d)|MXInt8|LongVector|BitcastExtract|VALVE")
_SIDES = {  # which of M, N and K are a matrix's rows and columns, and which operands of a product it can be
    CooperativeMatrixUse.MatrixAKHR: ((0, 2), (0,)),
    CooperativeMatrixUse.MatrixBKHR: ((2, 1), (1,)),
    CooperativeMatrixUse.MatrixAccumulatorKHR: ((0, 1), (2, 3)),
}


@dataclass(frozen=True, slots=True)
class MatrixSupport:
    """A family of products. `types` lists what A, B, C and the result may be; an empty list or `shapes` allows all.

    With `multiples`, each side may be any multiple of a shape's. `invocations` is the workgroup size that it needs.
    """

    types: tuple[tuple[str, ...], ...]
    shapes: tuple[Shape, ...] = ()
    scope: str = "subgroup"
    saturating: bool = False
    multiples: bool = False
    invocations: int | None = None

    def _has_sides(self, sides: Mapping[int, int]) -> bool:
        return not self.shapes or any(
            all(size % shape[at] == 0 if self.multiples else size == shape[at] for at, size in sides.items())
            for shape in self.shapes
        )

    def holds(self, t: CooperativeMatrix) -> bool:
        """A type has no sign to speak of until it is multiplied."""
        axes, roles = _SIDES[t.use]
        names = {f"{sign}{t.element.bits}" for sign in "iu"} if isinstance(t.element, Int) else {str(t.element)}
        return (
            self.scope == SCOPES[t.scope]
            and any(not self.types[role] or names.intersection(self.types[role]) for role in roles)
            and self._has_sides(dict(zip(axes, (t.rows, t.columns), strict=True)))
        )

    def takes_types_of(self, product: Product) -> bool:
        return (self.scope, self.saturating) == (product.scope, product.saturating) and all(
            not allowed or name in allowed for name, allowed in zip(product.types, self.types, strict=True)
        )

    def multiplies(self, product: Product) -> bool:
        return self.takes_types_of(product) and self._has_sides(dict(enumerate(product.shape)))

    def shapes_text(self) -> str:
        return "multiples of " * self.multiples + (", ".join(map(shape_text, self.shapes)) or "any shape")

    def __str__(self) -> str:
        a, b, c, result = ("|".join(names) or "any" for names in self.types)
        notes = [f"{self.scope} scope"] * (self.scope != "subgroup") + ["saturating"] * self.saturating
        notes += [f"{self.invocations} invocations"] * bool(self.invocations)
        return f"{a} * {b} + {c} -> {result}: " + "; ".join([self.shapes_text(), *notes])


@dataclass(frozen=True, slots=True)
class Profile:
    """What one device can run. A limit that it does not give is not enforced.

    With `assume_common_capabilities`, only the capabilities of the ML extensions have to be among `capabilities`.
    """

    name: str
    subgroup_sizes: tuple[int, ...]
    default_subgroup_size: int
    description: str = ""
    capabilities: frozenset[str] = frozenset()
    assume_common_capabilities: bool = True
    limits: Mapping[str, int] = field(default_factory=dict, hash=False)
    workgroup_size: tuple[int, ...] = ()
    workgroup_count: tuple[int, ...] = ()
    matrices: tuple[MatrixSupport, ...] = ()
    sources: tuple[str, ...] = ()
    unsourced: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<Profile {self.name}>"

    def has(self, capability: str) -> bool:
        is_assumed = self.assume_common_capabilities and not _ML_CAPABILITY.search(capability)
        return is_assumed or capability in self.capabilities

    def objections(self, shader: Shader) -> list[str]:
        """Every reason why the device could not build this kernel."""
        found = []
        if shader.subgroup_size not in self.subgroup_sizes:
            sizes = " or ".join(map(str, self.subgroup_sizes))
            found.append(f"its subgroup size is {sizes}, not {shader.subgroup_size}")
        if missing := [name for name in needs.capabilities(shader) if not self.has(name)]:
            lack = "it is not known to have" if self.assume_common_capabilities else "it lacks"
            found.append(f"{lack} the capabilit{'ies' if missing[1:] else 'y'} {', '.join(missing)}")
        for name, amount in needs.amounts(shader).items():
            if amount > self.limits.get(name, amount):
                found.append(f"it allows {self.limits[name]:,} {LIMITS[name]}, and the kernel has {amount:,}")
        found += _axis_objections("workgroups of", shader.workgroup_size, self.workgroup_size)
        if self.has("CooperativeMatrixKHR"):
            found += self._matrix_objections(shader)
        return found

    def dispatch_objections(self, groups: Sequence[int], buffer_sizes: Mapping[tuple[int, int], int]) -> list[str]:
        """Every reason why the device could not run this many workgroups, on buffers of these bytes by slot."""
        found = _axis_objections("dispatches of", groups, self.workgroup_count)
        for slot, size in buffer_sizes.items():
            if size > (limit := self.limits.get("storage_buffer_bytes", size)):
                found.append(f"it allows {limit:,} bytes in a buffer, and binding {slot_text(slot)} has {size:,}")
        return found

    def _matrix_objections(self, shader: Shader) -> Iterator[str]:
        invocations, matrices = prod(shader.workgroup_size), needs.matrices(shader)
        rows = [row for row in self.matrices if row.invocations in (None, invocations)]
        refused = [product for product in needs.products(shader) if not any(r.multiplies(product) for r in rows)]
        for product in refused:
            alike = [r for r in rows if r.takes_types_of(product)]
            offer = f" (for these types it has {', '.join(r.shapes_text() for r in alike)})" if alike else ""
            yield f"it lacks {product}{offer}"
        if not refused:  # a product's objection already covers its matrices
            yield from (f"it lacks the type {t}" for t in matrices if not any(row.holds(t) for row in rows))
        width = shader.workgroup_size[0]
        if width % shader.subgroup_size and any(t.scope == Scope.Subgroup for t in matrices):
            yield f"matrices need full subgroups of {shader.subgroup_size}, but the workgroup's x size is {width}"


def _axis_objections(what: str, asked: Sequence[int], limits: Sequence[int]) -> list[str]:
    if any(size > limit for size, limit in zip(asked, limits, strict=False)):
        return [f"it allows {what} up to {shape_text(tuple(limits))}, not {shape_text(tuple(asked))}"]
    return []
