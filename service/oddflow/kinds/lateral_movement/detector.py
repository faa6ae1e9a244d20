"""Keeps each source's recent signs, target by target, and reports them as one story."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from oddflow.common import keyed
from oddflow.common.addresses import to_text
from oddflow.common.alerts import Finding
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import FLOW_KEY, LOCAL_CLIENT, LOCAL_SERVER
from oddflow.common.saved import from_json, to_json
from oddflow.common.sizing import allowed, is_recent
from oddflow.common.tables import Record, Table
from oddflow.kinds.detecting import Detector, row_finding
from oddflow.kinds.lateral_movement.habits import Habits, Practice
from oddflow.kinds.lateral_movement.judging import MOST_TARGETS, Deed, spread, weigh
from oddflow.kinds.lateral_movement.signs import MEDIUM_POINTS, SIGNS, Sign
from oddflow.kinds.lateral_movement.spotting import NEW_PEER_MS, TALLY, spot
from oddflow.kinds.lateral_movement.wording import describe
from oddflow.kinds.tracking import Tracker
from oddflow.signals import windows_rpc
from oddflow.site.inside import INSIDE, Role

SIGNALS = (windows_rpc.SIGNAL,)
STORY_MS = NEW_PEER_MS
MOST_TALLIES, MOST_SOURCES = 1 << 16, 1024
TALLY_MS = 60_000  # a tally that gives way this soon after its use is missed
MOST_SIGNS_A_TICK = 128  # each costs Python's time; the weightiest go first
WORKSTATIONS_CLIENTS = 2  # a host whose service has more is a small server, whatever else it does
CONTROLLERS_SIGNS = (Sign.REPLICATED, Sign.REPLICA_ADDED)
POINTS = np.array([sign.points for sign in SIGNS])
UNKNOWN_PAIR = np.zeros(1, INSIDE)[0]

Story = dict[str, dict[Sign, Deed]]  # by target


class Tables(NamedTuple):
    tallies: keyed.Keyed


class MovementDetector(Tracker):
    loss = "lateral movement"
    needed_ms = (("tallies", TALLY_MS),)

    def __init__(self) -> None:
        super().__init__(Tables(keyed.new_table(MOST_TALLIES, TALLY)))
        self._stories: dict[str, Story] = {}  # by source, the stalest first
        self._strangers: dict[str, None] = {}  # those of them that are no known local host
        self._most_sources, self._short_at = MOST_SOURCES, 0
        self._habits = Habits()

    def fit(self, memory_mb: int) -> None:
        super().fit(memory_mb)
        self._most_sources = allowed(MOST_SOURCES, memory_mb)

    def is_short(self, now: int) -> bool:
        return super().is_short(now) or is_recent(self._short_at, now)

    def examine(self, batch: FlowBatch) -> Iterator[Finding]:
        if not len(spotted := spot(batch, self.tables.tallies)):
            return
        inside = batch.table("inside", INSIDE)
        places = batch.places_in(inside)
        for of_tick in np.split(spotted, np.flatnonzero(np.diff(batch.rows["tick"][spotted["row"]])) + 1):
            fresh: dict[str, dict[str, int]] = {}  # by source and target, a row
            for each in of_tick[np.argsort(-POINTS[of_tick["sign"]], kind="stable")[:MOST_SIGNS_A_TICK]]:
                place, sign = int(each["row"]), SIGNS[each["sign"]]
                row, known = batch.rows[place], inside[places[place]] if places[place] >= 0 else UNKNOWN_PAIR
                if sign in CONTROLLERS_SIGNS and known["client_role"] == Role.CONTROLLER:
                    continue
                source, target = to_text(row["src_high"], row["src_low"]), to_text(row["dst_high"], row["dst_low"])
                self._add(source, target, sign, self._deed(source, sign, each["name"], row, known))
                fresh.setdefault(source, {}).setdefault(target, place)
            for source, targets in fresh.items():
                if source in self._stories:  # or a later one of this tick has taken its room
                    yield from self._judge(batch, source, targets)

    def _deed(self, source: str, sign: Sign, name: bytes, row: Record, known: Record) -> Deed:
        tick, serves_few = int(row["tick"]), known["server_clients"] <= WORKSTATIONS_CLIENTS
        return Deed(
            tick=tick,
            first=int(row["first"]),
            last=int(row["last"]),
            flow=tuple(row[column].item() for column, _ in FLOW_KEY),
            port=int(row["dst_port"]),
            name=name.decode("ascii", "replace"),
            is_habit=sign.points > 0 and not sign.is_exploit and self._habits.practise(source, sign.name, tick),
            is_new_peer=bool(known["peer_known_ms"] < NEW_PEER_MS and known is not UNKNOWN_PAIR),
            is_to_workstation=bool(known["server_role"] == Role.WORKSTATION and serves_few),
            is_from_workstation=bool(known["client_role"] == Role.WORKSTATION),
            source_known_ms=int(known["client_known_ms"]),
            source_peers=int(known["client_peers"]),
        )

    def _add(self, source: str, target: str, sign: Sign, deed: Deed) -> None:
        story = self._stories[source] = self._stories.pop(source, {})
        story[target] = story.pop(target, {}) | {sign: deed}
        if len(story) > MOST_TARGETS:
            del story[min(story, key=lambda each: max(sign.points for sign in story[each]))]
        self._strangers.pop(source, None)
        if not deed.source_known_ms:
            self._strangers[source] = None
        if len(self._stories) > self._most_sources:
            self._make_room(source, deed.tick)

    def _make_room(self, newcomer: str, tick: int) -> None:
        """A story that is over goes first, and then a stranger's."""
        leaving = next(iter(self._stories))
        if any(tick - deed.tick < STORY_MS for deeds in self._stories[leaving].values() for deed in deeds.values()):
            leaving = next((each for each in self._strangers if each != newcomer), leaving)
        signs = (each for deeds in self._stories.pop(leaving).values() for each in deeds.items())
        if any(sign.points and tick - deed.tick < STORY_MS for sign, deed in signs):
            self._short_at = tick
        self._strangers.pop(leaving, None)

    def _judge(self, batch: FlowBatch, source: str, fresh: Mapping[str, int]) -> Iterator[Finding]:
        place = next(iter(fresh.values()))
        tick, ends = int(batch.rows["tick"][place]), batch.rows["state"][place] & (LOCAL_CLIENT | LOCAL_SERVER)
        story = self._stories[source] = {
            target: recent
            for target, deeds in self._stories[source].items()
            if (recent := {sign: deed for sign, deed in deeds.items() if 0 <= tick - deed.tick < STORY_MS})
        }
        weighed = {target: each for target, deeds in story.items() if (each := weigh(deeds))[0]}
        reached = spread(story)
        for target in {*reached, *(target for target, (points, _) in weighed.items() if points >= MEDIUM_POINTS)}:
            for sign, deed in story[target].items():
                if not deed.is_habit:
                    self._habits.unlearn(source, sign.name)
        if fresh.keys() & {*weighed, *reached}:
            told = describe(source, story, weighed, reached)
            yield row_finding(batch, place, from_outside=bool(ends == LOCAL_SERVER), **told)

    def end_stream(self) -> None:
        super().end_stream()
        self._stories, self._strangers = {}, {}

    def snapshot(self) -> dict[str, Table]:
        deeds = [
            (source, target, sign.name, deed._asdict())
            for source, story in self._stories.items()
            for target, deeds in story.items()
            for sign, deed in deeds.items()
        ]
        habits = {key: practice._asdict() for key, practice in self._habits.practices.items()}
        return super().snapshot() | {"deeds": to_json(deeds), "habits": to_json(habits)}

    def restore(self, saved: Mapping[str, Table]) -> None:
        super().restore(saved)
        self._habits.practices = {key: Practice(**each) for key, each in from_json(saved["habits"]).items()}
        for source, target, sign, deed in from_json(saved["deeds"]):
            if sign in Sign.__members__:
                self._add(source, target, Sign[sign], Deed(**deed | {"flow": tuple(deed["flow"])}))


def detector() -> Detector:
    return MovementDetector()
