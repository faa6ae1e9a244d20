"""A channel is judged only every few minutes. Its calls in between repeat the finding, so its incident ends with it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from pydantic import TypeAdapter

from oddflow.common.alerts import Finding
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import FLOW_KEY
from oddflow.common.tables import Table
from oddflow.kinds.detecting import Detector

MOST_FOLLOWED = 64  # channels, the latest judged; a repeat costs Python's time
FOLLOWED_MS = 600_000  # after its judging; a channel that is in use is judged again within half of that
STEP_MS = 10_000  # one repeat in each, so a busy channel's end is right to within this
ENDS = ("src_high", "src_low", "dst_high", "dst_low", "dst_port")
PLACES = [[name for name, _ in FLOW_KEY].index(end) for end in ENDS]
Ends = tuple[int, ...]


def _ends(finding: Finding) -> Ends:
    return tuple(finding.flows[0][place] for place in PLACES)


class Following(Detector):
    """Around the detector that judges."""

    def __init__(self, judge: Detector) -> None:
        self._judge = judge
        self._latest: dict[Ends, tuple[Finding, int]] = {}  # with the tick of its last repeat

    def examine(self, batch: FlowBatch) -> Iterator[Finding]:
        found = list(self._judge.examine(batch))
        waiting = sorted(found, key=lambda finding: finding.tick)[::-1]
        for tick, last, *ends in self._calls(batch.rows, {*self._latest, *map(_ends, found)}):
            while waiting and waiting[-1].tick <= tick:
                yield self._follow(waiting.pop())
            finding, told = self._latest.get(tuple(ends), (None, tick))
            if finding and told // STEP_MS < tick // STEP_MS and tick < finding.tick + FOLLOWED_MS:
                self._latest[tuple(ends)] = finding, tick
                yield replace(finding, tick=tick, last=max(last, finding.last), weight=0)
        yield from map(self._follow, reversed(waiting))
        if len(batch.rows):
            since = int(batch.rows["tick"][-1]) - FOLLOWED_MS
            self._latest = {ends: each for ends, each in self._latest.items() if each[0].tick > since}

    def _follow(self, finding: Finding) -> Finding:
        self._latest.pop(ends := _ends(finding), None)
        self._latest[ends] = finding, finding.tick
        if len(self._latest) > MOST_FOLLOWED:
            del self._latest[next(iter(self._latest))]
        return finding

    @staticmethod
    def _calls(rows: Table, channels: set[Ends]) -> list[tuple[int, ...]]:
        """In order, the last row of each tick in which a client sent on what may be one of these channels."""
        if not channels:
            return []
        wanted = dict(zip(ENDS, np.array(list(channels), np.uint64).T, strict=True))
        for end in ("dst_low", "src_low", "dst_port"):
            rows = rows[np.isin(rows[end], wanted[end])]
        calls = np.sort(rows[rows["up_packets"] > 0][["tick", "last", *ENDS]], order=["tick", *ENDS, "last"])
        channel_ticks = calls[["tick", *ENDS]]
        is_last = np.append(channel_ticks[1:] != channel_ticks[:-1], True)[: len(calls)]
        listed: list[tuple[int, ...]] = calls[is_last].tolist()
        return listed

    def end_stream(self) -> None:
        self._latest = {}

    def snapshot(self) -> dict[str, Table]:
        saved = TypeAdapter(list[tuple[Finding, int]]).dump_json(list(self._latest.values()))
        return {"followed": np.frombuffer(saved, np.uint8)}

    def restore(self, saved: Mapping[str, Table]) -> None:
        latest = TypeAdapter(list[tuple[Finding, int]]).validate_json(saved["followed"].tobytes())
        self._latest = {_ends(finding): (finding, told) for finding, told in latest}
