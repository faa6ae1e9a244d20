"""What the API says of hosts. Names, users, providers and organisations are others' text."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

from pydantic import BaseModel, Field, TypeAdapter

from oddflow.common.alerts import Severity
from oddflow.common.identity import Source
from oddflow.console.store.involvement import Role
from oddflow.console.store.records import Document, StoredAlert


class Place(BaseModel):
    address: str
    local: bool
    provider: str | None = None
    country: str | None = Field(default=None, description="With an `mmdb` file, as are `asn` and `organisation`.")
    asn: int | None = None
    organisation: str | None = None


class Who(Place):
    name: str | None
    mac: str | None
    users: list[str]


class Parties(BaseModel):
    src: Who | None
    dst: Who | None


class Totals(BaseModel):
    sent: int = Field(description="IP bytes.")
    received: int
    packets: int
    flows: int


class Worst(BaseModel):
    id: str
    kind: str
    severity: Severity


class Ranked(Who):
    risk: int
    incidents: int = Field(description="Those that are neither suppressed, resolved nor false.")
    worst: Worst | None
    sent: int | None = Field(default=None, description="In the last stored day. Null where its traffic was not kept.")
    received: int | None = None
    packets: int | None = None
    flows: int | None = None


class Hosts(BaseModel):
    items: list[Ranked]


class Known(BaseModel):
    value: str
    source: Source
    first_seen: str
    last_seen: str


class Peer(Place, Totals):
    name: str | None
    first_seen: str
    last_seen: str
    is_new: bool = Field(description="The host first talked to it lately, after a time without.")
    is_rare: bool = Field(description="Hardly any other host talks to it.")
    hosts: int = Field(description="How many talk to it.")


class Service(BaseModel):
    protocol: int
    port: int
    application: str | None
    clients: int
    flows: int
    bytes: int
    first_seen: str


@dataclass(frozen=True)
class Involvement(StoredAlert):
    role: Role = "source"

    @staticmethod
    def of(document: Document, role: Role) -> "Involvement":
        return _adapter().validate_python(document | {"role": role})


@cache
def _adapter() -> TypeAdapter[Involvement]:
    return TypeAdapter(Involvement)


class Event(BaseModel):
    time: str
    what: Literal["name", "mac", "user", "incident", "peer", "service"]
    text: str
    alert_id: str | None = None
    severity: Severity | None = None
    address: str | None = None


class Host(Who):
    risk: int
    names: list[Known]
    macs: list[Known]
    logins: list[Known]
    totals: Totals | None = Field(description="Null where its traffic was not kept.")
    note: str | None = Field(description="What is missing, and why.")
    peers: list[Peer]
    peer_count: int
    services: list[Service]
    incidents: list[Involvement]
    story: list[Event]
