"""The site's memory of whom its hosts call: each channel's life so far, and how common its server and client are."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from oddflow.common import flows, keyed, traces
from oddflow.common.batch import FlowBatch
from oddflow.common.conversation import is_carrier
from oddflow.common.hashing import mix, mix_address
from oddflow.common.pointers import address_of, prefetch
from oddflow.common.ports import PORT_ROLES, SERVICE
from oddflow.common.settings import DEFAULT_MEMORY_MB
from oddflow.common.sizing import allowed
from oddflow.common.tables import Record, Table, conformed, with_bytes
from oddflow.signals import dns_answers
from oddflow.signals.domains import domain_start, is_rented, name_hashes, suffix_table
from oddflow.site import channel as traits
from oddflow.site import prevalence, timing
from oddflow.site.channel import BURSTS, CHANNEL, CONTACTS, MESSAGES, NAME_SIZE, RHYTHM, RHYTHMS
from oddflow.site.memory import Memory
from oddflow.site.traits import TOLD, told_of
from oddflow.windows.summary import is_reported_again, is_to_group
from oddflow_detectors.compiled import helper, inlined, lean_kernel

SLOT_MS = 300_000  # a channel's persistence is the number of these in which it was active
LATELY_MS = 600_000  # a client's strangers and dead ends are those of this pane and the one before
LONGEST_SILENCE_MS = 600_000  # counted as time watched; in a longer one the sensor was away
REPEAT_BONUS_MS = 6 * 3_600_000  # a channel that has come back outlives one-off channels by this much
UPLOAD_BEAT = 1e6  # bytes sent that count as a beat, so that one long upload is read as it grows
NOTABLE_MS = 1_800_000  # a channel with a notable trait is held for this long, even if it has not come back yet
NAMED_MS = 300_000  # likewise a name from DNS, for the calls that follow the look-up
MOST_NEWCOMERS = 256  # unknown clients a tick whose first call goes unanswered; more are a flood's spoofed sources
GROWTH = 1.25  # in beats, after which a channel is read again
ALIKE_TCP, ALIKE_UDP = 0.1, 0.01  # in log size; ordinary DNS questions differ by only a few bytes
SERVERS, SERVICES, FINGERPRINTS, PATHS = range(1, 5)  # what is sighted

CLOCK = np.dtype([(name, "i8") for name in ("tick", "watched", "stream", "newcomers")])
NAME = np.dtype([("name_hash", "u8"), ("domain_hash", "u8"), ("traits", "i8"), ("name", f"S{NAME_SIZE}")])
CLIENT = np.dtype(
    [
        *[(name, "i8") for name in ("since", "lookups", "program_at", "pane")],
        ("servers", "u8"),
        ("strangers", "u8", 2),
        ("dead_ends", "u8", 2),
    ]
)
BLOCK = 32  # rows, or answers, whose records are fetched from memory together
CALL = np.dtype([("row", "i8"), ("named", "i8"), *[(name, "u8") for name in ("client", "server", "channel")]])
LIFE = np.dtype([("channel", with_bytes(CHANNEL)), ("rhythms", RHYTHM, RHYTHMS)], align=True)


class State(NamedTuple):
    clock: Table
    channels: keyed.Keyed
    server_names: keyed.Keyed  # of a server's address: as the whole site's DNS gave it, and as one client uses it
    clients: keyed.Keyed
    sightings: keyed.Keyed
    channel_traces: keyed.Keyed
    suffixes: Table
    calls: Table


class Servers(Memory):
    """Adds the table `channels`."""

    losses = MappingProxyType(
        dict.fromkeys(("channels", "channel_traces"), "command and control that calls seldom")
        | dict.fromkeys(("clients", "sightings"), "how rare a server is, and so rank beacons wrongly")
    )

    def __init__(self, memory_mb: int = DEFAULT_MEMORY_MB) -> None:
        self.tables = {
            "channels": keyed.new_table(1 << 16, LIFE, allowed(1 << 18, memory_mb)),
            "server_names": keyed.new_table(1 << 17, NAME, allowed(1 << 19, memory_mb)),
            "clients": keyed.new_table(1 << 16, CLIENT, allowed(1 << 17, memory_mb)),
            "sightings": keyed.new_table(1 << 18, prevalence.SIGHTED, allowed(1 << 20, memory_mb)),
            "channel_traces": traces.new_traces(memory_mb),
        }
        self._state = State(
            clock=np.zeros(1, CLOCK), suffixes=suffix_table(), calls=np.zeros(BLOCK, CALL), **self.tables
        )

    def snapshot(self) -> dict[str, Table]:
        return super().snapshot() | {"clock": self._state.clock.copy()}

    def restore(self, saved: Mapping[str, Table]) -> None:
        super().restore(saved)
        self._state.clock[:] = conformed(saved["clock"], CLOCK)

    def step(self, batch: FlowBatch) -> dict[str, Table]:
        answers = batch.table(dns_answers.SIGNAL.name, dns_answers.SIGNAL.table)
        (told, places), readings = told_of(batch), np.empty(len(batch.rows), CHANNEL)
        if len(batch.shares):  # a channel is its client's partition's
            places[batch.shares["side"] != flows.SOURCE_SIDE] = _ELSEWHERE
        tables = (told.view(with_bytes(TOLD)), places, batch.totals, batch.places_in(batch.totals))
        answers = answers.view(with_bytes(answers.dtype))
        count = _run(self._state, batch.rows, answers, *tables, readings.view(with_bytes(CHANNEL)))
        return {"channels": readings[:count]}


_ELSEWHERE = -2


@lean_kernel
def _run(
    state: State, rows: Table, answers: Table, told: Table, places: Table, totals: Table, ends: Table, readings: Table
) -> int:
    clock, count, next_answer = state.clock[0], 0, 0
    for index in range(len(rows)):
        row = rows[index]
        if row["tick"] != clock["tick"]:
            clock["stream"] += row["tick"] < clock["tick"]
            clock["watched"] += min(max(row["tick"] - clock["tick"], 0), LONGEST_SILENCE_MS) * (clock["tick"] > 0)
            clock["tick"], clock["newcomers"] = row["tick"], 0
            _tend(state, row["tick"])
        while next_answer < len(answers) and rows[answers[next_answer]["row"]]["tick"] <= row["tick"]:
            if next_answer % BLOCK == 0:
                _fetch_for_answers(state, rows, answers[next_answer : next_answer + BLOCK])
            _note_answer(state, answers[next_answer], rows[answers[next_answer]["row"]])
            next_answer += 1
        if index % BLOCK == 0:
            _fetch_for_rows(state, rows[index : index + BLOCK], places[index : index + BLOCK])
        if places[index] == _ELSEWHERE or not _is_a_call(row):
            continue
        place = _note_row(state, row, told[places[index]])
        if place == keyed.NONE:
            continue
        life = state.channels.records[place]
        if ends[index] >= 0 and row["state"] & flows.CONVERSED:  # a cluster's sensors send no other totals
            _note_end(life["channel"], totals[ends[index]], ALIKE_TCP if row["protocol"] == flows.TCP else ALIKE_UDP)
        if _is_due(life):
            readings[count] = life["channel"]
            _describe(state, life, row, readings[count])
            readings[count]["row"] = index
            count += 1
    return count


@inlined
def _fetch_for_answers(state: State, rows: Table, answers: Table) -> None:
    """Each pass asks the memory for what the next will read, so that many reads are under way at once."""
    for answer in answers:
        prefetch(address_of(rows, answer["row"]), rows.itemsize)
        keyed.fetch_set(state.server_names, _answered_key(answer))
    for answer in answers:
        client = _client_key(rows[answer["row"]])
        keyed.fetch_record(state.server_names, _answered_key(answer))
        keyed.fetch_set(state.server_names, mix(client, _answered_key(answer)))
        keyed.fetch_set(state.clients, client)
    for answer in answers:
        keyed.fetch_record(state.clients, _client_key(rows[answer["row"]]))


@inlined
def _fetch_for_rows(state: State, rows: Table, places: Table) -> None:
    names, count, is_flooded = state.server_names, 0, state.clock[0]["newcomers"] > MOST_NEWCOMERS
    for at in range(len(rows)):
        if places[at] != _ELSEWHERE and _is_a_call(rows[at]) and _counts(rows[at]):
            if is_flooded and not rows[at]["state"] & flows.CONVERSED:
                keyed.fetch_set(state.clients, _client_key(rows[at]))
                continue
            call, count = state.calls[count], count + 1
            call["row"], call["client"], call["server"] = at, _client_key(rows[at]), _address_key(rows[at])
            keyed.fetch_set(names, mix(call["client"], call["server"]))
            if _is_contact(rows[at]):
                keyed.fetch_set(names, call["server"])
                keyed.fetch_set(state.clients, call["client"])
    calls = state.calls[:count]
    for call in calls:
        call["named"] = keyed.find(names, mix(call["client"], call["server"]))
        if call["named"] == keyed.NONE and _is_contact(rows[call["row"]]):
            call["named"] = keyed.find(names, call["server"])
        if call["named"] != keyed.NONE:
            prefetch(address_of(names.records, call["named"]), names.records.itemsize)
    for call in calls:
        identity = call["server"] if call["named"] == keyed.NONE else names.records[call["named"]]["name_hash"]
        call["channel"] = _channel_key(call["client"], identity, rows[call["row"]])
        keyed.fetch_set(state.channels, call["channel"])
        if state.channels.counts[keyed.EVICTED]:
            keyed.fetch_set(state.channel_traces, call["channel"])
    for call in calls:
        if keyed.fetch_record(state.channels, call["channel"]) == keyed.NONE and _is_contact(rows[call["row"]]):
            keyed.fetch_record(state.clients, call["client"])
            prevalence.fetch(state.sightings, SERVERS, call["server"])
            prevalence.fetch(state.sightings, SERVICES, _service_of(rows[call["row"]]))


@inlined
def _tend(state: State, tick: int) -> None:
    watched = state.clock[0]["watched"]
    keyed.tend(state.channels, tick, held_from=watched + REPEAT_BONUS_MS)
    keyed.tend(state.server_names, tick, held_from=watched - NAMED_MS)
    keyed.tend(state.clients, tick, held_from=watched)
    keyed.tend(state.sightings, tick, held_from=watched)
    traces.tend(state.channel_traces, tick)


@inlined
def _is_a_call(row: Record) -> bool:
    """What outsiders do to the site is for the windows. Where neither end is local, only conversations count."""
    state = row["state"]
    if row["protocol"] not in (flows.TCP, flows.UDP) or is_to_group(row):
        return False
    if row["sampling"] or is_reported_again(row):  # their times are the exporter's doing
        return False
    return bool(state & flows.LOCAL_CLIENT or (state & flows.CONVERSED and not state & flows.LOCAL_SERVER))


@inlined
def _client_key(row: Record) -> Any:
    return mix_address(0, row["src_high"], row["src_low"])


@inlined
def _address_key(row: Record) -> Any:
    return mix_address(0, row["dst_high"], row["dst_low"])


@inlined
def _answered_key(answer: Record) -> Any:
    return mix_address(0, answer["address_high"], answer["address_low"])


@inlined
def _channel_key(client: Any, server: Any, row: Record) -> Any:
    return mix(mix(client, server), _service_of(row))


@inlined
def _client_of(state: State, row: Record) -> Record:
    clock, place = state.clock[0], keyed.claim(state.clients, _client_key(row))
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
def _note_answer(state: State, answer: Record, row: Record) -> None:
    is_outsiders = row["state"] & (flows.LOCAL_CLIENT | flows.LOCAL_SERVER) == flows.LOCAL_SERVER
    if (answer["address_high"] or answer["address_low"]) and not is_outsiders:
        _client_of(state, row)["lookups"] += 1
        address = _answered_key(answer)
        for key in (address, mix(_client_key(row), address)):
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
            length = _copy_text(told["name"][:], known["name"][:])
            known["name_hash"], known["domain_hash"] = name_hashes(
                known["name"][:length], domain_start(known["name"][:length], state.suffixes)
            )
            known["traits"] |= traits.ASKED_BY_NAME
    if place != keyed.NONE:
        names.worths[place] = state.clock[0]["watched"] + REPEAT_BONUS_MS * (not is_contact)
    return place


@inlined
def _is_contact(row: Record) -> bool:
    """A flow joins its channel when its client first speaks, and so may name the server, or else when it ends."""
    if row["state"] & flows.CLIENT_SPOKE:
        return bool(row["events"] & flows.CLIENT_SPOKE)
    is_no_stray = row["protocol"] == flows.TCP and row["state"] & (flows.OPENED | flows.SERVER_SPOKE)
    return bool(row["events"] & flows.FINAL and is_no_stray)


@inlined
def _counts(row: Record) -> bool:
    has_news = row["up_payload"] or row["down_payload"] or row["state"] & flows.FINAL
    return _is_contact(row) or bool(row["state"] & flows.CLIENT_SPOKE and has_news)


@inlined
def _may_be_spoofed(state: State, row: Record) -> bool:
    return (
        not row["state"] & (flows.ESTABLISHED | flows.CONVERSED)
        and keyed.find(state.clients, _client_key(row)) == keyed.NONE
    )


@inlined
def _note_row(state: State, row: Record, told: Record) -> int:
    """Gives the place of the row's channel, if it has one."""
    clock, is_contact = state.clock[0], _is_contact(row)
    is_told = is_carrier(row) and told["traits"] != 0  # before the log has its flow
    if not (_counts(row) or is_told):
        return keyed.NONE
    client, address = _client_key(row), _address_key(row)
    if is_contact and _may_be_spoofed(state, row):
        clock["newcomers"] += 1
        if clock["newcomers"] > MOST_NEWCOMERS:
            return keyed.NONE
    named = _name_of(state, client, address, told, is_contact or is_told)
    identity = address if named == keyed.NONE else state.server_names.records[named]["name_hash"]
    key = _channel_key(client, identity, row)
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
def _service_of(row: Record) -> int:
    return int(np.int64(row["protocol"]) << 16 | np.int64(row["dst_port"]))


@inlined
def _begin(state: State, place: int, key: Any, row: Record, named: int) -> None:
    keyed.clear_record(state.channels, place)
    channel, watched = state.channels.records[place]["channel"], state.clock[0]["watched"]
    channel["key"], channel["stream"], channel["first"] = key, state.clock[0]["stream"], row["start"]
    channel["server"], channel["next_reading"] = _address_key(row), 2
    if named != keyed.NONE:
        channel["server"] = state.server_names.records[named]["domain_hash"]
        name = channel["name"][: _copy_text(state.server_names.records[named]["name"][:], channel["name"][:])]
        channel["traits"] = traits.RENTED_NAME * is_rented(name, state.suffixes)
    channel["client"], client = _client_key(row), _client_of(state, row)
    if row["state"] & (flows.ANSWERED | flows.SERVER_SPOKE):
        client["servers"] |= prevalence.bit_of(channel["server"])
    since_program = row["start"] - client["program_at"]
    channel["since_program"] = since_program / 1000 if client["program_at"] and since_program >= 0 else -1
    prevalence.note(state.sightings, SERVERS, channel["server"], channel["client"], watched)
    prevalence.note(state.sightings, SERVICES, _service_of(row), channel["client"], watched)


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
        _client_of(state, row)["program_at"] = row["first"]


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
    flow, address = row["state"], _address_key(row)
    is_dead_end = bool(flow & flows.OPENED and not flow & (flows.ANSWERED | flows.CLIENT_SPOKE))
    channel["contacts"] += 1
    channel["unanswered"] += is_dead_end
    channel["addresses"] |= prevalence.bit_of(address)
    if named == keyed.NONE and not flow & flows.LOCAL_SERVER and channel["contacts"] == 1:
        client = _client_of(state, row)
        if not PORT_ROLES[row["dst_port"]] & SERVICE:
            client["strangers"][0] |= prevalence.bit_of(address)
        if is_dead_end:
            client["dead_ends"][0] |= prevalence.bit_of(address)
            channel["next_reading"] = 0


@helper
def _note_end(channel: Record, total: Record, tolerance: float) -> None:
    up, down = math.log1p(total["up_payload"]), math.log1p(total["down_payload"])
    channel["alike"] += abs(up - channel["last_up_log"]) <= tolerance or not channel["ended"]
    channel["last_up_log"] = up
    channel["ended"] += 1
    channel["up_log"] += up
    channel["up_log_squared"] += up**2
    channel["down_log"] += down
    channel["down_log_squared"] += down**2


@inlined
def _is_due(life: Record) -> bool:
    """A channel is read when it shows a new trait, enters a new slot, or has grown."""
    channel = life["channel"]
    size = int(channel["contacts"]) + life["rhythms"][MESSAGES]["beats"] + int(channel["up_payload"] / UPLOAD_BEAT)
    if size < channel["next_reading"]:
        return False
    channel["next_reading"] = int(size * GROWTH) + 1
    return True


@inlined
def _describe(state: State, life: Record, row: Record, reading: Record) -> None:
    watched, sightings = state.clock[0]["watched"], state.sightings
    prevalence.fetch(sightings, SERVERS, reading["server"])
    prevalence.fetch(sightings, SERVICES, _service_of(row))
    prevalence.fetch(sightings, reading["client"], reading["fingerprint"])
    prevalence.fetch(sightings, mix(PATHS, reading["client"]), reading["path"])
    client = _client_of(state, row)
    timing.describe(life["rhythms"], reading)
    reading["site_hosts"], reading["site_seconds"] = state.clients.counts[0], watched / 1000
    reading["server_hosts"], reading["server_seconds"] = prevalence.recall(
        sightings, SERVERS, reading["server"], watched
    )
    reading["service_hosts"], reading["service_seconds"] = prevalence.recall(
        sightings, SERVICES, _service_of(row), watched
    )
    fingerprint = reading["fingerprint"]
    reading["fingerprint_hosts"] = prevalence.recall(sightings, FINGERPRINTS, fingerprint, watched)[0]
    reading["fingerprint_servers"], reading["fingerprint_seconds"] = prevalence.recall(
        sightings, reading["client"], fingerprint, watched
    )
    reading["path_servers"] = prevalence.recall(sightings, mix(PATHS, reading["client"]), reading["path"], watched)[0]
    reading["client_seconds"], reading["client_lookups"] = (watched - client["since"]) / 1000, client["lookups"]
    reading["server_addresses"] = prevalence.count_of(reading["addresses"])
    reading["client_servers"] = prevalence.count_of(client["servers"])
    reading["client_strangers"] = prevalence.count_of(client["strangers"][0] | client["strangers"][1])
    reading["client_dead_ends"] = prevalence.count_of(client["dead_ends"][0] | client["dead_ends"][1])


@helper
def _copy_text(text: Table, kept: Table) -> int:
    """Gives its length."""
    length = 0
    for place in range(len(kept)):
        kept[place] = text[place]
        length += text[place] != 0
    return length
