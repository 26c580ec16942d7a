"""What the uniformity analysis accepts, and how it explains itself. What it rejects is in invalid_programs.txt."""

import pytest
from wgsl.running import compiled, shader

import spirula

BEFORE = """enable subgroups;
    var<workgroup> w: u32;
    fn put(p: ptr<function, u32>, value: u32) { *p = value; }
    fn first(x: u32, y: u32) -> u32 { return x; }"""


@pytest.mark.parametrize(
    "body",
    [
        "if me == 0 { out[0] = 1; } workgroupBarrier();",
        "if a[0] == 0 { return; } workgroupBarrier();",
        "if a[0] == 0 { return; } else if me == 0 { out[0] = 1; } workgroupBarrier();",
        "for (var i = me; i < 9; i++) { if i == 3 { break; } } workgroupBarrier();",
        "var x = me; x = 1; if x == 1 { workgroupBarrier(); }",
        "var x = me; let p = &x; *p = 1; if x == 1 { workgroupBarrier(); }",
        "var x = me; put(&x, 1); if x == 1 { workgroupBarrier(); }",
        "var x = 0u; if a[0] == 0 { x = me; return; } if x == 0 { workgroupBarrier(); }",
        "if first(1, me) == 1 { workgroupBarrier(); }",
        "if workgroupUniformLoad(&w) == arrayLength(&out) { workgroupBarrier(); }",
        "if subgroup == 0 { _ = subgroupAdd(me); }",
        "if me == 0 { return; workgroupBarrier(); }",
        "@diagnostic(off, subgroup_uniformity) if me == 0 { _ = subgroupAdd(me); }",
    ],
)
def test_accepted(body):
    assert not compiled(shader(body, BEFORE, inputs="@builtin(subgroup_id) subgroup: u32")).warnings


def test_a_filter_makes_it_a_warning():
    source = shader("if me == 0 { _ = subgroupAdd(me); }", "diagnostic(warning, subgroup_uniformity);" + BEFORE)
    (warning,) = compiled(source).warnings
    assert (warning.severity, warning.message.split()[0]) == ("warning", "subgroupAdd")


def test_the_trail_leads_through_calls_and_variables_to_the_source():
    source = """var<workgroup> count: u32;
        fn wait() { workgroupBarrier(); }
        fn remaining() -> u32 { return count; }
        @compute @workgroup_size(64) fn main() {
            let left = remaining();
            if left > 0 {
                wait();
            }
        }"""
    with pytest.raises(spirula.CompileError) as caught:
        compiled(source)
    (failure,) = caught.value.diagnostics
    assert [failure.line, *(note.line for note in failure.notes)] == [2, 7, 6, 5, 5, 3]
    assert "'count' in writable workgroup memory" in failure.notes[-1].message
