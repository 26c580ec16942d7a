"""A chart of grouped horizontal bars as SVG."""

from collections.abc import Mapping, Sequence
from html import escape

WIDTH, LEFT, LONGEST, BAR, GAP, TOP = 720, 150, 440, 14, 12, 56
COLOURS = ("#1f6feb", "#d4761a", "#8c959f")

Bar = tuple[float, str]  # a value and its label


def bar_chart(title: str, series: Sequence[str], groups: Mapping[str, Sequence[Bar | None]]) -> str:
    """Each group has a bar, or None, for each series, and is scaled to its own longest."""

    def text(x: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'

    def box(x: float, y: float, width: float, colour: str) -> str:
        return f'<rect x="{x:.0f}" y="{y:.0f}" width="{max(1, width):.0f}" height="{BAR - 2}" fill="{colour}"/>'

    parts, y = [text(10, 20, title, 'font-weight="bold"')], TOP
    for at, (name, colour) in enumerate(zip(series, COLOURS, strict=False)):
        parts += [box(LEFT + 110 * at, 31, BAR - 2, colour), text(LEFT + 110 * at + BAR + 2, 41, name)]
    for name, bars in groups.items():
        shown = [(*bar, colour) for bar, colour in zip(bars, COLOURS, strict=False) if bar]
        most = max(value for value, _, _ in shown)
        parts.append(text(LEFT - 8, y + BAR * len(shown) / 2 + 3, name, 'text-anchor="end"'))
        for value, label, colour in shown:
            width = LONGEST * value / most
            parts += [box(LEFT, y, width, colour), text(LEFT + width + 6, y + BAR - 4, label)]
            y += BAR
        y += GAP
    size = f'width="{WIDTH}" height="{y}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
