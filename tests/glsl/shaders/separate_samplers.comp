#version 450

uniform texture2D t;
uniform sampler s;
uniform samplerShadow h;

void main() {
    texture(sampler2D(t, s), vec2(0));
    texture(sampler2DShadow(t, h), vec3(0));
    texelFetch(sampler2D(t, s), ivec2(0), 0);
}
