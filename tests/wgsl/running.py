"""Compiles and runs small WGSL shaders."""

import numpy as np

import spirula


def compiled(source, **options):
    return spirula.compile(source=source, language="wgsl", **options)


def shader(body, before="", element="i32", size=1, inputs=""):
    """A shader around the statements `body`, which read the array `a` and write the array `out`."""
    return f"""{before}
        @group(0) @binding(0) var<storage, read_write> out: array<{element}>;
        @group(0) @binding(1) var<storage, read> a: array<{element}>;
        @compute @workgroup_size({size}) fn main(@builtin(local_invocation_index) me: u32, {inputs}) {{ {body} }}"""


def run(source, *buffers, groups=1, spec=None, **options):
    """Runs on buffers 0, 1 and so on, and returns the first."""
    spirula.Kernel(compiled(source, **options), spec=spec).run(groups, dict(enumerate(buffers)))
    return buffers[0]


def results(body, count, a=(0,), before="", spec=None, **options):
    """The first `count` integers of `out`."""
    out = np.zeros(count, np.int32)
    return run(shader(body, before), out, np.array(a, np.int32), spec=spec, **options).tolist()
