"""Histograms and MDPs as inline SVG."""

import cmath
import math
from collections import defaultdict
from fractions import Fraction
from html import escape

import numpy as np

from jaxrl_tab.claims.genes import Table
from jaxrl_tab.claims.output.summary import Histogram

MOST_STATES, MOST_ARROWS = 8, 30
_WIDTH, _HEIGHT = 440, 250
_NODE = 17
_FAINT = 0.005  # A transition that is less likely is left out.


def _svg(body: list[str], label: str, height: float = _HEIGHT) -> str:
    return (
        f'<svg viewBox="0 0 {_WIDTH} {height:.0f}" role="img" aria-label="{escape(label)}">'
        f"{''.join(body)}</svg>"
    )


def _text(at: complex, words: str, style: str = "", anchor: str = "middle") -> str:
    place = f'x="{at.real:.1f}" y="{at.imag:.1f}" text-anchor="{anchor}"'
    return f'<text {place} class="{style}">{escape(words)}</text>'


def bars(histogram: Histogram) -> str:
    """The histogram, with counts on a logarithmic axis so that one tight case shows."""
    left, right, top, bottom = 52, _WIDTH - 14, 12, _HEIGHT - 42
    decades = math.log10(max(histogram.counts)) + 0.6
    width, edges = (right - left) / len(histogram.counts), histogram.edges

    def level(count: float) -> float:
        return bottom - (bottom - top) * (math.log10(count) + 0.3) / decades

    body = []
    for power in range(int(decades - 0.3) + 1):
        y = level(10**power)
        body.append(f'<path class="grid" d="M{left} {y:.1f}H{right}"/>')
        body.append(_text(complex(left - 6, y), f"{10**power:,}", "tick", "end"))
    ratio = histogram.label == "left / right"
    for index, count in enumerate(histogram.counts):
        if count:
            style = "over" if ratio and edges[index] >= 1 else "bar"
            box = (
                f"M{left + index * width:.1f} {bottom}V{level(count):.1f}h{width - 1:.1f}V{bottom}"
            )
            body.append(f'<path class="{style}" d="{box}"><title>{count:,} cases</title></path>')
    for index in range(0, len(edges), len(edges) // 4):
        body.append(_text(complex(left + index * width, bottom + 12), f"{edges[index]:g}", "tick"))
    body.append(
        _text(complex((left + right) / 2, bottom + 32), f"cases by {histogram.label}", "tick")
    )
    return _svg(body, "histogram of tightness")


def _short(x: Fraction) -> str:
    return str(x) if x.denominator <= 20 else f"{float(x):.3g}"


def _point(z: complex) -> str:
    return f"{z.real:.1f} {z.imag:.1f}"


def _unit(z: complex) -> complex:
    return z / abs(z)


def _arrow(
    start: complex, end: complex, outward: complex, rank: int, style: str
) -> tuple[str, complex]:
    """The `rank`th arrow between two states, and the place for its label, short of the middle."""
    if start == end:
        way = outward * cmath.rect(1, (-1) ** rank * (0.5 + 1.0 * (rank // 2)))
        controls = [start + 75 * way * cmath.rect(1, turn) for turn in (-0.4, 0.4)]
    else:
        bend = 1j * _unit(end - start) * (20 + 34 * rank)
        controls = [start + (end - start) * part + bend for part in (0.3, 0.7)]
    tail, way = start + _NODE * _unit(controls[0] - start), _unit(controls[1] - end)
    tip = end + _NODE * way
    head = (tip + 9 * way * cmath.rect(1, turn) for turn in (-0.4, 0.4))
    curve = f"M{_point(tail)}C{_point(controls[0])} {_point(controls[1])} {_point(tip)}"
    paths = f'<path class="arrow {style}" d="{curve}"/>'
    paths += f'<path class="{style}" d="M{_point(tip)}L{"L".join(map(_point, head))}Z"/>'
    return paths, (27 * tail + 54 * controls[0] + 36 * controls[1] + 8 * tip) / 125


def graph(P: Table, R: Table) -> str | None:
    """An MDP with an arrow for each outcome and a colour for each action; `None` if too large.

    The likeliest outcome of an action carries its reward.
    """
    outcomes = np.argwhere(P.astype(float) >= _FAINT).tolist()
    if len(P) > MOST_STATES or len(outcomes) > MOST_ARROWS:
        return None
    height = _HEIGHT if len(P) <= 2 else 400
    ways = [-cmath.rect(1, 2 * math.pi * state / len(P)) for state in range(len(P))]
    places = [complex(_WIDTH, height) / 2 + (115 if len(P) > 1 else 0) * way for way in ways]
    lines, labels, drawn = [], [], defaultdict[tuple[int, int], int](int)
    for state, action, to in outcomes:
        style, chance = f"a{action % 6}", P[state, action, to]
        line, middle = _arrow(places[state], places[to], ways[state], drawn[state, to], style)
        drawn[state, to] += 1
        words = [f"p={_short(chance)}"] * (chance != 1)
        words += [f"r={_short(R[state, action])}"] * int(to == P[state, action].argmax())
        lines.append(line)
        labels.append(_text(middle, " ".join(words), f"label {style}"))
    for state, place in enumerate(places):
        lines.append(f'<circle cx="{place.real:.1f}" cy="{place.imag:.1f}" r="{_NODE}"/>')
        labels.append(_text(place, str(state)))
    for action in range(P.shape[1]):
        labels.append(
            _text(complex(8 + 62 * action, 12), f"action {action}", f"label a{action % 6}", "start")
        )
    return _svg(lines + labels, "the MDP", height)
