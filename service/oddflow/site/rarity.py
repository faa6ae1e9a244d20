"""Whether a channel's server is rare and new in its site. Each caller says how much history it needs to be sure."""

from oddflow.common.tables import Table

NEW_FOR_SECONDS = 2 * 86400


def is_rare(channels: Table, least_hosts: int) -> Table:
    """No other host calls it. Among fewer hosts than that, this says nothing."""
    rare: Table = (channels["server_hosts"] <= 1) & (channels["site_hosts"] >= least_hosts)
    return rare


def is_new(channels: Table, least_seconds: float | Table, age: Table | None = None) -> Table:
    """It appeared lately, after the site had been watched that long without it. `age` replaces the server's seconds."""
    age = channels["server_seconds"] if age is None else age
    new: Table = (channels["site_seconds"] - age >= least_seconds) & (age < NEW_FOR_SECONDS)
    return new
