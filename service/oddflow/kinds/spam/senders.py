"""Follows the mail servers that each host tries, and how it fares with them."""

from typing import NamedTuple

import numpy as np

from oddflow.common.flows import ANSWERED, CONVERSED, ESTABLISHED, FIRST, LOCAL_CLIENT, LOCAL_SERVER
from oddflow.common.hashing import mix, mix_address
from oddflow.common.keyed import NONE, Keyed, find, new_table, used
from oddflow.common.ports import SMTP_PORT
from oddflow.common.tables import Record, Table
from oddflow.kinds.tracking import beside, numbers, sided
from oddflow_detectors.compiled import helper, lean_kernel

WINDOW_MS = 3_600_000  # in which servers add up. That of a spamming host lasts until it pauses this long.
# Networks are /16s, or /32s in IPv6. A sweep stays in a few, and so do the rotating addresses of a mail provider.
LEAST_SERVERS, LEAST_NETWORKS = 15, 8
MANY_NETWORKS = 25  # more than an office's providers have between them
MESSAGE_BYTES = 1500  # sent to a server that took a message; a greeting, TLS and a refusal need less
SETTLING_MS = 10_000  # that a mail server is given to deliver to a server that it tries
# A mail server reaches, and delivers to, far more of the servers that it tries than these shares.
LEAST_ANSWERED, LEAST_DELIVERED = 0.25, 0.66
RECEIVED_BYTES = 300  # in one row: more than a scanner's greeting
HABIT_SERVERS, HABIT_WINDOWS = 3, 3  # a host that has delivered to this many in this many windows is a mail server
ROLE_MS = 30 * 24 * 3_600_000  # for which a mail server stays one
REPORT_MS = 5000  # between findings about a host: often enough to explain other kinds' findings

COUNTS = ("servers", "networks", "submission_networks", "answered", "delivered", "relayed")
SENDER = numbers("opened", "first", "last", *COUNTS, "checked", "servers_then", "is_spamming", "reported")
CONTACT = numbers("window", "is_answered", "sent")  # by sender, and server or network
ROLE = numbers("since", "habit")  # when it last showed that it is a mail server, and its windows of delivering
VERDICT = numbers("row", "first", "servers", "networks", "delivered", "is_spamming")


class Tables(NamedTuple):
    senders: Keyed
    contacts: Keyed
    roles: Keyed


def new_tables() -> Tables:
    return Tables(new_table(1 << 14, SENDER), new_table(1 << 17, CONTACT), new_table(1 << 14, ROLE))


@lean_kernel
def follow(tables: Tables, rows: Table, places: Table, is_senders_side: Table, verdicts: Table) -> int:
    """Takes the rows to mail ports, and gives the number of verdicts written."""
    count = 0
    for place in places:
        row = rows[place]
        time, state = row["tick"], row["state"]
        if not (row["up_packets"] + row["down_packets"] or state & ESTABLISHED or row["events"] & FIRST):
            continue  # the mere end of a try, which a cluster does not pass on
        if state & CONVERSED and row["up_payload"] >= RECEIVED_BYTES:
            server = sided(mix_address(0, row["dst_high"], row["dst_low"]), state & LOCAL_SERVER)
            used(tables.roles, server, time)["since"] = time
        if state & LOCAL_SERVER or not is_senders_side[place]:
            continue
        key = sided(mix_address(0, row["src_high"], row["src_low"]), state & LOCAL_CLIENT)
        sender = used(tables.senders, key, time)
        if time - (sender["last"] if sender["is_spamming"] else sender["opened"]) > WINDOW_MS:
            _end_window(tables.roles, sender, key, time)
            sender["first"] = row["first"]
        sender["last"] = time
        _count(tables.contacts, sender, key, row, time)
        if sender["servers"] < LEAST_SERVERS or sender["networks"] < LEAST_NETWORKS:
            continue
        if not _is_mail_server(tables.roles, key, time) and _judge(sender, time):
            verdict = verdicts[count]
            verdict["row"], verdict["first"], verdict["is_spamming"] = place, sender["first"], sender["is_spamming"]
            verdict["servers"], verdict["networks"] = sender["servers"], sender["networks"]
            verdict["delivered"] = sender["delivered"]
            count += 1
    return count


@helper
def _is_mail_server(roles: Keyed, key: int, time: int) -> bool:
    place = find(roles, key)
    return bool(place != NONE and 0 < roles.records[place]["since"] >= time - ROLE_MS)


@helper
def _end_window(roles: Keyed, sender: Record, key: int, time: int) -> None:
    if sender["relayed"] >= max(HABIT_SERVERS, LEAST_DELIVERED * sender["servers"]) and not sender["is_spamming"]:
        role = used(roles, key, time)
        role["habit"] += 1
        if role["habit"] >= HABIT_WINDOWS:
            role["since"] = time
    sender["servers"] = sender["networks"] = sender["submission_networks"] = 0
    sender["answered"] = sender["delivered"] = sender["relayed"] = sender["is_spamming"] = 0
    sender["checked"] = sender["servers_then"] = 0
    sender["opened"] = time


@helper
def _meet(contacts: Keyed, sender: Record, key: int, time: int) -> bool:
    """Says whether the contact is new in the sender's window."""
    contact = used(contacts, key, time)
    is_new = contact["window"] != sender["opened"]
    if is_new:
        contact["window"], contact["is_answered"], contact["sent"] = sender["opened"], False, 0
    return bool(is_new)


@helper
def _count(contacts: Keyed, sender: Record, key: int, row: Record, time: int) -> None:
    high, low, is_submission = row["dst_high"], row["dst_low"], row["dst_port"] != SMTP_PORT
    server_key = beside(mix_address(key, high, low), key)
    if not row["events"] & FIRST:  # what it sent in an earlier window is not known
        place = find(contacts, server_key)
        if place == NONE or contacts.records[place]["window"] != sender["opened"]:
            return
    network = beside(mix(key, high >> np.uint64(32) if high else low >> np.uint64(16)), key)
    sender["networks"] += _meet(contacts, sender, network, time)
    if is_submission:
        sender["submission_networks"] += _meet(contacts, sender, beside(mix(network, 1), key), time)
    sender["servers"] += _meet(contacts, sender, server_key, time)
    server = used(contacts, server_key, time)
    if not server["is_answered"] and (row["state"] & ANSWERED or row["up_payload"]):
        server["is_answered"] = True
        sender["answered"] += 1
    if server["sent"] < MESSAGE_BYTES <= server["sent"] + row["up_payload"]:
        sender["delivered"] += 1
        sender["relayed"] += not is_submission
    server["sent"] += row["up_payload"]


@helper
def _judge(sender: Record, time: int) -> bool:
    """Of a host that has tried enough servers. Says whether a finding is due."""
    was_spamming = sender["is_spamming"]
    if time - sender["checked"] >= SETTLING_MS:
        sender["is_spamming"] |= sender["delivered"] < LEAST_DELIVERED * sender["servers_then"]
        sender["checked"], sender["servers_then"] = time, sender["servers"]
    sender["is_spamming"] |= sender["answered"] < LEAST_ANSWERED * sender["servers"]
    sender["is_spamming"] |= sender["submission_networks"] >= MANY_NETWORKS  # mail servers do not log in to each other
    if not sender["is_spamming"] and sender["networks"] < MANY_NETWORKS:
        return False
    if time - sender["reported"] < REPORT_MS and sender["is_spamming"] == was_spamming:
        return False
    sender["reported"] = time
    return True
