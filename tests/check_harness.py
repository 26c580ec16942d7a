"""Runs a faulty kernel and its clean twin from one build.

A kernel reads the push constant `bug` to choose between the two. Each line that must be reported when `bug` is set ends
in a comment such as `// data-race: write of s[0]`: the kind of finding, and a part of its text.
"""

import re

import numpy as np
import pytest
from glsl_harness import EXTENSIONS

import spirula

PRELUDE = """
layout(binding = 0) buffer A { uint a[]; };
layout(binding = 1) buffer F { float f[]; };
layout(push_constant) uniform Switch { uint wrong; };
#define bug (wrong != 0)
#define id gl_LocalInvocationIndex
#define lane gl_SubgroupInvocationID
#define group gl_WorkGroupID.x
#define global gl_GlobalInvocationID.x
#define Matrix(use) coopmat<float, gl_ScopeSubgroup, 16, 16, gl_MatrixUse##use>
#define Wide coopmat<float, gl_ScopeWorkgroup, 16, 16, gl_MatrixUseAccumulator>
#define ROWS gl_CooperativeMatrixLayoutRowMajor
"""
_EXPECTED = re.compile(r"// (out-of-bounds|data-race|uninitialized|divergence|misaligned|non-finite|undefined): (.*)")


def glsl(body, before="", size=64, extensions=()):
    head = "".join(f"#extension {name} : require\n" for name in [*EXTENSIONS, *extensions])
    return f"#version 460\n{head}layout(local_size_x = {size}) in;{PRELUDE}{before}\nvoid main() {{\n{body}\n}}\n"


def build(source, check=True, **options):
    return spirula.Kernel(
        spirula.compile(source=source, language="glsl", target_env="vulkan1.3"), check=check, **options
    )


def findings(kernel, bug=1, groups=1, buffers=None, addressed=None):
    bindings = {0: np.zeros(1024, np.uint32), 1: np.ones(1024, np.float32), **(buffers or {})}
    try:
        kernel.run(groups, bindings, np.uint32(bug).tobytes(), timeout=20, addressed=addressed)
    except spirula.CheckError as error:
        return error.findings
    return []


def assert_marked(found, source):
    marks = [(number, _EXPECTED.search(line)) for number, line in enumerate(source.splitlines(), 1)]
    expected = [(number, *mark.groups()) for number, mark in marks if mark]
    assert expected
    if {(f.line, f.kind) for f in found} != {(number, kind) for number, kind, _ in expected}:
        pytest.fail(f"expected {expected}, found:\n" + "\n".join(map(str, found)), pytrace=False)
    for number, _, text in expected:
        said = [line for f in found if f.line == number for line in (f.message, *f.notes) if " | " not in line]
        assert text in "\n".join(said)


def twins(body, before="", *, size=64, extensions=(), groups=1, buffers=None, addressed=None, **options):
    """Returns the findings of the faulty twin."""
    source = glsl(body, before, size, extensions)
    kernel = build(source, **options)
    clean = findings(kernel, 0, groups, buffers, addressed)
    assert not clean, "\n".join(map(str, clean))
    found = findings(kernel, 1, groups, buffers, addressed)
    assert_marked(found, source)
    return found
