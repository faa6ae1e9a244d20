"""Every setting. Each is a flag, an ODDFLOW_* variable and a key in one TOML file, in that order of precedence."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Any, get_origin
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    ByteSize,
    ConfigDict,
    Field,
    HttpUrl,
    IPvAnyNetwork,
    PrivateAttr,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from oddflow.common.alerts import Severity
from oddflow.common.errors import OddflowError
from oddflow.common.suppression import Rule, parse_network

PREFIX = "ODDFLOW_"
CONFIG_VARIABLE = "ODDFLOW_CONFIG"
LARGEST_FILE = 4_000_000  # bytes; room for thousands of suppressions, and a capture given by mistake is refused
DEFAULT_MEMORY_MB = 1500  # what the tables take once all have the largest sizes that their owners give
SHORTEST_TOKEN = 8  # characters; a shorter one can be guessed over the network
LEAST_KEPT_PACKETS = 10**7  # bytes; a smaller ring would not hold the blocks in which packets come
PRIVATE_RANGES = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16", "fc00::/7", "fe80::/10")


class DetectionSettings(BaseModel):
    local_networks: list[IPvAnyNetwork] = Field(
        default=[ip_network(network) for network in PRIVATE_RANGES],
        description="The networks that you defend. If unset, the private ranges and what the traffic shows.",
    )
    alert_budget: float = Field(
        default=1.0, gt=0, le=1000, description="Anomaly alerts a day that ordinary traffic should cost."
    )
    anomaly_stages: list[str] = Field(
        default=["baselines", "ga-ldof", "proximity"],
        description="What examines the windows that the forest passed: these, or other registered scorers.",
    )
    memory_mb: int = Field(
        default=DEFAULT_MEMORY_MB,
        ge=50,
        le=50_000,
        description="Megabytes that the tables may grow to on a large site.",
    )
    model: Path | None = Field(default=None, description="A per-flow forest made by `oddflow train`.")

    @field_validator("local_networks")
    @classmethod
    def _in_their_own_version(cls, networks: list[IPv4Network | IPv6Network]) -> list[IPv4Network | IPv6Network]:
        return [parse_network(str(each)) for each in networks]


class ListSettings(BaseModel):
    indicators: list[SecretStr] = Field(default=[], description="A file or URL of bad addresses, ranges and domains.")
    indicators_minutes: float = Field(default=60, gt=0, le=1e6, description="Minutes between downloads of each URL.")

    @field_validator("indicators")
    @classmethod
    def _can_be_fetched(cls, places: list[SecretStr]) -> list[SecretStr]:
        if not all(_is_web_url(place) for each in places if "://" in (place := each.get_secret_value())):
            raise ValueError("takes files, and valid URLs that start with http:// or https://")
        return places


def _is_web_url(text: str) -> bool:
    """After a # in a password, the rest of it would be shown as the list's name."""
    try:
        url = urlsplit(text)
        return bool(url.scheme in ("http", "https") and url.hostname and url.port != 0 and "@" not in url.fragment)
    except ValueError:
        return False


class StateSettings(BaseModel):
    state: Path | None = Field(default=None, description="The folder that keeps alerts and baselines.")
    retention_days: float = Field(
        default=90, gt=0, le=36500, description="Days that an alert is kept after it was last written."
    )
    max_alerts: int = Field(default=1_000_000, ge=1, description="The most alerts kept. The oldest go first.")
    mmdb: list[Path] = Field(default=[], description="A file of addresses' countries or ASNs, in MaxMind's format.")
    checkpoint_seconds: float = Field(default=60, gt=0, description="Seconds between saves of what is remembered.")


class HistorySettings(BaseModel):
    history: bool = Field(default=True, description="Whether flows are kept: on or off.")
    history_days: float = Field(default=30, gt=0, le=36500, description="Days that a flow is kept after it was stored.")
    history_gb: float = Field(default=10, gt=0, le=1e6, description="Gigabytes of flows kept. The oldest go first.")
    history_folder: Path | None = Field(
        default=None, description="Where flows are kept, if not in the state folder. A cluster shares one."
    )

    def history_in(self, state: Path | None) -> Path | None:
        return (self.history_folder or (state and state / "history")) if self.history else None


class CollectSettings(BaseModel):
    listen: str | None = Field(default=None, description="Take NetFlow, IPFIX and sFlow on this UDP HOST:PORT.")
    exporters: list[IPvAnyNetwork] = Field(default=[], description="Take them only from this address or network.")
    sampling_rate: int = Field(
        default=1, ge=1, lt=1 << 32, description="One packet in so many is sampled by exporters that do not say."
    )

    @field_validator("listen", mode="before")
    @classmethod
    def _is_host_and_port(cls, value: Any) -> str:
        found = re.fullmatch(r"(?:(\[[^\]]+\]|[^:\[\]]*):)?([0-9]{1,5})", str(value))
        if not found or int(found[2]) > 65535:
            raise ValueError("must be HOST:PORT, such as 0.0.0.0:2055 or [::]:2055")
        return f"{found[1] or '127.0.0.1'}:{found[2]}"


class AccessSettings(BaseModel):
    host: str = Field(
        default="127.0.0.1", min_length=1, description="The server's address. Beyond loopback it needs a token."
    )
    port: int = Field(default=8400, ge=0, le=65535, description="The server's port.")
    token: SecretStr | None = Field(default=None, description="Guards all but the health checks. Prefer a file.")
    token_file: Path | None = Field(default=None, description="A file that holds the token.")
    blocklist_token: SecretStr | None = Field(default=None, description="Lets a firewall read /blocklist, and no more.")

    @field_validator("blocklist_token")
    @classmethod
    def _is_hard_to_guess(cls, token: SecretStr | None) -> SecretStr | None:
        if token is not None and not re.fullmatch(rf"[!-~]{{{SHORTEST_TOKEN},}}", token.get_secret_value()):
            raise ValueError(f"must be {SHORTEST_TOKEN} or more ASCII characters: try `openssl rand -hex 24`")
        return token

    def secret(self) -> str | None:
        if self.token:
            token = self.token.get_secret_value().strip()
        elif self.token_file:
            token = self.token_file.read_text(encoding="utf-8-sig", errors="replace").strip()
        else:
            return None
        if len(token) < SHORTEST_TOKEN or not (token.isascii() and token.isprintable()):
            raise OddflowError(
                f"the token must be {SHORTEST_TOKEN} or more ASCII characters: try `openssl rand -hex 24`"
            )
        return token


class NotifySettings(BaseModel):
    eve_file: Path | None = Field(default=None, description="Append alerts to this file as Suricata EVE JSON.")
    alertmanager: list[SecretStr] = Field(default=[], description="Send alerts to the Alertmanager at this URL.")
    notify: list[SecretStr] = Field(default=[], description="Send alerts to this Apprise URL: chat, mail, syslog.")
    notify_severity: Severity = Field(default="medium", description="The lowest severity that is sent.")
    notify_seconds: float = Field(
        default=30, ge=0, description="The least time between messages to one Apprise URL. What waits goes as one."
    )
    link: str | None = Field(default=None, description="The web page's public URL, for links in notifications.")

    @field_validator("link")
    @classmethod
    def _is_a_url(cls, link: str | None) -> str | None:
        try:
            return str(HttpUrl(link)).rstrip("/") if link else None
        except ValidationError:
            raise ValueError("must be a whole URL, such as https://oddflow.example.org") from None

    def notifies(self) -> bool:
        return bool(self.eve_file or self.alertmanager or self.notify)


class KafkaSettings(BaseModel):
    kafka: str = Field(default="127.0.0.1:9092", min_length=1, description="The brokers, as HOST:PORT,HOST:PORT.")
    kafka_config: Path | None = Field(
        default=None, description="A file of librdkafka's KEY=VALUE settings, such as those for TLS and SASL."
    )
    topic: str = Field(
        default="oddflow", pattern=r"^[A-Za-z0-9._-]{1,200}$", description="Names the topics and the consumer group."
    )
    partitions: int = Field(default=8, ge=1, le=1024, description="Partitions of the flows topic, if it is new.")


class PublisherSettings(BaseModel):
    buffer_mb: int = Field(
        default=256, ge=1, le=1_000_000, description="Compressed megabytes that a sensor holds while Kafka is away."
    )
    send_users: bool = Field(
        default=False, description="With `on`, hosts' users are sent too, and whoever reads Kafka sees their names."
    )


class WorkerSettings(BaseModel):
    patience_seconds: float = Field(
        default=15, ge=2, le=3600, description="How long a partition waits for a silent or late sensor."
    )


class Settings(
    DetectionSettings,
    ListSettings,
    StateSettings,
    HistorySettings,
    CollectSettings,
    AccessSettings,
    NotifySettings,
    KafkaSettings,
    PublisherSettings,
    WorkerSettings,
):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    database: SecretStr | None = Field(
        default=None, description="A cluster's store, as postgresql://USER@HOST/NAME. Prefer the variable."
    )
    keep_packets: ByteSize = Field(
        default=ByteSize(0), description="Keep incidents' packets, with this much memory and as much disk, as 512MB."
    )
    suppress: list[Rule] = Field(default=[], description="Suppressions, as [[suppress]] tables in the file.")
    _config: Path | None = PrivateAttr(default=None)
    _flags: Mapping[str, Any] = PrivateAttr(default={})

    def read_again(self) -> "Settings":
        return load_settings(self._flags, self._config)

    def paths(self) -> list[Path | None]:
        """What a command reads or keeps because of its settings."""
        return [
            self._config,
            self.model,
            self.state,
            self.history_folder,
            self.token_file,
            self.kafka_config,
            *self.mmdb,
            *(Path(place) for each in self.indicators if "://" not in (place := each.get_secret_value())),
        ]

    @field_validator("keep_packets")
    @classmethod
    def _holds_something(cls, size: ByteSize) -> ByteSize:
        if 0 < size < LEAST_KEPT_PACKETS:
            raise ValueError("must be 10MB or more, or 0 to keep none")
        return size

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        """A list may be typed with spaces between its items, or with commas where they are not URLs."""
        annotation: Any = cls.model_fields[info.field_name or ""].annotation
        items = [value] if isinstance(value, str) else value
        if get_origin(annotation) is list and isinstance(items, list) and all(isinstance(item, str) for item in items):
            if annotation == list[Path]:
                return [_expanded(path) for item in items for path in item.split(",")]
            if info.field_name == "indicators":
                return [place for item in items for place in _files_or_urls(item)]
            words = " ".join(items)
            return (words if annotation == list[SecretStr] else words.replace(",", " ")).split()
        if annotation == Path | None and isinstance(value, str):
            return _expanded(value)
        return value.lower() if annotation == Severity and isinstance(value, str) else value


def _expanded(path: str) -> Path:
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise ValueError("there is no home folder for its ~ to stand for") from None


def _files_or_urls(text: str) -> list[str]:
    if os.path.exists(os.path.expanduser(text)):  # noqa: PTH110, PTH111 (Path's raise errors on a long URL)
        return [text]
    return [place for word in text.split() for place in ([word] if "://" in word else word.split(",")) if place]


def load_settings(flags: Mapping[str, Any] = {}, config: Path | None = None) -> Settings:
    if config is None and os.environ.get(CONFIG_VARIABLE):
        config = Path(os.environ[CONFIG_VARIABLE])
    given = {key: (f"{key} in {config}", value) for key, value in (_read(config) if config else {}).items()}
    for variable, value in os.environ.items():
        if variable.startswith(PREFIX) and variable != CONFIG_VARIABLE and value:
            given[variable.removeprefix(PREFIX).lower()] = (variable, value)
    given |= {key: ("--" + key.replace("_", "-"), value) for key, value in flags.items() if value is not None}
    try:
        settings = Settings.model_validate({key: value for key, (_, value) in given.items()})
        settings._config, settings._flags = config, flags
        return settings
    except ValidationError as invalid:
        # The value itself stays out of the message: it may be a secret.
        first = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
        key, *inner = first["loc"]
        place = ", ".join([given[str(key)][0], *(f"item {at + 1}" if isinstance(at, int) else at for at in inner)])
        if first["type"] != "extra_forbidden":
            raise OddflowError(f"{place}: {first['msg'].removeprefix('Value error, ')}") from None
        known = (Rule if inner else Settings).model_fields
        close = difflib.get_close_matches(str(first["loc"][-1]).lower(), known, n=1)
        raise OddflowError(f"{place}: no such setting" + (f"; did you mean {close[0]}?" if close else "")) from None


def _read(config: Path) -> dict[str, Any]:
    with config.open("rb") as file:
        content = file.read(LARGEST_FILE + 1)
    if len(content) > LARGEST_FILE:
        raise OddflowError(f"{config} is too large for a settings file (over {LARGEST_FILE:,} bytes)")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise OddflowError(f"{config} is not TOML in UTF-8: {error}") from None
