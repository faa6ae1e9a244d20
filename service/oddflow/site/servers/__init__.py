"""The site's memory of whom its hosts call: each channel's life so far, and how common its server and client are."""

from collections.abc import Mapping
from types import MappingProxyType

import numpy as np

from oddflow.common import flows, keyed, traces
from oddflow.common.batch import FlowBatch
from oddflow.common.settings import DEFAULT_MEMORY_MB
from oddflow.common.sizing import allowed
from oddflow.common.tables import Table, conformed, with_bytes
from oddflow.signals import dns_answers
from oddflow.signals.domains import suffix_table
from oddflow.site import prevalence
from oddflow.site.channel import CHANNEL
from oddflow.site.memory import Memory
from oddflow.site.servers.calls import is_a_call
from oddflow.site.servers.fetching import fetch_for_answers, fetch_for_rows
from oddflow.site.servers.noting import note_answer, note_end, note_row
from oddflow.site.servers.reading import describe, is_due
from oddflow.site.servers.state import BLOCK, CALL, CLIENT, CLOCK, ELSEWHERE, LIFE, NAME, REPEAT_BONUS_MS, State
from oddflow.site.traits import TOLD, told_of
from oddflow_detectors.compiled import inlined, lean_kernel

LONGEST_SILENCE_MS = 600_000  # counted as time watched; in a longer one the sensor was away
NAMED_MS = 300_000  # a name from DNS is held for this long, for the calls that follow the look-up
ALIKE_TCP, ALIKE_UDP = 0.1, 0.01  # in log size; ordinary DNS questions differ by only a few bytes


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
            places[batch.shares["side"] != flows.SOURCE_SIDE] = ELSEWHERE
        tables = (told.view(with_bytes(TOLD)), places, batch.totals, batch.places_in(batch.totals))
        answers = answers.view(with_bytes(answers.dtype))
        count = _run(self._state, batch.rows, answers, *tables, readings.view(with_bytes(CHANNEL)))
        return {"channels": readings[:count]}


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
                fetch_for_answers(state, rows, answers[next_answer : next_answer + BLOCK])
            note_answer(state, answers[next_answer], rows[answers[next_answer]["row"]])
            next_answer += 1
        if index % BLOCK == 0:
            fetch_for_rows(state, rows[index : index + BLOCK], places[index : index + BLOCK])
        if places[index] == ELSEWHERE or not is_a_call(row):
            continue
        place = note_row(state, row, told[places[index]])
        if place == keyed.NONE:
            continue
        life = state.channels.records[place]
        if ends[index] >= 0 and row["state"] & flows.CONVERSED:  # a cluster's sensors send no other totals
            note_end(life["channel"], totals[ends[index]], ALIKE_TCP if row["protocol"] == flows.TCP else ALIKE_UDP)
        if is_due(life):
            readings[count] = life["channel"]
            describe(state, life, row, readings[count])
            readings[count]["row"] = index
            count += 1
    return count


@inlined
def _tend(state: State, tick: int) -> None:
    watched = state.clock[0]["watched"]
    keyed.tend(state.channels, tick, held_from=watched + REPEAT_BONUS_MS)
    keyed.tend(state.server_names, tick, held_from=watched - NAMED_MS)
    keyed.tend(state.clients, tick, held_from=watched)
    keyed.tend(state.sightings, tick, held_from=watched)
    traces.tend(state.channel_traces, tick)
