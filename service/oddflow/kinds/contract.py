"""What a kind of alert says of itself: its facts, and how its findings bear on others."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from oddflow.common.alerts import Finding, Technique


@dataclass(frozen=True)
class Kind:
    package: str  # its folder, as `__name__`; the last part is the kind's name
    technique: Technique | None
    advice: str  # what the analyst should check first
    # Findings with this in common are one incident. A call is a pair in one direction.
    merges_by: Literal["source", "victim", "pair", "call"] = "source"
    longest_pause_ms: int = 900_000  # an attack that is back this soon only paused, and its incident reopens
    is_vague: bool = False  # often innocent: baselines still learn from its host, and it explains little
    takes_second_signs: bool = False  # a related attack by the same host makes it graver
    graver_kind: str | None = None  # whose name it then takes
    as_second_sign: str | None = None  # ends "the host is also behind ...", if it makes others graver
    is_witness: bool = False  # though `low`, a suspect one is a second sign for the same two hosts
    is_background: bool = False  # the Internet does it to every public address, all day
    fits_own_traffic: bool = False  # oddflow's own connections can look like it, and are then not reported
    forges_source: bool = False  # its packets bear its target's address, and not its source's
    from_anomaly_stage: bool = False
    # Whether, of two findings that overlap in time, the second is only another view of the first's traffic.
    explains: Callable[[Finding, Finding], bool] = lambda own, other: False
    is_explained_by: Callable[[Finding, Finding, "Kind"], bool] = lambda own, other, kind: False
    explains_amounts: bool = True  # its traffic is enough to be the cause of an anomaly
    roves: bool = False  # whom it reaches varies from run to run, so a `false` verdict's rule names only its source
    target_matters: bool = False  # though it roves, that rule keeps the target of an alert that has just one
    picks_targets: bool = False  # with no one `dst`, all whom its source reached meanwhile are its targets
    false_rule_lasts: timedelta | None = None

    @property
    def name(self) -> str:
        return self.package.rpartition(".")[2]


def same_source(one: Finding, other: Finding) -> bool:
    return one.src == other.src is not None


def same_target(one: Finding, other: Finding) -> bool:
    return one.dst == other.dst is not None
