#version 450

uniform sampler3D a;
uniform isampler2DArray b;
uniform sampler2DShadow c;
uniform samplerCubeArrayShadow d;
uniform usamplerBuffer e;
uniform sampler2DMS m;
uniform sampler1DShadow o;

void main() {
    texelFetch(a, textureSize(a, 0), 0);
    texelFetchOffset(b, ivec3(0), 1, ivec2(1));
    texture(c, vec3(1));
    texture(d, vec4(1), 1.0);
    texelFetch(e, textureSize(e));
    texelFetch(m, textureSize(m), textureSamples(m));
    textureQueryLevels(a);
    textureLod(o, vec3(1), 1.0);
}
