#version 450

layout(rg16f) uniform image3D a;
layout(r8ui) uniform uimageBuffer b;
layout(r32i) uniform iimageCubeArray c;
layout(r32f) uniform image2DMSArray d;
layout(rgba16f) uniform image1DArray e;

void main() {
    imageStore(a, imageSize(a), vec4(imageLoad(b, imageSize(b))));
    imageAtomicMax(c, imageSize(c), 1);
    imageAtomicExchange(d, imageSize(d), imageSamples(d), 1.0);
    imageAtomicCompSwap(c, ivec3(0), 1, 2);
    imageLoad(e, imageSize(e));
}
