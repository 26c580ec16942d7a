"""LLVM IR as text to object code, and object code into this process.

Each compilation has its own LLVM context and each link its own JIT, so nothing is shared between threads and nothing
builds up in a long-lived process.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from types import MappingProxyType
from typing import Any

import llvmlite.binding as llvm

from spirula.cpu.host import Host
from spirula.cpu.numerics import HALF_ROUTINES, half_routines

# llvmlite makes every call under one lock. Holding it across a fork keeps a child from inheriting it locked.
if hasattr(os, "register_at_fork"):
    _lock = llvm.ffi.lib._lock
    os.register_at_fork(before=_lock.__enter__, after_in_parent=_lock.__exit__, after_in_child=_lock.__exit__)


@cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def _target_machine(host: Host) -> Any:
    _initialize()
    features = host.features
    if host.vector_bits == 512:
        features += ",-prefer-256-bit"
    target = llvm.Target.from_triple(host.triple)
    return target.create_target_machine(host.cpu, features, opt=2, reloc="pic", codemodel="small")


def _optimized(ir: str, host: Host, resources: ExitStack) -> tuple[Any, Any]:
    """The target machine and the optimised module, which live as long as `resources`."""
    machine = resources.enter_context(_target_machine(host))
    context = resources.enter_context(llvm.create_context())
    header = f'target datalayout = "{machine.target_data}" target triple = "{host.triple}" '  # keeps line numbers
    module = resources.enter_context(llvm.parse_assembly(header + ir, context))
    module.verify()  # raises, where the passes would abort
    tuning = resources.enter_context(llvm.create_pipeline_tuning_options(speed_level=2))
    # The engine has chosen the vectors and the unrolling; LLVM's attempts only cost compile time.
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = tuning.loop_unrolling = False
    builder = resources.enter_context(llvm.create_pass_builder(machine, tuning))
    passes = builder.getModulePassManager()
    resources.callback(passes.detach)
    resources.callback(llvm.NewPassManager._dispose, passes)  # its own `close` frees nothing in llvmlite 0.50
    passes.run(module, builder)
    return machine, module


def compile_object(ir: str, host: Host) -> bytes:
    with ExitStack() as resources:
        machine, module = _optimized(ir, host, resources)
        return bytes(machine.emit_object(module))


def compile_assembly(ir: str, host: Host) -> str:
    """The code of `compile_object` as text, for reading."""
    with ExitStack() as resources:
        machine, module = _optimized(ir, host, resources)
        return str(machine.emit_assembly(module))


@cache
def _half_routines_object() -> bytes:
    host = Host(llvm.get_process_triple(), "", "")
    return compile_object(half_routines(host), host)


class Linked:
    """Machine code in this process. Its addresses are valid for as long as this object lives."""

    def __init__(self, library: Any, resources: ExitStack) -> None:
        self._library = library
        weakref.finalize(self, resources.close).atexit = False  # at exit, a pool thread may still be in the code

    def address(self, name: str) -> int:
        return int(self._library[name])


def link(obj: bytes, exports: Sequence[str], imports: Mapping[str, int] = MappingProxyType({})) -> Linked:
    """Load `obj`. It may call `imports`, which are addresses by name, and the C library."""
    _initialize()
    builder = llvm.JITLibraryBuilder().add_object_img(obj).add_current_process()
    if any(name.encode() in obj for name in HALF_ROUTINES):
        builder.add_object_img(_half_routines_object())
    for name, address in imports.items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    with ExitStack() as resources:
        jit = resources.enter_context(llvm.create_lljit_compiler(suppress_errors=True))
        library = resources.enter_context(builder.link(jit, "kernel"))
        return Linked(library, resources.pop_all())
