"""Time unmodified Vulkan programs on Spirula beside lavapipe, by the clock on the wall.

    python benchmarks/programs.py tokens LLAMA_BENCH MODEL.gguf...
    python benchmarks/programs.py cold -- PROGRAM ARGS...

`tokens` gives llama.cpp's best rates for a prompt of 128 tokens and for generating 16, also under the checker and on
ggml's own CPU back end. `cold` runs a program, such as a test suite, with empty caches and then again. The loader and
lavapipe are taken from $SPIRULA_PEERS.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

from engine import table, times, use_peers

DEVICES = ("Spirula", "checked", "lavapipe", "ggml's CPU back end")


def run(device: str, command: list[str], folder: str) -> str:
    """The program's output. `folder` holds the caches, and the loader without the peers' other libraries."""
    peers = Path(os.environ["SPIRULA_PEERS"])
    for loader in (Path(folder, "libvulkan.so"), Path(folder, "libvulkan.so.1")):
        if not loader.exists():
            loader.symlink_to(peers / "lib/libvulkan.so.1")
    variables = os.environ | dict.fromkeys(("LD_LIBRARY_PATH", "SPIRULA_CACHE_DIR", "MESA_SHADER_CACHE_DIR"), folder)
    if device in ("Spirula", "checked"):
        variables["SPIRULA_CHECK"] = str(int(device == "checked"))
        accept = ["--accept", "--accepted", f"{folder}/accepted.toml"]  # so that the exit status is the program's own
        command = [sys.executable, "-m", "spirula", "exec", *accept, "--", *command]
    elif device == "lavapipe":
        variables |= use_peers()
        variables["GGML_VK_VISIBLE_DEVICES"] = "0"  # ggml passes over a device of the CPU type
    else:
        variables["VK_DRIVER_FILES"] = os.devnull
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"The program failed on {device}:\n{done.stderr}")
    return done.stdout


def tokens(llama_bench: str, models: list[str], folder: str) -> None:
    def rates(device: str, model: str, repeats: int) -> list[float]:
        flags = f"-p 128 -n 16 -fa 1 -o json -r {repeats} -t {os.cpu_count()}".split()
        return [max(row["samples_ts"]) for row in json.loads(run(device, [llama_bench, "-m", model, *flags], folder))]

    rows = []
    for model in models:
        measured = [rates(device, model, 1 if device == "lavapipe" else 6) for device in DEVICES]
        for phase, own, checked, lavapipe, cpu in zip(("prompt", "generation"), *measured, strict=True):
            figures = [f"{rate:.1f}" for rate in (own, checked, lavapipe, cpu)]
            rows.append([f"{Path(model).stem} {phase}", *figures, times(own, lavapipe), f"{own / cpu:.0%}"])
    table("Tokens per second", f"model|{'|'.join(DEVICES)}|over lavapipe|of the CPU back end", rows)


def cold(command: list[str], folder: str) -> None:
    def seconds(device: str) -> float:
        start = perf_counter()
        run(device, command, folder)
        return perf_counter() - start

    rows = []
    for state in ("cold", "warm"):
        own, lavapipe = seconds("Spirula"), seconds("lavapipe")
        rows.append([state, f"{own:.1f} s", f"{lavapipe:.1f} s", times(lavapipe, own)])
    table("A whole program", "caches|Spirula|lavapipe|speed-up", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", choices=["tokens", "cold"])
    parser.add_argument("program")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    if "SPIRULA_PEERS" not in os.environ:
        parser.error("set SPIRULA_PEERS, and run scripts/install-peers")
    with tempfile.TemporaryDirectory() as folder:
        if args.mode == "tokens":
            tokens(args.program, args.arguments, folder)
        else:
            cold([args.program, *args.arguments], folder)


if __name__ == "__main__":
    main()
