"""Shader modules, pipeline caches and compute pipelines."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable
from hashlib import sha256
from math import isfinite
from struct import pack

from spirula.cpu.options import SUBGROUP_SIZES
from spirula.runtime import Source
from spirula.runtime import pipeline as runtime
from spirula.spirv import types
from spirula.spirv.reflection import SpecConstant
from spirula.support.errors import Error, Finding, ValidationError
from spirula.vulkan import registry_generated as vk
from spirula.vulkan.driver import observing
from spirula.vulkan.driver.device import Device
from spirula.vulkan.driver.findings import FINDINGS, Entry, note
from spirula.vulkan.driver.objects import Failure, Object, get
from spirula.vulkan.driver.surveys import survey_module, survey_pipeline
from spirula.vulkan.registry import Struct, c_type, find, items, pointee

_CACHE_HEADER_BYTES = 32
_SHOWN_DIGITS = 16
_noted: set[str] = set()


class ShaderModule(Object):
    def __init__(self, info: Struct) -> None:
        self.code = ctypes.string_at(info.pCode, info.codeSize)
        self.digest = sha256(self.code).hexdigest()


class PipelineCache(Object):
    """It holds only its header. Machine code is in Spirula's own cache, with or without it."""


class Pipeline(Object):
    """Its handle is the address by which the runtime's native code knows it."""

    native: runtime.Pipeline

    def __init__(self, device: Device, stage: Struct, module: ShaderModule) -> None:
        named = find(stage, "VkDebugUtilsObjectNameInfoEXT")
        given = named and named.pObjectName and named.pObjectName.decode(errors="replace")
        required = find(stage, "VkPipelineShaderStageRequiredSubgroupSizeCreateInfo")
        self._requires_size = required is not None
        self.facts: Entry = {  # as a finding has them
            "name": given or module.name,
            "module": module.digest[:_SHOWN_DIGITS],
            "entry": stage.pName.decode(errors="surrogateescape"),
            "subgroup_size": required.requiredSubgroupSize if required else device.face.subgroup_size,
            "constants": [],
        }

    @property
    def name(self) -> str:
        return str(self.facts["name"])

    @name.setter
    def name(self, name: str) -> None:
        self.facts["name"] = name

    def build(self, device: Device, info: Struct, module: ShaderModule) -> None:
        """The build starts in another process before the pipeline is judged here."""
        facts, survey = self.facts, survey_module(module.digest, module.code)
        if survey.note and survey.note not in _noted:  # a compiler leaves the same defect in all its modules
            _noted.add(survey.note)
            note(f"module {facts['module']}: {survey.note}")
        spec = sorted(_constant_bits(pointee(info.stage, "pSpecializationInfo"), survey.constants).items())
        facts["constants"] = [_described(survey.constants[number], bits) for number, bits in spec]
        if (size := facts["subgroup_size"]) not in SUBGROUP_SIZES:
            raise Error(f"the subgroup size must be one of {', '.join(map(str, SUBGROUP_SIZES))}, not {size}")
        source = Source(module.code, facts["entry"], tuple(spec), size)
        self.native, self.follower = observing.build(device, source, _robustness(device, info), facts)
        self.handle = self.native.address
        is_full = bool(info.stage.flags & vk.VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT)
        for finding in survey_pipeline(device, module.digest, source, self._requires_size, is_full):
            report(facts, finding)


def report(pipeline: Entry, finding: Finding, place: object = None, context: Callable[[], Entry] = dict) -> None:
    """Findings are one if they have the same pipeline and `place`, which defaults to their text."""
    identity = [value for name, value in pipeline.items() if name != "name"], place or (finding.kind, finding.message)
    FINDINGS.add(finding, identity, lambda: {"pipeline": dict(pipeline), **context()})


def _constant_bits(info: Struct | None, constants: dict[int, SpecConstant]) -> dict[int, int]:
    """An entry that the module does not use has no effect, so it must not cause another build either."""
    if info is None:
        return {}
    data, found = ctypes.string_at(info.pData or 0, info.dataSize), {}
    for entry in items(info, "pMapEntries"):
        if constant := constants.get(entry.constantID):
            if entry.offset + entry.size > len(data):
                raise Error(f"specialization constant {constant.id} lies outside pData")
            bits, kind = int.from_bytes(data[entry.offset : entry.offset + entry.size], "little"), constant.type
            found[constant.id] = int(bits != 0) if isinstance(kind, types.Bool) else bits % (1 << kind.bits)
    return found


def _described(constant: SpecConstant, bits: int) -> Entry:
    kind = constant.type
    value: object = bool(bits)
    if isinstance(kind, types.Float):
        number = kind.format.decode(bits)
        value = number if isfinite(number) else str(number)  # which JSON lacks
    elif isinstance(kind, types.Int):
        value = bits - (bits >> kind.bits - 1 << kind.bits) if kind.signed else bits
    return {"id": constant.id, "name": constant.name, "value": value}


def _robustness(device: Device, info: Struct) -> observing.Robustness:
    """The pipeline's choice, or else the device's. Each behaviour above 1 is a robust one, and 0 leaves the choice."""
    chosen = find(info.stage, "VkPipelineRobustnessCreateInfo") or find(info, "VkPipelineRobustnessCreateInfo")
    buffers, images = (chosen.storageBuffers, chosen.images) if chosen else (0, 0)
    return observing.Robustness(
        buffers > 1 if buffers else "robustBufferAccess" in device.features,
        "cooperativeMatrixRobustBufferAccess" in device.features,
        images > 1 if images else not device.features.isdisjoint(("robustImageAccess", "robustImageAccess2")),
    )


def _create(device: Device, info: Struct, flags: int) -> Pipeline:
    if flags & vk.VK_PIPELINE_CREATE_FAIL_ON_PIPELINE_COMPILE_REQUIRED_BIT:
        raise Failure(vk.VK_PIPELINE_COMPILE_REQUIRED)
    start, stage = time.perf_counter_ns(), info.stage
    inline = None if stage.module else find(stage, "VkShaderModuleCreateInfo")
    module = ShaderModule(inline) if inline else get(ShaderModule, stage.module)
    pipeline = Pipeline(device, stage, module)
    try:
        pipeline.build(device, info, module)
    except Error as error:
        kind = "invalid-module" if isinstance(error, ValidationError) else "unsupported"
        report(pipeline.facts, Finding(kind, "", 0, str(error)))
        raise Failure(vk.VK_ERROR_UNKNOWN) from None
    if feedback := find(info, "VkPipelineCreationFeedbackCreateInfo"):
        whole = c_type("VkPipelineCreationFeedback").from_address(feedback.pPipelineCreationFeedback)
        for part in (whole, *items(feedback, "pPipelineStageCreationFeedbacks")):
            part.flags, part.duration = vk.VK_PIPELINE_CREATION_FEEDBACK_VALID_BIT, time.perf_counter_ns() - start
    return pipeline


def vkCreateComputePipelines(device: Device, cache: PipelineCache | None, infos: list[Struct]) -> list[Pipeline | None]:
    made: list[Pipeline | None] = [None] * len(infos)
    result = vk.VK_SUCCESS
    for at, info in enumerate(infos):
        flags = (find(info, "VkPipelineCreateFlags2CreateInfo") or info).flags
        try:
            made[at] = _create(device, info, flags)
        except Failure as failure:
            result = result if result < 0 else failure.result
            if flags & vk.VK_PIPELINE_CREATE_EARLY_RETURN_ON_FAILURE_BIT:
                break
    if result:
        raise Failure(result, made)
    return made


def vkCreateShaderModule(device: Device, info: Struct) -> ShaderModule:
    return ShaderModule(info)


def vkCreatePipelineCache(device: Device, info: Struct) -> PipelineCache:
    return PipelineCache()


def vkGetPipelineCacheData(device: Device, cache: PipelineCache) -> bytes:
    values = device.face.properties
    identity = values.get("vendorID", 0), values.get("deviceID", 0), values["pipelineCacheUUID"]
    return pack("=4I16s", _CACHE_HEADER_BYTES, vk.VK_PIPELINE_CACHE_HEADER_VERSION_ONE, *identity)


def vkMergePipelineCaches(device: Device, target: PipelineCache, sources: list[PipelineCache]) -> None:
    """Each already holds all that the others do."""
