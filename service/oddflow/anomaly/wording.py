"""Says what is unusual about a channel or a host, beside the site's own usual values."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from oddflow.anomaly.ranking import levels_of
from oddflow.anomaly.rounds import channels_of
from oddflow.anomaly.shapes import CHANNEL_COLUMNS, HOST_COLUMNS, Shapes
from oddflow.anomaly.subjects import hosts_of
from oddflow.common.alerts import Finding, Measure
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import FLOW_KEY
from oddflow.common.tables import Record, Table
from oddflow.kinds.channels import channel_finding, contacts_of, server_of
from oddflow.kinds.detecting import duration

MOST_REASONS, MOST_FLOWS = 4, 5
SHOWN = 0.5  # of a trait that comes by degrees


def odd_channel(
    readings: FlowBatch, shapes: Shapes, place: int, row: Record, usual: Table, judged: Mapping[str, object]
) -> Finding:
    channel, measures, reasons = channels_of(readings)[place], [], []
    for name in _oddest(row, usual):
        column, amount, others = CHANNEL_COLUMNS[name], round(float(row["amounts"][name]), 2), usual["amounts"][name]
        if column.unit:
            measures.append(Measure(name, column.words, amount, round(float(np.median(others)), 1)))
            reasons.append(f"it has {amount:,.0f} {column.words} (usually {measures[-1].usual:,.0f})")
        elif amount >= SHOWN or not measures:
            alike = np.count_nonzero(others[usual["key"] != row["key"]] >= SHOWN)
            measures.append(Measure(name, f"1 if {column.words}", amount, round(alike / len(usual), 3)))
            period = f" of {duration(channel['period'])}" * (name == "timer")
            reasons.append(f"{column.words}{period} (true of {alike or 'none'})")
    history = ["is new here"] * bool(shapes.is_new[place])
    history += ["is called by no other host"] * bool(shapes.is_rare[place])

    def sentence(seen: Finding) -> str:
        subject = f"{seen.src}'s traffic to {server_of(seen)}, {contacts_of(channel)},"
        odd = f"{subject} is unlike the site's {len(usual):,} usual channels: {', '.join(reasons[:MOST_REASONS])}."
        return f"{odd} The server {' and '.join(history)}." if history else odd

    return channel_finding(readings, channel, sentence, measures=measures, **judged)


def odd_host(readings: FlowBatch, shapes: Shapes, row: Record, usual: Table, judged: Mapping[str, object]) -> Finding:
    names = _oddest(row, usual)[:MOST_REASONS]
    measures = [
        Measure(
            name, HOST_COLUMNS[name].words, float(row["amounts"][name]), round(float(usual["amounts"][name].mean()), 2)
        )
        for name in names
    ]
    counted = shapes.host_traits()[:, list(HOST_COLUMNS).index(names[0])]
    places = np.flatnonzero(counted & (hosts_of(readings.rows) == row["host"]))
    channels = channels_of(readings)[places]
    amounts = ", ".join(f"{each.observed:,.0f} {each.label} (usually {each.usual:g})" for each in measures)
    finding = channel_finding(
        readings,
        channels[-1],
        lambda seen: (
            f"{seen.src} behaves unlike the site's other hosts. In five minutes it called {amounts}."
            f" One is {server_of(seen)}."
        ),
        measures=measures,
        first=int(channels["first"].min()),
        flows=readings.rows[places[-MOST_FLOWS:]][[name for name, _ in FLOW_KEY]].tolist(),
        **judged,
    )
    return replace(finding, dst=None, dst_port=None, domain=None)


def _oddest(row: Record, usual: Table) -> list[str]:
    """The columns that the row shows, by how high it lies in each and how few of the usual rows lie as high."""
    levels, others = np.array(row["levels"].tolist()), levels_of(usual)
    telling = levels * np.log((len(others) + 2) / (1 + np.count_nonzero(others >= levels / 2, axis=0)))
    return [row["levels"].dtype.names[at] for at in np.argsort(-telling, kind="stable") if levels[at] > 0]
