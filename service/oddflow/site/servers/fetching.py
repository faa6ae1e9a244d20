"""Asks the memory for what a block of rows or answers will need. Nothing here changes what is remembered."""

from oddflow.common import flows, keyed
from oddflow.common.hashing import mix
from oddflow.common.pointers import address_of, prefetch
from oddflow.common.tables import Table
from oddflow.site import prevalence
from oddflow.site.servers.calls import (
    address_key,
    answered_key,
    bears_on_its_channel,
    channel_key,
    client_key,
    is_a_call,
    makes_contact,
    service_of,
)
from oddflow.site.servers.state import ELSEWHERE, MOST_NEWCOMERS, SERVERS, SERVICES, State
from oddflow_detectors.compiled import inlined


@inlined
def fetch_for_answers(state: State, rows: Table, answers: Table) -> None:
    """Each pass asks the memory for what the next will read, so that many reads are under way at once."""
    for answer in answers:
        prefetch(address_of(rows, answer["row"]), rows.itemsize)
        keyed.fetch_set(state.server_names, answered_key(answer))
    for answer in answers:
        client = client_key(rows[answer["row"]])
        keyed.fetch_record(state.server_names, answered_key(answer))
        keyed.fetch_set(state.server_names, mix(client, answered_key(answer)))
        keyed.fetch_set(state.clients, client)
    for answer in answers:
        keyed.fetch_record(state.clients, client_key(rows[answer["row"]]))


@inlined
def fetch_for_rows(state: State, rows: Table, places: Table) -> None:
    names, count, is_flooded = state.server_names, 0, state.clock[0]["newcomers"] > MOST_NEWCOMERS
    for at in range(len(rows)):
        if places[at] != ELSEWHERE and is_a_call(rows[at]) and bears_on_its_channel(rows[at]):
            if is_flooded and not rows[at]["state"] & flows.CONVERSED:
                keyed.fetch_set(state.clients, client_key(rows[at]))
                continue
            call, count = state.calls[count], count + 1
            call["row"], call["client"], call["server"] = at, client_key(rows[at]), address_key(rows[at])
            keyed.fetch_set(names, mix(call["client"], call["server"]))
            if makes_contact(rows[at]):
                keyed.fetch_set(names, call["server"])
                keyed.fetch_set(state.clients, call["client"])
    calls = state.calls[:count]
    for call in calls:
        call["named"] = keyed.find(names, mix(call["client"], call["server"]))
        if call["named"] == keyed.NONE and makes_contact(rows[call["row"]]):
            call["named"] = keyed.find(names, call["server"])
        if call["named"] != keyed.NONE:
            prefetch(address_of(names.records, call["named"]), names.records.itemsize)
    for call in calls:
        identity = call["server"] if call["named"] == keyed.NONE else names.records[call["named"]]["name_hash"]
        call["channel"] = channel_key(call["client"], identity, rows[call["row"]])
        keyed.fetch_set(state.channels, call["channel"])
        if state.channels.counts[keyed.EVICTED]:
            keyed.fetch_set(state.channel_traces, call["channel"])
    for call in calls:
        if keyed.fetch_record(state.channels, call["channel"]) == keyed.NONE and makes_contact(rows[call["row"]]):
            keyed.fetch_record(state.clients, call["client"])
            prevalence.fetch(state.sightings, SERVERS, call["server"])
            prevalence.fetch(state.sightings, SERVICES, service_of(rows[call["row"]]))
