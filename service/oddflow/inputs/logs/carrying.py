"""Puts a log's messages into its batches, each on a row of its own that is no flow.

A connection is logged when it has ended, which may be days after its messages, or never. So they do not wait for it.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import polars as pl

from oddflow.common import flows, keyed
from oddflow.common.batch import FlowBatch
from oddflow.common.conversation import is_carrier
from oddflow.common.tables import Table
from oddflow.inputs.logs.telling import CARRIER
from oddflow.signals import logged
from oddflow.signals.dhcp import logged as dhcp
from oddflow.signals.dns import logged as dns
from oddflow.signals.http import logged as http
from oddflow.signals.ids_alerts import logged as ids_alerts
from oddflow.signals.kerberos import logged as kerberos
from oddflow.signals.logged import Fields
from oddflow.signals.logins import logged as logins
from oddflow.signals.ntlm import logged as ntlm
from oddflow.signals.server_names import ASKED_IN, drop_final_dots
from oddflow.signals.tls import logged as tls
from oddflow.signals.windows_rpc import logged as windows_rpc
from oddflow_detectors.compiled import helper, lean_kernel

MOST_NAMED = 1 << 17  # connections whose server's name waits for their record; the oldest gives way
NAME = flows.APPLICATION["server_name"]
ASKED = flows.SUMMARISED | flows.CLIENT_SPOKE
ANSWERED = ASKED | flows.ANSWERED | flows.SERVER_SPOKE | flows.CONVERSED
NEVER = 1 << 62


class Carriers:
    def __init__(self, batch_rows: int) -> None:
        self._batch_rows, self._detailed_from = batch_rows, NEVER
        self._notes = keyed.new_table(logged.MOST_NOTES, logged.NOTE)
        self._names = keyed.new_table(MOST_NAMED, np.dtype([("name", "u1", NAME.itemsize)]))
        self.readers: dict[str, Callable[[Fields], dict[str, Table]]] = {
            dns.LOOK_UP.name: dns.tables,
            http.TRANSACTION.name: http.tables,
            tls.SESSION.name: tls.Sessions().tables,
            windows_rpc.DEED.name: windows_rpc.tables,
            kerberos.EXCHANGE.name: kerberos.tables,
            ntlm.ATTEMPT.name: ntlm.tables,
            logins.TRY.name: logins.tables,
            dhcp.GRANT.name: dhcp.tables,
            ids_alerts.ALERT.name: ids_alerts.tables,
        }

    def among(self, batches: Iterable[FlowBatch], due: pl.DataFrame, ticks: Table) -> Iterator[FlowBatch]:
        """The messages are in the order of their ticks, which the batches cover. In a tick they go before the flows."""
        details = ticks[(due["message"] != ids_alerts.ALERT.name).to_numpy()]
        self._detailed_from, start = min([self._detailed_from, *details[:1].tolist()]), 0
        for batch in batches:
            last = int(np.searchsorted(ticks, batch.until, "right"))
            while start + self._batch_rows < last and ticks[start + self._batch_rows] < ticks[last - 1]:
                until = int(ticks[start + self._batch_rows])
                end, (first, batch) = int(np.searchsorted(ticks, until, "right")), batch.split_at(until)
                yield self._joined(due[start:end], ticks[start:end], first)
                start = end
            yield self._joined(due[start:last], ticks[start:last], batch)
            start = last

    def _joined(self, due: pl.DataFrame, ticks: Table, of_flows: FlowBatch) -> FlowBatch:
        if self._detailed_from <= of_flows.until:
            detailed = np.flatnonzero(of_flows.rows["tick"] >= self._detailed_from)
            of_flows = of_flows.with_tables(detailed=detailed.view(flows.DETAILED))
        parts = [self._carry(due, ticks), of_flows] if len(due) else [of_flows]
        return self._with_names(FlowBatch.joined(parts, of_flows.until))

    def _carry(self, due: pl.DataFrame, ticks: Table) -> FlowBatch:
        rows, tables = np.zeros(len(due), flows.ROW), dict[str, Table]()
        for name in set(CARRIER).intersection(flows.ROW.names or ()):
            rows[name] = due[name].to_numpy()
        rows["first"] = rows["last"] = rows["start"]
        rows["tick"], rows["flow_id"] = ticks, -1
        states = due["is_answered"].cast(pl.UInt8).fill_null(2).to_numpy()
        rows["state"] = np.array([ASKED, ANSWERED, flows.SUMMARISED])[states]
        by_type = due.select("message", "fields").with_row_index().partition_by("message", as_dict=True)
        for (name,), own in by_type.items():
            text = np.frombuffer(bytearray(own["fields"].str.join().cast(pl.Binary).item()), np.uint8)
            ends = np.flatnonzero(text == 0).reshape(len(own), -1) + 1
            bounds = np.column_stack([np.append(0, ends[:-1, -1]), ends])
            places = own["index"].to_numpy().astype(np.int64)
            tables |= self.readers[name](Fields(text, bounds, places, rows, self._notes))
        drop_final_dots(tables)
        return FlowBatch(int(ticks[-1]), rows, {name: table for name, table in tables.items() if len(table)})

    def _with_names(self, batch: FlowBatch) -> FlowBatch:
        """A flow takes the name that its client asked for, since its server's address may stand for many."""
        if not (self._names.counts[keyed.USED] or "tls" in batch.tables or "http" in batch.tables):
            return batch
        names = np.zeros(len(batch.rows), NAME)
        for table, column in ASKED_IN.items():
            if table in batch.tables:
                rows, told = batch.tables[table]["row"], batch.tables[table][column]
                is_name = (np.strings.strip(told, b"0123456789.") != b"") & (np.strings.find(told, b":") < 0)
                names[rows[is_name]] = told[is_name]
        _pass_names_on(self._names, batch.rows, names.view(np.uint8).reshape(-1, NAME.itemsize))
        rows = np.union1d(np.flatnonzero(names != b""), batch.applications["row"])
        applications = np.zeros(len(rows), flows.APPLICATION)
        applications[np.searchsorted(rows, batch.applications["row"])] = batch.applications
        applications["row"], applications["server_name"] = rows, names[rows]
        return batch.with_tables(applications=applications)


@lean_kernel
def _pass_names_on(waiting: keyed.Keyed, rows: Table, names: Table) -> None:
    """From the messages' rows to their flows'."""
    for at in range(len(rows)):
        key, name = logged.flow_key(rows[at]), names[at]
        if is_carrier(rows[at]):
            if name[0]:
                _move(name, keyed.used(waiting, key, rows[at]["tick"])["name"][:])
        elif keyed.find(waiting, key) != keyed.NONE:
            _move(keyed.used(waiting, key, 0)["name"][:], name)  # the ports may be used again


@helper
def _move(source: Table, target: Table) -> None:
    for at in range(len(target)):
        target[at], source[at] = source[at], 0
