"""What findings become, without any traffic."""

from collections import Counter

import pytest

from oddflow.common.alerts import Finding, Measure
from oddflow.common.suppression import Rule
from oddflow.incidents import crowds, incidents
from oddflow.incidents.incidents import Incidents

START, MINUTE, HOUR = 1_800_000_000_000, 60_000, 3_600_000
INSIDER, SERVER = "10.0.0.5", "198.51.100.7"


def finding(kind, src, dst=SERVER, after=0, severity="medium", **more):
    tick = START + after
    facts = {"first": tick - 1000, "last": tick, "from_outside": not (src or "").startswith("10."), "weight": 1} | more
    measures = [Measure("size", "size", 1, None)]
    return Finding(tick, kind, severity, scores={}, measures=measures, summary=f"{src} did.", src=src, dst=dst, **facts)


def outsider(number):
    return f"203.{number >> 16}.{number >> 8 & 255}.{number & 255}"


def sweeps(count):
    return [finding("host_sweep", outsider(n), None, n * 10, dst_port=n % 900, got_nowhere=True) for n in range(count)]


def alerts_of(findings, rules=()):
    kept, alerts = Incidents(), {}
    kept.rules = rules
    for each in findings:
        kept.add(each)
        alerts |= {alert.id: alert for alert in kept.take_changes()}
    return list(alerts.values())


def test_the_internets_background_pages_a_few_times_and_hides_nothing():
    later = [finding("flood", None, after=HOUR, severity="high"), finding("port_scan", INSIDER, after=HOUR)]
    *firsts, background, flood, scan = alerts_of([*sweeps(6000), *later])
    assert [alert.severity for alert in firsts] == ["medium"] * crowds.FIRST_FEW
    assert (background.severity, background.src) == ("low", None)
    assert background.summary.startswith("One of 1,000+ sources: ")
    assert (flood.kind, scan.src) == ("flood", INSIDER)


def test_one_of_the_background_who_gets_somewhere_pages():
    session = finding("port_scan", outsider(50), after=MINUTE, severity="high", stands_out=True)
    assert (alerts_of([*sweeps(100), session])[-1].src, len(alerts_of([*sweeps(100), session]))) == (outsider(50), 5)


def test_outsiders_who_guess_at_many_servers_share_an_incident_that_still_pages():
    alerts = alerts_of([finding("password_guessing", outsider(n), f"198.51.100.{n}", n) for n in range(200)])
    assert [alert.severity for alert in alerts] == ["medium"] * (crowds.FIRST_FEW_IN_ALL + 1)


@pytest.mark.parametrize(
    ("src", "ports", "alerts"), [(outsider(1), range(14), 1), (INSIDER, [22] * 14, 1), (INSIDER, range(14), 14)]
)
def test_a_scanner_that_comes_back_within_the_day_is_news_only_if_it_is_local_and_does_something_else(
    src, ports, alerts
):
    again = [finding("host_sweep", src, None, hour * HOUR, dst_port=port) for hour, port in enumerate(ports)]
    assert len(alerts_of(again)) == alerts


def test_a_full_table_makes_room_for_the_local_and_the_graver_and_leaves_nothing_unsaid(monkeypatch):
    monkeypatch.setattr(incidents, "MAX_INCIDENTS", 6)
    tunnels = [finding("dns_tunnel", outsider(n), f"198.51.100.{n}") for n in range(8)]
    graver = finding("dns_tunnel", outsider(99), "198.51.100.99", severity="high")
    alerts = alerts_of([*tunnels, finding("port_scan", INSIDER), graver])
    assert [alert.src for alert in alerts] == [*map(outsider, range(6)), None, INSIDER, outsider(99)]
    assert alerts[6].summary.startswith("One of 2 sources") and alerts[6].severity == "medium"


def test_suppressed_sources_neither_join_a_crowd_nor_make_one():
    rule = Rule(src="203.0.0.0/29", reason="Our scanners")
    scans = [finding("port_scan", outsider(n), got_nowhere=True) for n in (1, 2, 3, 4, 5, 100)]
    assert [(alert.src, alert.severity) for alert in alerts_of(scans, [rule]) if not rule.hides(alert)] == [
        (outsider(100), "medium")
    ]


def test_the_hunting_list_is_short_and_keeps_what_stands_out():
    def timer(host, server, **more):
        return finding("beacon", f"10.0.0.{host}", f"198.51.100.{server}", severity="low", **more)

    alerts = alerts_of(
        [*(timer(1, n) for n in range(17)), *(timer(n, n) for n in range(2, 200)), timer(1, 250, stands_out=True)]
    )
    assert Counter(alert.src for alert in alerts)["10.0.0.1"] == crowds.FIRST_FEW + 2
    assert len(alerts) == crowds.FIRST_FEW_IN_ALL + 3 and alerts[-1].dst == "198.51.100.250"


@pytest.mark.parametrize(
    ("hours_later", "same_server", "is_suspect", "kind"),
    [
        (0.1, False, True, "command_and_control"),
        (4, True, True, "command_and_control"),
        (4, False, True, "beacon"),
        (0.1, False, False, "beacon"),
    ],
)
def test_weak_signs_add_up_only_if_they_are_related(hours_later, same_server, is_suspect, kind):
    upload = finding("exfiltration", INSIDER, SERVER if same_server else "198.51.100.8", dst_port=22)
    timer = finding(
        "beacon", INSIDER, after=round(hours_later * HOUR), severity="low", is_suspect=is_suspect, dst_port=443
    )
    assert alerts_of([upload, timer])[1].kind == kind


def test_one_infection_is_one_incident_that_lists_its_reasons():
    channels = [finding("command_and_control", INSIDER, f"198.51.100.{n}", n, quiet_ms=HOUR) for n in range(9)]
    timers = [finding("beacon", INSIDER, f"198.51.100.{n}", MINUTE, "low", is_suspect=True) for n in range(9)]
    deeds = [finding(kind, INSIDER, None, 2 * MINUTE) for kind in ("host_sweep", "password_guessing")]
    infection, *others = alerts_of([*channels, *timers, *deeds])
    assert [alert.kind for alert in others] == ["host_sweep", "password_guessing"]
    assert (infection.severity, infection.dst) == ("high", None)
    assert infection.summary.endswith("spans 9 targets; the host is also behind a host sweep and password guessing.")
