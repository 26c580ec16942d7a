"""Time what a Vulkan program pays besides its kernels, on Spirula's driver and on lavapipe.

    python benchmarks/overheads.py [--quick]

The same client runs on each driver, through the system's loader, first with empty caches and then again. "Pipelines" is
the time to make the benchmark's kernels and run each once on tiny data, as a test suite does; a cold run includes the
start of whatever builds them. "A tiny dispatch" is one workgroup and a barrier, among thousands in a command buffer, by
the device's timestamps. The loader and lavapipe are taken from $SPIRULA_PEERS, or else from the system.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from time import perf_counter
from unittest.mock import patch

import numpy as np
from engine import LAVAPIPE, SMALLEST, ms, table, times, use_peers
from workloads import KERNELS, Workload, stream, workloads

import spirula
from spirula.vulkan import client
from spirula.vulkan import registry_generated as vk
from spirula.vulkan.driver import install
from spirula.vulkan.registry import make

STAGE = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT


def first_run(w: Workload, device: str) -> tuple[float, spirula.Kernel, dict[int, np.ndarray]]:
    module = spirula.compile(KERNELS / w.shader, defines=w.defines, target_env="vulkan1.3")
    bindings = dict(enumerate([*w.inputs, output := np.full_like(w.expected, 12345)]))
    start = perf_counter()
    kernel = spirula.Kernel(module, spec=w.spec, device=device)
    kernel.run(w.groups, bindings, w.push)
    seconds = perf_counter() - start
    if not np.allclose(output, w.expected, rtol=w.tolerance, atol=0):
        sys.exit(f"{w.name} gives a wrong result on {device}")
    return seconds, kernel, bindings


def tiny_dispatch(device: str, repeats: int) -> float:
    commands, w = client.select(device).api, stream(256)
    dispatch = commands.vkCmdDispatch
    barrier = make(
        "VkMemoryBarrier", srcAccessMask=vk.VK_ACCESS_SHADER_WRITE_BIT, dstAccessMask=vk.VK_ACCESS_SHADER_READ_BIT
    )

    def repeated(buffer: int, *groups: int) -> None:
        for _ in range(repeats):
            dispatch(buffer, *groups)
            commands.vkCmdPipelineBarrier(buffer, STAGE, STAGE, 0, 1, barrier, 0, None, 0, None)

    _, kernel, bindings = first_run(w, device)
    with patch.object(commands, "vkCmdDispatch", repeated):
        return min(kernel.run(w.groups, bindings, w.push) for _ in range(10)) / repeats


def measure(device: str, quick: bool) -> dict[str, object]:
    """In a process that has only that driver."""
    client.select(device)
    builds = {}
    for w in workloads(SMALLEST):
        try:
            builds[w.name] = first_run(replace(w, **w.peer) if device == LAVAPIPE else w, device)[0]
        except spirula.Error as error:
            print(f"{w.name} on {device}: {error}", file=sys.stderr)
    return {"builds": builds, "dispatch": tiny_dispatch(device, 20 if quick else 2000)}


def cold_and_warm(device: str, variables: dict[str, str]) -> list[dict]:
    with tempfile.TemporaryDirectory() as cache:
        variables = variables | {"SPIRULA_CACHE_DIR": cache, "MESA_SHADER_CACHE_DIR": cache, "SPIRULA_CACHE": "on"}
        command = [sys.executable, *sys.argv, "--on", device]
        return [json.loads(subprocess.check_output(command, env=variables)) for _ in range(2)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="few repeats, to see that it all works")
    parser.add_argument("--on", help=argparse.SUPPRESS)
    args = parser.parse_args()
    peer = os.environ | use_peers()
    if args.on:
        return print(json.dumps(measure(args.on, args.quick)))
    with tempfile.TemporaryDirectory() as folder:
        ours = cold_and_warm("Spirula", install.environment(install.install(folder)))
    theirs = cold_and_warm(LAVAPIPE, peer)
    both = ours[0]["builds"].keys() & theirs[0]["builds"].keys()
    rows = []
    for state, *runs in zip(("cold", "warm"), ours, theirs, strict=True):
        own, other = (sum(run["builds"][name] for name in both) for run in runs)
        rows.append([f"{len(both)} pipelines, {state}", ms(own), ms(other), times(other, own)])
    own, other = ours[1]["dispatch"], theirs[1]["dispatch"]
    rows.append(["a tiny dispatch", f"{own * 1e6:.2f} µs", f"{other * 1e6:.2f} µs", times(other, own)])
    table("Overheads", "what|Spirula|lavapipe|speed-up", rows)


if __name__ == "__main__":
    main()
