"""Seeded small changes to WGSL sources. `python mutation.py COUNT` runs more of them than the tests do."""

import random
import re
import sys
from pathlib import Path

import spirula

HERE = Path(__file__).parent
TOKEN = re.compile(r"\s+|[\w.]+|->|[-+*/%&|^<>=!]+|.")
COMMENT = re.compile(r"//.*")
EXTRAS = """0 1 -1 2u 3i 0.5 1h 4294967295 1e38 true bool i32 u32 f32 f16 vec2 vec3f vec4u mat2x2 mat3x2f array
    atomic ptr function private workgroup storage uniform read_write let var const override return break continue
    continuing loop if else _ & * ! ~ - + / % << >> && || == < > = += ( ) [ ] { } , ; : @ .x .xy [0] [7] () \0 é /*"""


def seeds():
    """The valid programs of this folder and of the examples, and the invalid ones."""
    invalid = re.split(r"(?m)^== .*\n", re.sub(r"(?m)^#( .*)?\n", "", (HERE / "invalid_programs.txt").read_text()))[1:]
    valid = [path.read_text() for path in sorted([*HERE.glob("*/*.wgsl"), *HERE.parents[1].glob("examples/*.wgsl")])]
    return valid, invalid


def mutate(source, rng):
    tokens = TOKEN.findall(COMMENT.sub("", source))
    places = [at for at, token in enumerate(tokens) if not token.isspace()]
    for _ in range(rng.choice((1, 1, 1, 2, 3))):
        at, other = rng.choice(places), rng.choice(places)
        alike = [token for token in tokens if token[:1].isalpha() == tokens[at][:1].isalpha() and token.strip()]
        match rng.randrange(7):
            case 0:
                tokens[at] = ""
            case 1:
                tokens[at], tokens[other] = tokens[other], tokens[at]
            case 2:
                tokens[at] += " " + rng.choice(EXTRAS.split())
            case 3:
                tokens[at] = rng.choice(EXTRAS.split())
            case 4:
                lines = "".join(tokens).split("\n")
                lines.insert(rng.randrange(len(lines)), lines.pop(rng.randrange(len(lines))))
                return "\n".join(lines)
            case _:
                tokens[at] = rng.choice(alike or [""])
    return "".join(tokens)


def run(count):
    """How many mutants compile. Each of those must be a valid module, and each other must raise `spirula.Error`."""
    valid, invalid = seeds()
    compiled = 0
    for number in range(count):
        rng = random.Random(number)
        source = mutate(rng.choice(invalid if number % 3 == 0 else valid), rng)
        try:
            try:
                module = spirula.compile(source=source, language="wgsl")
            except spirula.Error:
                continue
            spirula.validate(module)
        except Exception as error:
            error.add_note(f"mutant {number}:\n{source}")
            raise
        compiled += 1
    return compiled


if __name__ == "__main__":
    print(f"{run(int(sys.argv[1]))} mutants compiled, and the others were refused")
