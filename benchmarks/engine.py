"""Time the CPU engine beside lavapipe and NumPy, and print Markdown tables.

    python benchmarks/engine.py [PATTERN] [--quick] [--chart FILE]

Every result is compared with NumPy's. A run time is the best of several by the clock on the wall, so use an idle
machine. It is all of `Kernel.run` for Spirula, and the device's own timestamps, without copies, for lavapipe. A build
goes from a module to a `Kernel`, and includes what a first dispatch takes beyond a second, since lavapipe makes its
machine code only then. Cold means with both caches off. lavapipe is taken from $SPIRULA_PEERS, or else from the system,
and is left out if there is none.
"""

import argparse
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter, sleep
from unittest.mock import patch

import numpy as np
from chart import bar_chart
from workloads import KERNELS, Workload, reduction, stream, workloads

import spirula
from spirula.runtime.crew import default_threads
from spirula.vulkan.client import api

LAVAPIPE = "llvmpipe"
SMALLEST = 64  # the side of a GEMM
BLAS_SPIN_SECONDS = 0.2  # its threads keep their cores busy for a while after a product


@dataclass
class Result:
    """Times are in seconds, and None where a peer cannot run the kernel."""

    name: str
    work: int
    unit: str
    run: float = 0
    cold: float = 0
    cached: float = 0
    one_thread: float = 0
    checked: float = 0
    peer_run: float | None = None
    peer_cold: float | None = None
    matmul: float | None = None

    def rate(self, seconds: float | None) -> str:
        return f"{self.work / seconds / 1e9:.3g} G{self.unit}/s" if seconds else "-"


def wall_time(action: Callable[[], object]) -> float:
    start = perf_counter()
    action()
    return perf_counter() - start


def seconds_of(action: Callable[[], object]) -> float:
    """A device's own time, if the action returns one."""
    start = perf_counter()
    own = action()
    return own if isinstance(own, float) else perf_counter() - start


def best_of(action: Callable[[], object], budget: float, at_least: int = 3) -> float:
    samples, deadline = [], perf_counter() + budget
    while len(samples) < at_least or perf_counter() < deadline:
        samples.append(seconds_of(action))
    return min(samples)


def built(w: Workload, **options: object) -> tuple[Callable[[], object], float]:
    """A function that runs the workload, which has been seen to give the right result, and the time of its build."""
    module = spirula.compile(KERNELS / w.shader, defines=w.defines, target_env="vulkan1.3")
    bindings = dict(enumerate([*w.inputs, output := np.full_like(w.expected, 12345)]))
    start = perf_counter()
    kernel = spirula.Kernel(module, spec=w.spec, **options)
    kernel.optimize()
    seconds = perf_counter() - start
    first, second = (wall_time(lambda: kernel.run(1, bindings, w.push)) for _ in range(2))
    seconds += max(0, first - second)
    kernel.run(w.groups, bindings, w.push)
    if not np.allclose(output, w.expected, rtol=w.tolerance, atol=0):
        sys.exit(f"{w.name} gives a wrong result with {options}")
    return lambda: kernel.run(w.groups, bindings, w.push), seconds


def measure(w: Workload, tiny: Workload, budget: float) -> Result:
    """Builds are timed on `tiny`, so that no allocation for large buffers counts as part of them."""
    r = Result(w.name, w.work, w.unit)
    with patch.dict(os.environ, SPIRULA_CACHE="off"):
        r.cold = built(tiny)[1]
    r.run = best_of(built(w)[0], budget)
    with patch.dict(os.environ, SPIRULA_THREADS="1"):
        r.one_thread = best_of(built(w)[0], budget / 2)
    r.cached = built(tiny)[1]
    checked = built(w, check=True)[0]
    r.checked = best_of(checked, budget / 2, at_least=1)
    try:
        r.peer_cold = built(replace(tiny, **tiny.peer), device=LAVAPIPE)[1]
        r.peer_run = best_of(built(replace(w, **w.peer), device=LAVAPIPE)[0], budget)
    except spirula.Error as error:
        print(f"{w.name} on lavapipe: {error}", file=sys.stderr)
    if w.matmul:
        r.matmul = best_of(w.matmul, budget)
        sleep(BLAS_SPIN_SECONDS)
    return r


def table(title: str, heads: str, rows: Iterable[Iterable[str]]) -> None:
    first, *others = heads.split("|")
    lines = [[first, *others], ["---", *["--:"] * len(others)], *rows]
    print(f"### {title}\n", *(f"| {' | '.join(line)} |" for line in lines), "", sep="\n", flush=True)


def times(a: float | None, b: float | None) -> str:
    return f"{a / b:.1f}x" if a and b else "-"


def ms(seconds: float | None) -> str:
    return "-" if seconds is None else f"{1000 * seconds:,.{1 if seconds < 0.1 else 0}f} ms"


def mean(ratios: Iterable[float]) -> str:
    ratios = list(ratios)
    return f"{geometric_mean(ratios):.1f}x" if ratios else "-"


def print_speed(results: list[Result]) -> None:
    def row(r: Result) -> list[str]:
        share = f"{r.matmul / r.run:.0%}" if r.matmul else "-"
        return [r.name, r.rate(r.run), r.rate(r.peer_run), times(r.peer_run, r.run), r.rate(r.matmul), share]

    total = ["geometric mean", "", "", mean(r.peer_run / r.run for r in results if r.peer_run), "", ""]
    heads = "kernel|Spirula|lavapipe|speed-up|NumPy f32|of NumPy"
    table(f"Runs, on {default_threads()} threads", heads, [*map(row, results), total])
    builds = ([r.name, ms(r.cold), ms(r.cached), ms(r.peer_cold), times(r.peer_cold, r.cold)] for r in results)
    table("Builds", "kernel|cold|cached|lavapipe, cold|speed-up", builds)


def print_checking(results: list[Result]) -> None:
    def row(r: Result) -> list[str]:
        slowdowns = [times(r.checked, r.one_thread), times(r.checked, r.run)]
        return [r.name, ms(r.checked), *slowdowns]

    means = [mean(r.checked / r.one_thread for r in results), mean(r.checked / r.run for r in results)]
    heads = "kernel|checked|over one thread|over all threads"
    table("Checked runs", heads, [*map(row, results), ["geometric mean", "", *means]])


def print_dispatch() -> None:
    rows = []
    for name, device in ("Spirula", "cpu"), ("lavapipe", LAVAPIPE):
        try:
            run = built(stream(256), device=device)[0]
        except spirula.Error:
            continue
        samples = [wall_time(run) for _ in range(200)]
        rows.append([name, f"{1e6 * median(samples):.0f} µs"])
    table("One workgroup", "engine|median `Kernel.run`", rows)


def print_growth(n: int, budget: float) -> None:
    """Even the smaller buffers, about 100 MB, should not fit the processor's caches."""
    rows = []
    for make in (lambda scale: stream(8 * n * n * scale), lambda scale: reduction(12 * n * scale, 2 * n)):
        pair = make(1), make(10)
        for check in False, True:
            runs = [built(w, check=check)[0] for w in pair]
            a, b = (best_of(run, budget / 2) for run in runs)
            rows.append([f"{pair[0].name}, checked" if check else pair[0].name, ms(a), ms(b), times(b, a)])
    table("At ten times the workgroups", "kernel|time|then|growth", rows)


def use_peers() -> dict[str, str]:
    """Takes the loader from $SPIRULA_PEERS, if that is set, and returns the variables that choose its lavapipe."""
    if not (prefix := os.environ.get("SPIRULA_PEERS")):
        return {}
    api.LOADER = str(Path(prefix) / "lib/libvulkan.so.1")
    return {"VK_DRIVER_FILES": os.pathsep.join(map(str, Path(prefix).glob("share/vulkan/icd.d/lvp_icd*")))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="", help="only the kernels whose name matches this expression")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it all works")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="write the rates as an SVG chart")
    args = parser.parse_args()
    n, budget = (SMALLEST, 0.0) if args.quick else (1024, 0.6)
    os.environ["MESA_SHADER_CACHE_DISABLE"] = "true"
    os.environ.update(use_peers())
    with tempfile.TemporaryDirectory() as os.environ["SPIRULA_CACHE_DIR"]:
        os.environ.pop("SPIRULA_CACHE", None)
        print_dispatch()  # first, so that no build below pays for imports
        pairs = zip(workloads(n), workloads(SMALLEST), strict=True)
        results = [measure(w, tiny, budget) for w, tiny in pairs if re.search(args.pattern, w.name)]
        print_speed(results)
        print_checking(results)
        if not args.pattern:
            print_growth(n, budget)
    if args.chart:
        groups = {r.name: [s and (1 / s, r.rate(s)) for s in (r.run, r.peer_run, r.matmul)] for r in results}
        title = f"Rates on {default_threads()} threads; each kernel has its own scale"
        args.chart.write_text(bar_chart(title, ["Spirula", "lavapipe", "NumPy f32"], groups), "utf-8")


if __name__ == "__main__":
    main()
