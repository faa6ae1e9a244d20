"""Gives each flow its server's name, the name that its client looked up, and its application."""

from typing import Any

import numpy as np

from oddflow.common import keyed
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import CLIENT_SPOKE, FIRST, SERVER_SPOKE, SUMMARISED
from oddflow.common.hashing import mix, mix_address
from oddflow.common.ports import DNS_PORT
from oddflow.common.tables import Record, Table
from oddflow.console.history.open_flows import NO_FLOW, TEXTS
from oddflow.console.history.vocabulary import Vocabulary
from oddflow_detectors.compiled import inlined, lean_kernel

# The tables whose records name a flow's server, and the column that does.
NAMED_BY = {"tls": "server_name", "http": "host", "dns": "name"}
LOOKUP = np.dtype([("tag", "u4"), ("name", "u4")])
CHANNEL = np.dtype([(name, "u4") for name in ("server_name", "application", "protocol")])
ANSWER = np.dtype(
    [("row", "i8"), ("address_high", "u8"), ("address_low", "u8"), ("name", "u4"), ("type", "u2"), ("code", "u1")],
    align=True,
)
LOOKUPS = 1 << 18  # remembered, each until another has its hash
CHANNELS = 1 << 18  # as many as a meter remembers; the least recently used go first
MOST_WORDS = 1 << 17  # that nothing may need any more, before they are sorted out
REPEAT_MS = 3_600_000  # the same DNS answer is stored once in this time, since the flows say who asked and when


class Naming:
    def __init__(self) -> None:
        self.vocabulary, self._words_needed = Vocabulary(), 0
        self._lookups, self._answered = np.zeros(LOOKUPS, LOOKUP), np.zeros(LOOKUPS, np.uint32)
        self._channels = keyed.new_table(CHANNELS, CHANNEL)

    def name_servers(self, batch: FlowBatch, flows: Table, places: Table) -> list[tuple[Table, Table]]:
        """A flow keeps its first name. Gives the rows that brought others, with those."""
        others = []
        for table, column in NAMED_BY.items():
            if table in batch.tables:
                rows, names = batch.tables[table]["row"], self.vocabulary.numbers(batch.tables[table][column])
                is_other = np.empty(len(rows), bool)
                _name_servers(flows, places[rows], names, is_other)
                others.append((rows[is_other], names[is_other]))
        return others

    def name_applications(self, applications: Table, flows: Table, places: Table) -> None:
        at, numbers = places[applications["row"]], self.vocabulary.numbers
        for name in ("application", "ja4"):
            flows[name][at] = numbers(applications[name])
        flows["risks"][at] = applications["risks"]
        _name_servers(flows, at, numbers(applications["server_name"]), np.empty(len(at), bool))
        self.remember(flows.take(at[flows["state"][at] & SUMMARISED == 0]))

    def remember(self, flows: Table) -> None:
        """nDPI names a channel's first flow alone."""
        applications, places = np.unique(flows["application"], return_inverse=True)
        protocols = [name.partition(b".")[0] for name in self.vocabulary.words[applications].tolist()]
        _remember(flows, self.vocabulary.numbers(np.array(protocols, "S"))[places], self._channels)

    def look_up(self, batch: FlowBatch, flows: Table, places: Table) -> Table:
        """Gives the ANSWERs that are news."""
        given = batch.table("dns_answers", ANSWER)
        answers, is_news = np.empty(len(given), ANSWER), np.empty(len(given), bool)
        for name in ANSWER.names or ():
            answers[name] = self.vocabulary.numbers(given[name]) if name == "name" else given[name]
        _look_up(flows, places, batch.rows, answers, self._lookups, self._answered, is_news)
        return answers.take(np.flatnonzero(is_news))

    def complete(self, flows: Table) -> None:
        """With what their channels are known for."""
        _complete(flows, self._channels)

    def forget_unused(self, flows: Table) -> None:
        if len(self.vocabulary.words) > self._words_needed + MOST_WORDS:
            channels = [self._channels.records[name] for name in CHANNEL.names or ()]
            self.vocabulary.keep_only([self._lookups["name"], *channels, *(flows[name] for name in TEXTS)])
            self._words_needed, self._answered[:] = len(self.vocabulary.words), 0


@lean_kernel
def _name_servers(flows: Table, places: Table, names: Table, is_other: Table) -> None:
    for at in range(len(places)):
        flow = flows[places[at]]
        if not flow["server_name"]:
            flow["server_name"] = names[at]
        is_other[at] = names[at] != 0 and names[at] != flow["server_name"]


@inlined
def _channel(flow: Record) -> Any:
    client = mix_address(mix(0, np.int64(flow["dst_port"]) << 8 | flow["protocol"]), flow["src_high"], flow["src_low"])
    return mix_address(client, flow["dst_high"], flow["dst_low"])


@lean_kernel
def _remember(flows: Table, protocols: Table, channels: keyed.Keyed) -> None:
    for at in range(len(flows)):
        channel = keyed.used(channels, _channel(flows[at]), flows[at]["last"])
        channel["server_name"], channel["application"] = flows[at]["server_name"], flows[at]["application"]
        channel["protocol"] = protocols[at]


@lean_kernel
def _complete(flows: Table, channels: keyed.Keyed) -> None:
    """A flow with another server name than its channel's first takes only "TLS" from "TLS.Google"."""
    for flow in flows:
        if flow["dns_name"] == flow["server_name"]:
            flow["dns_name"] = 0
        if flow["application"] or flow["state"] & SUMMARISED or not flow["state"] & (CLIENT_SPOKE | SERVER_SPOKE):
            continue
        place = keyed.find(channels, _channel(flow))
        if place != keyed.NONE:
            channel, channels.worths[place] = channels.records[place], flow["last"]
            is_alike = flow["dst_port"] != DNS_PORT and channel["server_name"] == flow["server_name"]
            flow["application"] = channel["application"] if is_alike else channel["protocol"]


@inlined
def _lookup(row: Record, high: Any, low: Any) -> tuple[Any, Any]:
    """The place and the tag of a client's look-up of an address."""
    key = np.int64(mix_address(mix_address(0, row["src_high"], row["src_low"]), high, low))
    return key & (LOOKUPS - 1), key >> 32 & 0xFFFFFFFF


@lean_kernel
def _look_up(
    flows: Table, places: Table, rows: Table, answers: Table, lookups: Table, answered: Table, is_news: Table
) -> None:
    """Only the client's own look-up counts: another's may be for another site on a shared address."""
    taken = 0
    for at in range(len(rows)):
        row = rows[at]
        while taken < len(answers) and rows[answers[taken]["row"]]["tick"] <= row["tick"]:
            answer = answers[taken]
            high, low = answer["address_high"], answer["address_low"]
            said = np.int64(answer["name"]) << 24 | np.int64(answer["type"]) << 8 | answer["code"]
            key = np.int64(mix(mix_address(mix(0, said), high, low), row["tick"] // REPEAT_MS))
            is_news[taken] = answered[key & (LOOKUPS - 1)] != key >> 32 & 0xFFFFFFFF
            answered[key & (LOOKUPS - 1)], taken = key >> 32, taken + 1
            if high or low:
                place, tag = _lookup(rows[answer["row"]], high, low)
                lookups[place]["tag"], lookups[place]["name"] = tag, answer["name"]
        if row["events"] & FIRST and places[at] != NO_FLOW:
            place, tag = _lookup(row, row["dst_high"], row["dst_low"])
            if lookups[place]["tag"] == tag:
                flows[places[at]]["dns_name"] = lookups[place]["name"]
