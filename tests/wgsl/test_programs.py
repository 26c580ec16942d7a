"""Valid programs give valid modules for every target, and changed ones give a module or an error."""

import subprocess
from pathlib import Path

import pytest
from wgsl import mutation
from wgsl.running import compiled, shader

import spirula
from spirula.front.compiler import compile_source
from spirula.front.options import Options
from spirula.spirv import op
from spirula.spirv.index import Index
from spirula.spirv.module import decode_string
from spirula.support.errors import Source

PROGRAMS = sorted((Path(__file__).parent / "programs").glob("*.wgsl"))
TARGETS = ["vulkan1.0", "vulkan1.1", "vulkan1.2", "vulkan1.3"]
CASES = [(path, target) for path in PROGRAMS for target in TARGETS if (path.stem, target) != ("subgroups", "vulkan1.0")]
each_case = pytest.mark.parametrize(("path", "target"), CASES, ids=[f"{path.stem}-{target}" for path, target in CASES])


@each_case
def test_is_valid_and_knows_its_lines(path, target):
    module = spirula.compile(path, target_env=target)
    spirula.validate(module)
    first = next(at for at, i in enumerate(module.instructions) if i.opcode == op.Function)
    assert all(instruction.place for instruction in module.instructions[first:])


@each_case
def test_spirv_val_agrees(path, target, peer):
    command = [peer("spirv-val"), "--target-env", target, "--uniform-buffer-standard-layout", "-"]
    subprocess.run(
        command, input=bytes(spirula.compile(path, target_env=target, clamp=target < "vulkan1.2")), check=True
    )


def test_mutants_end_in_a_valid_module_or_an_error():
    assert 20 < mutation.run(600) < 300


def test_debug_information_has_the_text_and_the_lines():
    text = PROGRAMS[0].read_text() + "// é\n" * 60_000
    module = compile_source(Source("x.wgsl", text), "wgsl", Options(debug=True))
    reread = spirula.load(bytes(module))
    spirula.validate(reread)
    skipped = {op.Source: 3, op.SourceContinued: 0}
    assert (
        "".join(decode_string(i.operands, skipped[i.opcode])[0] for i in reread.instructions if i.opcode in skipped)
        == text
    )
    lines = {i.operands[1] for i in reread.instructions if i.opcode == op.Line}
    assert text[: text.index("storageBarrier")].count("\n") + 1 in lines


TWO = "@compute @workgroup_size(1) fn first() {}\n@compute @workgroup_size(2) fn second() {}\n@fragment fn third() {}"


@pytest.mark.parametrize(("entry", "names"), [(None, ["first", "second"]), ("second", ["second"])])
def test_entry_points(entry, names):
    assert [entry.name for entry in Index(compiled(TWO, entry=entry)).entry_points] == names


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (TWO, {"entry": "third"}, "is a fragment shader"),
        (TWO, {"entry": "secnd"}, "did you mean 'second'"),
        ("fn f() {}", {}, "no @compute entry point"),
        (shader("_ = subgroupElect();", "enable subgroups;"), {"target_env": "vulkan1.0"}, "vulkan1.1 or later"),
    ],
)
def test_what_cannot_be_compiled_is_named(source, options, message):
    with pytest.raises(spirula.CompileError, match=message):
        compiled(source, **options)


@pytest.mark.parametrize(
    "source",
    [
        "fn f() {\n let a = ;\n if true { let = 1; }\n}\nstruct S { a i32 }\nfn g() {}",
        "fn f() {\n let a = b;\n if a { let c: u32 = 1f; }\n}\nconst d = 1 / 0;\nconst e = d;",
    ],
    ids=["syntax", "meaning"],
)
def test_each_fault_is_reported_once(source):
    with pytest.raises(spirula.CompileError) as caught:
        compiled(source)
    assert [diagnostic.line for diagnostic in caught.value.diagnostics] == [2, 3, 5]


def test_a_macro_for_an_override_is_not_ignored_in_silence():
    (warning,) = compiled(shader("", "override N = 1;"), defines={"N": 2, "OTHER": 3}).warnings
    assert "defining N has no effect" in warning.message


def test_a_file_as_users_save_it(tmp_path):
    path = tmp_path / "é.wgsl"
    path.write_bytes(b"\xef\xbb\xbf// caf\xe9\r\n" + PROGRAMS[1].read_bytes().replace(b"\n", b"\r\n").rstrip())
    assert bytes(spirula.compile(path)) == bytes(spirula.compile(PROGRAMS[1]))


@pytest.mark.parametrize("value", ["1 + 1", "1 << 40", "1e300", "vec2(1, 2)", "array(1.5, 2)", "modf(1.5)"])
def test_an_abstract_value_that_is_dropped_leaves_no_wide_type(value):
    module = compiled(shader(f"_ = {value};"))
    spirula.validate(module)
    assert all(i.operands[0] == 32 for i in module.instructions if i.opcode in (op.TypeInt, op.TypeFloat))
