"""A report as one HTML page that loads nothing and runs nothing."""

import base64
import io
import warnings
from html import escape
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from oddflow.common.text import printable
from oddflow.lab.evaluation.sections import Figures, Section, alert_sections, flow_sections, headline

MOST_LISTED = 200  # alerts on the page, false ones first; --json has them all
BLUE, PALE, ORANGE = "#1f66a8", "#9cc3e6", "#d9730d"
PLOT_STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
    "svg.hashsalt": "oddflow",  # the same report gives the same bytes
    "text.parse_math": False,
}
HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>oddflow evaluation</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2530; background: #fff; max-width: 62rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: break-word }
h2 { font-size: 1.15rem; margin: 2rem 0 .5rem }
div { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .6rem; border-bottom: 1px solid #dde3ea; text-align: right; vertical-align: top }
tr > :first-child, .list tr > :nth-child(-n+5) { text-align: left }
.list { font-size: .85rem }
.list td:first-child { white-space: nowrap }
.note { border-left: 4px solid #d9730d; background: #fdf4ea; padding: .4rem .8rem }
.help { color: #55616f; font-size: .9rem }
img { width: 100%; margin-top: 1rem }
</style>
<h1>oddflow evaluation</h1>"""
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
        parts += [_categories(report["categories"])] if report["categories"] else []
        parts += [_timeline(report), *map(_table, flow_sections(report))]
        parts += [_roc(report["flow_model"])] if report["flow_model"] and report["flow_model"]["roc"] else []
    parts += [_table(_listed(report["alert_list"]), "list")] if report["alert_list"] else []
    return "\n".join([*parts, "</html>\n"])


def _table(section: Section, style: str = "") -> str:
    def row(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(printable(cell))}</{tag}>" for cell in cells) + "</tr>"

    rows = "\n".join([row(section.header, "th"), *(row(cells, "td") for cells in section.rows)])
    return f'<h2>{escape(section.title)}</h2><div><table class="{style}">{rows}</table></div>'


def _listed(alerts: list[Figures]) -> Section:
    shown = sorted(alerts, key=lambda alert: alert["outcome"] != "false")[:MOST_LISTED]
    rows = [
        [
            alert["raised_at"][:19].replace("T", " "),
            *(alert[name] for name in ("outcome", "severity", "kind", "summary")),
            *(f"{alert[name]:,}" for name in ("attack_flows", "benign_flows")),
        ]
        for alert in shown
    ]
    title = "Each alert" if len(shown) == len(alerts) else f"{len(shown)} of {len(alerts):,} alerts"
    header = ["Raised (UTC)", "Outcome", "Severity", "Kind", "Summary", "Attack flows", "Benign flows"]
    return Section(f"{title}, the false ones first", header, rows)


def _image(figure: Figure, description: str) -> str:
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return f'<img alt="{description}" src="data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}">'


def _categories(rows: list[Figures]) -> str:
    figure = Figure(figsize=(10, 1.3 + 0.3 * len(rows)), layout="constrained")
    recall, delay = figure.subplots(1, 2, sharey=True)
    places = np.arange(len(rows))
    recall.barh(places, [row["recall"] for row in rows], color=PALE, label="low alerts only")
    recall.barh(places, [row["recall_notifying"] for row in rows], color=BLUE, label="medium or above")
    recall.set(title="Recall", xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
    recall.set_yticks(places, [row["category"] for row in rows])
    recall.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower left", ncols=2)
    seconds = [row["median_seconds_to_detect"] for row in rows]
    bars = delay.barh(places, [each or 0 for each in seconds], color=BLUE)
    delay.bar_label(bars, ["missed" if each is None else f"{each:,.0f}" for each in seconds], padding=3)
    delay.set(title="Seconds to detect (median)", xlim=(0, 1.15 * max(1, *(each or 0 for each in seconds))))
    return _image(figure, "Recall and time to detect, by category")


def _timeline(report: Figures) -> str:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    flows, alerts = figure.subplots(2, sharex=True, height_ratios=[2, 1])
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
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    ticks = places[:: 1 + len(places) // 8]
    alerts.set_xticks(ticks, [f"{starts[tick][11:16]}\n{starts[tick][:10]}" for tick in ticks])
    flows.set_title("Over time (UTC; minutes without traffic are left out)")
    return _image(figure, "Attack flows and alerts over time")


def _roc(model: Figures) -> str:
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    axes, rate = figure.subplots(), model["benign"]["all"]["false_positive_rate"]
    axes.plot(*np.array(model["roc"]).T, color=BLUE, clip_on=True)
    axes.plot(rate, model["recall"], "o", color=ORANGE, clip_on=False, label="the model's threshold")
    axes.set(title="Recall against false positives, flow by flow", xlabel="benign flows flagged")
    axes.set(ylabel="attack flows flagged", xlim=(0, min(1, max(0.05, 2 * rate))), ylim=(0, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    return _image(figure, "The model's ROC curve")
