"""The connections that oddflow itself makes, which are as regular as any beacon."""

from dataclasses import dataclass

from oddflow.common.addresses import to_text
from oddflow.common.alerts import Finding


@dataclass(frozen=True)
class Destination:
    host: str  # a name in lower case, or an address
    port: int
    addresses: frozenset[str] = frozenset()  # all that the host has resolved to

    def is_reached(self, dst: str | None, port: int | None, name: str | None) -> bool:
        """A name from the wire decides, since one address can serve many."""
        return port == self.port and (name.lower() == self.host if name and self.host != dst else dst in self.addresses)


@dataclass(frozen=True)
class OwnTraffic:
    """Of one machine."""

    sources: frozenset[str] = frozenset()
    destinations: tuple[Destination, ...] = ()

    def accounts_for(self, finding: Finding) -> bool:
        if finding.src and finding.dst_port is not None and (finding.dst or finding.domain):
            return self._holds(finding.src, finding.dst, finding.dst_port, finding.domain)
        # One about a host as a whole is judged by its sample flows.
        return bool(finding.flows) and all(
            self._holds(to_text(src_high, src_low), to_text(dst_high, dst_low), dst_port, None)
            for src_high, src_low, dst_high, dst_low, _, _, dst_port, *_ in finding.flows
        )

    def _holds(self, src: str, dst: str | None, port: int, name: str | None) -> bool:
        return src in self.sources and any(each.is_reached(dst, port, name) for each in self.destinations)
