#version 450

uniform sampler2D a;
uniform sampler2DShadow c;
uniform sampler1D o;
uniform sampler1DShadow p;

void main() {
    vec4 v;
    ivec2 k;
    textureProj(a, v);
    textureProj(a, v.xyz);
    textureProj(c, v);
    textureProjLod(o, v, 1.0);
    textureProj(p, v);
    textureGradOffset(a, v.xy, v.xy, v.zw, ivec2(1));
    textureOffset(a, v.xy, ivec2(1));
    textureGather(a, v.xy);
    textureGather(a, v.xy, 2);
    textureGatherOffset(a, v.xy, k);
    textureGather(c, v.xy, 1.0);
    textureGatherOffsets(a, v.xy, ivec2[4](ivec2(0), ivec2(1), ivec2(2), ivec2(3)), 1);
}
