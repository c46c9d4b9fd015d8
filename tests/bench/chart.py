"""Draws the slowdowns on the real programs as an SVG bar chart."""
import math
from xml.sax.saxutils import escape

from figures import slowdown
from workloads import REAL

COLOURS = {"massline": "#1f6fd0", "sampled": "#7fb8f0", "heaptrack": "#e08a1e",
           "massif": "#8a8f98"}
WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 720, 110, 60, 64, 15, 12


def _text(x, y, text, extra=""):
    return f'<text x="{x:.0f}" y="{y:.0f}" {extra}>{escape(text)}</text>'


def _box(x, y, width, height, colour):
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def draw(results):
    programs = [name for name in REAL if name in results]
    tools = [tool for tool in COLOURS if any(tool in results[name] for name in programs)]
    ratios = {(name, tool): slowdown(results, name, tool) for name in programs for tool in tools}
    longest = math.ceil(max(filter(None, ratios.values()), default=1))
    unit = (WIDTH - LEFT - RIGHT) / longest
    band = BAR * len(tools) + GAP
    bottom = TOP + band * len(programs)

    parts = [_box(0, 0, WIDTH, bottom + 28, "#fff"),
             _text(LEFT, 22, "Wall time as a multiple of the unprofiled run (shorter is better)",
                   'font-size="15" font-weight="bold"')]
    for tick in range(1, longest + 1, math.ceil(longest / 12)):
        x = LEFT + tick * unit
        parts += [_box(x, TOP - 6, 1, bottom - TOP + 6, "#888" if tick == 1 else "#e4e4e4"),
                  _text(x, bottom + 16, "native" if tick == 1 else f"{tick}×",
                        'text-anchor="middle"')]
    for index, tool in enumerate(tools):
        x = LEFT + 110 * index
        parts += [_box(x, 34, 12, 12, COLOURS[tool]), _text(x + 18, 44, tool)]
    for row, name in enumerate(programs):
        top = TOP + row * band
        parts.append(_text(LEFT - 8, top + (band - GAP) / 2 + 4, name, 'text-anchor="end"'))
        for index, tool in enumerate(tools):
            y, ratio = top + index * BAR, ratios[name, tool]
            length = (ratio or 0) * unit
            stopped = results[name].get(tool, {}).get("stopped", "was not run")
            label = f"{ratio:.2f}×" if ratio else f"{tool} {stopped}"
            parts += [_box(LEFT, y, length, BAR - 2, COLOURS[tool]),
                      _text(LEFT + length + 5, y + 11, label)]
    return (f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 28}" '
            'font-family="sans-serif" font-size="12" fill="#222">\n'
            + "\n".join(parts) + "\n</svg>\n")
