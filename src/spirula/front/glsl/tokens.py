"""Tokens, and the lexer that cuts a stretch of comment-free text into them."""

from __future__ import annotations

import re
from itertools import islice

from spirula.support.errors import CompileError, Diagnostic, Span

TYPE_CHECKING = False
if TYPE_CHECKING:
    from spirula.support.errors import Source

MAX_TOKENS = 2_000_000
MAX_NAME_LENGTH = 1024

# The kinds of token. The first five are the groups of the lexer's pattern.
NAME, NUMBER, PUNCTUATION, STRING, STRAY, END = range(1, 7)

# Spaces are part of the match, which is faster than searching past them. At the end of the text no group matches.
_TOKEN = re.compile(
    r"\s*+(?:"
    r"([A-Za-z_]\w*)"
    r"|(0[xX]\w*|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]\d)?\w*)"
    r"|([(),;\[\]{}?:~]|\+\+|--|&&|\|\||\^\^|<<=?|>>=?|[-+*/%&|^<>=!]=?|\.\.\.|\.|##?)"
    r'|("(?:\\.|[^"\\\n])*")'
    r'|("[^\n]*|\S)'
    r"|\Z)",
    re.ASCII,
)


class Token(Span):
    """A token that a macro produced lies where the macro was used; `origin` is then the token in the macro's body."""

    __slots__ = ("kind", "origin", "text")

    def __init__(
        self, kind: int, text: str, source: Source, start: int, end: int, origin: Origin | None = None
    ) -> None:
        self.kind = kind
        self.text = text
        self.source = source
        self.start = start
        self.end = end
        self.origin = origin


if TYPE_CHECKING:
    Origin = tuple[Token, Token]  # the token in the body, and the name that was expanded


def tokenize(source: Source, text: str, start: int, end: int) -> list[Token]:
    """The tokens of `text[start:end]`, where `text` is the source's own with comments blanked."""
    tokens = [
        Token(kind, match[kind], source, match.start(kind), match.end())
        for match in islice(_TOKEN.finditer(text, start, end), MAX_TOKENS)
        if (kind := match.lastindex)
    ]
    if len(tokens) == MAX_TOKENS:
        raise CompileError([Diagnostic(tokens[-1], f"the shader is longer than the limit of {MAX_TOKENS:,} tokens")])
    return tokens


def describe(token: Token) -> str:
    if token.kind == END:
        return "the end of the file"
    if token.kind == STRAY and token.text[0] == '"':
        return "a string that is never closed"
    if token.kind == STRAY and not (token.text.isascii() and token.text.isprintable()):
        from unicodedata import name

        code = ord(token.text)
        return (
            f"byte 0x{code & 0xFF:02x}"
            if 0xDC80 <= code <= 0xDCFF
            else f"character U+{code:04X} {name(token.text, '')}".strip()
        )
    return f"'{token.text[:60]}'"
