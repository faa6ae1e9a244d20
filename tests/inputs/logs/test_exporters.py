"""What real exporters do to flows: they sample them, report them again and again, and leave parts out."""

import csv
import io
import json
import lzma
from datetime import UTC, datetime

import numpy as np
import pytest

from oddflow.common.flows import CONVERSED, ESTABLISHED, FIRST, HALF_SEEN
from tests.inputs.logs.samples import zeek_text
from tests.inputs.reading import read, read_bytes
from tests.needs import CASES
from tests.replaying import alerts_of
from tests.serving import write_scans

START = 1_700_000_000
CLIENT, SERVER, ROUTER = "192.168.1.5", "203.0.113.9", "198.51.100.1"


def record(time, src, dst, flags="", packets=1, size=60, seconds=0, **more):
    """As nfdump prints it. `src` and `dst` are an address and a port, and without flags it is UDP."""
    ends = {"src4_addr": src[0], "src_port": src[1], "dst4_addr": dst[0], "dst_port": dst[1]}
    counts = {"proto": 6 if flags else 17, "tcp_flags": flags, "in_packets": packets, "in_bytes": size}
    return {"first": START + time, "last": START + time + seconds, "sampled": 0, **ends, **counts, **more}


def sample(time, src, dst, flags="", size=60, rate=1000, exporter=1):
    return record(time, src, dst, flags, rate, rate * size, sampled=1, export_sysid=exporter)


@pytest.fixture
def log(tmp_path):
    def log(records):
        (tmp_path / "flows.json").write_text("".join(json.dumps(each) + "\n" for each in records))
        return tmp_path / "flows.json"

    return log


def kinds(path):
    return [alert.kind for alert in alerts_of(path)]


def flows_begun(path):
    return np.count_nonzero(read(path).rows["events"] & FIRST)


@pytest.mark.parametrize(
    "name", ["sampled-two-acks.json", "sampled-download.json", "long-sessions-argus.csv", "long-sessions-netflow.json"]
)
def test_ordinary_traffic_raises_nothing(name):
    assert kinds(CASES / f"{name}.xz") == []


def test_a_sampled_flood_is_told_at_its_full_size():
    [alert] = alerts_of(CASES / "sampled-flood.json.xz")
    assert "200,000 SYNs" in alert.summary and "200 samples" in alert.summary
    assert "1 in 1,000" in read(CASES / "sampled-flood.json.xz").stats.limits[0]


def test_a_sampled_log_beside_a_capture_is_judged_once(tmp_path):
    limits = read(CASES / "sampled-flood.json.xz", write_scans(tmp_path / "scans.pcap")).stats.limits
    assert sum("flows are sampled" in limit for limit in limits) == 1


@pytest.mark.parametrize(("name", "raised"), [("two-acks", []), ("download", []), ("flood", ["flood"])])
def test_sampling_is_noticed_where_the_output_does_not_say_so(tmp_path, name, raised):
    records, text = json.loads(lzma.decompress((CASES / f"sampled-{name}.json.xz").read_bytes())), io.StringIO()
    writer = csv.DictWriter(text, [column for column in records[0] if column != "sampled"], extrasaction="ignore")
    writer.writeheader()
    writer.writerows(records)
    assert set(read_bytes(tmp_path, text.getvalue()).rows["sampling"]) == {1000}
    assert kinds(tmp_path / "input") == raised


def test_each_exporter_has_its_own_rate(log):
    rates = [100, 4096, 0]
    records = [sample(rate, (CLIENT, 40_000 + rate), (SERVER, 443), "A", 60, rate, rate) for rate in rates[:2]]
    assert read(log([*records, record(5000, (CLIENT, 5), (SERVER, 443))])).rows["sampling"].tolist() == rates


@pytest.mark.parametrize(
    ("ports", "flags", "size", "raised"),
    [
        ((None, 443), "A", 52, []),
        ((None, 53), "", 70, []),
        ((53, None), "", 150, []),
        ((443, None), "AS", 60, []),
        ((443, None), "", 1300, []),
        ((389, None), "", 1400, ["flood"]),
        ((None, 80), "", 1000, ["flood"]),
    ],
)
def test_samples_of_a_busy_host_are_a_flood_only_by_their_own_shape(log, ports, flags, size, raised):
    records = (
        sample(n / 20, (f"203.0.{n}.7", ports[0] or 40_000 + n), (CLIENT, ports[1] or 40_000 + n), flags, size)
        for n in range(200)
    )
    assert kinds(log(records)) == raised


def test_samples_of_one_session_are_no_logins_and_of_a_sweep_a_sweep(log):
    assert kinds(log(sample(30 * n, (CLIENT, 40_000 + n), (SERVER, 22), "AP", 100) for n in range(100))) == []
    sweep = (sample(n, (CLIENT, 40_000 + n), (f"10.9.0.{n}", 445), "S") for n in range(1, 100))
    assert kinds(log(sweep)) == ["host_sweep"]


def talk(time, port=40_000, flags="APS", seconds=1, reply_to=CLIENT):
    client, server = (CLIENT, port), (SERVER, 22)
    yield record(time, client, server, flags, 12, 2001, seconds)
    yield record(time + 0.02, server, (reply_to, port), flags if "A" in flags else f"A{flags}", 11, 3002, seconds)


@pytest.mark.parametrize(
    ("first", "later", "pause", "begun"),
    [("APS", "AP", 600, 1), ("APS", "APS", 1, 1), ("S", "S", 1, 1), ("APSF", "APSF", 1, 20), ("APS", "APS", 30, 20)],
)
def test_a_connection_begins_once_however_often_it_is_reported(log, first, later, pause, begun):
    path = log(each for n in range(20) for each in talk(n * (60 + pause), flags=later if n else first, seconds=60))
    assert flows_begun(path) == begun
    assert read(path).rows["up_bytes"].sum() == 20 * 2001


def test_a_later_record_keeps_its_flows_client(log):
    client, server = (CLIENT, 2000), (SERVER, 40_000)
    opening = [record(0, client, server, "APS", 9, 901), record(0.01, server, client, "APS", 9, 902)]
    rows = read(log([*opening, record(100, server, client, "AP", 1, 500)])).rows
    assert rows[["dst_port", "down_bytes"]].tolist() == [(40_000, 902), (40_000, 500)]


@pytest.mark.parametrize(("seconds", "begun"), [(58, 1), (0, 20)])
def test_datagrams_on_fixed_ports_are_one_stream_or_many_contacts(log, seconds, begun):
    assert (
        flows_begun(log(record(60 * n, (CLIENT, 50_000), (SERVER, 51820), "", 4, 900, seconds) for n in range(20)))
        == begun
    )


def test_guessing_shows_through_first_flags_and_a_nat(log):
    path = log(each for n in range(100) for each in talk(3 * n, 40_000 + n, "S", reply_to=ROUTER))
    result = read(path)
    assert result.flows[0] == (CLIENT, 40_000, SERVER, 22, 6, 12, 2001, 11, 3002) and len(result.flows) == 100
    assert set(result.rows["state"] & (ESTABLISHED | CONVERSED | HALF_SEEN)) == {ESTABLISHED | CONVERSED}
    assert "password_guessing" in kinds(path)


@pytest.mark.parametrize(("sent", "answered", "raised"), [((5, 291), (3, 172), []), ((3, 180), (5, 300), ["flood"])])
def test_short_connections_are_no_flood_where_only_first_flags_are_kept(log, sent, answered, raised):
    def records():
        for n in range(600):
            yield record(n / 60, (SERVER, 40_000 + n), (CLIENT, 443), "S", *sent)
            yield record(n / 60, (CLIENT, 443), (SERVER, 40_000 + n), "AS", *answered)

    assert kinds(log(records())) == raised


def test_a_forwarded_port_is_paired_with_the_host_behind_it(log):
    records = [
        record(0, (SERVER, 50_000), (ROUTER, 53), size=70),
        record(0.01, (CLIENT, 53), (SERVER, 50_000), size=90),
    ]
    assert read(log(records)).flows == [(SERVER, 50_000, CLIENT, 53, 17, 1, 70, 1, 90)]


@pytest.mark.parametrize(
    ("flags", "packets", "size", "raised"),
    [("APSF", 12, 2001, []), ("S", 12, 2001, []), ("S", 3, 180, ["host_sweep"]), ("S", 4, 3600, ["host_sweep"])],
)
def test_a_client_that_went_on_was_answered(log, flags, packets, size, raised):
    records = (record(n, (CLIENT, 40_000 + n), (f"203.0.113.{n}", 443), flags, packets, size) for n in range(1, 200))
    assert [kind for kind in kinds(log(records)) if kind != "anomaly"] == raised


def test_what_zeek_drops_for_its_checksum_is_not_silence(tmp_path):
    lost = {"orig_pkts": 0, "orig_ip_bytes": 0, "orig_bytes": 0, "conn_state": "OTH", "id.resp_p": 443}
    nothing = {"history": "C", "resp_pkts": 0, "resp_ip_bytes": 0, "resp_bytes": 0}
    halves = (nothing, nothing, {"history": "^hCadf"})
    text = zeek_text([lost | halves[n % 3] | {"ts": START + n, "id.resp_h": f"203.0.113.{n}"} for n in range(200)])
    assert "Zeek with -C" in read_bytes(tmp_path, text).stats.limits[0]
    assert kinds(tmp_path / "input") == []


def test_a_flood_of_bad_checksums_is_still_a_flood(tmp_path):
    counts = dict.fromkeys(
        (f"{side}_{count}" for side in ("orig", "resp") for count in ("pkts", "bytes", "ip_bytes")), 0
    )
    forged = counts | {"history": "C", "conn_state": "OTH", "duration": None}
    read_bytes(tmp_path, zeek_text([forged | {"ts": START + n / 1000, "id.orig_p": 2000 + n} for n in range(3000)]))
    assert kinds(tmp_path / "input") == ["flood"]


def test_a_firewalls_events_make_one_flow_of_each_connection(log):
    ends, none = ((CLIENT, 40_000), (SERVER, 443)), {"flags": "........", "packets": 0, "out_packets": 0}
    result = read(
        log(
            [
                record(0, *ends, size=0, out_bytes=0, event="CREATE", **none),
                record(0, *ends, size=700, seconds=5, out_bytes=14_000, event="DELETE", **none),
                record(9, ends[0], (SERVER, 23), size=0, out_bytes=0, event="DENIED", **none),
            ]
        )
    )
    assert result.flows == [
        (CLIENT, 40_000, SERVER, 23, 6, 1, 0, 0, 0),
        (CLIENT, 40_000, SERVER, 443, 6, 1, 700, 10, 14_000),
    ]
    assert result.stats.ignored == {"other_event": 1}


def test_the_hour_that_comes_twice_is_two_hours(set_zone):
    set_zone("Europe/Prague")
    rows = read(CASES / "autumn-clock-change.csv").rows
    first = datetime(2025, 10, 25, 23, tzinfo=UTC).timestamp() * 1000
    assert rows[["src_port", "start"]].tolist() == [(40_000 + n, first + n * 1_800_000) for n in range(8)]


def test_a_long_flow_that_is_logged_late_stays_in_the_first_hour(set_zone, tmp_path):
    set_zone("America/New_York")
    lines = [
        f"2025-11-02 01:{minute}:00,{seconds},17,10.0.0.5,10.0.0.1,1,70"
        for minute, seconds in (("50", 0), ("05", 2800))
    ]
    rows = read_bytes(tmp_path, "\n".join(["firstSeen,duration,proto,srcAddr,dstAddr,packets,bytes", *lines, ""])).rows
    assert np.diff(rows["start"]).tolist() == [-45 * 60_000]


def test_a_flood_of_forged_data_is_not_taken_for_old_connections(log):
    def records(odd_bytes):
        for n in range(400):
            yield record(n / 200, (CLIENT, 40_000 + n), (SERVER, 80), "AP", 20, 20 * 552 + odd_bytes, seconds=5)

    assert kinds(log(records(0))) == ["flood"]
    assert "flood" not in kinds(log(records(7)))


@pytest.mark.parametrize(("port", "samples", "raised"), [(7777, 3000, ["flood"]), (7777, 150, []), (443, 3000, [])])
def test_a_sampled_flood_down_one_socket_is_no_stream(log, port, samples, raised):
    count = 1000 * samples
    stream = record(1, (SERVER, 40_000), (CLIENT, port), "", count, 540 * count, 30, sampled=1, export_sysid=1)
    assert kinds(log([sample(0, (CLIENT, 40_001), (SERVER, 443), "A"), stream])) == raised


@pytest.mark.parametrize(("size", "raised"), [(28, ["port_scan"]), (76, [])])
def test_empty_datagrams_from_the_time_port_are_probes(log, size, raised):
    assert kinds(log(record(n / 10, (SERVER, 123), (CLIENT, 200 + n), size=size) for n in range(200))) == raised


@pytest.mark.parametrize(
    ("probes", "errors_at", "seconds", "expected"),
    [
        (1000, 0, 1, ["port_scan"]),
        (1000, 1800, 1, ["port_scan", "flood"]),
        (100, 0, 1, ["port_scan", "flood"]),
        (0, 0, 1, ["flood"]),
        (0, 0, 1000, []),
    ],
)
def test_icmp_errors_are_a_flood_only_if_fast_and_unasked_for(log, probes, errors_at, seconds, expected):
    scan = [record(port / 1000, (CLIENT, 40000), (SERVER, 1 + port), size=28) for port in range(probes)]
    icmp = {"proto": 1, "icmp_type": 3, "icmp_code": 3}
    errors = record(errors_at, (SERVER, 0), (CLIENT, 0x303), "", 1000, 56_000, seconds, **icmp)
    assert kinds(log([*scan, errors])) == expected


@pytest.mark.parametrize(
    ("client", "server", "asked", "answered"),
    [
        ((ROUTER, 52760), (SERVER, 22720), ".AP.SF", ".AP.SF"),
        ((CLIENT, 39734), (SERVER, 61959), ".AP.SF", ".AP.SF"),
        ((SERVER, 14286), (CLIENT, 34508), ".....F", ".A.R.."),
    ],
    ids=["ephemeral", "private", "reset"],
)
def test_the_order_of_two_records_with_one_start_does_not_pick_the_client(log, client, server, asked, answered):
    both = [record(0, client, server, asked, 9, 9000), record(0, server, client, answered, 9, 9000)]
    assert [read(log(each)).flows[0][:2] for each in (both, both[::-1])] == [client, client]


@pytest.mark.parametrize(("header", "syn_options"), [(20, 12), (32, 0)])
def test_a_short_dialogue_keeps_its_size_with_or_without_timestamps(log, header, syn_options):
    headers, client, server = 8 * (20 + header) + syn_options, (CLIENT, 40000), (SERVER, 23)
    both = [record(0, client, server, ".AP.SF", 8, headers + 20), record(0, server, client, ".AP.SF", 8, headers + 130)]
    assert read(log(both)).rows[["up_payload", "down_payload"]].tolist() == [(20, 130)]


@pytest.mark.parametrize(("port", "expected"), [(3389, ["password_guessing"]), (1433, [])])
def test_a_desktop_takes_as_few_sessions_as_from_packets(log, port, expected):
    sessions = [(at * 13 + at**3 % 11, (CLIENT, 40000 + at), ("192.168.1.9", port)) for at in range(12)]
    sides = [(time, *ends) for time, *pair in sessions for ends in (pair, pair[::-1])]
    assert kinds(log([record(*side, ".AP.SF", 9, 1500, 0.2) for side in sides])) == expected


@pytest.mark.parametrize(("said", "expected"), [(50, ["password_guessing"]), (20, [])])
def test_refused_connections_do_not_hide_the_guesses_among_them(log, said, expected):
    records, server = [], ("192.168.1.9", 23)
    for at in range(80):
        time, client = at + at**3 % 11 / 11, (CLIENT, 40000 + at)
        up, down = ((".AP.SF", 8, 360), (".AP.SF", 8, 332 + said)) if at % 2 else (("....S.",), (".A.R..", 1, 40))
        records += [record(time, client, server, *up), record(time, server, client, *down)]
    assert kinds(log(records)) == expected
