"""What analysts have blocked, and what may never be."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_network

from sqlalchemy import Connection, delete, func, select

from oddflow.common.alerts import Alert, rfc3339
from oddflow.common.errors import OddflowError
from oddflow.common.ports import DNS_PORT
from oddflow.common.reserved import NO_HOSTS, WIDEST_PREFIX
from oddflow.console.store.database import advance, now, upsert
from oddflow.console.store.schema import blocks

Networks = Sequence[IPv4Network | IPv6Network]
MOST_BLOCKS = 10_000  # at once; far more than people make by hand


@dataclass(frozen=True)
class Block:
    id: int
    address: str  # or a range
    alert_id: str | None
    reason: str
    created: str
    expires: str


def objection(address: str, local: Networks) -> str | None:
    """Why it may not be blocked."""
    network = ip_network(address)
    if network.prefixlen < WIDEST_PREFIX[network.version]:
        return f"{address} is wider than a /{WIDEST_PREFIX[network.version]}"
    for networks, what in ((local, "local network"), (NO_HOSTS, "reserved range")):
        if met := next((each for each in networks if each.version == network.version and each.overlaps(network)), None):
            return f"{address} overlaps the {what} {met}"
    return None


def outside_parties(alert: Alert, local: Networks) -> list[str]:
    """Without a resolver that only passed a domain's names on."""
    sources = [alert.src_network or alert.src, *alert.sources]
    targets = [] if alert.dst_port == DNS_PORT and alert.domain else [alert.dst or alert.network, *alert.targets]
    return [each for each in dict.fromkeys([*sources, *targets]) if each and not objection(each, local)]


def in_force(connection: Connection, local: Networks, among: Sequence[str] | None = None) -> list[Block]:
    """The newest first. One whose address has turned out to be local is not."""
    wanted = select(blocks) if among is None else select(blocks).where(blocks.c.address.in_(among))
    rows = connection.execute(wanted.where(blocks.c.expires > now()).order_by(blocks.c.id.desc()))
    return [
        Block(row.id, row.address, row.alert_id, row.reason, rfc3339(row.created), rfc3339(row.expires))
        for row in rows
        if not objection(row.address, local)
    ]


def add(
    connection: Connection, address: str, alert_id: str | None, reason: str, expires: int, local: Networks
) -> Block:
    """An address that is blocked already takes the new terms."""
    if why := objection(address, local):
        raise OddflowError(f"{why}, and cannot be blocked")
    connection.execute(delete(blocks).where(blocks.c.expires <= now()))
    if connection.execute(select(func.count()).where(blocks.c.address != address)).scalar_one() >= MOST_BLOCKS:
        raise OddflowError(f"there are {MOST_BLOCKS:,} blocks already; undo some, or join them into CIDR ranges")
    terms = {"alert_id": alert_id, "reason": reason, "expires": expires}
    statement = upsert(connection, blocks).values(address=address, created=now(), **terms)
    statement = statement.on_conflict_do_update(index_elements=[blocks.c.address], set_=terms)
    number, created = connection.execute(statement.returning(blocks.c.id, blocks.c.created)).one()
    advance(connection)
    return Block(number, address, alert_id, reason, rfc3339(created), rfc3339(expires))


def remove(connection: Connection, number: int) -> bool:
    advance(connection)
    return connection.execute(delete(blocks).where(blocks.c.id == number)).rowcount > 0


def outermost(addresses: Iterable[str]) -> list[IPv4Network | IPv6Network]:
    """In order, and none within another, which nftables would refuse."""
    kept: list[IPv4Network | IPv6Network] = []
    for network in sorted(map(ip_network, addresses), key=lambda each: (each.version, int(each[0]), each.prefixlen)):
        if not (kept and network[0] in kept[-1]):
            kept.append(network)
    return kept
