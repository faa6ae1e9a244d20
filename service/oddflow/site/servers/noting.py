"""Adds a row or a DNS answer to what is known of its channel, its server and its client."""

import math
from typing import Any

import numpy as np

from oddflow.common import flows, keyed, traces
from oddflow.common.conversation import is_carrier
from oddflow.common.hashing import mix
from oddflow.common.ports import PORT_ROLES, SERVICE
from oddflow.common.raw import copy, int64
from oddflow.common.tables import Record, Table
from oddflow.signals.characters import find
from oddflow.signals.domains import domain_start, is_rented, name_hashes
from oddflow.site import channel as traits
from oddflow.site import prevalence, timing
from oddflow.site.channel import BURSTS, CONTACTS, MESSAGES
from oddflow.site.servers.calls import (
    address_key,
    answered_key,
    bears_on_its_channel,
    channel_key,
    client_key,
    makes_contact,
    service_of,
)
from oddflow.site.servers.state import FINGERPRINTS, MOST_NEWCOMERS, PATHS, REPEAT_BONUS_MS, SERVERS, SERVICES, State
from oddflow_detectors.compiled import helper, inlined

SLOT_MS = 300_000  # a channel's persistence is the number of these in which it was active
LATELY_MS = 600_000  # a client's strangers and dead ends are those of this pane and the one before
NOTABLE_MS = 1_800_000  # a channel with a notable trait is held for this long, even if it has not come back yet


@inlined
def client_of(state: State, row: Record) -> Record:
    clock, place = state.clock[0], keyed.claim(state.clients, client_key(row))
    client, pane = state.clients.records[place], clock["watched"] // LATELY_MS + 1
    if not client["pane"]:
        client["since"] = clock["watched"]
    if client["pane"] != pane:
        for lately in (client["strangers"], client["dead_ends"]):
            # With a plain 0 the bits would pass through a float, and be rounded.
            lately[1], lately[0] = lately[0] if client["pane"] == pane - 1 else np.uint64(0), 0
        client["pane"] = pane
    state.clients.worths[place] = clock["watched"] + REPEAT_BONUS_MS * (client["servers"] != 0)
    return client


@inlined
def note_answer(state: State, answer: Record, row: Record) -> None:
    is_outsiders = row["state"] & (flows.LOCAL_CLIENT | flows.LOCAL_SERVER) == flows.LOCAL_SERVER
    if (answer["address_high"] or answer["address_low"]) and not is_outsiders:
        client_of(state, row)["lookups"] += 1
        address = answered_key(answer)
        for key in (address, mix(client_key(row), address)):
            place = keyed.claim(state.server_names, key) if key == address else keyed.find(state.server_names, key)
            if place == keyed.NONE:
                continue
            known = state.server_names.records[place]
            known["traits"] |= traits.LOOKED_UP
            if not known["traits"] & traits.ASKED_BY_NAME:
                state.server_names.worths[place] = max(state.server_names.worths[place], state.clock[0]["watched"])
                if known["name_hash"] != answer["name_hash"]:
                    known["name_hash"], known["domain_hash"] = answer["name_hash"], answer["domain_hash"]
                    _copy_text(answer["name"][:], known["name"][:])


@inlined
def _name_of(state: State, client: Any, address: Any, told: Record, is_contact: bool) -> int:
    """The place of the name by which this client knows the address. A flow's own word goes before DNS."""
    names, key = state.server_names, mix(client, address)
    place = keyed.find(names, key)
    if told["name"][0] or (place == keyed.NONE and is_contact):
        given = keyed.find(names, address)
        if place == keyed.NONE and (told["name"][0] or given != keyed.NONE):
            place = keyed.claim(names, key)
            if given != keyed.NONE and given != place:
                names.records[place] = names.records[given]
        if told["name"][0]:
            known = names.records[place]
            _copy_text(told["name"][:], known["name"][:])
            name = known["name"][: find(known["name"][:], 0, 0)]
            known["name_hash"], known["domain_hash"] = name_hashes(name, domain_start(name, state.suffixes))
            known["traits"] |= traits.ASKED_BY_NAME
    if place != keyed.NONE:
        names.worths[place] = state.clock[0]["watched"] + REPEAT_BONUS_MS * (not is_contact)
    return place


@inlined
def _may_be_spoofed(state: State, row: Record) -> bool:
    return (
        not row["state"] & (flows.ESTABLISHED | flows.CONVERSED)
        and keyed.find(state.clients, client_key(row)) == keyed.NONE
    )


@inlined
def note_row(state: State, row: Record, told: Record) -> int:
    """Gives the place of the row's channel, if it has one."""
    clock, is_contact = state.clock[0], makes_contact(row)
    is_told = is_carrier(row) and told["traits"] != 0  # before the log has its flow
    if not (bears_on_its_channel(row) or is_told):
        return keyed.NONE
    client, address = client_key(row), address_key(row)
    if is_contact and _may_be_spoofed(state, row):
        clock["newcomers"] += 1
        if clock["newcomers"] > MOST_NEWCOMERS:
            return keyed.NONE
    named = _name_of(state, client, address, told, is_contact or is_told)
    identity = address if named == keyed.NONE else state.server_names.records[named]["name_hash"]
    key = channel_key(client, identity, row)
    place = (
        keyed.claim(state.channels, key)
        if is_contact or is_told or told["name"][0]
        else keyed.find(state.channels, key)
    )
    if place == keyed.NONE:
        return place
    life = state.channels.records[place]
    channel, rhythms = life["channel"], life["rhythms"]
    if not channel["key"] or channel["stream"] != clock["stream"]:
        _begin(state, place, key, row, named)
    _note_told(state, channel, row, told)
    if is_contact or is_told:
        _note_ends(state, channel, row, named)
    if is_contact:
        _note_contact(state, channel, row, named)
        for which in (CONTACTS, BURSTS):
            timing.note(rhythms[which], which, row["start"], row["start"])
    elif row["up_payload"] or row["down_payload"]:
        timing.note(rhythms[MESSAGES], MESSAGES, row["first"], row["last"])
    channel["up_payload"] += row["up_payload"]
    channel["down_payload"] += row["down_payload"]
    channel["last"] = max(channel["last"], row["last"])
    channel["longest_seconds"] = max(channel["longest_seconds"], (row["last"] - row["start"]) / 1000)
    if row["last"] // SLOT_MS > channel["slot"]:
        channel["slot"], channel["next_reading"] = row["last"] // SLOT_MS, min(channel["next_reading"], 2)
        channel["slots"] += 1
    worth = clock["watched"] + _bonus(state, life, row, identity)
    state.channels.worths[place] = max(state.channels.worths[place], worth)
    return place


@inlined
def _bonus(state: State, life: Record, row: Record, server: Any) -> int:
    """By how long a channel outlives one-off channels. With more than REPEAT_BONUS_MS it is held."""
    channel, rhythms, hold = life["channel"], life["rhythms"], 0
    if state.channels.counts[keyed.EVICTED] and row["state"] & flows.LOCAL_CLIENT:
        hold = traces.hold_channel(state.channel_traces, channel["key"], server, row["tick"])
        hold = max(hold, NOTABLE_MS * (channel["traits"] & traits.NOTABLE != 0))
    has_come_back = rhythms[CONTACTS]["beats"] + rhythms[MESSAGES]["beats"] > 2
    return int(REPEAT_BONUS_MS + hold if hold or has_come_back else 0)


@inlined
def _begin(state: State, place: int, key: Any, row: Record, named: int) -> None:
    keyed.clear_record(state.channels, place)
    channel, watched = state.channels.records[place]["channel"], state.clock[0]["watched"]
    channel["key"], channel["stream"], channel["first"] = key, state.clock[0]["stream"], row["start"]
    channel["server"], channel["next_reading"] = address_key(row), 2
    if named != keyed.NONE:
        channel["server"] = state.server_names.records[named]["domain_hash"]
        _copy_text(state.server_names.records[named]["name"][:], channel["name"][:])
        name = channel["name"][: find(channel["name"][:], 0, 0)]
        channel["traits"] = traits.RENTED_NAME * is_rented(name, state.suffixes)
    channel["client"], client = client_key(row), client_of(state, row)
    if row["state"] & (flows.ANSWERED | flows.SERVER_SPOKE):
        client["servers"] |= prevalence.bit_of(channel["server"])
    since_program = row["start"] - client["program_at"]
    channel["since_program"] = since_program / 1000 if client["program_at"] and since_program >= 0 else -1
    prevalence.note(state.sightings, SERVERS, channel["server"], channel["client"], watched)
    prevalence.note(state.sightings, SERVICES, service_of(row), channel["client"], watched)


@inlined
def _note_told(state: State, channel: Record, row: Record, told: Record) -> None:
    watched, sightings = state.clock[0]["watched"], state.sightings
    if told["traits"] & ~channel["traits"] and (told["traits"] | channel["traits"]) & traits.NOTABLE:
        channel["next_reading"] = 0
    channel["traits"] |= told["traits"] | traits.GREETED * (row["state"] & flows.GREETED != 0)
    channel["requests"] += told["requests"]
    if told["fingerprint"] and told["fingerprint"] != channel["fingerprint"]:
        channel["fingerprint"] = told["fingerprint"]
        prevalence.note(sightings, FINGERPRINTS, told["fingerprint"], channel["client"], watched)
        prevalence.note(sightings, channel["client"], told["fingerprint"], channel["server"], watched)
    if told["path"] and told["path"] != channel["path"]:
        channel["path"] = told["path"]
        prevalence.note(sightings, mix(PATHS, channel["client"]), told["path"], channel["server"], watched)
    if told["application"][0]:
        _copy_text(told["application"][:], channel["application"][:])
    is_program = told["traits"] & traits.PROGRAM and not channel["traits"] & traits.KNOWN_PROTOCOL
    if is_program and prevalence.recall(sightings, SERVERS, channel["server"], watched)[0] <= 2:  # or it is an update
        client_of(state, row)["program_at"] = row["first"]


@inlined
def _note_ends(state: State, channel: Record, row: Record, named: int) -> None:
    flow = row["state"]
    channel["traits"] |= (
        (state.server_names.records[named]["traits"] if named != keyed.NONE else 0)
        | traits.INSIDE * (flow & flows.LOCAL_SERVER != 0)
        | traits.LOGGED * (flow & (flows.SUMMARISED | flows.HALF_SEEN) != 0)  # either way, look-ups may not show
        | traits.BEGUN * (flow & flows.OPENED != 0)
    )


@inlined
def _note_contact(state: State, channel: Record, row: Record, named: int) -> None:
    flow, address = row["state"], address_key(row)
    is_dead_end = bool(flow & flows.OPENED and not flow & (flows.ANSWERED | flows.CLIENT_SPOKE))
    channel["contacts"] += 1
    channel["unanswered"] += is_dead_end
    channel["addresses"] |= prevalence.bit_of(address)
    if named == keyed.NONE and not flow & flows.LOCAL_SERVER and channel["contacts"] == 1:
        client = client_of(state, row)
        if not PORT_ROLES[row["dst_port"]] & SERVICE:
            client["strangers"][0] |= prevalence.bit_of(address)
        if is_dead_end:
            client["dead_ends"][0] |= prevalence.bit_of(address)
            channel["next_reading"] = 0


@helper
def note_end(channel: Record, total: Record, tolerance: float) -> None:
    up, down = math.log1p(total["up_payload"]), math.log1p(total["down_payload"])
    channel["alike"] += abs(up - channel["last_up_log"]) <= tolerance or not channel["ended"]
    channel["last_up_log"] = up
    channel["ended"] += 1
    channel["up_log"] += up
    channel["up_log_squared"] += up**2
    channel["down_log"] += down
    channel["down_log_squared"] += down**2


@inlined
def _copy_text(text: Table, kept: Table) -> None:
    copy(kept, int64(0), text, int64(0), min(len(kept), len(text)))
