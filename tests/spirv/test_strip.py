import spirula
from spirula.spirv.strip import strip_dead, strip_debug

# Each line that must go with the dead code is marked, and so is each that must go with the debug information.
TEXT = """
OpCapability Shader
OpExtension "SPV_KHR_non_semantic_info"
%glsl = OpExtInstImport "GLSL.std.450"
%print = OpExtInstImport "NonSemantic.DebugPrintf"
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main" %out %table %unused
OpExecutionModeId %main LocalSizeId %size %size %size
%file = OpString "a.comp" ; debug
%format = OpString "%f"
OpSource GLSL 450 %file ; debug
OpSourceExtension "GL_EXT_bfloat16" ; debug
OpSourceExtension "wgsl needs_value main 0"
OpName %main "main" ; debug
OpName %never "never" ; debug dead
OpName %inner "inner" ; debug dead
OpDecorate %block Block
OpMemberDecorate %block 0 Offset 0
OpDecorate %out Binding 0
OpDecorate %unused Binding 1 ; dead
OpDecorate %spec SpecId 0 ; dead
OpDecorate %square NoContraction ; dead
%void = OpTypeVoid
%signature = OpTypeFunction %void
%float = OpTypeFloat 32
%uint = OpTypeInt 32 0
%size = OpConstant %uint 1
%zero = OpConstant %uint 0
%two = OpConstant %float 2
%spec = OpSpecConstant %uint 5 ; dead
%array = OpTypeArray %float %spec ; dead
%block = OpTypeStruct %float
%block_ptr = OpTypePointer StorageBuffer %block
%float_ptr = OpTypePointer StorageBuffer %float
%local_ptr = OpTypePointer Function %float
%array_ptr = OpTypePointer Private %array ; dead
%private_ptr = OpTypePointer Private %float ; dead
%out = OpVariable %block_ptr StorageBuffer
%unused = OpVariable %block_ptr StorageBuffer ; dead
%table = OpVariable %array_ptr Private ; dead
%main = OpFunction %void None %signature
%entry = OpLabel
%read = OpVariable %local_ptr Function
%whole = OpVariable %local_ptr Function
OpLine %file 3 1 ; debug
OpStore %read %two
%value = OpLoad %float %read
%square = OpFMul %float %value %value ; dead
%root = OpExtInst %float %glsl Sqrt %square ; dead
%slot = OpAccessChain %private_ptr %table %zero ; dead
OpStore %slot %root ; dead
%fraction = OpExtInst %float %glsl Modf %value %whole
%target = OpAccessChain %float_ptr %out %zero
%watched = OpLoad %float %target Volatile
%ignored = OpLoad %float %target ; dead
%counted = OpAtomicExchange %float %target %size %zero %two
%printed = OpExtInst %void %print DebugPrintf %format %value
OpStore %target %value
OpReturn
OpFunctionEnd
%never = OpFunction %void None %signature ; dead
%inner = OpLabel ; dead
%again = OpFunctionCall %void %main ; dead
OpReturn ; dead
OpFunctionEnd ; dead
"""


def survivors(strip):
    module = spirula.assemble(TEXT)
    kept = strip(module).instructions
    lines = TEXT.strip().splitlines()
    return [line for line, i in zip(lines, module.instructions, strict=True) if i in kept or "EntryPoint" in line]


def test_debug_information_goes():
    assert survivors(strip_debug) == [line for line in TEXT.strip().splitlines() if "debug" not in line]


def test_what_is_dead_goes_and_side_effects_stay():
    assert survivors(strip_dead) == [line for line in TEXT.strip().splitlines() if "dead" not in line]


def test_the_interface_loses_dead_variables():
    text = spirula.disassemble(strip_dead(spirula.assemble(TEXT)))
    assert 'OpEntryPoint GLCompute %main "main" %4\n' in text


def test_the_workgroup_size_stays_though_nothing_uses_it():
    module = spirula.assemble(
        """OpDecorate %size BuiltIn WorkgroupSize
        %uint = OpTypeInt 32 0  %vector = OpTypeVector %uint 3  %n = OpSpecConstant %uint 4
        %size = OpSpecConstantComposite %vector %n %n %n"""
    )
    assert bytes(strip_dead(module)) == bytes(module)
