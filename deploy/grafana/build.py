"""Writes dashboards/*.json with Grafana's typed SDK. Edit this file, and run it."""

from pathlib import Path

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as looks
from grafana_foundation_sdk.models import dashboard as model

SOURCE = model.DataSourceRef(type_val="prometheus", uid="oddflow-prometheus")
SENSOR = 'job="oddflow",instance=~"$sensor"'
COLOURS = {"critical": "dark-red", "high": "orange", "medium": "yellow", "low": "blue"}


def now(name: str, labels: str = "") -> str:
    return f"oddflow_{name}{{{SENSOR}{labels and ','}{labels}}}"


def rate(name: str) -> str:
    return f"rate({now(name)}[$__rate_interval])"


def in_range(name: str) -> str:
    return f"increase({now(name)}[$__range])"


def _panel(builder, title: str, unit: str, queries: dict[str, str], *, instant: bool):
    builder.title(title).datasource(SOURCE).unit(unit).min(0)
    for letter, (legend, expression) in zip("ABCD", queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(expression).legend_format(legend)
        builder.with_target(query.instant() if instant else query.range())
    return builder


def _colours(calm: str, alarm: str | None = None, at: float = 1):
    steps = [model.Threshold(color=calm), *([model.Threshold(value=at, color=alarm)] if alarm else [])]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)


def _last_value():
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def figure(title: str, expression: str, unit: str = "short", alarm: str | None = None, at: float = 1):
    panel = _panel(stat.Panel(), title, unit, {title: expression}, instant=True)
    return (
        panel.span(6)
        .height(4)
        .reduce_options(_last_value())
        .thresholds(_colours("green" if alarm else "text", alarm, at))
    )


def bars(title: str, legend: str, expression: str, unit: str = "short"):
    panel = _panel(bargauge.Panel(), title, unit, {legend: expression}, instant=True).span(12).height(9)
    panel.orientation(looks.VizOrientation.HORIZONTAL).reduce_options(_last_value()).thresholds(_colours("blue"))
    return panel.max(1) if unit == "percentunit" else panel


def plot(title: str, queries: dict[str, str], unit: str = "short", stacked: bool = False):
    panel = _panel(timeseries.Panel(), title, unit, queries, instant=False).span(12).height(9).fill_opacity(20)
    panel.legend(common.VizLegendOptions().show_legend(True).placement(looks.LegendPlacement.BOTTOM))
    panel.tooltip(common.VizTooltipOptions().mode(looks.TooltipDisplayMode.MULTI))
    return panel.stacking(common.StackingConfig().mode(looks.StackingMode.NORMAL)) if stacked else panel


def by_severity(panel):
    for severity, colour in COLOURS.items():
        fixed = model.DynamicConfigValue(id_val="color", value={"mode": "fixed", "fixedColor": colour})
        panel.override_by_name(severity, [fixed])
    return panel


def threats():
    for severity, colour in COLOURS.items():
        ongoing = now("open_alerts", f'severity="{severity}"')
        yield figure(f"Ongoing, {severity}", f"sum({ongoing})", alarm=colour)
    yield by_severity(
        plot(
            "Ongoing incidents by severity", {"{{severity}}": f"sum by (severity) ({now('open_alerts')})"}, stacked=True
        )
    )
    yield plot("Ongoing incidents by kind", {"{{kind}}": f"sum by (kind) ({now('open_alerts')}) > 0"}, stacked=True)
    yield bars("Raised in this time range", "{{kind}}", f"round(sum by (kind) ({in_range('alerts_total')})) > 0")
    yield bars("Stored, by triage", "{{attention}}", f"sum by (attention) ({now('stored_alerts')})")


def traffic():
    size = f"sum({rate('traffic_bytes_total')}) / (sum({rate('traffic_packets_total')}) > 0)"
    yield figure("Bytes in this time range", f"sum({in_range('traffic_bytes_total')})", "decbytes")
    yield figure("Packets in this time range", f"sum({in_range('traffic_packets_total')})")
    yield figure("Flows in this time range", f"sum({in_range('traffic_flows_total')})")
    yield figure("Open flows", f"""sum({now("table_entries", 'table="flows"')})""")
    for title, unit, factor in (("bytes", "bps", " * 8"), ("packets", "pps", ""), ("flows", "cps", "")):
        query = f"sum by (protocol) ({rate(f'traffic_{title}_total')}){factor}"
        yield plot(
            {"bytes": "Throughput", "packets": "Packets", "flows": "New flows"}[title],
            {"{{protocol}}": query},
            unit,
            stacked=True,
        )
    yield plot("Mean packet size", {"size": size}, "decbytes")


def detectors():
    yield bars("Warm-up", "{{stage}}", f"min by (stage) ({now('warm_up_ratio')})", "percentunit")
    yield plot(
        "Share of a core, by stage",
        {"{{stage}}": f"sum by (stage) ({rate('stage_seconds_total')})"},
        "percentunit",
        stacked=True,
    )
    yield plot("Table entries", {"{{table}}": f"sum by (table) ({now('table_entries')})"})
    yield plot("Shed by full tables", {"{{table}}": f"sum by (table) ({rate('shed_total')})"}, "cps")


def sensor():
    yield figure("Sensors down", f"sum(1 - up{{{SENSOR}}})", alarm="red")
    yield figure("Failing parts", f"sum({now('failing')})", alarm="red")
    yield figure("Dropped in this time range", f"sum({in_range('packets_dropped_total')})", alarm="orange")
    yield figure("Lag", f"max({now('lag_seconds')})", "s", alarm="orange", at=10)
    read, used, dropped = (f"sum({rate(f'packets_{part}total')})" for part in ("", "used_", "dropped_"))
    yield plot("Packets", {"used": used, "ignored": f"{read} - {used}", "dropped": dropped}, "pps", stacked=True)
    yield plot("Contained errors", {"{{part}}": f"sum by (part) ({rate('failures_total')})"}, "cps")
    yield plot("Memory", {"{{instance}}": now("process_resident_memory_bytes")}, "bytes")
    yield plot("Share of a core", {"{{instance}}": rate("process_cpu_seconds_total")}, "percentunit")


def cluster():
    def each(role: str, expression: str) -> dict[str, str]:
        return {"{{" + role + "}}": f"max by ({role}) ({expression})"}  # every server gives the same figures

    silent = f"({now('sensor_silence_seconds')} > bool 60) * {now('sensor_running')}"
    yield figure("Silent sensors", f"sum(max by (sensor) ({silent}))", alarm="red")
    unattended = f"max by (partition) ({now('partition_silence_seconds')} > bool 60)"
    yield figure("Partitions without a worker", f"sum({unattended})", alarm="red")
    yield figure("Worst consumer lag", f"max({now('partition_lag_messages')})", alarm="orange", at=1000)
    set_aside = f"max by (partition, reason) ({in_range('partition_set_aside_total')})"
    yield figure("Messages set aside in this time range", f"sum({set_aside})", alarm="orange")
    yield plot("Consumer lag, in messages", each("partition", now("partition_lag_messages")))
    yield plot("Rows examined", each("partition", rate("partition_rows_total")), "cps", stacked=True)
    late = f"{rate('partition_late_rows_total')} + {rate('partition_dropped_rows_total')}"
    yield plot("Late rows", each("partition", late), "cps")
    yield plot("Time since each sensor was heard", each("sensor", now("sensor_silence_seconds")), "s")
    yield plot("Packets read", each("sensor", rate("sensor_packets_total")), "pps", stacked=True)
    yield plot("Packets dropped", each("sensor", rate("sensor_packets_dropped_total")), "pps")
    yield plot("Waiting for Kafka", each("sensor", now("sensor_buffered_bytes")), "decbytes")
    yield plot("Rows shed", each("sensor", rate("sensor_shed_rows_total")), "cps")


def dashboards() -> dict[str, str]:
    """The JSON of each, by file name."""
    built = {}
    for panels, title in (
        (threats, "Threats"),
        (traffic, "Traffic"),
        (detectors, "Detectors"),
        (sensor, "Sensor health"),
        (cluster, "Cluster"),
    ):
        sensors = dashboard.QueryVariable("sensor").label("Sensor").datasource(SOURCE).multi(True).include_all(True)
        sensors.query("label_values(oddflow_alerts_total, instance)").all_value(".*")
        sensors.refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        siblings = dashboard.DashboardLink("oddflow").type(model.DashboardLinkType.DASHBOARDS).tags(["oddflow"])
        board = dashboard.Dashboard(title).uid(f"oddflow-{panels.__name__}").tags(["oddflow"]).refresh("5s")
        board.time("now-15m", "now").with_variable(sensors).link(siblings.keep_time(True).include_vars(True))
        for number, panel in enumerate(panels(), 1):
            board.with_panel(panel.id(number))
        built[f"{panels.__name__}.json"] = JSONEncoder(sort_keys=True, indent=1).encode(board.build()) + "\n"
    return built


if __name__ == "__main__":
    for name, content in dashboards().items():
        (Path(__file__).with_name("dashboards") / name).write_text(content)
