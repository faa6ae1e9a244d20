"""The per-flow forest that `oddflow train` makes, and how its verdicts on many flows become few findings."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from oddflow.common import keyed
from oddflow.common.addresses import to_text
from oddflow.common.alerts import Finding, Measure, Severity
from oddflow.common.batch import FlowBatch
from oddflow.common.durations import HOUR_MS
from oddflow.common.errors import OddflowError
from oddflow.common.flows import FLOW_KEY, SOURCE_SIDE, TCP, UDP
from oddflow.common.hashing import mix_address
from oddflow.common.protocols import protocol_name
from oddflow.common.saved import from_json, to_json
from oddflow.common.tables import Record, Table
from oddflow.engine.flow_features import FLOW_FEATURES, flow_features
from oddflow.kinds.tracking import Tracker
from oddflow_detectors.compiled import lean_kernel
from oddflow_detectors.forests.flat import FlatForest

VERSION = 1
BENIGN = "benign"
TRAINING = "the model's training traffic"  # where its usual values come from
MAX_FLOWS_A_TICK = 4000  # judged; in a flood, an even sample keeps the sensor in time
SUSPECTS = 1 << 16  # sources whose evidence is weighed at once
QUIET_MS = 1_800_000  # without a flagged flow, after which a source starts clean
ENOUGH_EVIDENCE = math.log(1e5)  # as odds that a source is an attacker
LEAST_ERROR_RATE = 0.001  # other days bring traffic that no validation saw
ATTACKERS_SHARE = 0.2  # of an attacker's flows, those that the forest flags at least
# Sources named in an hour, for each kind. The rest share one finding, or a spoofed flood would raise thousands.
NAMED_SOURCES: dict[Severity, int] = {"low": 3, "medium": 20}
SURE_OF_KIND = 0.7  # with fewer votes for one kind, a flow joins its source's incident instead of opening another
SAMPLE_FLOWS, MEASURES = 3, 3  # shown as evidence in one finding: as many as a window gives

SUSPECT = np.dtype(
    [("key", "u8"), ("evidence", "f8"), *[(n, "i8") for n in ("flagged_at", "flagged", "flows", "label")]]
)
KEY_COLUMNS = [name for name, _ in FLOW_KEY]
Share = Annotated[float, Field(ge=0, le=1)]
log = logging.getLogger(__name__)


class Calibration(BaseModel):
    """What training learned besides the trees. A flow's vote is the share of the forest that calls it an attack."""

    flow_model_version: int = VERSION
    threshold: Share  # a flow is flagged above this vote
    certain_above: Share  # and above this one, it is worth a word even alone
    false_positive_rate: Share
    usual: dict[str, tuple[FiniteFloat, Annotated[float, Field(gt=0)]]]  # benign median, and spread on a log scale
    trained_from: int
    trained_until: int


class Tables(NamedTuple):
    sources: keyed.Keyed


class FlowModel(Tracker):
    loss = "attacks that only the trained model knows"
    needed_ms = (("sources", 0),)  # those with more than one flagged flow are worth the time until they start clean

    def __init__(self, forest: FlatForest) -> None:
        super().__init__(Tables(keyed.new_table(SUSPECTS, SUSPECT)))
        self.forest = forest
        self.calibration = Calibration.model_validate(forest.metadata)
        self.shed = 0
        self._benign = forest.classes.index(BENIGN)
        self._named: dict[tuple[str, Severity], set[int]] = defaultdict(set)
        self._hour = 0
        self._warned = False
        self._error_rate = min(max(self.calibration.false_positive_rate, LEAST_ERROR_RATE), 0.2)
        share = max(ATTACKERS_SHARE, 4 * self._error_rate)
        self._steps = math.log(share / self._error_rate), math.log((1 - share) / (1 - self._error_rate))

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            forest = FlatForest.load(path)
        except OSError as error:
            raise OddflowError(f"cannot read the model {path}: {error.strerror}") from error
        except ValueError as error:
            raise OddflowError(str(error)) from error
        version = forest.metadata.get("flow_model_version")
        if not isinstance(version, int):
            raise OddflowError(f"{path} is not a model made by `oddflow train`")
        if version > VERSION:
            raise OddflowError(f"{path} was made by a newer release; upgrade oddflow")
        if unknown := [name for name in forest.feature_names if name not in FLOW_FEATURES]:
            raise OddflowError(f"{path} was trained on features that this release lacks: {', '.join(unknown)}")
        if BENIGN not in forest.classes or not all(isinstance(name, str) for name in forest.classes):
            raise OddflowError(f"{path} is not a usable model: its classes are damaged")
        try:
            return cls(forest)
        except ValidationError as error:
            raise OddflowError(f"{path} is not a usable model: its calibration is damaged") from error

    def judge(self, rows: Table, totals: Table) -> tuple[Table, Table, Table]:
        """Each ended flow's vote, its votes by attack class, and its features. The vote is NaN if one is missing."""
        features = flow_features(self.forest.feature_names, rows, totals)
        shares = self.forest.predict_proba(features)
        votes = attack_votes(shares, self._benign)
        if (missing := np.isnan(features)).any():
            votes[missing.any(axis=1)] = np.nan
            self._warn_of(missing)
        shares[:, self._benign] = -1
        return votes, shares, features

    def _warn_of(self, missing: Table) -> None:
        if not self._warned:
            self._warned = True
            log.warning(
                "Warning: the model skips flows that lack %s. Train it on such logs, or with --portable.",
                ", ".join(np.array(self.forest.feature_names)[missing.any(axis=0)][:3]),
            )

    def end_stream(self) -> None:
        super().end_stream()
        self._named.clear()

    def snapshot(self) -> dict[str, Table]:
        named = [(*group, sorted(keys)) for group, keys in self._named.items()]
        facts = to_json({"hour": self._hour, "named": named})
        return super().snapshot() | {"classes": np.array(self.forest.classes), "facts": facts}

    def restore(self, saved: Mapping[str, Table]) -> None:
        if saved["classes"].tolist() == list(self.forest.classes):
            super().restore(saved)
            facts = from_json(saved["facts"])
            self._hour = facts["hour"]
            self._named.update({(kind, severity): set(keys) for kind, severity, keys in facts["named"]})

    def examine(self, batch: FlowBatch) -> list[Finding]:
        ended = batch.totals
        if len(batch.shares):  # in a cluster a flow ends in two partitions, and that of its source judges it
            ended = ended[batch.shares["side"][ended["row"]] == SOURCE_SIDE]
        totals = ended.take(_at_most_a_tick(batch.rows["tick"][ended["row"]]))
        rows = batch.rows.take(totals["row"])
        votes, shares, features = self.judge(rows, totals)
        self.shed += len(ended) - int(np.isfinite(votes).sum())
        is_flagged = votes > self.calibration.threshold
        suspects = np.zeros(len(rows), SUSPECT)
        suspects["label"] = shares.argmax(axis=1)
        _weigh(rows, is_flagged, shares.max(axis=1) >= SURE_OF_KIND, self._steps, self.tables.sources, suspects)
        classes = suspects["label"]
        is_sustained = suspects["evidence"] >= ENOUGH_EVIDENCE
        told = np.flatnonzero(is_flagged & (is_sustained | (votes > self.calibration.certain_above)))
        told = told[np.lexsort((is_sustained[told], classes[told], rows["tick"][told]))]
        groups = np.column_stack([rows["tick"][told], classes[told], is_sustained[told]])
        edges = np.flatnonzero(np.diff(groups, axis=0, prepend=-1, append=-1).any(axis=1))
        findings = []
        for start, end in pairwise(edges.tolist()):
            tick, label, sustained = groups[start].tolist()
            kind = self.forest.classes[label]
            severity: Severity = "medium" if sustained else "low"
            for places, is_named in self._by_source(tick, kind, severity, told[start:end], suspects["key"]):
                lead = places[-1]
                record = suspects[lead] if is_named else None
                findings.append(self._finding(kind, severity, rows.take(places), votes[lead], features[lead], record))
        return findings

    def _by_source(
        self, tick: int, kind: str, severity: Severity, places: Table, keys: Table
    ) -> Iterator[tuple[Table, bool]]:
        if tick // HOUR_MS != self._hour:
            self._hour = tick // HOUR_MS
            self._named.clear()
        named, keys = self._named[kind, severity], keys[places]
        is_crowd = np.ones(len(places), bool)
        for key in dict.fromkeys(keys.tolist()):
            if key in named or len(named) < NAMED_SOURCES[severity]:
                named.add(key)
                is_crowd &= keys != key
                yield places[keys == key], True
        if is_crowd.any():
            yield places[is_crowd], False

    def _finding(
        self, kind: str, severity: Severity, rows: Table, vote: float, features: Table, suspect: Record | None
    ) -> Finding:
        keys = rows[KEY_COLUMNS][-SAMPLE_FLOWS:].tolist()
        src_high, src_low, dst_high, dst_low, _, _, port, protocol, _ = keys[-1]
        src, dst, has_port = to_text(src_high, src_low), to_text(dst_high, dst_low), protocol in (TCP, UDP)
        service = protocol_name(protocol) + f" port {port}" * has_port
        flagged, judged = (
            (len(rows), len(rows)) if suspect is None else (int(suspect["flagged"]), int(suspect["flows"]))
        )
        if suspect is None:
            deed = f"flows from yet more sources for {kind}, such as one from {src}"
        elif flagged == 1:
            deed = f"a flow from {src} for {kind}, going"
        else:
            deed = f"{flagged:,} of {judged:,} flows from {src} for attacks such as {kind}, the latest going"
        one_target = (rows["dst_high"] == dst_high).all() and (rows["dst_low"] == dst_low).all()
        one_service = (rows["dst_port"] == port).all() and (rows["protocol"] == protocol).all()
        count = Measure(
            "flagged_flows", "flows taken for attacks", flagged, round(judged * self._error_rate, 3), TRAINING
        )
        return Finding(
            tick=int(rows["tick"][0]),
            kind=kind,
            severity=severity,
            first=int(rows["start"].min()),
            last=int(rows["last"].max()),
            scores={"flow_forest": round(float(vote), 3)},
            measures=[count, *self._most_unusual(features)],
            summary=f"The trained model took {deed} to {dst} on {service}.",
            weight=flagged,
            quiet_ms=QUIET_MS,
            flows=keys,
            src=None if suspect is None else src,
            dst=dst if one_target else None,
            dst_port=port if one_service and has_port else None,
            protocol=protocol if one_service else None,
        )

    def _most_unusual(self, features: Table) -> list[Measure]:
        usual = self.calibration.usual
        observed = dict(zip(self.forest.feature_names, features.tolist(), strict=True))

        def strangeness(name: str) -> float:
            median, spread = usual[name]
            return abs(math.log1p(abs(observed[name])) - math.log1p(abs(median))) / spread

        names = sorted((name for name in observed if name in usual), key=strangeness, reverse=True)[:MEASURES]
        return [
            Measure(name, FLOW_FEATURES[name].meaning, round(observed[name], 3), usual[name][0], TRAINING)
            for name in names
        ]


def attack_votes(shares: Table, benign: int) -> Table:
    """Rounded, so that the order in which leaves were summed cannot put a vote over a threshold."""
    return np.asarray((1 - shares[:, benign]).round(4).clip(0, 1))


def _at_most_a_tick(ticks: Table) -> Table:
    """The places to judge: all of a quiet tick, and evenly spaced ones of a busy tick."""
    starts = np.flatnonzero(np.diff(ticks, prepend=-1))
    sizes = np.diff(starts, append=len(ticks))
    rank = np.arange(len(ticks)) - np.repeat(starts, sizes)
    return np.flatnonzero(rank * MAX_FLOWS_A_TICK % np.repeat(sizes, sizes) < MAX_FLOWS_A_TICK)


@lean_kernel
def _weigh(
    rows: Table, is_flagged: Table, is_sure: Table, steps: tuple[float, float], table: keyed.Keyed, after: Table
) -> None:
    """A CUSUM test on each source's flows, with the source's record `after` each flagged one, which comes labelled."""
    for place in range(len(rows)):
        row, record = rows[place], after[place]
        key = mix_address(1, row["src_high"], row["src_low"])
        found = keyed.find(table, key)
        slot = table.records[max(found, 0)]
        is_held = found != keyed.NONE and slot["evidence"] > 0 and row["tick"] - slot["flagged_at"] <= QUIET_MS
        if not is_flagged[place]:
            if is_held:
                slot["flows"] += 1
                slot["evidence"] += steps[1]
            continue
        # One that was flagged again is worth more, so that a spoofed flood does not push out a real suspect.
        slot = keyed.used(table, key, row["tick"] + (QUIET_MS if is_held else -QUIET_MS))
        if not is_held:
            slot["flagged"], slot["flows"], slot["evidence"] = 0, 0, 0.0
        if is_sure[place] or slot["flagged"] == 0:
            slot["label"] = record["label"]
        slot["flagged_at"] = row["tick"]
        slot["flagged"] += 1
        slot["flows"] += 1
        slot["evidence"] = min(slot["evidence"] + steps[0], 2 * ENOUGH_EVIDENCE)
        record["key"], record["evidence"], record["label"] = key, slot["evidence"], slot["label"]
        record["flagged"], record["flows"] = slot["flagged"], slot["flows"]
