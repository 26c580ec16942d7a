"""What a finding says, for each language and each source of line numbers."""

import json
import subprocess

import numpy as np
import pytest
from glsl_harness import assert_marked, build, findings, glsl

import spirula
from spirula.cli.main import main

CALLS = """#version 450
layout(local_size_x = 4, local_size_y = 2) in;
layout(binding = 0) buffer Data { uint data[]; };
void put(uint at) {
    data[at] = 1;
}
void fill() { put(gl_LocalInvocationIndex + 8 * gl_WorkGroupID.y); }
void main() {
    fill();
}
"""
WGSL = """
@group(0) @binding(0) var<storage, read_write> a: array<u32>;
var<immediate> wrong: u32;
var<workgroup> tile: array<u32, 64>;
var<workgroup> zeros: array<u32, 64>;
var<workgroup> count: atomic<u32>;
var<workgroup> first: u32;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) id: u32, @builtin(workgroup_id) group: vec3u) {
    var local: array<u32, 4>;
    tile[id] = zeros[63 - id] + atomicAdd(&count, 1) + 7 / local[0] + (id << (id + 1));
    if wrong == 0 { workgroupBarrier(); }
    var x = tile[id / 2];  // data-race: read of tile[0] races with the write
    x += local[3 + wrong];  // out-of-bounds: index 4 of local, which has 4 elements
    if id == 0 { first = x; }
    x += workgroupUniformLoad(&first);
    a[896 + 64 * group.x + id + 128 * wrong] = x;  // out-of-bounds: write at index 1024 of a, which has 1024 elements
}
"""


def overrun(module):
    with pytest.raises(spirula.CheckError) as caught:
        spirula.Kernel(module, check=True).run((1, 2), {0: np.zeros(13, np.uint32)})
    (finding,) = caught.value.findings
    return finding


@pytest.fixture
def calls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "calls.comp").write_text(CALLS)
    return "calls.comp"


def test_the_whole_text(calls):
    assert str(overrun(calls)).splitlines() == [
        "calls.comp:5: out-of-bounds: write at index 13 of data, which has 13 elements (3 times)",
        "    5 | data[at] = 1;",
        "  called from calls.comp:7",
        "  called from calls.comp:9",
        "  first in invocation (1, 1, 0) of workgroup (0, 1, 0)",
    ]


def test_json(calls, tmp_path, capsys):
    job = f'version = 1\nshader = "{calls}"\ngroups = [1, 2]\n[buffers]\nData = {{ shape = [13], fill = 0 }}\n'
    (tmp_path / "job.toml").write_text(job)
    assert main(["check", "job.toml", "--json"]) == 1
    (finding,) = json.loads(capsys.readouterr().out)["findings"]
    assert (finding["kind"], finding["line"], finding["count"]) == ("out-of-bounds", 5, 3)
    assert [call["line"] for call in finding["details"]["calls"]] == [7, 9]


def test_wgsl_is_checked_without_its_clamps_and_with_its_zeros(tmp_path):
    (tmp_path / "kernel.wgsl").write_text(WGSL)
    kernel = spirula.Kernel(tmp_path / "kernel.wgsl", check=["undefined"])
    assert not findings(kernel, 0, 2)
    assert_marked(findings(kernel, 1, 2), WGSL)


@pytest.mark.parametrize("flag", ["-g", "-gVS"])
def test_lines_of_glslang_modules(peer, calls, flag):
    subprocess.run([peer("glslang"), "-V", flag, calls, "-o", "calls.spv"], check=True, capture_output=True)
    finding = overrun("calls.spv")
    assert (finding.file, finding.line) == (calls, 5)
    assert [call["line"] for call in finding.details["calls"]] == [7, 9]


def test_lines_from_op_line(calls):
    text = spirula.disassemble(spirula.compile(calls))
    text = text.replace("OpSource", '%file = OpString "far.comp"\nOpSource', 1)

    finding = overrun(spirula.assemble(text.replace("OpStore", "OpLine %file 77 0\nOpStore")))
    assert (finding.file, finding.line) == ("far.comp", 77)


def test_a_module_without_lines_or_names_shows_the_instruction_and_the_binding(calls):
    lines = spirula.disassemble(spirula.compile(calls)).splitlines()
    finding = overrun(spirula.assemble("\n".join(line for line in lines if "Name " not in line)))
    assert str(finding).startswith("out-of-bounds: write at index 13 of <binding 0>, which has 13 elements")
    assert "OpStore" in finding.notes[0]
    assert "OpFunctionCall" in finding.notes[1]


def test_an_image_without_a_name_goes_by_its_binding():
    source = glsl(
        "f[id] = imageLoad(picture, ivec2(4)).x;", "layout(set = 1, binding = 2, r32f) uniform image2D picture;"
    )
    lines = spirula.disassemble(spirula.compile(source=source)).splitlines()
    kernel = spirula.Kernel(spirula.assemble("\n".join(line for line in lines if "Name " not in line)), check=True)
    assert "of <set 1, binding 2>," in findings(kernel, buffers={(1, 2): np.zeros((4, 4), np.float32)})[0].message


def test_a_timeout_tells_what_was_found_by_then():
    kernel = build(glsl("while (a[2000] == 0) {}"))
    with pytest.raises(spirula.Timeout, match="index 2000 of a"):
        kernel.run(1, {0: np.zeros(4, np.uint32)}, timeout=0.3)
