#version 450
#extension GL_EXT_debug_printf : require
#extension GL_EXT_shader_explicit_arithmetic_types : require

void main() {
    float16_t h;
    debugPrintfEXT("a\tb\x41 %v2f", vec2(1), h);
    debugPrintfEXT("x");
}
