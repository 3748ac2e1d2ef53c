"""Draws the README's table of times: python -m tools.chart > docs/speed.svg"""

import re
from html import escape

from tools import CHECKOUT

ROW = re.compile(r"^\| (.+) \| ([\d.]+) s \| ([\d.]+) s, (.+) \|$", re.MULTILINE)
WIDTH, LEFT, RIGHT, TOP, STEP = 900, 340, 230, 44, 28
INK, BAR = "#1f2328", "#2f6fb3"


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    words = escape(words.replace("`", ""))
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{INK}">{words}</text>'


def draw() -> str:
    rows = ROW.findall((CHECKOUT / "README.md").read_text())
    bars = sorted((float(theirs) / float(ours), work, peer) for work, ours, theirs, peer in rows)
    unit = (WIDTH - LEFT - RIGHT) / bars[-1][0]
    bottom = TOP + STEP * len(bars)
    shapes = [
        f'<rect width="{WIDTH}" height="{bottom + STEP}" fill="white"/>',
        text(LEFT, 26, "Times the speed of the fastest peer"),
    ]
    for number, (ratio, work, peer) in enumerate(reversed(bars)):
        y, length = TOP + STEP * number, ratio * unit
        shapes += [
            text(LEFT - 8, y + 14, work, "end"),
            f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="18" fill="{BAR}"/>',
            text(LEFT + max(length, unit) + 6, y + 14, f"{ratio:.1f}, {peer}"),
        ]
    shapes += [
        f'<path d="M{LEFT + unit:.0f} {TOP - 6}V{bottom}" stroke="{INK}" stroke-dasharray="3"/>',
        text(LEFT + unit, bottom + 16, "the peer", "middle"),
    ]
    size = f'viewBox="0 0 {WIDTH} {bottom + STEP}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *shapes, "</svg>\n"])


if __name__ == "__main__":
    print(draw(), end="")
