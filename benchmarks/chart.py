#!/usr/bin/env python3
"""Draws the Nexmark table of the Markdown on standard input as SVG: how many times less CPU than Flink."""

import re
import sys

STEP, BAR, LEFT, FLOOR, TALLEST = 36, 24, 44, 230, 200
GOAL = 15


def main() -> None:
    rows = [[cell.strip() for cell in line.split("|")[1:]] for line in sys.stdin if re.match(r"\| q\d+ ", line)]
    ratios = {row[0]: float(row[2]) / float(row[1]) for row in rows if row[2] != "-"}
    scale, width = TALLEST / max(GOAL, *ratios.values()), LEFT + STEP * len(ratios)
    print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {FLOOR + 26}" font-family="sans-serif">')
    print('<rect width="100%" height="100%" fill="white"/><g font-size="12" text-anchor="middle" fill="#222">')
    print(f'<path d="M{LEFT - 6} {FLOOR - GOAL * scale:.0f}H{width}" stroke="#999" stroke-dasharray="4 4"/>')
    print(f'<text x="{LEFT / 2:.0f}" y="{FLOOR - GOAL * scale + 4:.0f}">{GOAL}x</text>')
    for at, (query, ratio) in enumerate(ratios.items()):
        left, top = LEFT + at * STEP, round(FLOOR - ratio * scale)
        print(f'<rect x="{left}" y="{top}" width="{BAR}" height="{FLOOR - top}" fill="#d9622b"/>')
        print(f'<text x="{left + BAR // 2}" y="{top - 5}">{ratio:.0f}</text>')
        print(f'<text x="{left + BAR // 2}" y="{FLOOR + 17}">{query}</text>')
    print("</g></svg>")


if __name__ == "__main__":
    main()
