"""What a sensor sends, as a worker reads it."""

import base64
import random
from dataclasses import replace

import numpy as np
import pytest

from oddflow.cluster import flow_messages, planes, wire
from oddflow.cluster.columns import describe
from oddflow.cluster.routing import route
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import DESTINATION_SIDE, ROW, SOURCE_SIDE, whole_shares
from oddflow.common.tables import conformed
from tests.cluster.sites import NOW, cluster_alerts, logs_of, named, new_partition
from tests.replaying import batches_of

HEADER = wire.FlowsHeader(sensor="east", started=1, live=True, partitions=1)
KNOWN = flow_messages.known_tables()


def rows_with(count=1, **tables):
    rows = np.zeros(count, ROW)
    rows["tick"] = 1000
    return FlowBatch(1000, rows, {"shares": whole_shares(count), **tables})


def records(dtype, **columns):
    table = np.zeros(len(columns["row"]), dtype)
    for name, values in columns.items():
        table[name] = values
    return table


def received(batch):
    return flow_messages.unpack(flow_messages.pack(HEADER, batch))[1]


def test_every_table_arrives_as_it_was_sent(site):
    seen = set()
    for part in (part for batch in batches_of(site.whole) for part in route(batch, 2)):
        sent, arrived = map(flow_messages.tables_of, (part, received(part)))
        assert sent.keys() == arrived.keys()
        for name, table in sent.items():
            for column in table.dtype.names:
                np.testing.assert_array_equal(arrived[name][column], table[column])
        seen |= sent.keys()
    assert seen >= {"rows", "shares", "totals", "applications", "dns", "echo"}


def test_a_message_of_format_2_stays_readable():
    message = base64.b64decode(
        "b2RkZmxvdwL3AQAAAAAAAJIBAAAAAAAAKLUv/WSJAsUBAJhlYXN0MTIyfX0A6AMAgD8BAQEHDQCgCnARYmG2exsAUB1xkvdDmGY47Lw06wAq"
        "G5jCW1FobSyAPgkNgA=="
    )
    header, batch = flow_messages.unpack(message)
    assert (header.sensor, batch.rows["tick"].tolist()) == ("east", [1000, 1000])
    assert batch.tables["echo"][["row", "echoes"]].tolist() == [(1, 7)]


def test_a_worker_reads_the_tables_and_columns_that_it_knows():
    newer = records([("user", "S9"), ("denials", "u2"), ("row", "i8")], row=[0, 2], user="root", denials=[5, 7])
    sent = rows_with(3, logins=newer, unheard_of=records([("row", "i8"), ("size", "f4", 3)], row=[1]))
    batch = received(replace(sent, rows=conformed(sent.rows, np.dtype([("vlan", "u2"), ("tick", "i8")]))))
    assert batch.rows.dtype == ROW and batch.rows.tolist() == sent.rows.tolist()
    assert batch.tables.keys() == {"shares", "logins"}
    assert batch.tables["logins"].dtype == KNOWN["logins"]
    assert batch.tables["logins"][["row", "logins", "denials"]].tolist() == [(0, 0, 5), (2, 0, 7)]


def test_a_sensor_with_other_signals_loses_only_the_kinds_that_need_them(site):
    def of_another_sensor(batch):
        tables = {name: table for name, table in batch.tables.items() if name != "echo"}
        return replace(batch, tables=tables | {"toy": records([("row", "i8")], row=range(len(batch.rows)))})

    found = named(cluster_alerts({"east": [*map(of_another_sensor, batches_of(site.whole))]}))
    assert {kind for kind, *_ in site.expected - found} == {"icmp_tunnel"}


def test_a_signal_goes_to_the_destination_only_if_that_counts_it(site):
    sides = {"dns": set(), "echo": set()}
    for part in (part for batch in batches_of(site.whole) for part in route(batch, 2)):
        for name in sides.keys() & part.tables.keys():
            sides[name].update(part.shares["side"][part.tables[name]["row"]].tolist())
    assert sides == {"dns": {SOURCE_SIDE}, "echo": {SOURCE_SIDE, DESTINATION_SIDE}}


@pytest.mark.parametrize(("name", "column"), [("dns", "name_hash"), ("logins", "denials")])
def test_a_flood_of_records_in_one_flow_fits_kafka_and_loses_nothing(name, column):
    values = np.random.default_rng(1).integers(1 << 32, size=400_000)
    batch = rows_with(**{name: records(KNOWN[name], row=values * 0, **{column: values})})
    batch = batch.with_tables(totals=records(KNOWN["totals"], row=[0]))
    batch.rows["up_packets"] = len(values)
    sent = [message for message, _ in flow_messages.messages(HEADER, batch, 0)]
    headers, parts = zip(*map(flow_messages.unpack, sent), strict=True)
    assert len(sent) > 1 and max(map(len, sent)) <= wire.LARGEST_MESSAGE
    assert [header.until for header in headers] == [0] * (len(sent) - 1) + [1000]
    whole = FlowBatch.joined(parts, 1000)
    assert (whole.rows["up_packets"].sum(), len(whole.totals)) == (len(values), 1)
    assert (whole.tables[name][column] == values).all()


@pytest.mark.parametrize(
    "tables",
    [
        {"dns": records(KNOWN["dns"], row=[2])},
        {"dns": records(KNOWN["dns"], row=[-1])},
        {"echo": records(KNOWN["echo"], row=[1, 0])},
        {"echo": np.zeros(1, [("echoes", "u8")])},
        {"echo": records([("row", "i8"), ("echoes", "S8")], row=[0], echoes="many")},
        {"shares": whole_shares(1)},
        {"shares": whole_shares(1).repeat(2)},
    ],
)
def test_records_that_fit_no_row_or_column_are_refused(tables):
    with pytest.raises(wire.Unreadable):
        received(rows_with(2, **tables))


@pytest.mark.parametrize(
    ("length", "columns"),
    [
        (1, "row:O"),
        (1, "row:i8 row:i8"),
        (1, ""),
        (1, "row:i8 domain:S99999:9999:9999"),
        (1 << 40, "row:i8"),
        (1_000_000, "row:i8"),  # small as it is sent, and too large with the worker's columns
    ],
)
def test_an_impossible_description_is_refused(length, columns):
    sound = flow_messages.tables_of(rows_with())
    tables = {name: (1, describe(table.dtype)) for name, table in sound.items()} | {"dns": (length, columns)}
    message = wire.pack(HEADER.model_copy(update={"tables": tables}), *map(planes.pack, sound.values()), bytes(16))
    with pytest.raises(wire.Unreadable):
        flow_messages.unpack(message)


def test_damaged_messages_are_refused_or_harmless(site):
    dice, partition, refused = random.Random(1), new_partition(), 0
    good = logs_of({"east": batches_of(site.east, batch_rows=100)}, 1)[0][0]
    for at in range(400):
        parts = [*map(bytearray, wire.contents(good, wire.VERSION, wire.LARGEST_CONTENT))]
        spoilt, choices = (parts[0], b"1248iufS:") if at % 4 == 0 else (parts[1], range(256))
        spoilt[dice.randrange(len(spoilt))] = dice.choice(choices)
        message = wire.enclose(*parts)  # under a good checksum
        try:
            partition.take(message[: dice.randrange(len(message))] if at % 10 == 0 else message, NOW + at * 1000, at)
        except wire.Unreadable:
            refused += 1
    assert 40 < refused < 400 and partition.counts["rows"]
