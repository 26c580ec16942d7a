"""Seeded, token-wise changes to GLSL source. Most break it; those that do not reach the emitter with odd programs."""

import re

_TOKEN = re.compile(r"\s+|[\w.]+|[-+*/<>=!&|^]+|.", re.DOTALL)
_WORDS = """void bool int uint float double vec2 ivec3 uvec4 bvec2 mat2 mat3x2 float16_t uint8_t int64_t bfloat16_t const in out
    inout uniform buffer shared readonly precise mediump struct if else for while do switch case default break continue return
    true 0 1 -1 2u 0.5 1e99 4294967295u 65536 ( ) [ ] [] { } {} ; , . ? : = += <<= ++ - ~ ! * / % << < == && || # ## " \\ /*
    .x .xy .length() gl_WorkGroupSize gl_LocalInvocationID main sampler2D""".split()  # noqa: SIM905


def _kind(token):
    return "number" if token[0].isdigit() else "name" if token[0].isalpha() else token in "()[]{};,"


def mutant(text, rng):
    """Drops, repeats, inserts or replaces a few tokens, or moves or cuts a stretch of them."""
    version, _, rest = text.partition("\n")
    tokens = _TOKEN.findall(rest)
    for _ in range(rng.choice((1, 1, 1, 2, 3))):
        solid = [index for index, token in enumerate(tokens) if not token.isspace()] or [0]
        at, choice = rng.choice(solid), rng.random()
        if choice < 0.5:
            alike = [tokens[index] for index in solid if tokens and _kind(tokens[index]) == _kind(tokens[at])]
            tokens[at : at + 1] = rng.sample(alike, min(1, len(alike)))
        elif choice < 0.7:
            tokens[at : at + 1] = [f" {rng.choice(_WORDS)} "]
        elif choice < 0.8:
            tokens.insert(at, f" {rng.choice(_WORDS)} ")
        elif choice < 0.9:
            del tokens[at : at + rng.choice((1, 1, 2, 5, 40))]
        else:
            start = rng.choice(solid)
            tokens[at:at] = tokens[start : start + rng.choice((1, 3, 8, 20))]
    return f"{version}\n{''.join(tokens)}"
