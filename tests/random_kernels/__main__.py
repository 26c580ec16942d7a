"""Run random kernels, and print those that go wrong."""

import argparse
import multiprocessing
import re
import sys
import traceback

from random_kernels.generator import generate
from random_kernels.reducer import reduce
from random_kernels.runner import difference, module_of
from spirula.cpu import SUBGROUP_SIZES


def fault(program, arguments):
    """What goes wrong, or None. It is found in a child process, so that a crash is a result too."""
    size = arguments.subgroup_size
    if size is None and arguments.device == "cpu":
        size = SUBGROUP_SIZES[program.seed % len(SUBGROUP_SIZES)]
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def work():
        try:
            module = module_of(program, arguments.compiler, arguments.optimize)
            sender.send(difference(program, module, subgroup_size=size, device=arguments.device, check=arguments.check))
        except Exception as error:
            sender.send(
                f"{type(error).__name__} in {traceback.extract_tb(error.__traceback__)[-1].name}: {error}"[:600]
            )

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    return receiver.recv() if receiver.poll() else f"crashed with status {child.exitcode}"


def kind(message):
    """What reduction must preserve of a fault."""
    return message and re.sub(r"^\d+ wrong.*|:.*", "", message, flags=re.DOTALL)


def main():
    parser = argparse.ArgumentParser(prog="python -m random_kernels", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", default=1)
    parser.add_argument("--compiler", choices=["spirula", "glslang"], default="spirula")
    parser.add_argument("--optimize", action="store_true", help="pass each module through spirv-opt -O")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--subgroup-size", type=int, help="by default, each size in turn")
    parser.add_argument("--check", action="store_true", help="run the checker too, which must find nothing")
    parser.add_argument("--reduce", action="store_true", help="shrink each faulty kernel and print it")
    arguments = parser.parse_args()
    faults = 0
    for seed in range(arguments.first, arguments.first + arguments.count):
        program = generate(seed)
        if message := fault(program, arguments):
            faults += 1
            if arguments.reduce:
                reduce(program, lambda smaller, first=message: kind(fault(smaller, arguments)) == kind(first))
                print(f"{program.source()}// groups {program.groups}, push {program.push.tolist()}")
                message = fault(program, arguments)
            print(f"seed {seed}: {message}", flush=True)
    print(f"{arguments.count - faults} of {arguments.count} agree")
    return 1 if faults else 0


sys.exit(main())
