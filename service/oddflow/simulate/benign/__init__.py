"""Ordinary traffic, above all the kinds that look like attacks. Each behaviour runs one host from start to end."""

from collections.abc import Callable

from oddflow.simulate.benign import machines, names, people, servers
from oddflow.simulate.traffic import Traffic
from oddflow.simulate.wire import Address

Behaviour = Callable[[Traffic, Address, float, float], None]

BEHAVIOURS: tuple[Behaviour, ...] = (
    *(people.browsing, people.nat_gateway, people.blocked_browsing, people.file_sharing, people.call),
    *(people.download, people.streaming, people.mail_polling, people.remote_work, people.ping, people.traceroute),
    *(people.odd_ping, machines.remote_check, machines.cloud_sync, machines.uptime_check),
    *(names.resolver, names.bulk_lookups, names.busy_domain, names.discovery),
    *(servers.busy_server, servers.load_test, servers.database_client, servers.connection_pool),
    *(servers.file_transfers, servers.close_partners, servers.automation, servers.one_way_stream, servers.backup),
    *(machines.monitoring, machines.industrial_polling, machines.heartbeat, machines.housekeeping, machines.retries),
)
