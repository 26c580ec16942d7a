#version 450
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_split_barrier : require
#pragma use_vulkan_memory_model

layout(binding = 0) devicecoherent buffer Flags { uint flag; volatile uint payload; };
shared uint seen;

void main() {
    payload = seen;
    atomicStore(flag, 1u, gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsRelease | gl_SemanticsMakeAvailable);
    controlBarrierArrive();
    seen = atomicCompSwap(flag, 1u, 2u, gl_ScopeQueueFamily, gl_StorageSemanticsBuffer, gl_SemanticsAcquire, 0, 0);
    controlBarrierWait();
    memoryBarrierShared();
}
