"""What the device offers when it stands in for no other: extensions, features, limits and properties.

Features and properties go by the names of their members, whichever structure holds them. What is not here is zero.
"""

from __future__ import annotations

import os
from typing import Any

from spirula import __version__
from spirula.cpu.options import MAX_RANK, MAX_SETS, SUBGROUP_SIZES
from spirula.cpu.textures import MAX_LOD_BIAS
from spirula.vulkan import registry_generated as vk
from spirula.vulkan.registry import API_VERSION, booleans

# The device presents to no surface, but toolkits ask for surfaces and swapchains even when they only compute.
INSTANCE_EXTENSIONS = """
    VK_EXT_debug_utils VK_KHR_device_group_creation VK_KHR_external_fence_capabilities
    VK_KHR_external_memory_capabilities VK_KHR_external_semaphore_capabilities VK_KHR_get_physical_device_properties2
    VK_KHR_surface VK_KHR_wayland_surface VK_KHR_xcb_surface VK_KHR_xlib_surface
""".split()  # noqa: SIM905

# They are part of Vulkan 1.3, but programs ask for them by name.
_PROMOTED = """
    VK_EXT_descriptor_indexing VK_EXT_host_query_reset VK_EXT_image_robustness VK_EXT_inline_uniform_block
    VK_EXT_pipeline_creation_cache_control VK_EXT_pipeline_creation_feedback VK_EXT_private_data
    VK_EXT_scalar_block_layout VK_EXT_subgroup_size_control VK_EXT_tooling_info
    VK_KHR_16bit_storage VK_KHR_8bit_storage VK_KHR_bind_memory2 VK_KHR_buffer_device_address VK_KHR_copy_commands2
    VK_KHR_dedicated_allocation VK_KHR_descriptor_update_template VK_KHR_device_group VK_KHR_driver_properties
    VK_KHR_external_fence VK_KHR_external_memory VK_KHR_external_semaphore VK_KHR_format_feature_flags2
    VK_KHR_get_memory_requirements2 VK_KHR_image_format_list VK_KHR_maintenance1 VK_KHR_maintenance2 VK_KHR_maintenance3
    VK_KHR_maintenance4 VK_KHR_relaxed_block_layout VK_KHR_shader_atomic_int64 VK_KHR_shader_float16_int8
    VK_KHR_shader_float_controls VK_KHR_shader_integer_dot_product VK_KHR_shader_non_semantic_info
    VK_KHR_shader_subgroup_extended_types VK_KHR_shader_terminate_invocation VK_KHR_spirv_1_4
    VK_KHR_storage_buffer_storage_class VK_KHR_synchronization2 VK_KHR_timeline_semaphore
    VK_KHR_uniform_buffer_standard_layout VK_KHR_variable_pointers VK_KHR_vulkan_memory_model
    VK_KHR_zero_initialize_workgroup_memory VK_KHR_sampler_mirror_clamp_to_edge
"""
_HOST = """
    VK_EXT_calibrated_timestamps VK_KHR_calibrated_timestamps VK_EXT_external_memory_host VK_EXT_memory_budget
    VK_EXT_memory_priority VK_EXT_pipeline_robustness VK_EXT_robustness2 VK_KHR_robustness2 VK_KHR_maintenance5
    VK_KHR_maintenance6 VK_KHR_map_memory2 VK_KHR_push_descriptor VK_KHR_swapchain
"""
# A profile has to know that its device has one of these. The others it need only not rule out.
MACHINE_LEARNING = """
    VK_ARM_tensors VK_EXT_cooperative_matrix_maintenance1 VK_EXT_shader_float8 VK_EXT_shader_long_vector
    VK_EXT_shader_ocp_microscaling_types VK_KHR_cooperative_matrix VK_KHR_shader_bfloat16 VK_NV_cooperative_matrix
    VK_NV_cooperative_matrix2 VK_NV_cooperative_matrix_decode_vector VK_NV_cooperative_vector
    VK_VALVE_shader_mixed_float_dot_product
"""
_SHADERS = """
    VK_AMD_shader_trinary_minmax VK_EXT_shader_64bit_indexing VK_EXT_shader_atomic_float VK_EXT_shader_atomic_float2
    VK_EXT_shader_image_atomic_int64 VK_EXT_shader_replicated_composites VK_EXT_shader_split_barrier
    VK_EXT_shader_subgroup_ballot VK_EXT_shader_subgroup_partitioned VK_EXT_shader_subgroup_vote
    VK_EXT_shader_uniform_buffer_unsized_array VK_GOOGLE_decorate_string VK_GOOGLE_hlsl_functionality1
    VK_GOOGLE_user_type VK_KHR_compute_shader_derivatives VK_KHR_shader_clock VK_KHR_shader_expect_assume
    VK_KHR_shader_float_controls2 VK_KHR_shader_fma VK_KHR_shader_maximal_reconvergence VK_KHR_shader_quad_control
    VK_KHR_shader_relaxed_extended_instruction VK_KHR_shader_subgroup_rotate VK_KHR_shader_subgroup_uniform_control_flow
    VK_KHR_shader_untyped_pointers VK_KHR_workgroup_memory_explicit_layout VK_NV_shader_atomic_float16_vector
    VK_NV_shader_subgroup_partitioned
"""
EXTENSIONS = (_PROMOTED + _HOST + MACHINE_LEARNING + _SHADERS).split()
# They describe a vendor's hardware, so only a profile can bring them.
VENDOR_EXTENSIONS = (
    "VK_AMD_shader_core_properties",
    "VK_AMD_shader_core_properties2",
    "VK_ARM_shader_core_builtins",
    "VK_ARM_shader_core_properties",
    "VK_NV_shader_sm_builtins",
)

# WebGPU's implementations and Vulkan 1.3 demand these even of a device that only computes. Drawing fails by name.
GRAPHICS_FEATURES = """
    fullDrawIndexUint32 imageCubeArray independentBlend sampleRateShading depthBiasClamp textureCompressionBC
    fragmentStoresAndAtomics drawIndirectFirstInstance multiview imagelessFramebuffer separateDepthStencilLayouts
    dynamicRendering shaderDemoteToHelperInvocation shaderTerminateInvocation
""".split()  # noqa: SIM905
CORE_FEATURES = """
    robustBufferAccess shaderStorageImageExtendedFormats shaderStorageImageReadWithoutFormat
    shaderStorageImageWriteWithoutFormat shaderUniformBufferArrayDynamicIndexing shaderSampledImageArrayDynamicIndexing
    shaderStorageBufferArrayDynamicIndexing shaderStorageImageArrayDynamicIndexing shaderFloat64 shaderInt64 shaderInt16
    storageBuffer16BitAccess uniformAndStorageBuffer16BitAccess storagePushConstant16 variablePointersStorageBuffer
    variablePointers storageBuffer8BitAccess uniformAndStorageBuffer8BitAccess storagePushConstant8
    shaderBufferInt64Atomics shaderSharedInt64Atomics shaderFloat16 shaderInt8 descriptorIndexing
    shaderUniformTexelBufferArrayDynamicIndexing shaderStorageTexelBufferArrayDynamicIndexing
    shaderUniformBufferArrayNonUniformIndexing shaderSampledImageArrayNonUniformIndexing
    shaderStorageBufferArrayNonUniformIndexing shaderStorageImageArrayNonUniformIndexing
    shaderUniformTexelBufferArrayNonUniformIndexing shaderStorageTexelBufferArrayNonUniformIndexing
    descriptorBindingUniformBufferUpdateAfterBind descriptorBindingSampledImageUpdateAfterBind
    descriptorBindingStorageImageUpdateAfterBind descriptorBindingStorageBufferUpdateAfterBind
    descriptorBindingUniformTexelBufferUpdateAfterBind descriptorBindingStorageTexelBufferUpdateAfterBind
    descriptorBindingUpdateUnusedWhilePending descriptorBindingPartiallyBound descriptorBindingVariableDescriptorCount
    runtimeDescriptorArray scalarBlockLayout uniformBufferStandardLayout shaderSubgroupExtendedTypes hostQueryReset
    timelineSemaphore bufferDeviceAddress vulkanMemoryModel vulkanMemoryModelDeviceScope
    vulkanMemoryModelAvailabilityVisibilityChains subgroupBroadcastDynamicId robustImageAccess inlineUniformBlock
    descriptorBindingInlineUniformBlockUpdateAfterBind pipelineCreationCacheControl privateData subgroupSizeControl
    computeFullSubgroups synchronization2 shaderZeroInitializeWorkgroupMemory shaderIntegerDotProduct maintenance4
    shaderImageGatherExtended shaderResourceMinLod samplerMirrorClampToEdge
""".split()  # noqa: SIM905
# An extension has all its features but these.
LACKED_FEATURES = {
    "computeDerivativeGroupQuads",
    "sparseImageFloat32AtomicAdd",
    "sparseImageFloat32AtomicMinMax",
    "sparseImageFloat32Atomics",
    "sparseImageInt64Atomics",
    "tensorNonPacked",
}

MEMORY_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
ALIGNMENT = 64  # of every resource in memory
MAX_PUSH_BYTES = 4096
_MANY = 1 << 20
_LARGEST = (1 << 31) - 1
_COMPUTE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_ONE_OR_FOUR_SAMPLES = 0b101
_UUID = b"Spirula".ljust(16, b"\0")
_MAJOR, _MINOR, _PATCH = map(int, __version__.split(".")[:3])
_DESCRIPTORS = ("Samplers", "UniformBuffers", "StorageBuffers", "SampledImages", "StorageImages", "InputAttachments")
_SUBGROUP_OPERATIONS = sum({bit for name, bit in vk.REPORTED.items() if "SUBGROUP_FEATURE" in name})


def _each(template: str, parts: str | tuple[str, ...], value: object) -> dict[str, Any]:
    return {template.format(part): value for part in (parts.split() if isinstance(parts, str) else parts)}


# No profile changes these, because they say how this driver works.
FIXED_PROPERTIES: dict[str, Any] = {
    "apiVersion": API_VERSION,
    "conformanceVersion": {},
    **_each("{}UUID", "pipelineCache device driver", _UUID),
    "deviceLUIDValid": False,
    "driverInfo": f"Spirula {__version__}",
    "timestampComputeAndGraphics": True,
    "timestampPeriod": 1.0,
    "minMemoryMapAlignment": ALIGNMENT,
    "minImportedHostPointerAlignment": os.sysconf("SC_PAGESIZE"),
    **_each("robust{}BufferAccessSizeAlignment", "Storage Uniform", 1),
    # wgpu and Dawn offer subgroups, and Dawn its matrices, only where fragment shaders have them too.
    **_each("{}Stages", "subgroupSupported supported", _COMPUTE | vk.VK_SHADER_STAGE_FRAGMENT_BIT),
    "requiredSubgroupSizeStages": _COMPUTE,
    **_each("{}SupportedStages", "cooperativeMatrix cooperativeVector shaderTensor", _COMPUTE),
    "maxTensorDimensionCount": MAX_RANK,
}
# A profile can lower these, and not raise them.
CEILINGS: dict[str, Any] = {
    "maxBoundDescriptorSets": MAX_SETS,
    "maxPushConstantsSize": MAX_PUSH_BYTES,
    "maxMemoryAllocationSize": MEMORY_BYTES,
    "maxBufferSize": MEMORY_BYTES,
    "maxTexelBufferElements": _LARGEST,
    "maxTensorElements": _LARGEST,
}
_COMPUTE_PROPERTIES: dict[str, Any] = {
    "deviceType": vk.VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,  # programs pass over a CPU
    **_each("{}Name", "device driver", "Spirula"),
    "driverVersion": _MAJOR << 22 | _MINOR << 12 | _PATCH,
    "maxComputeSharedMemorySize": 65536,
    "maxComputeWorkGroupCount": (_LARGEST,) * 3,
    "maxComputeWorkGroupInvocations": 1024,
    "maxComputeWorkGroupSize": (1024,) * 3,
    "maxComputeWorkgroupSubgroups": 1024 // min(SUBGROUP_SIZES),
    "subgroupSupportedOperations": _SUBGROUP_OPERATIONS,
    "maxPushConstantsSize": 256,
    "maxStorageBufferRange": (1 << 32) - 1,
    "maxUniformBufferRange": 1 << 30,
    **_each("min{}BufferOffsetAlignment", "Texel Uniform Storage", 16),
    **_each("{}TexelBufferOffsetAlignmentBytes", "storage uniform", 16),
    **_each("optimalBufferCopy{}Alignment", "Offset RowPitch", 1),
    "nonCoherentAtomSize": ALIGNMENT,
    "bufferImageGranularity": 1,
    **_each("max{}AllocationCount", "Memory Sampler", _MANY),
    **_each("maxPerStageDescriptor{}", _DESCRIPTORS, _MANY),
    **_each("maxPerStageDescriptorUpdateAfterBind{}", (*_DESCRIPTORS, "StorageTensors"), _MANY),
    **_each("maxDescriptorSet{}", (*_DESCRIPTORS, "StorageTensors"), _MANY),
    **_each("maxDescriptorSetUpdateAfterBind{}", (*_DESCRIPTORS, "StorageTensors"), _MANY),
    **_each("maxDescriptorSet{}BuffersDynamic", "Uniform Storage UpdateAfterBindUniform UpdateAfterBindStorage", 16),
    **_each("max{}InlineUniformBlocks", "PerStageDescriptor PerStageDescriptorUpdateAfterBind", 64),
    **_each("max{}InlineUniformBlocks", "DescriptorSet DescriptorSetUpdateAfterBind", 64),
    **_each("maxInlineUniform{}Size", "Block Total", 65536),
    **_each("maxPerStage{}", "Resources UpdateAfterBindResources DescriptorSetStorageTensors", _MANY),
    **_each("max{}", "PerSetDescriptors UpdateAfterBindDescriptorsInAllPools", _LARGEST),
    "maxPushDescriptors": 64,
    "maxCombinedImageSamplerDescriptorCount": 1,
    "robustBufferAccessUpdateAfterBind": True,
    "maxTimelineSemaphoreValueDifference": (1 << 64) - 1,
    "discreteQueuePriorities": 2,
    **_each("maxImageDimension{}", "1D 2D Cube", 16384),
    "maxImageDimension3D": 16384,
    "maxImageArrayLayers": 2048,
    **_each("defaultRobustness{}Buffers", "Storage Uniform", vk.VK_PIPELINE_ROBUSTNESS_BUFFER_BEHAVIOR_DISABLED),
    "defaultRobustnessVertexInputs": vk.VK_PIPELINE_ROBUSTNESS_BUFFER_BEHAVIOR_DISABLED,
    "defaultRobustnessImages": vk.VK_PIPELINE_ROBUSTNESS_IMAGE_BEHAVIOR_DISABLED,
    **_each("{}Independence", "denormBehavior roundingMode", vk.VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL),
    **_each("shaderSignedZeroInfNanPreserveFloat{}", "16 32 64", True),
    **_each("shaderDenormPreserveFloat{}", "16 32 64", True),
    **_each("shaderDenormFlushToZeroFloat{}", "16 32 64", True),
    **_each("shaderRoundingModeRTEFloat{}", "16 32 64", True),
    **_each("shaderRoundingModeRTZFloat{}", "16 32 64", True),
    **{name: "8Bit" in name for name in booleans("VkPhysicalDeviceShaderIntegerDotProductProperties")},
    "cooperativeMatrixWorkgroupScopeMaxWorkgroupSize": 1024,
    "cooperativeMatrixFlexibleDimensionsMaxDimension": 1024,
    **_each("cooperativeVectorTrainingFloat{}Accumulation", "16 32", True),
    **_each("max{}Components", "CooperativeVector Vector", 1024),
    **_each("max{}", "PerDimensionTensorElements TensorStride TensorSize", _LARGEST),
    "maxTensorShaderAccessArrayLength": 1024,
    "maxTensorShaderAccessSize": 8192,
}
_GRAPHICS_PROPERTIES: dict[str, Any] = {
    **_each("maxVertexInput{}", "Attributes Bindings", 32),
    "maxVertexInputAttributeOffset": 2047,
    "maxVertexInputBindingStride": 2048,
    **_each("max{}Components", "VertexOutput FragmentInput", 128),
    **_each("max{}Attachments", "FragmentOutput Color", 8),
    "maxFragmentCombinedOutputResources": _MANY,
    **_each("{}PrecisionBits", "subPixel subTexel mipmap", 8),
    "subPixelInterpolationOffsetBits": 4,
    "maxDrawIndexedIndexValue": (1 << 32) - 1,
    **_each("max{}", "DrawIndirectCount SamplerAnisotropy Viewports SampleMaskWords", 1),
    "maxSamplerLodBias": float(MAX_LOD_BIAS),
    "maxViewportDimensions": (16384, 16384),
    "viewportBoundsRange": (-32768.0, 32767.0),
    **_each("minTexel{}Offset", ("", "Gather"), -32),
    **_each("maxTexel{}Offset", ("", "Gather"), 31),
    "minInterpolationOffset": -0.5,
    "maxInterpolationOffset": 0.5,
    **_each("maxFramebuffer{}", "Width Height", 16384),
    "maxFramebufferLayers": 2048,
    **_each("framebuffer{}SampleCounts", "Color Depth Stencil NoAttachments IntegerColor", _ONE_OR_FOUR_SAMPLES),
    **_each("sampledImage{}SampleCounts", "Color Integer Depth Stencil", _ONE_OR_FOUR_SAMPLES),
    "storageImageSampleCounts": 1,
    **_each("{}Range", "pointSize lineWidth", (1.0, 1.0)),
    "standardSampleLocations": True,
    "maxMultiviewViewCount": 6,
    "maxMultiviewInstanceIndex": _LARGEST,
    **_each("supported{}ResolveModes", "Depth Stencil", 1),
}
PROPERTIES = CEILINGS | _COMPUTE_PROPERTIES | _GRAPHICS_PROPERTIES | FIXED_PROPERTIES
