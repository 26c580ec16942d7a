"""Says what a race lacks, and how to add it."""

from __future__ import annotations

from ctypes import sizeof
from dataclasses import dataclass

from spirula.checker.races.records import (
    ACCESSOR_SHIFT,
    TURN_SHIFT,
    Accessor,
    Described,
    Flaw,
    Plan,
    Reach,
    Storage,
    Sync,
)
from spirula.checker.records import Record
from spirula.spirv.enums import SourceLanguage

_REACHES = ("invocation", "subgroup", "workgroup", "device")
_CLASSES = {Storage.BUFFER: "buffers", Storage.SHARED: "shared memory", Storage.IMAGE: "images"}
_GLSL_CLASSES = {Storage.BUFFER: "Buffer", Storage.SHARED: "Shared", Storage.IMAGE: "Image"}
_WGSL_BARRIERS = {Storage.BUFFER: "storageBarrier", Storage.SHARED: "workgroupBarrier", Storage.IMAGE: "textureBarrier"}


@dataclass(frozen=True, slots=True)
class Race:
    """`turn` and `invocation` are the earlier side's. `culprit` is the barrier or atomic that has the `flaw`."""

    earlier: Described
    turn: int
    invocation: int
    rows: tuple[Accessor, Accessor]
    distance: int
    flaw: int
    culprit: Described | None
    sync: Sync

    @staticmethod
    def of(plan: Plan, record: Record) -> Race:
        _, earlier, later, flaw, culprit, distance = record.values
        old, new = ((who % (1 << TURN_SHIFT) >> ACCESSOR_SHIFT) - 1 for who in (earlier, later))
        first, second = (Accessor.from_buffer_copy(plan.accessors, number * sizeof(Accessor)) for number in (old, new))
        return Race(
            earlier=plan.described_accessors[old],
            turn=earlier >> TURN_SHIFT,
            invocation=earlier % (1 << ACCESSOR_SHIFT),
            rows=(first, second),
            distance=max(distance, first.matrix, second.matrix),
            flaw=flaw,
            culprit=plan.described_syncs[culprit - 1] if culprit else None,
            sync=Sync.from_buffer_copy(plan.syncs, (culprit - 1) * sizeof(Sync)) if culprit else Sync(),
        )


def cause(plan: Plan, race: Race, place: str) -> str:
    """`place` is the culprit's."""
    old, new = race.rows
    if old.atomic and new.atomic:
        narrowest = _REACHES[min(old.scope, new.scope)]
        return f"atomics of {narrowest} scope do not order these two; they need {_REACHES[race.distance]} scope"
    if race.flaw == Flaw.COHERENCE:
        return _incoherence(plan, race)
    if race.culprit is None:
        return "nothing orders workgroups" if race.distance == Reach.DEVICE else "no barrier lies between them"
    text = _flaw(plan, race, f"the {race.culprit.verb} at {place}")
    is_coherent = not (old.private or new.private) and (not old.writes or old.scope >= race.distance)
    if (
        is_coherent
        or race.sync.makes_available
        or old.storage == Storage.SHARED
        or plan.language == SourceLanguage.WGSL
    ):
        return text
    return f"{text}, and declare {race.earlier.variable or 'the buffer'} coherent"


def _flaw(plan: Plan, race: Race, culprit: str) -> str:
    sync, storage = race.sync, race.rows[0].storage
    fence = f"memoryBarrier{_GLSL_CLASSES[storage]}()"
    is_wgsl = plan.language == SourceLanguage.WGSL
    if race.flaw == Flaw.SCOPE and is_wgsl and race.distance == Reach.DEVICE:
        return "nothing orders workgroups"
    if race.flaw == Flaw.SCOPE and sync.classes & storage:
        cure = f"add {fence}" if plan.loose and not sync.storage else f"give it {_REACHES[race.distance]} scope"
        return f"{culprit} has {_REACHES[sync.scope]} scope; {cure}"
    if race.flaw in (Flaw.CLASS, Flaw.SCOPE):
        named = " and ".join(name for bit, name in _CLASSES.items() if sync.classes & bit)
        if sync.classes & storage:
            return f"{culprit} orders {named} only, and so not the atomic that goes with it; add the atomic's class"
        if is_wgsl:
            return f"{culprit} orders {named} only; use {_WGSL_BARRIERS[storage]}()"
        if sync.storage or not plan.loose:
            return f"{culprit} orders {named} only; add gl_StorageSemantics{_GLSL_CLASSES[storage]} to its semantics"
        return f"{culprit} orders {named} only; {f'add {fence} before it' if sync.execution else f'use {fence}'}"
    if is_wgsl:
        return f"{culprit} is relaxed, as every atomic in WGSL is, and so orders nothing else"
    if sync.execution and not sync.classes:
        return f"{culprit} orders no memory; give it acquire and release semantics for {_CLASSES[storage]}"
    if race.flaw == Flaw.ACQUIRE:
        return f"{culprit} does not acquire; give it acquire semantics, or add {fence} after it"
    return f"{culprit} does not release; give it release semantics, or add {fence} before it"


def _incoherence(plan: Plan, race: Race) -> str:
    old, new = race.rows
    name, reach = race.earlier.variable or "the buffer", _REACHES[race.distance]
    if plan.loose:
        return f"they are ordered, but {name} is not coherent; declare it coherent"
    if narrow := [row for row in race.rows if row.atomic and row.scope < race.distance]:
        return f"they are ordered, but the atomic has {_REACHES[narrow[0].scope]} scope; give it {reach} scope"
    cure = f"declare {name} {reach}coherent"
    if old.private or new.private:
        return f"they are ordered, but a private access takes no part in that; {cure}"
    if old.scope < race.distance:
        return f"they are ordered, but the write is not made available and visible in the {reach}; {cure}"
    return f"they are ordered, but the write is not made visible to the read; {cure}"
