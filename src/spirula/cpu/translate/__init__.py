"""SPIR-V to the engine's IR, by partial evaluation.

One walk over the entry point inlines calls, splits composites into scalars, turns variables into SSA values, folds
constants, and unrolls the loops that index local arrays. Each module below registers the instructions that it handles.
"""

from __future__ import annotations

from spirula.cpu.hooks import Hooks
from spirula.cpu.options import Options
from spirula.cpu.translate import (  # noqa: F401
    arithmetic,
    arm_tensors,
    atomics,
    composites,
    conversions,
    cooperative_vectors,
    debugging,
    derivatives,
    glsl_std,
    images,
    matrices,
    nv_matrices,
    pointers,
    subgroups,
    tensor_layouts,
    trinary,
    variables,
)
from spirula.cpu.translate.control import Walker
from spirula.cpu.translate.flow import Flows
from spirula.cpu.translate.state import Translator
from spirula.spirv.shader import Shader


def translate(shader: Shader, options: Options, hooks: Hooks) -> Translator:
    """Variables are taken to fit in registers until an access shows otherwise; then the walk starts again."""
    flows = Flows(shader.index)
    in_memory = variables.too_large(shader)
    while True:
        t = Translator(shader, options, hooks, frozenset(in_memory))
        walker = Walker(t, flows)
        t.call = walker.call
        hooks.begin(t)
        variables.declare_globals(t)
        walker.call(shader.entry.function, [])
        if not t.demoted:
            hooks.finish(t)
            return t
        in_memory |= t.demoted
