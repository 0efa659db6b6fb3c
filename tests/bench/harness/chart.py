"""A bar chart as SVG."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

WIDTH = 760
LEFT = 170
LONGEST = 430
TOP = 44
PITCH = 22


class Bar(NamedTuple):
    label: str
    value: float
    note: str
    stressed: bool


def chart(title: str, bars: Sequence[Bar], line: float | None = None) -> str:
    """Horizontal bars from zero, with a dashed line at `line`."""
    scale = LONGEST / max(line or 0, *(bar.value for bar in bars))
    bottom = TOP + PITCH * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 12}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="13" fill="#1f2328">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="12" y="24" font-size="15" font-weight="bold">{escape(title)}</text>',
    ]
    if line:
        x = LEFT + line * scale
        parts.append(f'<path d="M{x:.0f} {TOP - 6}V{bottom}" stroke="gray" stroke-dasharray="4"/>')
    for index, bar in enumerate(bars):
        y, length = TOP + PITCH * index, bar.value * scale
        colour = "#0969da" if bar.stressed else "#afb8c1"
        note_x = LEFT + max(bar.value, line or 0) * scale + 6
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{escape(bar.label)}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{length:.1f}" height="16" fill="{colour}"/>',
            f'<text x="{note_x:.0f}" y="{y + 13}">{escape(bar.note)}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
