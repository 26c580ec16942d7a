"""Seeded, token-wise changes to GLSL source. Many break it; the rest reach the emitter as odd programs."""

import re

_TOKEN = re.compile(r"\s+|\.?\d[\w.]*|\w+|[-+*/<>=!&|^%]+|.", re.DOTALL)
_TYPE = re.compile(r"void|bool|u?int|float|double|\w*(vec|mat)\d(x\d)?|\w+_t")
_BY_KIND = {
    "type": "bool int uint float double vec2 ivec3 uvec4 bvec2 mat2 mat3x2 float16_t uint8_t int64_t float[2]",
    "number": "0 1 -1 3 2u 0.5 1e99 4294967295u 65536 true 1l 1.0hf vec2(1)",
    "operator": "= += *= <<= + - * / % << >> & ^ < == != && || ^^ ++ ~ !",
    "keyword": """const in out inout uniform buffer shared readonly writeonly coherent precise mediump struct layout
        if else for while do switch case default break continue return""",
    "other": '( ) [ ] [] [0] { } {} ; , . ? : # ## " \\ /* .x .yx .length() gl_WorkGroupSize sampler2D',
}
_WORDS = {kind: words.split() for kind, words in _BY_KIND.items()}


def _kind(token):
    if _TYPE.fullmatch(token):
        return "type"
    if token[-1].isalnum() or token[0].isdigit():
        return "keyword" if token in _WORDS["keyword"] else "name" if token.isidentifier() else "number"
    return "operator" if token[0] in "-+*/<>=!&|^%~" else "other"


def mutant(text, rng):
    """Replaces a token by one of its kind, or inserts, drops or repeats some."""
    head = re.match(r"(\s*#(version|extension).*\n)*", text)[0]
    tokens = _TOKEN.findall(text[len(head) :])
    for _ in range(rng.choice((1, 1, 1, 2))):
        kinds = {index: _kind(token) for index, token in enumerate(tokens) if not token.isspace()} or {0: "other"}
        at, choice = rng.choice(list(kinds)), rng.random()
        if choice < 0.7:
            at = rng.choice([index for index, kind in kinds.items() if kind != "other"] or [at])
            wanted = {"name": ("name", "name", "number"), "number": ("number", "name")}.get(kinds[at], (kinds[at],))
            kind = rng.choice(wanted)
            near = [tokens[index] for index in range(at - 60, at + 60) if kinds.get(index) == kind and tokens]
            tokens[at : at + 1] = [f" {rng.choice(rng.choice((near, _WORDS.get(kind))) or near or ['x'])} "]
        elif choice < 0.82:
            tokens.insert(at, f" {rng.choice(rng.choice(list(_WORDS.values())))} ")
        elif choice < 0.92:
            del tokens[at : at + rng.choice((1, 1, 2, 5, 40))]
        else:
            start = rng.choice(list(kinds))
            tokens[at:at] = tokens[start : start + rng.choice((1, 3, 8, 20))]
    return head + "".join(tokens)
