"""What the device says of itself, alone and with a profile."""

import ctypes
import inspect

import pytest
from driver_harness import FORMATS, INCOMPLETE, Failed

from spirula.devices import all_profiles, find_profile, guarantees
from spirula.vulkan import registry_generated as tables
from spirula.vulkan.driver import offers, table
from spirula.vulkan.registry import COMPONENTS, booleans, chain, command, extension, flags, kind_of, make, members


def properties(gpu, *kinds):
    structs = [make(kind) for kind in ("VkPhysicalDeviceProperties2", *kinds)]
    gpu.GetPhysicalDeviceProperties2(into=chain(structs))
    return structs[0].properties, *structs[1:]


def features(gpu):
    kinds = dict.fromkeys(
        ["VkPhysicalDeviceFeatures2", *(k for name in tables.EXTENSIONS for k in extension(name).features)]
    )
    structs = [make(kind) for kind in kinds]
    gpu.GetPhysicalDeviceFeatures2(into=chain(structs))
    return {kind_of(each): flags(each) for each in (structs[0].features, *structs[1:])}


def test_every_function_takes_the_arguments_of_its_command():
    assert table.FUNCTIONS.keys() <= set(table.NAMES)
    for name, function in table.FUNCTIONS.items():
        parameters = command(name).parameters
        dropped = {
            "pAllocator",
            *(each.counter for each in parameters),
            parameters[-1].is_written and parameters[-1].name,
        }
        inspect.signature(function).bind(*[each for each in parameters if each.name not in dropped])


def test_what_is_offered_is_in_the_registry():
    kinds = ["VkPhysicalDeviceFeatures", "VkPhysicalDeviceProperties", "VkPhysicalDeviceLimits"]
    kinds += [kind for name in tables.EXTENSIONS for kind in (*extension(name).features, *extension(name).properties)]
    names = {name for kind in kinds for name in members(kind)}
    assert not {*offers.CORE_FEATURES, *offers.GRAPHICS_FEATURES, *offers.LACKED_FEATURES, *offers.PROPERTIES} - names


@pytest.mark.parametrize("profile", ["", "amd-rdna3"])
def test_subgroups_are_offered_as_webgpu_demands(open_gpu, profile):
    kinds = "VkPhysicalDeviceSubgroupProperties", "VkPhysicalDeviceVulkan11Properties"
    _, own, core = properties(open_gpu(profile=profile), *kinds)
    compute_and_fragment, basic_to_quad = 0x30, 0xFF
    assert own.supportedStages == core.subgroupSupportedStages == compute_and_fragment
    assert own.supportedOperations & basic_to_quad == basic_to_quad


def test_it_has_what_vulkan_requires_and_every_ml_extension(gpu):
    offered = features(gpu)
    names = {name for listed in offered.values() for name in listed}
    known = {name for kind in offered for name in booleans(kind)}
    assert known & set(guarantees.features((1, 3))) <= names
    wanted = (
        "cooperativeMatrixTensorAddressing cooperativeMatrixGetCoordinate shaderBFloat16Type shaderFloat8 shaderFloat4"
    )
    assert {*wanted.split(), "cooperativeVector", "longVector", "shaderIntegerDotProduct", "tensors"} <= names
    basics, core = properties(gpu, "VkPhysicalDeviceVulkan12Properties")
    assert (basics.deviceName, bytes(core.conformanceVersion)) == (b"Spirula", bytes(4))


@pytest.mark.parametrize("profile", all_profiles(), ids=lambda profile: profile.name)
def test_a_profile_gives_its_face(open_gpu, profile):
    gpu = open_gpu(profile=profile.name)
    basics, old, sizes = properties(gpu, "VkPhysicalDeviceSubgroupProperties", "VkPhysicalDeviceVulkan13Properties")
    assert b"Spirula" in basics.deviceName
    assert basics.vendorID == profile.properties.get("vendorID", 0)
    assert basics.limits.maxComputeSharedMemorySize == profile.properties["maxComputeSharedMemorySize"]
    assert (sizes.minSubgroupSize, sizes.maxSubgroupSize) == (min(profile.subgroup_sizes), max(profile.subgroup_sizes))
    assert old.subgroupSize == profile.default_subgroup_size
    names = {name for listed in features(gpu).values() for name in listed} - set(offers.GRAPHICS_FEATURES)
    assert not [name for name in (*gpu.extensions, *names) if profile.offers(name) is False]


def test_a_profile_lists_its_matrices(open_gpu):
    gpu = open_gpu(profile="amd-rdna3", subgroup_size=32)
    rows = gpu.GetPhysicalDeviceCooperativeMatrixPropertiesKHR()
    assert {(row.MSize, row.NSize, row.KSize) for row in rows} == {(16, 16, 16)}
    assert {COMPONENTS[row.AType] for row in rows} == {
        a for row in find_profile("amd-rdna3").matrices for a in row.types[0]
    }
    assert "VK_NV_cooperative_matrix2" not in gpu.extensions
    assert properties(gpu, "VkPhysicalDeviceVulkan11Properties")[1].subgroupSize == 32


def test_what_is_not_offered_cannot_be_enabled(open_gpu, capfd):
    gpu = open_gpu(profile="vulkan-minimum")
    with pytest.raises(Failed, match="EXTENSION_NOT_PRESENT"):
        gpu.CreateDevice({"ppEnabledExtensionNames": ["VK_KHR_cooperative_matrix"]})
    with pytest.raises(Failed, match="FEATURE_NOT_PRESENT"):
        gpu.CreateDevice({"pEnabledFeatures": {"shaderFloat64": True}})
    assert "shaderFloat64" in capfd.readouterr().err


def test_commands_of_an_extension_come_with_it(open_gpu):
    gpu = open_gpu(without=["VK_KHR_push_descriptor"])
    names = ("vkCmdDispatch", "vkCmdPipelineBarrier2KHR", "vkCmdPushDescriptorSetKHR", "vkCreateDevice", "vkNonsense")
    assert [bool(gpu.GetDeviceProcAddr(name)) for name in names] == [True, True, False, False, False]


def test_a_list_is_cut_to_the_room_that_it_has(gpu):
    room, rows = ctypes.c_uint32(2), (make("VkExtensionProperties").__class__ * 3)()
    assert gpu.raw("vkEnumerateDeviceExtensionProperties")(gpu.physical, None, ctypes.byref(room), rows) == INCOMPLETE
    assert (room.value, [bool(row.extensionName) for row in rows]) == (2, [True, True, False])


def test_formats(gpu):
    storage = 2
    assert gpu.GetPhysicalDeviceFormatProperties(FORMATS["R16G16B16A16_SFLOAT"]).optimalTilingFeatures & storage
    assert gpu.GetPhysicalDeviceImageFormatProperties(FORMATS["R32_UINT"], 2, 0, 8, 0).maxExtent.depth >= 2048
    with pytest.raises(Failed, match="FORMAT_NOT_SUPPORTED"):
        gpu.GetPhysicalDeviceImageFormatProperties(FORMATS["R8G8B8_UNORM"], 1, 0, 8, 0)


def test_bad_settings_fail_with_one_line(open_gpu, capfd):
    with pytest.raises(Failed, match="INITIALIZATION_FAILED"):
        open_gpu(timeout="soon")
    assert (
        capfd.readouterr().err == "spirula: error: SPIRULA_TIMEOUT is 'soon'; it must be a positive number of seconds\n"
    )
