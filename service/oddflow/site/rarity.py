"""Whether a channel's server is rare and new in its site. Each caller says how much history it needs to be sure."""

from oddflow.common.tables import Table

NEW_FOR_SECONDS = 2 * 86400


def is_rare(channels: Table, least_hosts: int) -> Table:
    """No other host calls it. Among fewer hosts than that, this says nothing."""
    rare: Table = (channels["server_hosts"] <= 1) & (channels["site_hosts"] >= least_hosts)
    return rare


def is_new(channels: Table, least_seconds: float | Table) -> Table:
    """It appeared lately, after the site had been watched that long without it."""
    watched_without = channels["site_seconds"] - channels["server_seconds"]
    new: Table = (watched_without >= least_seconds) & (channels["server_seconds"] < NEW_FOR_SECONDS)
    return new
