"""One vector as a Python object, for the few that become findings."""

from typing import Any

from oddflow.common.addresses import to_text, widened
from oddflow.common.flows import TCP, UDP
from oddflow.common.scopes import Scope
from oddflow.common.tables import Record, Table
from oddflow.windows.layout import Layout


class Window:
    """The parties are those that the window's key fixes, or that most of its traffic has in common."""

    def __init__(self, layout: Layout, vector: Record, values: Table, samples: Table) -> None:
        self.features = layout.features
        self.scope, self.horizon = Scope(vector["scope"]), int(vector["horizon"])
        self.tick, self.first, self.last = int(vector["tick"]), int(vector["first"]), int(vector["last"])
        self.values: list[float] = values.tolist()
        self.flows: list[tuple[Any, ...]] = samples[: vector["sample_count"]].tolist()
        self.name = vector["name"].tobytes().partition(b"\0")[0].decode("ascii", "replace") or None
        newest = samples[0]
        src, dst = to_text(newest["src_high"], newest["src_low"]), to_text(newest["dst_high"], newest["dst_low"])
        top = to_text(vector["top_high"], vector["top_low"]) if vector["top_high"] or vector["top_low"] else None
        self.src: str | None = src
        sources = samples["src_low"][: max(vector["sample_count"], 1)]
        has_moved = self.scope != Scope.destination and (sources != vector["host_low"]).any()
        self.src_network = widened(src, 32, 64) if has_moved else None
        self.dst: str | None = dst
        self.dst_port: int | None = int(newest["dst_port"]) if newest["protocol"] in (TCP, UDP) else None
        self.protocol: int | None = int(newest["protocol"])
        if self.scope == Scope.source:
            self.dst, self.dst_port, self.protocol = top, None, None
        elif self.scope == Scope.destination:
            self.src, self.dst = top, to_text(vector["host_high"], vector["host_low"])
            self.dst_port, self.protocol = int(vector["top_port"]) or None, self._main_protocol()
        elif self.scope == Scope.pair:
            self.dst_port, self.protocol = None, self._main_protocol()
        elif self.scope == Scope.fan_out:
            self.dst = None

    def __getitem__(self, name: str) -> float:
        feature = self.features[name]
        divisor = 1 if feature.per is None else self.values[feature.per]
        return self.values[feature.place] / divisor if divisor else 0

    def _main_protocol(self) -> int | None:
        """By packets at a destination, where a flood can be one flow beside others, and otherwise by flows."""
        tcp_share = self["bare_tcp_share" if self.scope == Scope.destination and self["bare_packets"] else "tcp_share"]
        if tcp_share > 0.9:
            return TCP
        if tcp_share > 0.1:
            return None
        return self.protocol if self.protocol != TCP else UDP if self["udp_flows"] else None
