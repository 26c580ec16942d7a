"""All of the compiler that an observer may name. Its run side needs only `context` and `options`."""

from spirula.cpu import events
from spirula.cpu.emit.bounds import Bounds
from spirula.cpu.emit.emitter import Emitter
from spirula.cpu.emit.llvm import Function, Value
from spirula.cpu.emit.matrices import once, whole_result
from spirula.cpu.hooks import Hooks, Probe
from spirula.cpu.ir.details import Atomic, Combination, Conversion, Elementary, Product, Tile, Transfer, Wait
from spirula.cpu.ir.graph import Graph
from spirula.cpu.ir.kinds import FLOAT32, FORMATS
from spirula.cpu.ir.memory import Access, Memory, Space
from spirula.cpu.ir.nodes import (
    Block,
    Construct,
    Exit,
    If,
    Loop,
    Node,
    Site,
    Statement,
    bodies,
    incoming,
    merged_values,
    nodes_in,
    used_by,
    walk,
)
from spirula.cpu.ir.operations import COMPARISONS, PROBES, Op
from spirula.cpu.ir.operators import scaled
from spirula.cpu.ir.unit import Unit
from spirula.cpu.passes.prune import prune
from spirula.cpu.probing import Fields, Place, as_word, stretches
from spirula.cpu.translate.scalars import convert, math
from spirula.cpu.translate.storage import scalars_in
from spirula.cpu.translate.subgroups import COMBINERS, SHUFFLES
from spirula.cpu.translate.values import Pointer, Tree, leaves

__all__ = [
    "COMBINERS",
    "COMPARISONS",
    "FLOAT32",
    "FORMATS",
    "PROBES",
    "SHUFFLES",
    "Access",
    "Atomic",
    "Block",
    "Bounds",
    "Combination",
    "Construct",
    "Conversion",
    "Elementary",
    "Emitter",
    "Exit",
    "Fields",
    "Function",
    "Graph",
    "Hooks",
    "If",
    "Loop",
    "Memory",
    "Node",
    "Op",
    "Place",
    "Pointer",
    "Probe",
    "Product",
    "Site",
    "Space",
    "Statement",
    "Tile",
    "Transfer",
    "Tree",
    "Unit",
    "Value",
    "Wait",
    "as_word",
    "bodies",
    "convert",
    "events",
    "incoming",
    "leaves",
    "math",
    "merged_values",
    "nodes_in",
    "once",
    "prune",
    "scalars_in",
    "scaled",
    "stretches",
    "used_by",
    "walk",
    "whole_result",
]
