"""The ways in which traffic is grouped into windows."""

from enum import IntEnum


class Scope(IntEnum):
    """Each attack has a scope in which the same host's ordinary traffic does not dilute it.

    The numbers are names, which stored baselines use: never change one, and never compare two by size.
    """

    source = 0
    destination = 1
    channel = 2  # source, destination, protocol and port
    pair = 3  # source and destination, over all ports
    fan_out = 4  # source, protocol and port, over all destinations
    domain = 5  # source and the DNS domain it asks about


HOST_SCOPES = (Scope.source, Scope.destination)
BASELINE_SCOPES = (*HOST_SCOPES, Scope.channel)  # those that the anomaly stage examines
FLOW_SCOPES = (*BASELINE_SCOPES, Scope.pair, Scope.fan_out)  # those whose key a flow alone gives
