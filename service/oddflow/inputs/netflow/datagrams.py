"""Takes datagrams apart into templates, options and sets of records. The records are then read many at a time."""

import struct

import numpy as np
import polars as pl

from oddflow.inputs.ledger import Ledger
from oddflow.inputs.logs.ordering import MOST_HELD
from oddflow.inputs.netflow import Collecting
from oddflow.inputs.netflow import values as v
from oddflow.inputs.netflow.exporters import SFLOW, Address, DataSet, Exporter, Exporters, Session
from oddflow.inputs.netflow.records import Converter, told_rates
from oddflow.inputs.netflow.templates import (
    FIRST_DATA_SET,
    IPFIX,
    SFLOW_TEMPLATE,
    V5,
    V5_TEMPLATE,
    V9,
    Malformed,
    Template,
    read_sets,
    templates_in,
)

V5_HEADER, V9_HEADER, IPFIX_HEADER = struct.Struct("!2xHIIIIHH"), struct.Struct("!4xIIII"), struct.Struct("!2xHIII")
SET_HEADER = struct.Struct("!HH")
SFLOW_START, SFLOW_AGENT_SIZES = b"\0\0\0\5", (0, 4, 16)  # by the type of the agent's address
TEMPLATE_SETS = {(V9, 0): False, (V9, 1): True, (IPFIX, 2): False, (IPFIX, 3): True}  # whether they are of options
RECORDS_AT_ONCE = 1 << 15  # enough to make the fixed cost of reading them negligible
BYTES_AT_ONCE = 1 << 23  # of sets that are kept until then, however few their records
MOST_OPTIONS = 256  # records that are read of one set; no exporter has more samplers
MOST_OPTION_SETS = 128  # that are read of one datagram, or of those that waited for a template; each costs time


class Decoder:
    def __init__(self, collecting: Collecting, ledger: Ledger) -> None:
        self.exporters = Exporters(collecting, ledger)
        self._ledger, self._converter = ledger, Converter(collecting.sampling_rate, ledger)
        self._sets: list[tuple[Template, DataSet, int]] = []
        self._records = self._bytes = self._option_sets = 0
        self._converted: list[pl.DataFrame] = []
        self._with_new_templates: set[Exporter] = set()

    def take(self, address: Address, port: int, datagram: bytes, now: int) -> None:
        """What comes before a fault in a datagram is kept."""
        if not (exporter := self.exporters.admit(address, now)):
            return
        exporter.datagrams += 1
        self._option_sets = 0
        version = int.from_bytes(datagram[:2])
        try:
            if version in (V9, IPFIX):
                self._take_sets(exporter, version, port, datagram, now)
            elif version == V5:
                self._take_v5(exporter, port, datagram, now)
            elif datagram.startswith(SFLOW_START):
                self._take_sflow(exporter, port, datagram, now)
            else:
                raise Malformed("it is not NetFlow v5 or v9, IPFIX or sFlow v5")
        except (Malformed, struct.error) as fault:
            self._note_fault(exporter, fault, now)

    def records(self, now: int) -> list[pl.DataFrame]:
        """All since the last call, with those whose template has come since, as far as there is room."""
        while self._with_new_templates and self.records_in_hand < MOST_HELD:
            exporter, self._option_sets = self._with_new_templates.pop(), 0
            for template, data in self.exporters.release(exporter):
                try:
                    self._take_data(template, data)
                except Malformed as fault:
                    self._note_fault(exporter, fault, now)
        self._convert()
        converted, self._converted = self._converted, []
        return converted

    @property
    def records_in_hand(self) -> int:
        return self._records + sum(map(len, self._converted))

    def _note_fault(self, exporter: Exporter, fault: Exception, now: int) -> None:
        exporter.malformed += 1
        self._ledger.ignore("malformed")
        if "malformed" not in self._ledger.limits:
            why = fault if isinstance(fault, Malformed) else "it is cut short"
            self._ledger.note_limit(
                "malformed", f"a datagram from {exporter.status(now).address} is unreadable: {why}."
            )

    def _take_v5(self, exporter: Exporter, port: int, datagram: bytes, now: int) -> None:
        count, uptime, seconds, nanoseconds, number, engine, sampling = V5_HEADER.unpack_from(datagram)
        body = datagram[V5_HEADER.size :]
        if V5_TEMPLATE.count(body) < count:
            raise Malformed("it is cut short")
        session, exported = exporter.session((V5, engine, port)), seconds * 1000 + nanoseconds // 1_000_000
        session.note_clock(exported, now, uptime)
        exporter.note_missed(session.sequence.missed(number, count), V5)
        self._keep(V5_TEMPLATE, DataSet(session, 0, body, exported, now, sampling & 0x3FFF), count)

    def _take_sflow(self, exporter: Exporter, port: int, datagram: bytes, now: int) -> None:
        if (agent_type := int.from_bytes(datagram[4:8])) >= len(SFLOW_AGENT_SIZES):
            raise Malformed("its agent's address is of no known type")
        at = 8 + SFLOW_AGENT_SIZES[agent_type]
        sub_agent, number, _, count = struct.unpack_from("!IIII", datagram, at)
        body = datagram[at + 16 :]
        if SFLOW_TEMPLATE.count(body) < count:
            raise Malformed("it is cut short")
        session = exporter.session((SFLOW, int.from_bytes(datagram[8:at]) << 32 | sub_agent, port))
        exporter.note_missed(session.sequence.missed(number, 1), SFLOW)
        self._keep(SFLOW_TEMPLATE, DataSet(session, 0, body, now, now), count)

    def _take_sets(self, exporter: Exporter, version: int, port: int, datagram: bytes, now: int) -> None:
        if version == V9:
            at, end, (uptime, seconds, number, domain) = V9_HEADER.size, len(datagram), V9_HEADER.unpack_from(datagram)
        else:
            at, uptime, (end, seconds, number, domain) = IPFIX_HEADER.size, None, IPFIX_HEADER.unpack_from(datagram)
            if not at <= end <= len(datagram):
                raise Malformed("it is cut short")
        session = exporter.session((version, domain, port))
        session.note_clock(seconds * 1000, now, uptime)
        if version == V9:
            exporter.note_missed(session.sequence.missed(number, 1), V9)
        counts, is_counted = [0, 0], False  # of flows, and of options
        try:
            is_counted = self._walk(DataSet(session, 0, datagram[at:end], seconds * 1000, now), counts)
        finally:
            if version == IPFIX and is_counted:
                exporter.note_missed(session.sequence.missed(number, *counts), IPFIX)
            elif version == IPFIX:
                session.sequence.forget()

    def _walk(self, message: DataSet, counts: list[int]) -> bool:
        """Whether all its records could be counted."""
        session, _, sets, exported, now, _ = message
        at, version, is_counted = 0, session.key[0], True
        while at + SET_HEADER.size <= len(sets):
            number, size = SET_HEADER.unpack_from(sets, at)
            if not number and not size:  # padding
                break
            if not SET_HEADER.size <= size <= len(sets) - at:
                raise Malformed("a set has an impossible length")
            body, at = sets[at + SET_HEADER.size : at + size], at + size
            if number >= FIRST_DATA_SET:
                data = DataSet(session, number, body, exported, now)
                if template := session.template(number):
                    counts[template.is_options] += self._take_data(template, data)
                else:
                    self.exporters.hold(data)
                    is_counted = False
            elif (is_options := TEMPLATE_SETS.get((version, number))) is not None:
                self._with_new_templates.add(session.exporter)
                for template_id, template in templates_in(body, version, is_options):
                    self.exporters.learn(session, template_id, template)
        return is_counted

    def _take_data(self, template: Template, data: DataSet) -> int:
        count = template.count(data.body)
        if template.is_options:
            self._option_sets += count > 0
            if count and self._option_sets <= MOST_OPTION_SETS:
                _note_options(data.session, template, data.body, min(count, MOST_OPTIONS))
        elif template.has_flows:
            self._keep(template, data, count)
        else:
            self._ledger.ignore("other_event", count)
        return count

    def _keep(self, template: Template, data: DataSet, count: int) -> None:
        if count:
            self._sets.append((template, data, count))
            data.session.exporter.records += count
            self._records, self._bytes = self._records + count, self._bytes + len(data.body)
        if self._records >= RECORDS_AT_ONCE or self._bytes >= BYTES_AT_ONCE:
            self._convert()

    def _convert(self) -> None:
        if not self._sets:
            return
        sets, values = self._sets, v.new_values(self._records)
        self._sets, self._records, self._bytes = [], 0, 0
        read_sets([(template, data.body, count) for template, data, count in sets], values)
        counts = np.array([count for *_, count in sets])
        if len(records := self._converter.records(values, [data for _, data, _ in sets], counts)):
            self._converted.append(records)


def _note_options(session: Session, template: Template, body: bytes, count: int) -> None:
    read_sets([(template, body, count)], values := v.new_values(count))
    facts = told_rates(values), values[v.SAMPLER], values[v.INTERFACE], values[v.BOOT]
    for rate, sampler, interface, boot in zip(*(each.tolist() for each in facts), strict=True):
        if rate:
            session.note_rate(rate, sampler, interface)
        if boot > 0 and session.key[0] == IPFIX:
            session.boot = boot
