"""Small shaders for the tests, and ways to look into what they compile to."""

import struct
from pathlib import Path

import pytest

import spirula
from spirula.spirv import op

SHADERS = sorted(Path(__file__).with_name("shaders").glob("*.comp"))
EXTENSIONS = {
    "types": "GL_EXT_shader_explicit_arithmetic_types",
    "matrix": "GL_KHR_cooperative_matrix",
    "scopes": "GL_KHR_memory_scope_semantics",
}


def shader(body="", outside="", extensions="", version="450"):
    """The declarations are on line 2 of the result, and the body of main on line 3."""
    names = [EXTENSIONS.get(name, f"GL_{name}") for name in extensions.split()]
    head = "".join(f"#extension {name} : require\n" for name in names)
    return f"#version {version}\n{head}#line 2\n{outside}\nvoid main() {{ {body} }}\n"


def compiled(*parts, **options):
    return spirula.compile(source=shader(*parts), auto_map_bindings=True, **options)


def errors(source, **options):
    with pytest.raises(spirula.CompileError) as caught:
        spirula.compile(source=source, **options)
    return [diagnostic for diagnostic in caught.value.diagnostics if diagnostic.severity == "error"]


def instructions(module, opcode):
    return [instruction for instruction in module.instructions if instruction.opcode == opcode]


def capabilities(module):
    return {instruction.operands[0] for instruction in instructions(module, op.Capability)}


def stored_words(module):
    """The first word of the constant that each store writes."""
    constants = {instruction.result: instruction.operands[0] for instruction in instructions(module, op.Constant)}
    return [constants[store.operands[1]] for store in instructions(module, op.Store)]


def stored_floats(module):
    return [struct.unpack("<f", struct.pack("<I", word))[0] for word in stored_words(module)]
