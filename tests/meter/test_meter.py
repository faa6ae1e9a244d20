from collections import Counter

import numpy as np
import pytest

from oddflow.common import flows
from oddflow.common.addresses import to_text
from oddflow.common.flows import ACK, FIN, PSH, SYN, TCP, UDP
from oddflow.meter import Meter
from oddflow.meter.packets import PacketChunk
from oddflow.meter.state import MAX_TICK_RECORDS
from oddflow.signals.logins.reader import ATTEMPTS
from oddflow.simulate import dns, protocols
from oddflow.simulate.traffic import CLIENT, SERVER, TXT, Say
from tests.replaying import batches_of, new_site, text, written

NOTHING = np.zeros(0, np.uint8)


def column(batches, table="rows"):
    return np.concatenate(
        [tables[table] for each in batches if table in (tables := {"rows": each.rows, **each.tables})]
    )


def finals(batches):
    return np.concatenate([batch.rows[batch.totals["row"]] for batch in batches])


def feed(meter, scenario, folder):
    return list(meter.feed(PacketChunk(np.fromfile(written(scenario, folder), np.uint8))))


def client_of(row):
    return to_text(row["src_high"], row["src_low"])


@pytest.mark.parametrize("ipv6", [False, True])
def test_a_conversation_is_one_flow_from_its_client(tmp_path, ipv6):
    site, traffic = new_site(ipv6=ipv6)
    client = traffic.local()
    traffic.connect(site.start, client, traffic.remote(), 8000, protocols.alternating(100, 2000, 50))
    batches = batches_of(written(site, tmp_path))
    [row], [total] = finals(batches), column(batches, "totals")
    assert (client_of(row), row["dst_port"], row["protocol"]) == (text(client), 8000, TCP)
    assert (total["up_payload"], total["down_payload"], total["turns"]) == (150, 2000, 2)
    assert total["up_packets"] + total["down_packets"] == len(traffic.packets)
    assert row["state"] & flows.CONVERSED and row["state"] & flows.ESTABLISHED and not row["state"] & flows.GREETED


def test_a_reused_tuple_is_a_new_flow_and_leaves_no_stub(tmp_path):
    site, traffic = new_site()
    traffic.connect(site.start, traffic.local(), traffic.remote(), 80, protocols.http(100, 100), name="")
    traffic.packets += [packet._replace(time=packet.time + 1) for packet in traffic.packets]
    totals = column(batches_of(written(site, tmp_path)), "totals")
    assert (totals["up_packets"] + totals["down_packets"]).tolist() == [len(traffic.packets) // 2] * 2


@pytest.mark.parametrize(
    ("protocol", "ports", "flags", "size", "from_server"),
    [
        (TCP, (50000, 60000), SYN | ACK, 0, True),
        (TCP, (80, 60000), SYN, 0, False),
        (TCP, (443, 50000), PSH | ACK, 100, True),
        (TCP, (7777, 50000), PSH | ACK, 100, True),
        (TCP, (2000, 50000), ACK, 0, False),
        (TCP, (80, 50000), FIN, 0, False),
        (UDP, (123, 40000), 0, 48, True),
        (UDP, (40000, 123), 0, 48, False),
        (UDP, (53, 5060), 0, dns.query(0, "a", dns.A), False),
    ],
)
def test_the_client_is_told_from_the_first_packet(tmp_path, protocol, ports, flags, size, from_server):
    site, traffic = new_site()
    sender, receiver = traffic.local(), traffic.remote()
    traffic.send(site.start, sender, receiver, protocol, ports, size, flags)
    batches = batches_of(written(site, tmp_path))
    [row], [total] = finals(batches), column(batches, "totals")
    assert client_of(row) == text(receiver if from_server else sender)
    assert (total["up_packets"], total["down_packets"]) == ((0, 1) if from_server else (1, 0))


def test_a_long_flow_is_reported_while_it_lasts(tmp_path):
    site, traffic = new_site()
    traffic.connect(site.start, traffic.local(), traffic.remote(), 22, [Say(CLIENT, 100, 10)] * 30, hold=None, name="")
    rows = column(feed(Meter(), site, tmp_path))
    assert len(set(rows["flow_id"])) == 1
    assert rows["up_payload"].sum() == 2900  # the last tick is still open
    assert not (rows["state"] & flows.FINAL).any()


def test_a_silent_link_still_ticks_and_ends_flows(tmp_path):
    site, traffic = new_site()
    traffic.knock(site.start, traffic.remote(), traffic.local(), 80, "drop")
    meter, start = Meter(), int(site.start * 1000)
    assert len(column(feed(meter, site, tmp_path))) == 0
    [first] = column(list(meter.feed(PacketChunk(NOTHING, start + 1000))))
    [final] = column(list(meter.feed(PacketChunk(NOTHING, start + 3_600_000))))
    assert (first["events"] & flows.FIRST, first["tick"]) == (flows.FIRST, start + 1000)
    assert (final["events"], final["tick"]) == (flows.FINAL, start + 31_000)


def test_a_flood_fills_neither_the_table_nor_a_tick_and_spares_conversations(tmp_path):
    site, traffic = new_site()
    victim = traffic.local()
    traffic.connect(site.start, traffic.local(), victim, 22, [Say(CLIENT, 50), Say(SERVER, 50, 5)])
    for time in site.dice.arrivals(site.start + 1, site.start + 2, 40_000):
        traffic.knock(time, traffic.remote(), victim, 80, "drop")
    meter = Meter(max_flows=256)
    batches = feed(meter, site, tmp_path)
    assert meter.counts()["open_flows"] == 256
    assert meter.counts()["evicted_flows"] == 40_001 - 256
    batches += meter.flush()
    assert (finals(batches)["dst_port"] == 22).sum() == 1
    assert np.unique(column(batches)["tick"], return_counts=True)[1].max() <= MAX_TICK_RECORDS + 2


def test_times_after_2038(tmp_path):
    site, traffic = new_site(start=2_300_000_000)
    traffic.knock(site.start, traffic.remote(), traffic.local(), 80, "drop")
    assert finals(batches_of(written(site, tmp_path)))["start"].tolist() == [2_300_000_000_000]


def test_every_dns_question_of_a_flow_is_read(tmp_path):
    site, traffic = new_site()
    host = traffic.local()
    for number, name in enumerate(["abcd.t.Example.TEST", "ABCD.T.example.test", "www.shop.co.uk", "host"]):
        traffic.look_up(site.start + number / 10, host, name, TXT, src_port=40000)
    traffic.ask(site.start + 0.5, host, traffic.resolver, 53, dns.query(0, "a" * 63, dns.A)[:22], None, 40000)
    queries = column(batches_of(written(site, tmp_path)), "dns")
    assert queries["domain"].tolist() == [b"example.test", b"example.test", b"shop.co.uk", b"host"]
    assert queries["prefix_length"].tolist() == [6, 6, 3, 0]
    assert queries["prefix_symbols"].tolist() == [5, 5, 1, 0]
    assert queries["name_hash"][0] == queries["name_hash"][1] != queries["name_hash"][2]
    assert set(queries["type"]) == {TXT}


@pytest.mark.parametrize(
    ("script", "logins", "denials"),
    [
        (protocols.alternating(b"PASS secret\r\n", b"530 Login incorrect\r\n"), 1, 1),
        (protocols.alternating(b"PASS secret\r\n", b"230 Welcome\r\n"), 1, 0),
        (protocols.http(200, 100, "401 Unauthorized"), 0, 0),
        (protocols.http(200, 100, "401 Unauthorized", header="Authorization: Basic YTpi\r\n"), 0, 1),
        (protocols.http(200, 100, form="user=a&password=b"), 1, 0),
    ],
)
def test_clear_text_logins(tmp_path, script, logins, denials):
    site, traffic = new_site()
    traffic.connect(site.start, traffic.local(), traffic.local(), 4000, script)
    told = np.concatenate([batch.table("logins", ATTEMPTS) for batch in batches_of(written(site, tmp_path))])
    assert (told["logins"].sum(), told["denials"].sum()) == (logins, denials)


@pytest.mark.parametrize("ipv6", [False, True])
def test_an_icmp_error_refuses_the_flow_that_it_quotes(tmp_path, ipv6):
    site, traffic = new_site(ipv6=ipv6)
    traffic.unreachable(traffic.send(site.start, traffic.local(), traffic.local(), UDP, (40000, 161), 10))
    states = {row["protocol"]: row["state"] for row in finals(batches_of(written(site, tmp_path)))}
    assert states[UDP] & flows.REFUSED and states[traffic.icmp] & flows.SOLICITED


def test_only_pings_whose_data_changes_are_odd(tmp_path):
    site, traffic = new_site()
    pinger, tunneller = traffic.local(), traffic.local()
    for second in range(10):
        stamped, fresh = site.dice.randbytes(16) + b"pattern" * 6, site.dice.randbytes(60)
        for size in (30, 40, 58):  # three pings side by side
            traffic.ping(site.start + second + size / 100, pinger, traffic.resolver, stamped[:size], stamped[:size])
        traffic.ping(site.start + second, tunneller, traffic.resolver, fresh, fresh)
    odd = Counter()
    for batch in batches_of(written(site, tmp_path)):
        for record in batch.tables.get("echo", ()):
            odd[client_of(batch.rows[record["row"]])] += record["odd_echoes"]
    assert odd == {text(pinger): 2, text(tunneller): 9}


def test_ndpi_names_the_server(tmp_path):
    site, traffic = new_site()
    traffic.connect(
        site.start,
        traffic.local(),
        traffic.remote(),
        8001,
        protocols.http(100, 100),
        name="www.example",
        looks_up=False,
    )
    [batch] = [batch for batch in batches_of(written(site, tmp_path), name_all=True) if len(batch.totals)]
    assert batch.applications[["application", "server_name"]][-1:].tolist() == [(b"HTTP", b"www.example")]


@pytest.mark.parametrize("seed", range(4))
def test_rows_add_up_to_totals_whatever_the_batch_size(tmp_path, seed):
    site, traffic = new_site(seed, 300, ipv6=seed == 0)
    site.add_office(3)
    ends = [traffic.local() for _ in range(3)]
    for time in site.dice.arrivals(site.start, site.end, 2000):  # any flags, in any order
        ports = (site.dice.choice([80, 40000]), site.dice.choice([80, 53, 40000]))
        traffic.send(time, *site.dice.sample(ends, 2), TCP, ports, site.dice.randbytes(20), site.dice.randrange(32))
    capture = written(site, tmp_path)
    small, large = batches_of(capture, batch_rows=7), batches_of(capture)
    rows, totals, order = column(large), column(large, "totals"), finals(large)["flow_id"]
    assert len(small) > len(large)
    assert column(small).tolist() == rows.tolist()
    assert (np.diff(rows["tick"]) >= 0).all() and (rows["last"] < rows["tick"]).all()
    assert sorted(order) == sorted(rows["flow_id"][rows["events"] & flows.FIRST > 0]) == list(range(len(order)))
    for count in ("up_packets", "down_packets", "up_bytes", "down_bytes", "up_payload", "down_payload"):
        assert np.bincount(rows["flow_id"], rows[count])[order].tolist() == totals[count].tolist()
