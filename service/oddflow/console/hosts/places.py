"""Where an address is: on the site, or with which provider, in which country and network."""

import logging
from collections.abc import Callable, Sequence
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import Any

from oddflow.common.errors import OddflowError
from oddflow.console.hosts.shapes import Place

ProviderOf = Callable[[str], str | None]
# Where MaxMind's and DB-IP's files keep each fact, and then IPinfo's and others'.
LAYOUTS: dict[str, tuple[tuple[str, ...], ...]] = {
    "country": (("country", "iso_code"), ("registered_country", "iso_code"), ("country_code",), ("country",)),
    "asn": (("autonomous_system_number",), ("traits", "autonomous_system_number"), ("asn",)),
    "organisation": (("autonomous_system_organization",), ("traits", "autonomous_system_organization"), ("as_name",)),
}
REMEMBERED = 8192  # addresses; a page asks for the same peers every few seconds, and the files are slow to read
log = logging.getLogger(__name__)


class Places:
    def __init__(
        self,
        local_networks: Sequence[IPv4Network | IPv6Network] = (),
        files: Sequence[Path] = (),
        provider_of: ProviderOf = lambda _: None,
    ) -> None:
        self.local_networks, self._readers, self._provider_of = local_networks, [*map(_opened, files)], provider_of
        self.outside = lru_cache(REMEMBERED)(self._outside)

    def close(self) -> None:
        for reader in self._readers:
            reader.close()

    def _outside(self, address: str) -> Place:
        records = [_record(reader, address) for reader in self._readers]
        facts = {name: _fact(records, layouts) for name, layouts in LAYOUTS.items()}
        number = (facts.pop("asn") or "").removeprefix("AS")
        asn = int(number) if number.isdecimal() else None
        return Place(address=address, local=False, provider=self._provider_of(address), asn=asn, **facts)


def _opened(path: Path) -> Any:
    import maxminddb

    try:  # not mapped into memory: a file that is updated in place would then crash the sensor
        return maxminddb.open_database(path, maxminddb.MODE_FILE)
    except (maxminddb.InvalidDatabaseError, ValueError, TypeError):
        raise OddflowError(f"{path} is no mmdb file; an archive must be unpacked first") from None


def _record(reader: Any, address: str) -> Any:
    if ":" in address and reader.metadata().ip_version == 4:
        return None
    try:
        return reader.get(address)
    except Exception as error:  # damage shows as many kinds of error, and must not cost the host's page
        log.warning("An mmdb file is damaged, or was changed while in use: %r", error)
        return None


def _fact(records: list[Any], layouts: tuple[tuple[str, ...], ...]) -> str | None:
    for record in records:
        for keys in layouts:
            value = record
            for key in keys:
                value = value.get(key) if isinstance(value, dict) else None
            if value and isinstance(value, str | int):
                return str(value)
    return None
