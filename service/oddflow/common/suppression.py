"""Rules that hide known-good alerts."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from oddflow.common.alerts import Alert, Finding

PARTS = ("src", "dst", "dst_port", "kind", "domain")
LONGEST_NOTE = 2000  # characters


def parse_network(text: str) -> IPv4Network | IPv6Network:
    try:
        network = ip_network(text.strip(), strict=False)
    except ValueError:
        raise ValueError("must be an IP address or a CIDR range, such as 10.0.0.0/8 or 2001:db8::1") from None
    if isinstance(network, IPv6Network) and (mapped := network.network_address.ipv4_mapped):
        return IPv4Network((mapped, network.prefixlen - 96))
    return network


def _tidy_network(text: str) -> str:
    network = parse_network(text)
    return str(network.network_address if network.num_addresses == 1 else network)


def _tidy_domain(text: str) -> str:
    if not (name := text.strip().lower().removeprefix("*.").strip(".")):
        raise ValueError("must be a domain, such as example.com")
    return name


def _no_small_number(value: object) -> object:
    """Pydantic would take 2015 or 20150122 for seconds since 1970."""
    if re.fullmatch(r"[-+]?\d{0,9}(\.\d*)?", str(value).strip()):
        raise ValueError("must be a date or a time, such as 2015-01-22 or 2015-01-22T11:50:00Z")
    return value


def _in_utc(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 9999:
        raise ValueError("must lie between the years 1970 and 9998")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


NO_NUL = r"^[^\x00]*$"  # PostgreSQL cannot store one
Network = Annotated[str, Field(max_length=64, examples=["192.0.2.0/24"]), AfterValidator(_tidy_network)]
Domain = Annotated[str, Field(max_length=300, pattern=NO_NUL, examples=["example.com"]), AfterValidator(_tidy_domain)]
Kind = Annotated[str, Field(min_length=1, max_length=100, pattern=NO_NUL, examples=["port_scan"])]
AlertId = Annotated[str, Field(min_length=1, max_length=200, pattern=NO_NUL)]
Port = Annotated[int, Field(ge=0, le=65535)]
Moment = Annotated[datetime, BeforeValidator(_no_small_number), AfterValidator(_in_utc)]
Note = Annotated[str, Field(max_length=LONGEST_NOTE, pattern=NO_NUL)]


class Rule(BaseModel):
    """Hides the alerts that match every part given."""

    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)

    src: Network | None = Field(default=None, description="The acting party: an address or CIDR range.")
    dst: Network | None = Field(default=None, description="The targeted party: an address or CIDR range.")
    dst_port: Port | None = None
    kind: Kind | None = Field(default=None, description="In any letter case.")
    domain: Domain | None = Field(default=None, description="This domain and all below it.")
    incident: AlertId | None = Field(default=None, description="Only the alert with this id.")
    reason: Note = Field(min_length=1)
    expires: Moment | None = Field(default=None, description="By the wall clock. UTC unless it has an offset.")

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.parts() or self.incident):
            raise ValueError(f"give at least one of {', '.join(PARTS)}")
        return self

    def parts(self) -> dict[str, str | int]:
        return {name: value for name in PARTS if (value := getattr(self, name)) is not None}

    def expired(self) -> bool:
        return self.expires is not None and self.expires <= datetime.now(UTC)

    def hides(self, alert: Alert | Finding) -> bool:
        return (
            (self.kind is None or self.kind.lower() == alert.kind.lower())
            and self.dst_port in (None, alert.dst_port)
            and (self.domain is None or f".{alert.domain or ''}".lower().endswith(f".{self.domain}"))
            and self.incident in (None, getattr(alert, "id", None))
            and _within(alert.src_network or alert.src, self.src)
            and _within(alert.dst or alert.network, self.dst)
            and not self.expired()
        )


def _within(address: str | None, network: str | None) -> bool:
    """The address can be a network too."""
    if network is None or address is None:
        return network is None
    (first, last), (lowest, highest) = _ends(address), _ends(network)
    return lowest <= first and last <= highest


@lru_cache(maxsize=1 << 15)  # room for the networks of all the rules that a store takes
def _ends(network: str) -> tuple[tuple[int, int], tuple[int, int]]:
    parsed = ip_network(network)
    return (parsed.version, int(parsed[0])), (parsed.version, int(parsed[-1]))
