#version 450

uniform sampler2D s;
vec4 f(sampler2D t) {
    return texture(t, vec2(0));
}
vec4 g(const in sampler2D t) {
    return f(t);
}

void main() {
    g(s);
}
