"""What a search for flows can ask."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from oddflow.common.protocols import PROTOCOL_WORDS
from oddflow.common.suppression import NO_NUL, Moment, Network, Port

PROTOCOLS = {word: number for number, word in PROTOCOL_WORDS.items()}
Order = Literal["newest", "oldest", "largest"]
Group = Literal["peers", "ports", "names", "applications", "clients", "services"]
Rank = Literal["bytes", "flows", "packets"]
Text = Annotated[str, Field(min_length=1, max_length=300, pattern=NO_NUL)]


def _protocol(value: object) -> object:
    if isinstance(value, str) and not value.strip().isdecimal():
        if (name := value.strip().lower()) not in PROTOCOLS:
            raise ValueError(f"must be {', '.join(PROTOCOLS)} or a number")
        return PROTOCOLS[name]
    return value


def _with_pluses(value: object) -> object:
    """An ID that is pasted into a URL has spaces for them."""
    return value.replace(" ", "+") if isinstance(value, str) else value


class Filter(BaseModel):
    """A flow must match every part given."""

    model_config = ConfigDict(extra="forbid")

    since: Moment | None = Field(default=None, description="Still going at or after this time.")
    until: Moment | None = Field(default=None, description="Begun at or before this time.")
    address: Network | None = Field(default=None, description="An address or CIDR range, as either party.")
    peer: Network | None = Field(default=None, description="The other party.")
    src: Network | None = Field(default=None, description="The client.")
    dst: Network | None = Field(default=None, description="The server.")
    port: Port | None = Field(default=None, description="Either party's port.")
    dst_port: Port | None = Field(default=None, description="The server's port.")
    protocol: Annotated[int, Field(ge=0, le=255), BeforeValidator(_protocol)] | None = Field(
        default=None, description="tcp, udp, icmp, icmp6 or a number."
    )
    name: Text | None = Field(default=None, description="A domain and all below it, or a local host's name.")
    application: Text | None = Field(default=None, description="Such as TLS.Google, or one part of that.")
    outcome: Literal["answered", "refused", "unanswered"] | None = Field(
        default=None, description="answered, refused or unanswered."
    )
    community_id: Annotated[str, Field(pattern=r"^1:[A-Za-z0-9+/]{27}=$"), BeforeValidator(_with_pluses)] | None = (
        Field(default=None, description="As Zeek, Suricata and Wireshark give it.")
    )
