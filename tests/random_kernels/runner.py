"""Runs a random kernel on a device, and compares what it wrote with the tree's own evaluation."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import spirula


def module_of(program, compiler="spirula", optimize=False):
    """glslang and spirv-opt come from the prefix that SPIRULA_PEERS names."""
    peers = Path(os.environ.get("SPIRULA_PEERS", "")) / "bin"
    with tempfile.TemporaryDirectory() as folder:
        source, binary = Path(folder, "kernel.comp"), Path(folder, "kernel.spv")
        source.write_text(program.source())
        if compiler == "glslang":
            command = [peers / "glslang", "--quiet", "-V", "--target-env", "vulkan1.2", source, "-o", binary]
            subprocess.run(command, check=True)
        else:
            binary.write_bytes(bytes(spirula.compile(source, target_env="vulkan1.2")))
        if optimize:
            subprocess.run([peers / "spirv-opt", "-O", binary, "-o", binary], check=True)
        return spirula.load(binary)


def difference(program, module, **options):
    """A description of the first wrong buffer, or None. `options` are those of `Kernel`."""
    kernel, buffers = spirula.Kernel(module, **options), program.inputs()
    kernel.run(program.groups, buffers, program.push.tobytes(), timeout=20)
    for binding, expected in program.expected(kernel.subgroup_size).items():
        wrong = np.flatnonzero(buffers[binding] != expected)
        if len(wrong):
            first = wrong[:8]
            return (
                f"{len(wrong)} wrong in {program.buffers[binding].name} at subgroup size {kernel.subgroup_size}: "
                f"{first.tolist()} hold {buffers[binding][first].tolist()}, not {expected[first].tolist()}"
            )
    return None
