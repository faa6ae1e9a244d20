"""A report as one HTML page that loads nothing and runs nothing."""

import base64
import io
import warnings
from collections.abc import Callable
from html import escape
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from oddflow.common.text import printable
from oddflow.console.hosts.wording import moment
from oddflow.lab.evaluation.sections import Figures, Section, alert_sections, flow_sections, headline

MOST_LISTED = 200  # alerts on the page, false ones first; --json has them all
WIDE, NARROW = 10, 3.9  # inches of a plot; each is drawn twice, since a wide one's text is too small on a phone
SMALL_SCREEN = "(max-width: 46rem)"
LONGEST_LABEL = 20  # characters beside a plot; the tables have all
BLUE, PALE, ORANGE = "#1f66a8", "#9cc3e6", "#d9730d"
PLOT_STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
    "savefig.transparent": True,
    "svg.hashsalt": "oddflow",  # the same report gives the same bytes
    "text.parse_math": False,
}
HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>oddflow evaluation</title>
<style>
:root { color-scheme: light dark; --text: #1c2530; --page: #fff; --line: #dde3ea; --note: #fdf4ea; --muted: #55616f }
@media screen and (prefers-color-scheme: dark) {
  :root { --text: #e2e8ef; --page: #12171d; --line: #313b47; --note: #33261a; --muted: #a0acba }
  img { filter: invert(.9) hue-rotate(180deg) }
}
body { font: 15px/1.5 system-ui, sans-serif; color: var(--text); background: var(--page); max-width: 62rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { font-size: 1.15rem; margin: 2rem 0 .5rem }
div { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .6rem; border-bottom: 1px solid var(--line); text-align: right; vertical-align: top }
tr > :first-child, .list tr > :nth-child(-n+5) { text-align: left }
.list { font-size: .85rem }
.list td:first-child { white-space: nowrap }
.note { border-left: 4px solid #d9730d; background: var(--note); padding: .4rem .8rem }
.help { color: var(--muted); font-size: .9rem }
img { width: 100%; margin-top: 1rem }
@media SMALL_SCREEN {
  table, tbody { display: block }
  thead { display: none }
  tr { display: grid; grid-template-columns: repeat(auto-fill, minmax(6.5rem, 1fr)); gap: .3rem .5rem; padding: .6rem 0;
    align-items: end; border-bottom: 1px solid var(--line) }
  td { padding: 0; border: 0; text-align: left; overflow-wrap: anywhere }
  td:empty { display: none }
  td:first-child, .list td:nth-child(5) { grid-column: 1 / -1 }
  td:first-child { font-weight: 600 }
  td + td::before { content: attr(data-label); display: block; font-size: .75rem; color: var(--muted) }
}
</style>
<h1>oddflow evaluation</h1>""".replace("SMALL_SCREEN", SMALL_SCREEN)
HELP = """<p class="help">An alert covers the flows of its time between its parties. It is true if one of them is an
attack, and unknown if most have no label. Recall is the share of attack flows covered; named, by an alert of that very
kind. An attack is a run of flows of one category, and seconds to detect are the median from its first packet to the
raising of an alert that covers it.</p>"""


def page(report: Figures) -> str:
    parts = [HEAD, f"<p>{escape(headline(report))}</p>"]
    parts += [f'<p class="note">{escape(printable(note))}</p>' for note in report["notes"]]
    parts += [*map(_table, alert_sections(report)), HELP]
    with matplotlib.rc_context(PLOT_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables spell such names out
        if report["categories"]:
            parts += [_picture(_categories, report["categories"], "Recall and time to detect, by category")]
        parts += [_picture(_timeline, report, "Attack flows and alerts over time"), *map(_table, flow_sections(report))]
        if report["flow_model"] and report["flow_model"]["roc"]:
            parts += [_picture(_roc, report["flow_model"], "The model's ROC curve")]
    parts += [_table(_listed(report["alert_list"]), "list")] if report["alert_list"] else []
    return "\n".join([*parts, "</html>\n"])


def _table(section: Section, style: str = "") -> str:
    names = [escape(name) for name in section.header]

    def row(cells: list[str]) -> str:
        named = zip(names, cells, strict=True)
        return "".join(f'<td data-label="{name}">{escape(printable(cell))}</td>' for name, cell in named)

    head = "".join(f"<th>{name}</th>" for name in names)
    rows = "\n".join([f"<thead><tr>{head}</tr></thead>", *(f"<tr>{row(cells)}</tr>" for cells in section.rows)])
    return f'<h2>{escape(section.title)}</h2><div><table class="{style}">{rows}</table></div>'


def _listed(alerts: list[Figures]) -> Section:
    shown = sorted(alerts, key=lambda alert: alert["outcome"] != "false")[:MOST_LISTED]
    rows = [
        [
            moment(alert["raised_at"]),
            *(alert[name] for name in ("outcome", "severity", "kind", "summary")),
            *(f"{alert[name]:,}" for name in ("attack_flows", "benign_flows")),
        ]
        for alert in shown
    ]
    title = "Each alert" if len(shown) == len(alerts) else f"{len(shown)} of {len(alerts):,} alerts"
    header = ["Raised (UTC)", "Outcome", "Severity", "Kind", "Summary", "Attack flows", "Benign flows"]
    return Section(f"{title}, the false ones first", header, rows)


def _picture(draw: Callable[[Any, float], Figure], figures: object, description: str) -> str:
    def url(width: float) -> str:
        draw(figures, width).savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
        return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"

    narrow = f'<source media="{SMALL_SCREEN}" srcset="{url(NARROW)}">'
    return f'<picture>{narrow}<img alt="{description}" src="{url(WIDE)}"></picture>'


def _categories(rows: list[Figures], width: float) -> Figure:
    down, across = (1, 2) if width == WIDE else (2, 1)
    figure = Figure(figsize=(width, 0.4 + down * (0.9 + 0.25 * len(rows))), layout="constrained")
    recall, delay = figure.subplots(down, across, sharey=True)
    places = np.arange(len(rows))
    recall.barh(places, [row["recall"] for row in rows], color=PALE, label="low alerts only")
    recall.barh(places, [row["recall_notifying"] for row in rows], color=BLUE, label="medium or above")
    recall.set(title="Recall", xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
    recall.set_yticks(places, [_shortened(row["category"]) for row in rows])
    recall.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower left", ncols=2)
    seconds = [row["median_seconds_to_detect"] for row in rows]
    bars = delay.barh(places, [each or 0 for each in seconds], color=BLUE)
    delay.bar_label(bars, ["missed" if each is None else f"{each:,.0f}" for each in seconds], padding=3)
    delay.set(title="Seconds to detect (median)", xlim=(0, 1.25 * max(1, *(each or 0 for each in seconds))))
    return figure


def _shortened(label: str) -> str:
    return label if len(label) <= LONGEST_LABEL else label[: LONGEST_LABEL - 1] + "…"


def _timeline(report: Figures, width: float) -> Figure:
    figure = Figure(figsize=(width, 4.4), layout="constrained")
    flows, alerts = figure.subplots(2, sharex=True, height_ratios=[3, 2])
    starts = [bar["from"] for bar in report["timeline"]]
    places = np.arange(len(starts))
    for name, colour, label in (("attack_flows", ORANGE, "missed"), ("covered", BLUE, "covered")):
        flows.bar(places, [bar[name] for bar in report["timeline"]], 0.9, align="edge", color=colour, label=label)
    below = np.zeros(len(starts))
    for outcome, colour in (("true", BLUE), ("false", ORANGE), ("unknown", PALE)):
        raised = np.array([alert["raised_at"] for alert in report["alert_list"] if alert["outcome"] == outcome], str)
        counts = np.bincount((np.searchsorted(starts, raised, "right") - 1).clip(0), minlength=len(starts))
        alerts.bar(places, counts, 0.9, below, align="edge", color=colour, label=outcome)
        below = below + counts
    for axes, name in ((flows, "attack flows begun"), (alerts, "alerts raised")):
        axes.set(ylabel=name, ylim=(0, max(1, 1.05 * axes.dataLim.y1)))
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0)
    ticks = places[:: 1 + len(places) // int(0.8 * width)]
    alerts.set_xticks(ticks, [f"{starts[tick][11:16]}\n{starts[tick][:10]}" for tick in ticks])
    figure.suptitle("Over time (UTC; idle minutes are left out)")
    return figure


def _roc(model: Figures, width: float) -> Figure:
    figure = Figure(figsize=(width, 3.2), layout="constrained")
    axes, rate = figure.subplots(), model["benign"]["all"]["false_positive_rate"]
    axes.plot(*np.array(model["roc"]).T, color=BLUE, clip_on=True)
    axes.plot(rate, model["recall"], "o", color=ORANGE, clip_on=False, label="the model's threshold")
    axes.set(title="Recall and false positives, by flow", xlabel="benign flows flagged")
    axes.set(ylabel="attack flows flagged", xlim=(0, min(1, max(0.05, 2 * rate))), ylim=(0, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    return figure
