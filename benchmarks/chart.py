"""A run as a bar chart in SVG: `python -m benchmarks.chart --help`."""

from collections.abc import Iterator
from html import escape
from pathlib import Path

import click

from benchmarks.install import CHECKOUT
from benchmarks.report import cpu_time, number
from benchmarks.results import LAST_RUN, Result, Run
from benchmarks.subjects import OURS, SUBJECTS
from benchmarks.workloads import WORKLOADS

COLUMNS, PANEL_WIDTH, MARGIN = 2, 410, 20
NAME_WIDTH, BAR_WIDTH, ROW, HEADING = 88, 185, 24, 50

STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title, text.ours { font-weight: 600 }
.note { fill: #59636e; font-size: 12px }
.page { fill: #fff } .bar { fill: #afb8c1 } .bar.ours { fill: #0969da }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .note { fill: #9198a1 }
  .page { fill: #0d1117 } .bar { fill: #656c76 } .bar.ours { fill: #4493f8 }
}
"""

PANELS = {
    "small": "small: one line in, one line out",
    "burst": "burst: 200 frames at once",
    "agent": "agent: a 200 KB history, 50 frames",
    "paced": "paced: 200 streams, 20 frames a second",
    "idle memory": "Idle memory",
    "start": "Start",
}


def as_svg(run: Run) -> str:
    results = [result for result in run.results if not SUBJECTS[result.subject].is_variant]
    figures = [figure for figure in PANELS if any(result.figure(figure) for result in results)]
    panel_height = HEADING + ROW * len(results)
    width, height = COLUMNS * PANEL_WIDTH + MARGIN, -(-len(figures) // COLUMNS) * panel_height + 2 * MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">',
        "<title>CPU time, memory and start time of the gateway and its peers</title>",
        f"<style>{STYLE}</style>",
        f'<rect class="page" width="{width}" height="{height}"/>',
    ]
    for index, figure in enumerate(figures):
        row, column = divmod(index, COLUMNS)
        corner = f"{MARGIN + column * PANEL_WIDTH} {MARGIN + row * panel_height}"
        lines += [f'<g transform="translate({corner})">', *_panel(figure, results), "</g>"]
    note = f"Workloads show CPU time. Shorter is better; each panel has its own scale. {run.machine}."
    return "\n".join([*lines, _text(MARGIN, height - MARGIN, note, "note"), "</svg>\n"])


def _panel(figure: str, results: list[Result]) -> Iterator[str]:
    yield _text(0, 12, PANELS[figure], "title")
    longest = max(result.figure(figure) or 0 for result in results)
    for index, result in enumerate(results):
        top, kind = 24 + index * ROW, "ours" if result.subject == OURS else "peer"
        value = result.figure(figure)
        length = max(1.0, BAR_WIDTH * value / longest) if value else 0
        yield _text(0, top + 13, result.subject, kind)
        yield f'<rect class="bar {kind}" x="{NAME_WIDTH}" y="{top}" width="{length:.1f}" height="17"/>'
        yield _text(NAME_WIDTH + length + 6, top + 13, _label(figure, result, value) if value else "failed", kind)


def _label(figure: str, result: Result, value: float) -> str:
    if figure in WORKLOADS:
        return cpu_time(result.workloads[figure], WORKLOADS[figure])
    return f"{number(value)} {'s' if figure == 'start' else 'MB'}"


def _text(x: float, y: float, text: str, kind: str) -> str:
    return f'<text class="{kind}" x="{x:.0f}" y="{y:.0f}">{escape(text)}</text>'


@click.command()
@click.argument("run", type=click.Path(exists=True, dir_okay=False, path_type=Path), default=LAST_RUN)
@click.argument("chart", type=click.Path(dir_okay=False, path_type=Path), default=CHECKOUT / "docs/performance.svg")
def main(run: Path, chart: Path) -> None:
    """Draw the JSON of a RUN, by default the last, as a CHART, by default that of the docs."""
    chart.write_text(as_svg(Run.load(run)), encoding="utf-8")


if __name__ == "__main__":
    main()
