import json
import random

import numpy as np
import pytest
from scapy.all import IP, UDP, Ether, wrpcap

from oddflow.common import flows
from oddflow.common.batch import FlowBatch
from oddflow.common.errors import OddflowError
from oddflow.engine.engine import Engine
from oddflow.kinds.lateral_movement.simulation import pay_visit
from oddflow.kinds.password_guessing.simulation import guess_at_a_telephone_exchange
from oddflow.signals.http.message import MESSAGE
from oddflow.signals.windows_rpc.acts import Interface
from oddflow.simulate import protocols, smb
from oddflow.simulate.handshakes import LIBRARY
from oddflow.simulate.traffic import SERVER, Say
from oddflow.site import traits
from oddflow.site.channel import BARE_HOST
from tests import directory
from tests.inputs.capture.forms import conversations, wrapped
from tests.inputs.logs.suricata import CARRIED, attacked_office, through_suricata, verdicts
from tests.inputs.reading import read, read_bytes
from tests.replaying import alerts_of, batches_of, final_alerts, is_loud, new_site, text, written

# By seed, the attack that EVE does not carry: a few sessions that Suricata cannot parse, and a beacon within one.
UNCARRIED = {6: "password_guessing", 9: "beacon"}
START = 1_700_000_000


@pytest.fixture(scope="module")
def offices(tmp_path_factory):
    def both_ways(site):
        capture = written(site, tmp_path_factory.mktemp("site"))
        return site, batches_of(capture), batches_of(through_suricata(capture))

    return {seed: both_ways(attacked_office(seed)) for seed in UNCARRIED}


@pytest.mark.parametrize("seed", UNCARRIED)
def test_a_capture_gives_the_same_kinds_and_parties_through_eve(offices, seed):
    site, *both_ways = offices[seed]
    direct, logged = (verdicts(site, final_alerts(Engine(), batches)) for batches in both_ways)
    kinds = [kind for kind in CARRIED if kind != UNCARRIED[seed]]
    assert [direct[kind] for kind in kinds] == [logged[kind] for kind in kinds]


def distinct(batches, table, columns):
    return set(FlowBatch.joined(batches, 0).tables[table][columns.split()].tolist())


@pytest.mark.parametrize(
    ("table", "columns"),
    [
        ("dns", "name name_hash domain domain_hash zone prefix_length longest_label prefix_symbols type"),
        ("dns_answers", "name_hash domain_length address_low code place"),
        ("http", "path_hash shape_hash agent_hash name_hash host method extension status query_length"),
        ("tls", "server_name subject issuer is_self_signed"),
    ],
)
def test_its_records_are_those_of_the_packets(offices, table, columns):
    direct, logged = (distinct(batches, table, columns) for batches in offices[6][1:])
    assert len(logged & direct) > 0.9 * len(logged)  # the simulator cuts a few long requests short


def test_kerberos_too(tmp_path):
    answers = [directory.error(24), directory.ticket("ann"), directory.ticket("ann", "MSSQLSvc/db", 23)]
    packets = []
    for port, answer in enumerate(answers, 40_000):
        packets.append(
            Ether() / IP(src="10.0.0.1", dst="10.0.0.88") / UDP(sport=port, dport=88) / directory.login_request("ann")
        )
        packets.append(Ether() / IP(src="10.0.0.88", dst="10.0.0.1") / UDP(sport=88, dport=port) / answer)
    wrpcap(str(capture := tmp_path / "a.pcap"), packets)
    columns = "account service item error request cipher is_machine account_name"
    direct, logged = (distinct(batches_of(each), "kerberos", columns) for each in (capture, through_suricata(capture)))
    assert direct == logged and len(direct) == 3


def test_what_eve_tells_in_other_words_than_packets_do(tmp_path):
    site, traffic = new_site()
    scanner, mover, caller, poster, hunter, victim = (traffic.local() for _ in range(6))
    for port in range(1, 120):  # each is refused by ICMP, which Suricata counts as a reply
        traffic.unreachable(traffic.send(site.start + port / 100, scanner, victim, flows.UDP, (40_000, port), 17))
    (session := smb.Smb1("ann")).calls("winreg", Interface.REGISTRY, 2, 20)
    pay_visit(traffic, site.start + 60, mover, traffic.local(), [(445, session.script)])
    nameless, server = [*protocols.tls(1500, LIBRARY), *protocols.alternating(300, 100)], traffic.remote()
    for time in site.dice.beats(site.start, site.end, 10, 0.25):
        traffic.connect(time, caller, server, 443, nameless, name="")
    post = protocols.http(400, 200, method="POST", path="/in/", agent="Mozilla/4.0 (compatible; MSIE 7.0)")
    for turn, server in enumerate([traffic.remote() for _ in range(6)] * 4):
        traffic.connect(site.start + 20 * turn, poster, server, 80, post, name=None)
    traffic.connect(site.start, hunter, traffic.popular(), 443, protocols.tls(3000))
    for turn, server in enumerate([traffic.remote() for _ in range(5)] * 10):
        traffic.knock(site.start + 10 * turn, hunter, server, 34_157, "drop", 3)
    kinds = {scanner: "port_scan", mover: "lateral_movement"}
    kinds |= dict.fromkeys((caller, poster, hunter), "command_and_control")
    for path in (capture := written(site, tmp_path), through_suricata(capture)):
        assert {a.src: a.kind for a in alerts_of(path) if is_loud(a)} == {text(src): kinds[src] for src in kinds}


def test_the_refusals_that_eve_logs_name_guessing_that_its_flows_do_not_show(tmp_path):
    site, traffic = new_site()
    (at_ftp, at_pop3, at_sip, at_smb, uploader), server = (traffic.local() for _ in range(5)), traffic.local()

    def login(prompt, verdict):
        return protocols.text_login(site.dice, prompt + b"\r\n", verdict + b"\r\n", 0)

    for host, port, greeting, guess in (
        (at_ftp, 2121, b"220 FTP\r\n", login(b"331 Password", b"530 Login incorrect")),
        (at_pop3, 110, b"+OK POP3\r\n", login(b"+OK", b"-ERR Authentication failed")),
    ):
        traffic.connect(site.start, host, server, port, [Say(SERVER, greeting), *guess * 60])
    guess_at_a_telephone_exchange(traffic, at_sip, server, site.start, site.end)
    upload = [Say(SERVER, b"220 FTP\r\n"), *login(b"331 Password", b"230 Welcome"), *protocols.alternating(20, 30) * 3]
    for turn, time in enumerate(site.dice.arrivals(site.start, site.start + 300, 30)):
        traffic.connect(time, at_smb, server, 445, smb.Smb2("ann", 0xC000006D).script)
        if turn < 12:
            traffic.connect(time, uploader, server, 21, upload)
    for path in (capture := written(site, tmp_path), through_suricata(capture)):
        refused = {a.src for a in alerts_of(path) if a.kind == "password_guessing" and "was refused" in a.summary}
        assert refused == set(map(text, (at_ftp, at_pop3, at_sip, at_smb)))


def test_a_desktop_on_an_odd_port_a_program_of_no_type_and_syns_from_one_port(tmp_path):
    site, traffic = new_site()
    guesser, loader, flooder, victim = (traffic.local() for _ in range(4))
    vnc = protocols.alternating(b"RFB 003.008\n", b"RFB 003.008\n", b"\1\2", b"\2", 16, 16, 30, first=SERVER)
    for time in site.dice.arrivals(site.start, site.start + 120, 13):
        traffic.connect(time, guesser, victim, 15_303, vnc)
    fetch = protocols.http(0, 90_000, path="/a.png", agent="", program=protocols.WINDOWS_PROGRAM)
    traffic.connect(site.start + 200, loader, traffic.remote(), 80, fetch, name="")
    for time in site.dice.arrivals(site.start + 300, site.start + 320, 4000):
        traffic.send(time, flooder, victim, flows.TCP, (40_000, 443), flags=flows.SYN)
    kinds = {guesser: "password_guessing", loader: "command_and_control", flooder: "flood"}
    for path in (capture := written(site, tmp_path), through_suricata(capture)):
        assert {a.src: a.kind for a in alerts_of(path) if is_loud(a)} == {text(src): kinds[src] for src in kinds}


@pytest.mark.parametrize(
    ("packets", "size", "seconds", "flags", "is_flood"),
    [
        (1200, 1200 * 54, 10, "02", True),
        (1200, 1200 * 54, 3600, "02", False),  # a client that keeps trying
        (1200, 1200 * 86 + 8, 10, "12", False),  # one side of a download
        (1200, 1200 * 54, 10, "10", False),  # and its later part
    ],
)
def test_one_record_is_a_flood_only_if_it_holds_fast_syns(packets, size, seconds, flags, is_flood, tmp_path):
    flow = {"pkts_toserver": packets, "bytes_toserver": size, "start": START, "end": START + seconds}
    batches = read_bytes(tmp_path, event(seconds, "flow", flow=flow, tcp={"tcp_flags_ts": flags})).batches
    assert any(alert.kind == "flood" for alert in final_alerts(Engine(), batches)) == is_flood


@pytest.mark.parametrize(
    ("src", "dst", "ip_bytes"),
    [("10.0.0.1", "93.184.1.1", 52), ("10.0.0.1", "93.184.1.1", 64), ("fd00::1", "2001:db8::1", 72)],
)
def test_acknowledgements_in_a_record_without_flags_are_no_syns(src, dst, ip_bytes, tmp_path):
    flow = {"pkts_toserver": 1200, "bytes_toserver": 1200 * (14 + ip_bytes), "start": START, "end": START + 10}
    batches = read_bytes(tmp_path, event(10, "flow", src, dst, flow=flow)).batches
    assert sum(batch.rows["up_packets"].sum() + batch.rows["down_packets"].sum() for batch in batches) == 1200
    assert not final_alerts(Engine(), batches)


@pytest.mark.parametrize(
    ("replies", "is_guessing"),
    [
        ("220 (vsFTPd 3.0.3)\r\n331 Please specify the password.\r\n530 Login incorrect.\r\n", True),
        ("220 (vsFTPd 3.0.3)\r\n331 Please specify the password.\r\n", False),
    ],
)
def test_logged_ftp_sessions_are_guesses_only_with_room_for_a_refusal(replies, is_guessing, tmp_path):
    sizes = {"pkts_toserver": 8, "pkts_toclient": 8, "bytes_toserver": 560, "bytes_toclient": 8 * 66 + len(replies)}
    log, flags = "", {"tcp_flags_ts": "1b", "tcp_flags_tc": "1b"}
    for second in range(0, 60, 2):
        flow = sizes | {"start": START + second, "end": START + second + 3}
        log += event(second + 3, "flow", dst="10.0.0.9", ports=(40_000 + second, 21), flow=flow, tcp=flags)
    alerts = final_alerts(Engine(), read_bytes(tmp_path, log).batches)
    assert any(alert.kind == "password_guessing" for alert in alerts) == is_guessing


def event(second, kind, src="10.0.0.1", dst="93.184.1.1", ports=(40_000, 4444), **more):
    ends = {"src_ip": src, "src_port": ports[0], "dest_ip": dst, "dest_port": ports[1], "proto": "TCP"}
    return json.dumps({"timestamp": START + second, "event_type": kind, **ends, **more}) + "\n"


def match(second, priority, **more):
    return event(second, "alert", alert={"signature_id": 7, "severity": priority, "signature": "Bad"}, **more)


def test_suricata_8s_dns_events(tmp_path):
    asked = {"version": 3, "queries": [{"rrname": "Example.com", "rrtype": "A"}]}
    given = {"rcode": "NOERROR", "answers": [{"rrname": "example.com", "rrtype": "A", "ttl": 9, "rdata": "192.0.2.1"}]}
    log = event(1, "dns", ports=(999, 53), dns=asked | {"type": "request"})
    log += event(1, "dns", "93.184.1.1", "10.0.0.1", (53, 999), dns=asked | given | {"type": "response"})
    result = read_bytes(tmp_path, log)
    assert distinct(result.batches, "dns", "name type") == {(b"example.com", 1)} and set(result.rows["dst_port"]) == {
        53
    }
    assert distinct(result.batches, "dns_answers", "code address_low") == {(0, 0xFFFF_C000_0201)}


@pytest.mark.parametrize(("size", "kinds"), [(150, ["beacon"]), (1292, [])])
def test_datagrams_too_small_for_quic_do_not_have_its_excuse(size, kinds, tmp_path):
    def call(at):
        flow = {"pkts_toserver": 1, "bytes_toserver": size, "start": START + at, "end": START + at, "state": "new"}
        return event(at, "flow", ports=(40_000 + at, 443), proto="UDP", app_proto="quic", flow=flow)

    batches = read_bytes(tmp_path, "".join(map(call, range(0, 600, 20)))).batches
    assert [alert.kind for alert in final_alerts(Engine(), batches)] == kinds


def test_a_noisy_rule_set_is_one_quiet_incident_for_each_host(tmp_path):
    dice = random.Random(1)
    log = "".join(match(at / 4, dice.randint(1, 3), dst=f"93.184.{at % 200}.1") for at in range(2000))
    log += match(9, 1, src="93.184.2.2", dst="10.0.0.2", direction="to_client")
    log += match(9, 2, src="93.184.3.3", dst="10.0.0.3") + match(9, 1, src="10.0.0.4", oddflow={"id": "ours"})
    alerts = final_alerts(Engine(), read_bytes(tmp_path, log).batches)
    assert sorted((a.kind, a.severity, a.src) for a in alerts) == [("ids_alert", "low", f"10.0.0.{n}") for n in (1, 2)]


@pytest.mark.parametrize(
    ("priority", "dst", "pages"), [(1, "93.184.1.1", 1), (2, "93.184.1.1", 0), (1, "93.184.1.2", 0)]
)
def test_a_grave_match_bears_out_a_beacon_to_the_same_server(priority, dst, pages, tmp_path):
    def call(at):
        counts = {"pkts_toserver": 6, "pkts_toclient": 5, "bytes_toserver": 700, "bytes_toclient": 900}
        flow, flags = (
            counts | {"start": START + at, "end": START + at + 1},
            {"tcp_flags_ts": "1b", "tcp_flags_tc": "1b"},
        )
        return event(at, "flow", ports=(40_000 + at, 4444), flow=flow, tcp=flags)

    log = "".join(map(call, range(0, 1800, 60))) + match(900, priority, dst=dst)
    loud = list(filter(is_loud, final_alerts(Engine(), read_bytes(tmp_path, log).batches)))
    assert [(alert.kind, "Suricata" in alert.summary) for alert in loud] == [("command_and_control", True)] * pages


def test_a_file_with_no_usable_event_is_an_error_unless_it_only_lies_beside_a_capture(tmp_path):
    with pytest.raises(OddflowError, match=r"none of its entries .* switch on `flow`"):
        read_bytes(tmp_path, event(1, "stats") + event(2, "fileinfo"))
    (tmp_path / "capture").write_bytes(wrapped(conversations()))
    assert "none of its entries" in read(tmp_path).stats.problems[0]


@pytest.mark.parametrize(
    ("port", "host", "is_bare"),
    [(80, {"hostname": "93.184.1.1"}, True), (0, {"hostname": "93.184.1.1"}, False), (80, {"http_port": 0}, False)],
)
def test_only_a_request_that_names_an_address_is_one_to_a_bare_address(tmp_path, port, host, is_bare):
    request = {"url": "/", "http_method": "GET", "http_user_agent": "curl", "status": 200} | host
    batch = FlowBatch.joined(read_bytes(tmp_path, event(0, "http", ports=(40_000, port), http=request)).batches, 0)
    messages = batch.tables.get("http", np.zeros(0, MESSAGE))
    told = traits._tell_http(messages, np.zeros(1, traits.TOLD), np.zeros(len(messages), int))
    assert told[BARE_HOST].any() == is_bare
