"""How hosts' facts read, in a story, a report and the terminal."""

from oddflow.common.protocols import protocol_name
from oddflow.console.hosts.shapes import Place, Service

SOURCE_NAMES = {"dhcp": "DHCP", "kerberos": "Kerberos", "netbios": "NetBIOS", "mdns": "mDNS", "ntlm": "NTLM"}
SOURCE_NAMES |= {"account": "computer account", "dns": "DNS", "arp": "ARP"}


def amount(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def titled(address: str, name: str | None) -> str:
    return f"{address} ({name})" if name and name != address else address


def service_of(service: Service) -> str:
    return titled(f"{protocol_name(service.protocol)} port {service.port}", service.application)


def whereabouts(place: Place) -> str:
    network = " ".join(filter(None, (f"AS{place.asn}" if place.asn else None, place.organisation)))
    return "local" if place.local else ", ".join(filter(None, (place.provider, network, place.country))) or "outside"


def moment(time: str) -> str:
    return time[:19].replace("T", " ")
