"""One HTML page that needs no other file. Whatever a user wrote goes through `escape`."""

from collections import Counter
from collections.abc import Sequence
from html import escape
from typing import Any

from jaxrl_tab.claims.output import drawings
from jaxrl_tab.claims.output.summary import histogram
from jaxrl_tab.claims.report import Report
from jaxrl_tab.claims.verification import Verification
from jaxrl_tab.claims.witness import IMPORTS, Witness

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff;
  max-width: 980px; margin: 2em auto; padding: 0 1em }
h2 { margin: 0 0 .3em; font-size: 1.25em } h2, td { overflow-wrap: anywhere }
section { border-top: 1px solid #d0d7de; margin-top: 2em; padding-top: 1.2em }
table { border-collapse: collapse; width: 100% } a { color: #0b5cad; text-decoration: none }
th, td { text-align: left; padding: .2em 1em .2em 0; border-bottom: 1px solid #eaeef2 }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
.good, .bad, .open { font-size: 13px; font-weight: 600; padding: .1em .6em; border-radius: 1em;
  white-space: nowrap }
.good { background: #dcf5e3; color: #14602e } .bad { background: #ffe2e0; color: #a4141c }
.open { background: #fff1c2; color: #6f4c00 } .note, figcaption { color: #57606a }
.statement { font-size: 1.1em; margin: .3em 0 } figcaption { font-size: 13px }
.figures { display: flex; flex-wrap: wrap; gap: 1em 2em } figure { margin: 0; flex: 0 1 440px }
pre { background: #f6f8fa; padding: .8em; overflow-x: auto; font-size: 12.5px }
details { margin: .5em 0 } summary { cursor: pointer } details > div { margin-left: 1.2em }
svg text { dominant-baseline: central; font-size: 13px }
svg .tick { fill: #57606a; font-size: 11px }
svg .label { font-size: 11px; paint-order: stroke; stroke: #fff; stroke-width: 4px }
circle { fill: #f6f8fa; stroke: #1c2128 } .grid { stroke: #eaeef2 }
.bar { fill: #5b84b1 } .over { fill: #cf222e }
.a0 { color: #0b5cad } .a1 { color: #b85400 } .a2 { color: #1a7f37 } .a3 { color: #8250df }
.a4 { color: #bf3989 } .a5 { color: #57606a }
.a0, .a1, .a2, .a3, .a4, .a5 { fill: currentColor }
svg .arrow { fill: none; stroke: currentColor; stroke-width: 1.4 }
"""


def _badge(report: Report, control: bool = False) -> str:
    if control:
        style, word = ("good", "refuted") if report.verdict == "refuted" else ("bad", "survives")
    else:
        word = report.verdict
        style = {"holds": "good", "refuted": "bad", "inconclusive": "open"}[word]
    return f'<span class="{style}">{word}</span>'


def _models(witness: Witness, title: str) -> list[str]:
    figures, parts = [], witness.parts
    for name in (name.removesuffix(".P") for name in parts if name.endswith(".P")):
        P = parts[f"{name}.P"]
        drawing = (
            drawings.graph(P, parts[f"{name}.R"]) or "<p>It has too many outcomes to draw.</p>"
        )
        caption = f"{title}: {escape(name)}, of {len(P)} × {P.shape[1]} states and actions"
        if (discount := parts.get(f"{name}.discount")) is not None:
            caption += f", at discount {float(discount):.4g}"
        if any(table.any() for part, table in parts.items() if ".termina" in part):
            caption += ". The code says where episodes end"
        figures.append(f"<figure>{drawing}<figcaption>{caption}</figcaption></figure>")
    return figures


def _findings(report: Report) -> str:
    """The statement, the evidence, and the tightest or the refuting case."""
    first, *rest = report.statement.split("\n\n")
    html = f'<p class="statement">{escape(first)}</p>'
    html += "".join(f'<p class="note">{escape(text)}</p>' for text in rest)
    html += f"<p>{escape(report.reason[:1].upper() + report.reason[1:])}. "
    html += f"{report.measure.capitalize()}: {report.figure}.</p>"
    counted, witness, refuted = histogram(report), report.witness, report.verdict == "refuted"
    title = "Counterexample" if refuted else "Tightest case"
    figures = [f"<figure>{drawings.bars(counted)}</figure>"] if counted else []
    figures += _models(witness, title) if witness else []
    html += f'<div class="figures">{"".join(figures)}</div>'
    if witness:
        left, right = map(escape, witness.sides)
        html += f"<details{' open' * refuted}><summary>{title} as code: left {left}, right {right}"
        html += f"</summary><pre>{escape(IMPORTS + witness.code())}</pre></details>"
    return html


def _section(index: int, result: Verification) -> str:
    report = result.report
    html = f'<section id="claim-{index}"><h2>{escape(report.name)} {_badge(report)}</h2>'
    html += _findings(report)
    for control in result.controls:
        html += f"<details><summary>False control {escape(control.name)} {_badge(control, True)}"
        html += f"</summary><div>{_findings(control)}</div></details>"
    return html + "</section>"


def _row(index: int, result: Verification) -> str:
    report, total = result.report, len(result.controls)
    fallen = f"{total - len(result.survivors)} of {total}" if total else "-"
    return (
        f'<tr><td><a href="#claim-{index}">{escape(report.name)}</a><td>{report.kind}'
        f'<td>{_badge(report)}<td class="number">{report.cases:,}'
        f'<td class="number">{report.cell}'
        f'<td class="number">{fallen}'
    )


def page(results: Sequence[Verification], settings: dict[str, Any]) -> str:
    """The table of verdicts, followed by a section for each claim."""
    counts = Counter(result.report.verdict for result in results)
    heads = "".join(f'<th class="number">{x}' for x in ("cases", "tightness", "controls refuted"))
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8"><title>Claims</title>',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<style>{_STYLE}</style><h1>Claims</h1>",
            f"<p>{counts['holds']} with no counterexample, {counts['refuted']} refuted, "
            f"{counts['inconclusive']} inconclusive. “Holds” means no counterexample in the cases "
            "tried: it is not a proof. A tightness of 1 means that the bound is attained.</p>",
            f'<p class="note">{escape(", ".join(f"{x} {y}" for x, y in settings.items()))}</p>',
            f"<table><tr><th>claim<th>kind<th>verdict{heads}",
            *(_row(index, result) for index, result in enumerate(results)),
            "</table>",
            *(_section(index, result) for index, result in enumerate(results)),
            "</html>\n",
        ]
    )
