"""Builds a kernel whose declarations are written out, for what `glsl_harness.run` cannot bind."""

import pytest
from glsl_harness import EXTENSIONS

import spirula


def module_of(declarations, body, *, extensions=(), size=32):
    lines = [
        "#version 460",
        *(f"#extension {name} : require" for name in [*EXTENSIONS, *extensions]),
        f"layout(local_size_x = {size}) in;",
        declarations,
        f"void main() {{\nconst uint id = gl_GlobalInvocationID.x;\n{body}\n}}",
    ]
    return spirula.compile(source="\n".join(lines), language="glsl", target_env="vulkan1.3")


def kernel_of(declarations, body, *, extensions=(), size=32, **options):
    """In `body`, `id` is the invocation's global index. `options` are those of `Kernel`."""
    return spirula.Kernel(module_of(declarations, body, extensions=extensions, size=size), **options)


def findings_of(kernel, *arguments):
    """What a checked run finds, each as its kind and its message."""
    with pytest.raises(spirula.CheckError) as caught:
        kernel.run(*arguments)
    return [f"{finding.kind}: {finding.message}" for finding in caught.value.findings]


def buffers(**element_types):
    """Declares runtime arrays under these names, at bindings from 0."""
    return "\n".join(
        f"layout(binding = {at}) buffer B{at} {{ {type} {name}[]; }};"
        for at, (name, type) in enumerate(element_types.items())
    )
