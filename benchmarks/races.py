"""Time the checker beside a plain run where races are hardest to rule out, and where there are many.

python benchmarks/races.py
"""

import sys
from time import perf_counter

import numpy as np
from engine import ms, table, times
from workloads import KERNELS, small

import spirula

CASES = {  # each with its shader, its macros and its number of workgroups
    "an exchange through a buffer": ("buffer_sort.comp", {}, 64),
    "a message between workgroups": ("total.comp", {}, 4096),
    "races everywhere": ("buffer_sort.comp", {"RACY": 1}, 16),
}


def seconds(shader: str, defines: dict[str, int], groups: int, check: bool) -> float:
    kernel, samples = spirula.Kernel(KERNELS / shader, defines=defines, check=check), []
    kernel.optimize()
    for _ in range(5):
        bindings = {0: small(groups * kernel.workgroup_size[0]), 1: np.zeros(4 * (groups + 2), np.uint8)}
        start, findings = perf_counter(), []
        try:
            kernel.run(groups, bindings)
        except spirula.CheckError as error:
            findings = error.findings
        samples.append(perf_counter() - start)
        if bool(findings) != (check and "RACY" in defines):
            sys.exit(f"{shader} with {defines} gets the wrong verdict: {findings}")
    return min(samples)


def main() -> None:
    rows = []
    for name, case in CASES.items():
        plain, checked = seconds(*case, False), seconds(*case, True)
        rows.append([name, ms(plain), ms(checked), times(checked, plain)])
    table("Checking for races", "kernel|plain|checked|over plain", rows)


if __name__ == "__main__":
    main()
