"""`spirula exec` and `spirula driver`, and what a program that hosts the driver can count on."""

import ctypes
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from spirula.cli.main import main
from spirula.support.native import at, call, libc, record, stack, u32, u64, variable
from spirula.vulkan.driver import install, stub
from spirula.vulkan.driver.elf import shared_library
from spirula.vulkan.driver.native_code import cached_image
from spirula.vulkan.registry import c_type

TESTS = str(Path(__file__).parents[2])
HEAD = f"import sys; sys.path.append({TESTS!r}); from driver_harness import *; gpu = Gpu()\n"
STRAY = HEAD + "gpu.run(gpu.pipeline(ADD, name='add'), gpu.buffer([0] * 3), push=words(1))\n"


def execute(*command, flags=(), **options):
    return subprocess.run(
        [sys.executable, "-m", "spirula", "exec", *flags, "--", *command], capture_output=True, text=True, **options
    )


def python(script, manifest, **variables):
    variables = os.environ | {"VK_DRIVER_FILES": manifest} | variables
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=variables, timeout=90)


def test_findings_of_all_children_are_added_up(tmp_path):
    report, script = tmp_path / "report.json", '"$0" -c "$1"; cd /; "$0" -c "$1; import os; os.abort()"; echo done'
    done = execute("sh", "-c", script, sys.executable, STRAY.strip(), flags=["--report", "report.json"], cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "done\n")
    assert (
        done.stderr.count("out-of-bounds: ") == 1
        and "(2 times)" in done.stderr
        and done.stderr.endswith("\n1 finding\n")
    )
    written = json.loads(report.read_text())
    assert (written["version"], [(f["pipeline"]["name"], f["count"]) for f in written["findings"]]) == (1, [("add", 2)])


def test_one_fault_in_many_pipelines_is_printed_for_a_few(tmp_path):
    script = """
for size in 8, 16, 32, 64, 128:
    required = {"VkPipelineShaderStageRequiredSubgroupSizeCreateInfo": {"requiredSubgroupSize": size}}
    gpu.run(gpu.pipeline(ADD, stage={"pNext": required}), gpu.buffer([0] * 3), push=words(1))"""
    done = execute(sys.executable, "-c", HEAD + script, flags=["--report", "report.json"], cwd=tmp_path)
    assert len(json.loads((tmp_path / "report.json").read_text())["findings"]) == 5
    assert done.stderr.count("out-of-bounds: ") == 3
    assert done.stderr.endswith("and 2 more at that place; --report lists them all\n\n5 findings\n")


@pytest.mark.parametrize(("script", "status"), [("exit 0", 0), ("exit 77", 77), ("kill -TERM $$", -signal.SIGTERM)])
def test_the_exit_status_and_the_streams_are_the_programs(script, status):
    done = execute("sh", "-c", f"cat; {script}", input="text")
    assert (done.returncode, done.stdout) == (status, "text")


def test_a_signal_is_passed_on():
    script = "trap 'exit 5' TERM; echo ready; while :; do sleep 0.05; done"
    with subprocess.Popen(
        [sys.executable, "-m", "spirula", "exec", "sh", "-c", script], stdout=subprocess.PIPE
    ) as running:
        running.stdout.readline()
        running.terminate()
        assert running.wait(60) == 5


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], 1, "give a program"),
        (["--", "no-such-program"], 127, "cannot run no-such-program"),
        (["--timeout", "0", "true"], 1, "--timeout is '0'"),
        (["--profile", "voodoo", "true"], 1, "unknown profile"),
        (["--profile", "nvidia-ada", "--subgroup-size", "8", "true"], 1, "is 32, not 8"),
        (["--capture-at", "1.1", "true"], 1, "give --capture"),
        (["--report", "/no/such/folder.json", "true"], 1, "cannot write"),
        (["--report", __file__, "cat", __file__], 1, "would replace its own input"),
    ],
)
def test_mistakes_get_one_line(arguments, status, words, capfd):
    assert main(["exec", *arguments]) == status
    out, error = capfd.readouterr()
    assert (out, error.count("\n"), words in error) == ("", 1, True)


def test_what_is_missing_is_named(monkeypatch, capfd):
    monkeypatch.setattr(install, "LOADER", "libvulkan-that-is-not-there.so")
    assert main(["exec", "true"]) == 0
    assert "install libvulkan1" in capfd.readouterr().err
    monkeypatch.setattr(install, "find_libpython", lambda: None)
    assert main(["exec", "true"]) == 1
    assert "install libpython3." in capfd.readouterr().err
    monkeypatch.setattr(sys, "platform", "darwin")
    assert main(["driver"]) == 1
    assert "runs on Linux" in capfd.readouterr().err


def test_with_a_manifest_the_program_reports_for_itself(tmp_path, capsys):
    assert main(["driver", "-o", str(tmp_path / "é é")]) == 0
    done = python(STRAY, capsys.readouterr().out.strip(), SPIRULA_REPORT=str(tmp_path / "report.json"))
    assert (done.returncode, done.stderr.startswith("out-of-bounds: "), done.stderr.endswith("1 finding\n")) == (
        0,
        True,
        True,
    )
    assert len(json.loads((tmp_path / "report.json").read_text())["findings"]) == 1


def test_a_python_program_keeps_its_interrupts_and_may_end_at_any_time(manifest):
    script = """
import glsl_harness, os, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
state, fence, commands = gpu.buffer([0, 0]), gpu.CreateFence({}), gpu.begin()
gpu.bind(commands, pipeline := gpu.pipeline(glsl_harness.ENDLESS), gpu.set(pipeline, state))
gpu.CmdDispatch(commands, 1, 1, 1), gpu.EndCommandBuffer(commands), gpu.submit(commands, fence)
while not state.array[0]:
    gpu.GetFenceStatus(fence)
try:
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    while True:
        gpu.WaitForFences([fence], True, 200_000_000)
except KeyboardInterrupt:
    print("interrupted")
late = gpu.raw("vkCmdDraw"), ctypes.c_void_p(gpu.begin())  # as a library's destructors do, once Python has ended
ctypes.CDLL(None)["__cxa_atexit"](*late, None)
sys.exit(3)"""
    done = python(HEAD + script, manifest)
    assert (done.returncode, done.stdout, "vkCmdDraw" in done.stderr) == (3, "interrupted\n", True)


def test_a_python_program_may_hold_its_lock_while_another_thread_calls(manifest):
    script = """
held, thread = ctypes.PyDLL(None), ctypes.c_ulong()
held.pthread_create(ctypes.byref(thread), None, gpu.raw("vkDeviceWaitIdle"), ctypes.c_void_p(gpu.device))
print(held.pthread_join(thread, None), "spirula.runtime" in sys.modules)"""
    assert python(HEAD + script, manifest).stdout == "0 False\n"


def test_a_python_program_needs_no_spirula(manifest):
    script = f"""import ctypes, sys; sys.modules["spirula"] = None
version = ctypes.c_uint32(7)
library = ctypes.CDLL({manifest.replace(".json", ".so")!r})
print(library.vk_icdNegotiateLoaderICDInterfaceVersion(ctypes.byref(version)), version.value)"""
    done = python(script, manifest)
    assert (done.stdout, done.stderr) == ("0 5\n", "")


def test_the_checker_loads_its_extension_modules_beside_the_programs(manifest):
    done = python(STRAY, manifest, SPIRULA_CHECK="1")
    assert (done.returncode, "at index 3" in done.stderr) == (0, True)


# A program with no Python in it. It is preloaded into `true`, whose `main` it replaces.


@record
class Held(ctypes.Structure):
    find: int
    instance: int


HELD = variable(Held, "held")
INSTANCE_INFO, PROPERTIES = c_type("VkInstanceCreateInfo"), c_type("VkPhysicalDeviceProperties")


def native_program() -> None:
    libc.unsetenv(b"LD_PRELOAD")
    libc.__cxa_atexit(clean_up, 0, 0)  # so it runs after the driver's own handler
    library, room, info = libc.dlopen(libc.getenv(b"LIBRARY"), os.RTLD_NOW), stack(4096), stack(256)
    HELD.find = libc.dlsym(library, b"vk_icdGetInstanceProcAddr")
    if not call(HELD.find, 0, b"vkCreateInstance"):
        libc.exit(2)
    libc.memset(info, 0, 256)
    at(INSTANCE_INFO, info).sType = 1
    call(call(HELD.find, 0, b"vkCreateInstance"), info, 0, room)
    HELD.instance, u32[info] = u64[room], 1
    call(call(HELD.find, HELD.instance, b"vkEnumeratePhysicalDevices"), HELD.instance, info, room)
    call(call(HELD.find, HELD.instance, b"vkGetPhysicalDeviceProperties"), u64[room], room)
    libc.puts(room + PROPERTIES.deviceName.offset)
    libc.puts(libc.setlocale(0, 0))
    if libc.dlopen(b"libcrypto.so.3", os.RTLD_NOW | os.RTLD_NOLOAD) and len(stub.HIDDEN_MODULES):
        libc.puts(b"OpenSSL")
    for number in range(1, 32):
        libc.sigaction(number, 0, room)
        if u64[room] > 1:
            libc.puts(libc.strsignal(number))
    libc.fflush(0)
    if not libc.fork() & 0xFFFFFFFF:
        libc._exit(call(HELD.find, 0, b"vkCreateInstance") != 0)
    libc.wait(room)
    libc.exit(7 + u32[room])


def clean_up() -> None:
    if HELD.instance:
        call(call(HELD.find, HELD.instance, b"vkDestroyInstance"), HELD.instance, 0)
        libc.puts(b"destroyed")


def run_native(manifest, tmp_path, **variables):
    image = cached_image(Path(__file__).read_bytes(), lambda: ({"__libc_start_main": native_program}, ()))
    program = tmp_path / "program.so"
    program.write_bytes(shared_library(image, os.uname().machine, ["libc.so.6", "libdl.so.2"], {"held": bytes(16)}))
    command = ["env", f"LD_PRELOAD={program}", "true"]
    if root := os.environ.get("QEMU_LD_PREFIX"):  # then `true` is for another processor than ours
        command = [f"qemu-{os.uname().machine}", "-E", f"LD_PRELOAD={program}", f"{root}/usr/bin/getconf"]
    variables["LIBRARY"] = manifest.replace(".json", ".so")
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


def test_python_starts_inside_another_program_and_leaves_it_as_it_was(manifest, tmp_path):
    hostile = {"PYTHONHOME": "/nowhere", "PYTHONVERBOSE": "1", "LC_ALL": "C.UTF-8", "SPIRULA_PROFILE": "amd-rdna3"}
    done = run_native(manifest, tmp_path, **hostile)
    name, *rest = done.stdout.splitlines()
    assert (done.returncode, name.startswith("Spirula as "), rest) == (7, True, ["C", "destroyed"])
    assert (done.stderr.count("\n"), "forked" in done.stderr) == (1, True)


def test_a_driver_whose_python_has_gone_says_what_to_do(tmp_path):
    manifest = install.install(str(tmp_path))
    next(tmp_path.glob("python-*")).unlink()
    done = run_native(manifest, tmp_path)
    assert (done.returncode, done.stderr.count("\n"), "run `spirula driver` again" in done.stderr) == (2, 1, True)


def test_findings_are_accepted_ignored_and_written_as_sarif(tmp_path, manifest):
    def run(*flags):
        return execute(sys.executable, "-c", STRAY, flags=flags, cwd=tmp_path)

    assert run("--ignore", "out-of-bounds").returncode == 0
    assert run("--sarif", "out.sarif").returncode == 1
    assert json.loads((tmp_path / "out.sarif").read_text())["runs"][0]["results"][0]["ruleId"] == "out-of-bounds"
    assert run("--accept").stderr.endswith("1 accepted in spirula-accepted.toml, of which 1 new\n0 findings\n")
    path = tmp_path / "spirula-accepted.toml"
    assert 'shader = "pipeline add"' in path.read_text()
    alone = python(STRAY, manifest, SPIRULA_ACCEPTED=str(path)).stderr
    assert "1 accepted" in alone and "out-of-bounds" not in alone
    assert (
        "stale: no out-of-bounds was found in pipeline add" in execute("true", flags=["--check"], cwd=tmp_path).stderr
    )
