"""What is remembered of each exporter, and the caps on it: anyone who can reach the port can pose as many."""

from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from oddflow.common.addresses import to_halves, to_text
from oddflow.common.health import ExporterStatus
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.netflow import Collecting
from oddflow.inputs.netflow.sequences import Sequence
from oddflow.inputs.netflow.templates import IPFIX, V5, V9, Template

SFLOW = 0  # in place of a version
FORMATS = {V5: "NetFlow v5", V9: "NetFlow v9", IPFIX: "IPFIX", SFLOW: "sFlow v5"}
MOST_EXPORTERS = 1024
MOST_SESSIONS, MOST_RATES = 64, 256  # of one exporter; a chassis has a session for each line card
MOST_TEMPLATES, MOST_TEMPLATES_IN_ALL = 1024, 1 << 16  # entries, of which a template takes two
MOST_WAITING, MOST_WAITING_IN_ALL = 8 << 20, 64 << 20  # bytes of sets that wait for their template
WAITING_OVERHEAD = 1000  # bytes that Python needs beside such a set, its session's among them
PATIENCE_MS = 31 * 60_000  # for a template, or a silent exporter; Cisco's ASA repeats its templates every half hour
CLOCK_SLACK_MS = 3000  # headers give whole seconds and take time to come; a clock that is further off is corrected
BOOT_SLACK_MS = 1500  # the boot time that headers imply wavers by up to a second, which would blur a beacon's rhythm
SAMPLER, INTERFACE, ANY = range(3)  # what a sampling rate holds for

Key = TypeVar("Key")
Value = TypeVar("Value")
Address = tuple[int, int]
SessionKey = tuple[int, int, int]  # version, observation domain and source port


@dataclass(slots=True, eq=False)
class Session:
    """One exporting process."""

    exporter: "Exporter"
    key: SessionKey
    number: int
    sequence: Sequence = field(default_factory=Sequence)
    offset: int = 0  # what its times need added to be this machine's
    boot: int = 0  # by its own clock

    def note_clock(self, exported: int, now: int, uptime: int | None) -> None:
        if abs(now - exported - self.offset) > CLOCK_SLACK_MS:
            self.offset = now - exported if abs(now - exported) > CLOCK_SLACK_MS else 0
        if uptime is not None and abs(exported - uptime - self.boot) > BOOT_SLACK_MS:
            self.boot = exported - uptime

    def template(self, number: int) -> Template | None:
        """Its own, or else that of the same domain: a NAT may change an exporter's port."""
        templates = self.exporter.templates
        return templates.get((self.key, number)) or templates.get((self.key[:2], number))

    def note_rate(self, rate: int, sampler: int, interface: int) -> None:
        scope = (SAMPLER, sampler) if sampler >= 0 else (INTERFACE, interface)
        for key in ((owner, *each) for owner in (self.key, None) for each in (scope, (ANY, sampler >= 0))):
            _put(self.exporter.rates, key, rate, MOST_RATES)

    def rate(self, sampler: int, interface: int) -> int:
        """0 if untold. Options may come from another of the exporter's sessions. An unknown sampler 0 is none."""
        scopes = [(SAMPLER, sampler), (INTERFACE, interface), (ANY, False), *([(ANY, True)] if sampler else [])]
        rates = (self.exporter.rates.get((owner, *scope)) for owner in (self.key, None) for scope in scopes)
        return next(filter(None, rates), 0)


class DataSet(NamedTuple):
    session: Session
    template_id: int
    body: bytes
    exported: int  # by the exporter's clock
    came: int
    rate: int = 0  # that the datagram's header gives


@dataclass(slots=True, eq=False)
class Exporter:
    address: Address
    heard: int
    sessions: dict[SessionKey, Session] = field(default_factory=dict)
    templates: dict[Hashable, Template] = field(default_factory=dict)
    rates: dict[Hashable, int] = field(default_factory=dict)
    waiting: deque[DataSet] = field(default_factory=deque)
    waiting_bytes: int = 0
    datagrams: int = 0
    records: int = 0
    malformed: int = 0
    sampling_rate: int = 1
    gaps: int = 0
    missed_records: int = 0
    missed_datagrams: int = 0

    def session(self, key: SessionKey) -> Session:
        session = self.sessions.get(key) or Session(self, key, hash((self.address, key)))
        _put(self.sessions, key, session, MOST_SESSIONS)
        return session

    def note_missed(self, missed: int, version: int) -> None:
        self.gaps += missed > 0
        if version in (V5, IPFIX):
            self.missed_records += missed
        else:
            self.missed_datagrams += missed

    def status(self, now: int) -> ExporterStatus:
        return ExporterStatus(
            address=to_text(*self.address),
            formats=sorted({FORMATS[version] for version, _, _ in self.sessions}),
            silence_seconds=(now - self.heard) / 1000,
            clock_error_seconds=-max((each.offset for each in self.sessions.values()), key=abs, default=0) / 1000,
            sampling_rate=self.sampling_rate,
            datagrams=self.datagrams,
            records=self.records,
            malformed=self.malformed,
            waiting_sets=len(self.waiting),
            gaps=self.gaps,
            missed_records=self.missed_records,
            missed_datagrams=self.missed_datagrams,
        )


def _put(table: dict[Key, Value], key: Key, value: Value, most: int) -> None:
    """What was put longest ago gives way."""
    table.pop(key, None)
    table[key] = value
    if len(table) > most:
        del table[next(iter(table))]


class Exporters:
    """None takes another's room: once all of it is used, each can only replace what is its own."""

    def __init__(self, collecting: Collecting, ledger: Ledger) -> None:
        self._ledger = ledger
        self._allowed = [(to_halves(network[0]), to_halves(network[-1])) for network in collecting.allowed]
        self._known: dict[Address, Exporter] = {}
        self._templates = self._waiting_bytes = 0

    def __iter__(self) -> Iterator[Exporter]:
        return iter(self._known.values())

    def admit(self, address: Address, now: int) -> Exporter | None:
        if exporter := self._known.get(address):
            exporter.heard = now
        elif self._allowed and not any(first <= address <= last for first, last in self._allowed):
            self._refuse(address, "not_allowed", "are not among the allowed exporters")
        elif len(self._known) >= MOST_EXPORTERS:
            self._refuse(address, "too_many_exporters", f"came after the first {MOST_EXPORTERS:,} exporters")
        else:
            exporter = self._known[address] = Exporter(address, now)
        return exporter

    def _refuse(self, address: Address, reason: str, why: str) -> None:
        if not self._ledger.ignored[reason]:
            self._ledger.note_limit(reason, f"senders that {why} are ignored, such as {to_text(*address)}.")
        self._ledger.ignore(reason)

    def learn(self, session: Session, number: int, template: Template) -> None:
        templates = session.exporter.templates
        before = len(templates)
        most = MOST_TEMPLATES if self._templates < MOST_TEMPLATES_IN_ALL else before
        for owner in (session.key, session.key[:2]):
            _put(templates, (owner, number), template, most)
        self._templates += len(templates) - before

    def hold(self, data: DataSet) -> None:
        exporter = data.session.exporter
        exporter.waiting.append(data)
        self._weigh(data, 1)
        while exporter.waiting and (exporter.waiting_bytes > MOST_WAITING or self._waiting_bytes > MOST_WAITING_IN_ALL):
            self._give_up(exporter)

    def release(self, exporter: Exporter) -> list[tuple[Template, DataSet]]:
        """The waiting sets whose template has come, options first."""
        sets = [(data.session.template(data.template_id), data) for data in exporter.waiting]
        exporter.waiting = deque(data for template, data in sets if not template)
        ready = [(template, data) for template, data in sets if template]
        for _, data in ready:
            self._weigh(data, -1)
        return sorted(ready, key=lambda each: not each[0].is_options)

    def _weigh(self, data: DataSet, sign: int) -> None:
        size = sign * (len(data.body) + WAITING_OVERHEAD)
        data.session.exporter.waiting_bytes += size
        self._waiting_bytes += size

    def _give_up(self, exporter: Exporter) -> None:
        self._weigh(exporter.waiting.popleft(), -1)
        self._ledger.ignore("no_template")

    def give_up_waiting(self, came_before: int) -> None:
        for exporter in self:
            while exporter.waiting and exporter.waiting[0].came < came_before:
                self._give_up(exporter)

    def tend(self, now: int) -> None:
        """Silent exporters stay on show until their room is needed, and so do senders of nothing but noise."""
        self.give_up_waiting(now - PATIENCE_MS)
        if len(self._known) >= MOST_EXPORTERS or self._templates >= MOST_TEMPLATES_IN_ALL:
            for exporter in [each for each in self if each.heard < now - PATIENCE_MS or not each.sessions]:
                self._templates -= len(self._known.pop(exporter.address).templates)
