import os
import subprocess
import sys

import numpy as np
import pytest

import spirula
from spirula.cli.main import main
from spirula.devices import all_profiles, find_profile
from spirula.devices.profile_file import profile_text
from spirula.spirv.shader import Shader

EXTENSIONS = """#version 450
#extension GL_KHR_cooperative_matrix : enable
#extension GL_KHR_memory_scope_semantics : enable
#extension GL_EXT_shader_explicit_arithmetic_types : enable
#extension GL_EXT_bfloat16 : enable
"""


def module_of(text, width=64):
    return spirula.compile(source=f"{EXTENSIONS}layout(local_size_x = {width}) in;\n{text}", language="glsl")


def objections(name, module, spec=None):
    profile = find_profile(name)
    return profile.objections(Shader(module, spec=spec, subgroup_size=profile.default_subgroup_size))


def product(shape, inputs, accumulator, width=64, operands=""):
    m, n, k = shape.split("x")
    return module_of(
        f"""void main() {{
            coopmat<{inputs}, gl_ScopeSubgroup, {m}, {k}, gl_MatrixUseA> a;
            coopmat<{inputs}, gl_ScopeSubgroup, {k}, {n}, gl_MatrixUseB> b;
            coopmat<{accumulator}, gl_ScopeSubgroup, {m}, {n}, gl_MatrixUseAccumulator> c;
            c = coopMatMulAdd(a, b, c{operands});
        }}""",
        width,
    )


@pytest.mark.parametrize(
    ("shape", "inputs", "accumulator", "runs_on"),
    [
        ("8x8x8", "float16_t", "float16_t", "apple-dawn lavapipe"),
        ("8x8x16", "float16_t", "float", "intel-xe"),
        ("8x16x16", "float16_t", "float16_t", "intel-xe2"),
        ("4x16x16", "uint8_t", "uint", "arm-mali-panvk"),
        ("16x16x16", "int8_t", "int", "amd-rdna3 amd-rdna4 nvidia-ampere"),
        ("16x16x16", "bfloat16_t", "float", "amd-rdna4 nvidia-ada nvidia-ampere nvidia-blackwell"),
    ],
)
def test_which_devices_have_a_matrix_product(shape, inputs, accumulator, runs_on):
    module = product(shape, inputs, accumulator)
    assert [p.name for p in all_profiles() if not objections(p, module)] == runs_on.split()


def test_a_refused_product_names_what_the_device_has():
    assert objections("amd-rdna3", product("16x8x16", "float16_t", "float")) == [
        "it lacks the subgroup-scope matrix product 16x8x16, f16 * f16 + f32 -> f32 (for these types it has 16x16x16)"
    ]


def test_saturation_is_a_product_of_its_own():
    saturating = ", gl_MatrixOperandsSaturatingAccumulation"
    assert not objections("amd-rdna3", product("16x16x16", "int8_t", "int", operands=saturating))
    assert "saturating" in objections("lavapipe", product("8x8x8", "int8_t", "int", operands=saturating))[0]


def test_matrices_need_full_subgroups():
    assert "full subgroups of 64" in objections("amd-rdna3", product("16x16x16", "float16_t", "float", width=32))[0]


def test_a_matrix_that_is_never_multiplied_must_exist_too():
    module = module_of("void main() { coopmat<float16_t, gl_ScopeSubgroup, 8, 4, gl_MatrixUseA> a; a = -a; }")
    assert objections("lavapipe", module) == ["it lacks the type coopmat<f16, Subgroup, 8, 4, A>"]


def test_shared_memory_is_judged_after_specialization():
    module = module_of("layout(constant_id = 0) const int N = 1; shared float s[N]; void main() { s[0] = 1.0; }")
    assert not objections("vulkan-minimum", module, {0: 4096})
    assert objections("vulkan-minimum", module, {0: 4097}) == [
        "it allows 16,384 bytes of shared memory, and the kernel has 16,388"
    ]
    assert not objections("nvidia-hopper", module, {0: 1 << 20}), "an unsourced limit is not enforced"


def test_the_minimums_refuse_optional_types_and_large_workgroups():
    module = module_of("void main() { float16_t h = float16_t(1); }", width=256)
    assert objections("webgpu-minimum", module) == ["it lacks the capability Float16"]
    assert len(objections("vulkan-minimum", module)) == 3
    assert not objections("arm-mali-g720", module)


def test_a_kernel_refuses_a_subgroup_size_and_a_dispatch():
    module = module_of("layout(binding = 0) buffer B { uint x[]; }; void main() { x[0] = 1; }")
    with pytest.raises(spirula.Error, match="subgroup size is 32 or 64, not 16"):
        spirula.Kernel(module, profile="amd-rdna3", subgroup_size=16)
    with pytest.raises(spirula.Error, match="dispatches of up to 65535x65535x65535, not 65536x1x1"):
        spirula.Kernel(module, profile="vulkan-minimum").run(65536, {0: np.zeros(1, np.uint32)})
    assert "binding 1.2" in find_profile("webgpu-minimum").dispatch_objections((1, 1, 1), {(1, 2): 2**27 + 1})[0]


@pytest.mark.parametrize("profile", all_profiles(), ids=lambda profile: profile.name)
def test_a_profile_is_sourced_and_survives_saving(profile, tmp_path):
    assert profile.sources
    assert "workgroup_count" in profile_text(profile) or any("not enforced" in gap for gap in profile.unsourced)
    path = tmp_path / "saved.toml"
    path.write_text("\ufeff" + profile_text(profile), "utf-8", newline="\r\n")
    assert find_profile(path) == profile


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("shared_bytes = 1", "unknown key 'shared_bytes'"),
        ("limits = { shared_byte = 1 }", "shared_bytes"),
        ("limits = { shared_bytes = '32k' }", "must be an integer"),
        ("limits = { shared_bytes = -1 }", "at least 0"),
        ("limits = { workgroup_size = [1, 2] }", "three positive integers"),
        ("default_subgroup_size = 64", "not among the subgroup_sizes"),
        ("capabilities = ['Float61']", "unknown capability"),
        ("matrices.x = { shapes = '16x16' }", "a shape is MxNxK"),
        ("matrices.x = { a = 'half' }", "unknown component type"),
        ("matrices.x = { shapes = [] }", "leave it out"),
        ("name = ", "not valid TOML"),
    ],
)
def test_a_mistake_in_a_file_is_shown_at_its_line(line, message, tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(f"version = 1\nsubgroup_sizes = [32]\n{line}\n")
    with pytest.raises(spirula.Error, match=message) as caught:
        find_profile(str(path))
    assert str(caught.value).startswith(f"{path}:3:")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("subgroup_sizes = 32", "needs the key version"),
        ("version = 2\nnew_key = 1", "only version 1"),
        ("version = 1", "needs the key subgroup_sizes"),
        ("version = 1\nsubgroup_sizes = [24]", "powers of two"),
    ],
)
def test_what_a_file_must_have(text, message, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(spirula.Error, match=message):
        find_profile(tmp_path / "mine.toml")


def test_the_command_shows_and_saves_a_profile(tmp_path, capsys):
    assert main(["devices", "intel-xe"]) == 0
    assert "f16 * f16 + f32 -> f32: 8x8x16" in capsys.readouterr().out
    assert main(["devices", "intel-xe", "--save", str(tmp_path / "mine.toml")]) == 0
    assert find_profile(tmp_path / "mine.toml") == find_profile("intel-xe")
    assert main(["devices", "voodoo"]) == 1
    assert "nvidia-ada" in capsys.readouterr().err


def test_a_description_that_the_locale_cannot_print_is_escaped(tmp_path):
    (tmp_path / "mine.toml").write_text("version = 1\nsubgroup_sizes = 32\ndescription = 'Zoë'", "utf-8")
    command = [sys.executable, "-m", "spirula", "devices", tmp_path / "mine.toml"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, rb"Zo\xeb" in done.stdout) == (0, True)
