"""Finds this machine's addresses and those of its destinations, on a thread, since DNS can hang."""

import socket
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from ipaddress import ip_address
from typing import Self

import psutil

from oddflow.common.addresses import plain
from oddflow.common.own_traffic import Destination, OwnTraffic

REFRESH_SECONDS = 60  # leases and DNS answers change, but more slowly than a beacon takes to show
FIRST_WAIT_SECONDS = 2  # for the first answers, before detection starts without them
MOST_ADDRESSES = 256  # remembered for one destination, whose provider may rotate through many


class OwnAddresses:
    """`traffic` may be read from any thread. `destinations` is asked at each refresh, since a reload can add one."""

    def __init__(self, destinations: Callable[[], Iterable[Destination]]) -> None:
        self._destinations, self.traffic = destinations, OwnTraffic(destinations=tuple(destinations()))
        self._ready, self._closing = threading.Event(), threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._work, name="oddflow-addresses", daemon=True).start()
        if self.traffic.destinations:
            self._ready.wait(FIRST_WAIT_SECONDS)
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()

    def _work(self) -> None:
        while not self._closing.is_set():
            known = {(each.host, each.port): each for each in self.traffic.destinations}
            if named := [known.get((each.host, each.port), each) for each in self._destinations()]:
                self.traffic = replace(self.traffic, sources=_of_this_machine())
            self.traffic = replace(self.traffic, destinations=tuple(map(_resolved, named)))
            self._ready.set()
            self._closing.wait(REFRESH_SECONDS)


def _of_this_machine() -> frozenset[str]:
    with suppress(OSError):
        found = [each for addresses in psutil.net_if_addrs().values() for each in addresses]
        return frozenset(
            plain(ip_address(each.address)) for each in found if each.family in (socket.AF_INET, socket.AF_INET6)
        )
    return frozenset()


def _resolved(destination: Destination) -> Destination:
    with suppress(OSError, ValueError):
        known = destination.addresses if len(destination.addresses) < MOST_ADDRESSES else frozenset()
        found = {plain(ip_address(answer[4][0])) for answer in socket.getaddrinfo(destination.host, None)}
        return replace(destination, addresses=known | found)
    return destination
