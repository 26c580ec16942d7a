"""Notes the buffers that a dispatch only writes, and leaves partly unwritten. That is how too few workgroups show."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from spirula.checker.naming import element_at
from spirula.checker.report import Source
from spirula.checker.traces.runs import Runs
from spirula.checker.traces.tracing import ALL_GROUPS, Plan, Route, Touch
from spirula.runtime import Dispatch
from spirula.spirv import layout, types
from spirula.support.errors import Finding

_WIDEST_PADDING = 15  # bytes


def _is_padded(t: types.Type) -> bool:
    if isinstance(t, types.Array):
        return layout.stride_of(t) > layout.size_of(t.element) or _is_padded(t.element)
    if isinstance(t, types.Struct):
        parts = [types.part_type(t, at) for at in range(len(t.members))]
        ends = [layout.offset_of(t, at) + layout.size_of(part) for at, part in enumerate(parts[:-1])]
        return any(layout.offset_of(t, at) != end for at, end in enumerate(ends, 1)) or any(map(_is_padded, parts))
    return isinstance(t, types.Matrix)


class Gaps:
    """A follower of the checker's session. `notes` are those of the latest dispatch."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self._outputs: dict[tuple[int, int], Route] = {}

    def wanted(self, dispatch: Dispatch, plan: Plan, launch: object, /) -> list[int]:
        read = {route.slot for route in plan.loaded}
        self._outputs = {r.slot: r for r in reversed(plan.routes) if r.writes and r.slot and r.slot not in read}
        return [ALL_GROUPS if route.writes else 0 for route in plan.routes]

    def touched(self, dispatch: Dispatch, touches: Sequence[Touch], source: Callable[[], Source]) -> list[Finding]:
        self.notes = []
        for _, route in sorted(self._outputs.items()):
            for start, size, _ in route.ranges(dispatch):
                left = reduce(Runs.__sub__, [touch.runs for touch in touches], Runs.united([(start, start + size)]))
                least = _WIDEST_PADDING if _is_padded(route.holder.type) else 0
                if gaps := [(low, high) for low, high, _ in left if high - low > least]:
                    missed, offset = sum(high - low for low, high in gaps), gaps[0][0] - start
                    self.notes.append(
                        f"the kernel only writes {route.name}, and left {missed:,} of its {size:,} bytes unwritten, "
                        f"first at {element_at(route.holder, offset)} (byte {offset:,}); are there too few workgroups?"
                    )
        return []
