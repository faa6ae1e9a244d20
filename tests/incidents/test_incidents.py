"""What findings become, without any traffic."""

from copy import deepcopy
from dataclasses import replace

import pytest

from oddflow.common.alerts import Finding, Measure, milliseconds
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
    kept.follow(rules)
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

    ones = [replace(timer(1, n, weight=n % 9), summary=f"Timer {n}.") for n in range(17)]
    notable = [timer(201, 251, stands_out=True), timer(1, 250, stands_out=True, is_suspect=True)]
    first, *others, crowd, rare, suspect = alerts_of([*ones, *(timer(n, n) for n in range(2, 200)), *notable])
    assert (first.src, first.summary) == ("10.0.0.1", "Timer 8; the incident spans 17 targets.")
    assert (len(others), crowd.src) == (crowds.FIRST_FEW_IN_ALL - 1, None)
    assert (rare.dst, suspect.dst) == ("198.51.100.251", "198.51.100.250")


def test_a_lead_that_becomes_suspect_is_still_one_alert():
    timer = finding("beacon", INSIDER, severity="low")
    assert len(alerts_of([timer, replace(timer, is_suspect=True, stands_out=True, weight=2), timer])) == 1


def timer_to(server, after=0, **more):
    return finding("beacon", INSIDER, f"198.51.100.{server}", after, "low", quiet_ms=5 * HOUR, **more)


SUSPECT = {"is_suspect": True, "stands_out": True, "weight": 100}


@pytest.mark.parametrize("sweeps_too", [False, True])
def test_a_host_with_many_suspect_timers_has_few_alerts(sweeps_too):
    deeds = [finding("host_sweep", INSIDER, None)] * sweeps_too
    alerts = alerts_of([*deeds, *[timer_to(n, **SUSPECT) for n in range(60)] * 2])[sweeps_too:]
    assert [alert.kind for alert in alerts].count("command_and_control") == sweeps_too
    assert [alert.dst for alert in alerts] == [*(f"198.51.100.{n}" for n in range(crowds.FIRST_FEW)), None]


@pytest.mark.parametrize("earlier", [[{}], [SUSPECT] * 9], ids=["a harmless timer", "many suspect ones"])
@pytest.mark.parametrize(("sweep_at", "promoted"), [(0, []), (4 * HOUR, ["198.51.100.99"])])
def test_a_second_sign_goes_by_a_timers_own_start_and_not_by_its_hosts_first(earlier, sweep_at, promoted):
    others = [timer_to(n, **more) for n, more in enumerate(earlier)]
    late = [timer_to(99, 4 * HOUR, weight=2), timer_to(99, 4 * HOUR, **SUSPECT), timer_to(50, 4 * HOUR)]
    findings = sorted([*others, finding("host_sweep", INSIDER, None, sweep_at), *late], key=lambda each: each.tick)
    graver = [alert.dst for alert in alerts_of(findings) if alert.kind == "command_and_control"]
    assert [dst for dst in graver if dst not in {each.dst for each in others}] == promoted


def test_a_timer_that_was_promoted_or_hidden_is_not_joined_by_the_next():
    promoted, _, other = alerts_of([timer_to(1), timer_to(1, **SUSPECT), finding("host_sweep", INSIDER), timer_to(2)])
    assert (promoted.kind, promoted.dst, other.kind) == ("command_and_control", "198.51.100.1", "beacon")
    (kept := Incidents()).add(timer_to(1))
    [judged] = kept.take_changes()
    kept.follow([Rule(dst=judged.dst, reason="Marked false")])
    for server in (1, 2):
        kept.add(timer_to(server, MINUTE))
    assert [(alert.id == judged.id, alert.dst[-1]) for alert in kept.take_changes()] == [(True, "1"), (False, "2")]


def test_a_restart_does_not_change_which_incident_takes_an_attacks_name():
    kept, restarted = Incidents(), Incidents()
    for after, (source, target) in enumerate([(1, "10.0.0.1"), (2, "10.0.0.2"), (1, "10.0.0.2")]):
        kept.add(finding("anomaly", outsider(source), target, after))
    kept.take_changes()
    restarted.restore(deepcopy(kept.snapshot()))
    for each in (kept, restarted):
        each.add(finding("flood", None, "10.0.0.2", 3))
    assert [alert.id for alert in kept.take_changes()] == [alert.id for alert in restarted.take_changes()]


@pytest.mark.parametrize("party", ["src", "dst"])
def test_an_alert_keeps_its_many_parties_and_its_tags_through_a_crash(party):
    kind = {"src": "flood", "dst": "password_guessing"}[party]
    findings = [replace(finding(kind, INSIDER, is_tagged=True), **{party: outsider(n)}) for n in range(3)]
    [stored], kept = alerts_of(findings), Incidents()
    kept.resume([stored])
    kept.suspend()
    assert kept.take_changes() == [replace(stored, status="closed")]
    kept.add(replace(findings[0], weight=9))
    [later] = kept.take_changes()
    assert (later.id, later.sources, later.targets) == (stored.id, stored.sources, stored.targets)


def test_a_host_that_sends_spam_is_still_told_of_for_a_listed_mail_server():
    kinds = ["spam", "beacon", "indicator"]
    alerts = alerts_of([replace(finding(kind, INSIDER, outsider(1)), dst_port=25) for kind in kinds])
    assert [alert.kind for alert in alerts] == ["spam", "indicator"]


def test_slow_outsiders_share_one_lead_and_count_among_the_first_few():
    slow = [finding("port_scan", outsider(n), severity="low", got_nowhere=True) for n in range(2)]
    fast = [finding("port_scan", outsider(n), got_nowhere=True) for n in (2, 3)]
    assert [(alert.src, alert.severity) for alert in alerts_of(slow + fast)] == [(None, "low"), (outsider(2), "medium")]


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


def test_a_timer_at_many_addresses_is_explained_by_its_name():
    channel = finding("command_and_control", INSIDER, domain="cdn.example", dst_port=443)
    timer = finding("beacon", INSIDER, None, MINUTE, "low", domain="cdn.example", dst_port=443)
    assert [alert.kind for alert in alerts_of([channel, timer])] == ["command_and_control"]


def test_a_flood_at_random_ports_cannot_hide_in_the_background():
    scans = [finding("port_scan", outsider(n), after=n, got_nowhere=True) for n in range(6)]
    burst = [finding(kind, outsider(5), after=1000, got_nowhere=True) for kind in ("flood", "port_scan")]
    *_, background, own = alerts_of([*scans, *burst, *burst])
    assert (background.severity, own.kind, own.src, own.severity) == ("low", "port_scan", outsider(5), "medium")


def leads(kind, count):
    return [finding(kind, f"10.0.0.{n}", f"198.51.100.{n}", n, "low", weight=n) for n in range(count)]


def test_a_crowd_of_leads_takes_neither_the_name_nor_the_second_sign_of_one_of_them():
    last = crowds.FIRST_FEW_IN_ALL + 2
    for kind, deed in (("beacon", "command_and_control"), ("exfiltration", "port_scan")):
        *_, crowd, own = alerts_of([*leads(kind, last + 1), finding(deed, f"10.0.0.{last}", f"198.51.100.{last}", 99)])
        assert (crowd.kind, crowd.src, crowd.severity, own.kind) == (kind, None, "low", deed)


def test_a_lead_with_a_second_sign_is_not_lost_in_a_crowd():
    deeds = [finding("port_scan", "10.0.1.1", after=99), finding("exfiltration", "10.0.1.1", after=99, severity="low")]
    upload = alerts_of([*leads("exfiltration", 20), *deeds])[-1]
    assert (upload.kind, upload.src, upload.severity) == ("exfiltration", "10.0.1.1", "medium")


def test_a_rule_for_one_server_neither_hides_another_nor_is_escaped():
    rules = [Rule(domain=name, reason="Ours") for name in ("backup.example", "agent.example")]
    servers = [(1, "backup.example"), (2, "agent.example"), (3, None)] * 2
    channels = [finding("command_and_control", INSIDER, f"198.51.100.{n}", domain=name) for n, name in servers]
    shown = [alert for alert in alerts_of(channels, rules) if not any(rule.hides(alert) for rule in rules)]
    assert [(alert.dst, alert.domain) for alert in shown] == [("198.51.100.3", None)]
    assert [alert.domain for alert in alerts_of([channels[0], channels[2]])] == [None]  # as a later rule would find it


def test_suppressed_sources_make_no_crowd_after_a_restart_either():
    rules, before, after = [Rule(src="203.0.0.0/29", reason="Our scanners")], Incidents(), Incidents()
    before.follow(rules)
    for number in range(5):
        before.add(finding("port_scan", outsider(number), got_nowhere=True))
    after.restore(before.snapshot())
    after.follow(rules)
    after.add(finding("port_scan", outsider(100), got_nowhere=True))
    assert [alert.severity for alert in after.take_changes()] == ["medium"]


def test_two_attacks_do_not_take_the_last_room_from_each_other_by_turns(monkeypatch):
    monkeypatch.setattr(incidents, "MAX_INCIDENTS", 1)
    turns = [finding("port_scan", INSIDER), finding("dns_tunnel", outsider(1), severity="high")]
    ticking = [replace(each, tick=each.tick + second * 1000) for second in range(9) for each in turns]
    assert [(alert.src, alert.status) for alert in alerts_of(ticking)] == [(INSIDER, "open"), (outsider(1), "open")]


@pytest.mark.parametrize(("server", "alerts"), [("10.0.0.9", 1), (SERVER, 2)])
def test_lateral_movement_explains_no_channel_that_leaves_the_site(server, alerts):
    channel = finding("command_and_control", INSIDER, server, dst_port=5986, to_local=server != SERVER)
    assert len(alerts_of([finding("lateral_movement", INSIDER, "10.0.0.9"), channel])) == alerts


def test_a_suppressed_scanner_is_still_ranked_but_not_learned_from():
    kept = Incidents()
    kept.follow([Rule(src=INSIDER, kind="port_scan", reason="Ours")])
    for source in (INSIDER, "10.0.0.6"):
        kept.add(finding("port_scan", source))
    assert kept.parties(START, hidden_too=False)[0] == {"10.0.0.6"} < kept.parties(START)[0]


def swept(hosts, first, last):
    """A window's finding. Its times are seconds."""
    window = finding("host_sweep", INSIDER, None, last * 1000, first=START + first * 1000, dst_port=445, weight=hosts)
    return replace(window, measures=[Measure("peers", "hosts", hosts, None)])


@pytest.mark.parametrize(
    ("later", "span"),
    [
        ([swept(21, 0, 102), swept(200, 0, 120)], (100, 120)),  # one ordinary flow came before it
        ([swept(60, 0, 102)], (0, 102)),  # it did begin earlier, and slowly
        ([swept(22, 0, 900)], (100, 102)),  # ordinary flows came after it
        ([swept(40, 100, 900)], (100, 900)),  # it went on slowly
        ([swept(20, 898, 900)], (100, 900)),  # it came again
    ],
)
def test_a_sweep_is_dated_by_its_probes_and_not_by_the_hosts_ordinary_flows(later, span):
    [alert] = alerts_of([swept(20, 100, 102), *later])
    assert tuple((milliseconds(time) - START) // 1000 for time in (alert.first_seen, alert.last_seen)) == span
