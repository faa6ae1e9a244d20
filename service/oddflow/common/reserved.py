"""Addresses that are no outside party's."""

from ipaddress import ip_network

# This machine, the link, groups and broadcast.
NO_HOSTS = tuple(
    map(ip_network, ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3", "::/96", "fe80::/10", "ff00::/8"))
)
WIDEST_PREFIX = {4: 8, 6: 16}  # by IP version; no one party has more
