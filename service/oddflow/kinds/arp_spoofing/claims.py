"""Follows which MAC claims which address, and judges those that press a claim on others unasked.

Two MACs for one address prove nothing: failover, new leases, proxies, bonds and bridges all cause that. But those
answer when asked, or announce a change and fall silent. A spoofer must keep overwriting its victims' caches.
"""

from typing import NamedTuple

from oddflow.common.addresses import IPV4_PREFIX
from oddflow.common.hashing import mix, mix_address
from oddflow.common.keyed import NONE, Keyed, find, new_table, used
from oddflow.common.raw import int64
from oddflow.common.tables import Record, Table
from oddflow.kinds.tracking import numbers
from oddflow_detectors.compiled import helper, lean_kernel

ANSWER_MS = 3000  # a reply this soon after the request was asked for
COPY_MS = 50  # a bridge repeats a message under its own MAC within this time
ROUND_MS = 300  # claims closer than this are one round: a burst, or a mirror's copies
QUICK_MS = 12_000  # most tools repeat every 1 to 10 s; caches are refreshed, and Wi-Fi kept alive, more slowly
LONGEST_PAUSE_MS = 35_000  # in a run of replies; the slowest tools repeat every 30 s
MEMORY_MS = 3_600_000  # for which a MAC is taken to have an address that it showed
REPORT_MS = 10_000  # between findings about one MAC
LEAST_CONTESTS = 2  # times that another MAC claims the address amid a run; once may be a failover and its return
# The rounds that a run needs: with two signs that the address is another's, with one, and with none.
FEW_ROUNDS, SOME_ROUNDS, MANY_ROUNDS = 4, 10, 20

REPLY, REQUEST, ANNOUNCEMENT = range(3)  # the ways to press a claim
NO_ADDRESS = IPV4_PREFIX  # 0.0.0.0


EXCHANGE = numbers("asked", "answered")  # by asker and wanted address: when last
ADDRESS = numbers("mac", "seen", "other_mac", "other_seen", "message")  # its last two claimants, and last message
HOLDING = numbers("used", "pressed", "accused")  # by MAC and address: when it last asked from it, and so on
RUN = numbers("first", "last", "rounds", "quick_rounds", "contests", "counted")  # by MAC, address, target and way
STATION = numbers("own", "own_seen", "first", "last", "forged", "addresses", "address", "reported")  # by MAC
VERDICT = numbers("row", "mac", "own", "address", "rival", "first", "forged", "addresses", "way")


class Tables(NamedTuple):
    exchanges: Keyed
    addresses: Keyed
    heard: Keyed  # addresses whose own messages reach the sensor, which would therefore see them ask
    holdings: Keyed
    runs: Keyed
    stations: Keyed


def new_tables() -> Tables:
    return Tables(
        exchanges=new_table(1 << 15, EXCHANGE),
        addresses=new_table(1 << 15, ADDRESS),
        heard=new_table(1 << 15, numbers("seen")),
        holdings=new_table(1 << 15, HOLDING),
        runs=new_table(1 << 14, RUN),
        stations=new_table(1 << 15, STATION),
    )


class Message(NamedTuple):
    time: int
    mac: int
    vlan: int
    address: int
    target: int


@lean_kernel
def follow(tables: Tables, rows: Table, records: Table, verdicts: Table) -> int:
    """Gives the number of verdicts written."""
    count = 0
    for record in records:
        row = rows[record["row"]]
        message = Message(
            row["first"], record["mac"], int64(record["vlan"]), int64(row["src_low"]), int64(row["dst_low"])
        )
        way = _way_of(tables.exchanges, message, record["is_reply"])
        if message.address == NO_ADDRESS:
            continue
        holders = used(tables.addresses, mix_address(0, message.vlan, message.address), message.time)
        if not _note_claim(holders, message, record["is_reply"]):
            continue
        holding = used(tables.holdings, mix_address(0, message.mac, message.address), message.time)
        station = used(tables.stations, mix(0, message.mac), message.time)
        if way != REPLY:
            _note_use(tables, message, holding, station, holders["other_seen"], record["is_reply"] or way != NONE)
        if way == NONE:
            continue
        run = used(tables.runs, _run_key(message.mac, message.address, message.target, way), message.time)
        if not _add_round(run, message.time, way, holders["other_seen"]):
            continue
        if way == REPLY and run["rounds"] > 1:
            holding["pressed"] = message.time
        own = _own_address(tables, station, message)
        rival = holders["other_mac"] * (message.time - holders["other_seen"] <= MEMORY_MS)
        if _is_forged(tables, message, run, way, holding, own, rival) and _accuse(station, holding, run, message):
            verdict = verdicts[count]
            verdict["row"], verdict["mac"], verdict["way"] = record["row"], message.mac, way
            verdict["own"], verdict["rival"] = own, rival
            verdict["address"], verdict["addresses"] = station["address"], station["addresses"]
            verdict["first"], verdict["forged"] = station["first"], station["forged"]
            count += 1
    return count


@helper
def _run_key(mac: int, address: int, target: int, way: int) -> int:
    return mix(mix(mix_address(0, mac, address), target), way)  # type: ignore[no-any-return]


@helper
def _way_of(exchanges: Keyed, message: Message, is_reply: bool) -> int:
    """How the message presses its claim, or NONE if it is an ordinary question or answer."""
    if message.target == message.address:
        return ANNOUNCEMENT
    if not is_reply:
        exchange = used(exchanges, mix_address(0, message.address, message.target), message.time)
        knows = exchange["asked"] <= exchange["answered"] and message.time - exchange["answered"] <= QUICK_MS
        exchange["asked"] = message.time
        return REQUEST if knows else NONE
    place = find(exchanges, mix_address(0, message.target, message.address))
    if place != NONE and message.time - exchanges.records[place]["asked"] <= ANSWER_MS:
        exchanges.records[place]["answered"] = message.time
        return NONE
    return ANNOUNCEMENT if message.target == NO_ADDRESS or message.target & 0xFF == 0xFF else REPLY


@helper
def _note_claim(holders: Record, message: Message, is_reply: bool) -> bool:
    """False for a bridge's copy."""
    content = message.target << 1 | int64(is_reply)
    if holders["mac"] != message.mac:
        if content == holders["message"] and message.time - holders["seen"] <= COPY_MS:
            return False
        holders["other_mac"], holders["other_seen"] = holders["mac"], holders["seen"]
    holders["mac"], holders["seen"], holders["message"] = message.mac, message.time, content
    return True


@helper
def _note_use(
    tables: Tables, message: Message, holding: Record, station: Record, rival_seen: int, is_passive: bool
) -> None:
    """Take the address for the MAC's own, unless it is in doubt or the MAC has a better one."""
    used(tables.heard, mix(0, message.address), message.time)["seen"] = message.time
    if not is_passive:
        holding["used"] = message.time
    if message.time - max(rival_seen, holding["pressed"]) <= MEMORY_MS:
        return
    if station["own"] == message.address or not _own_address(tables, station, message):
        station["own"], station["own_seen"] = message.address, message.time


@helper
def _own_address(tables: Tables, station: Record, message: Message) -> int:
    """Another address than the message's, that only this MAC has and that it presses on nobody. Or else 0."""
    own, time = station["own"], message.time
    if own == message.address or time - station["own_seen"] > MEMORY_MS:
        return 0
    holding, holders = (
        find(tables.holdings, mix_address(0, message.mac, own)),
        find(tables.addresses, mix_address(0, message.vlan, own)),
    )
    if holding != NONE and time - tables.holdings.records[holding]["pressed"] <= MEMORY_MS:
        return 0
    if holders != NONE:
        claimants = tables.addresses.records[holders]
        if claimants["mac"] != message.mac or claimants["other_seen"] >= station["own_seen"]:
            return 0
    return int(own)


@helper
def _add_round(run: Record, time: int, way: int, rival_seen: int) -> bool:
    pause = time - run["last"]
    if pause < ROUND_MS:
        return False
    if pause > (LONGEST_PAUSE_MS if way == REPLY else QUICK_MS):
        run["first"], run["rounds"], run["contests"], run["counted"] = time, 0, 0, 0
    else:
        run["contests"] += rival_seen > run["last"]
    run["last"], run["rounds"] = time, run["rounds"] + 1
    run["quick_rounds"] = run["quick_rounds"] + 1 if pause <= QUICK_MS else 1
    return True


@helper
def _is_forged(tables: Tables, message: Message, run: Record, way: int, holding: Record, own: int, rival: int) -> bool:
    if run["counted"]:
        return True
    if run["rounds"] < FEW_ROUNDS:
        return False
    if own and run["contests"] >= LEAST_CONTESTS:
        return True
    opposite = find(tables.runs, _run_key(message.mac, message.target, message.address, way))
    if opposite != NONE and way != ANNOUNCEMENT:  # it tells each of two hosts that it is the other
        other = tables.runs.records[opposite]
        if other["rounds"] >= FEW_ROUNDS - 1 and message.time - other["last"] <= LONGEST_PAUSE_MS:
            return True
    if way != REPLY:  # many devices announce their own address, or poll their gateway, without end
        return False
    if own and rival:
        return bool(run["quick_rounds"] >= FEW_ROUNDS)
    heard = find(tables.heard, mix(0, message.target))
    if heard == NONE or message.time - tables.heard.records[heard]["seen"] > MEMORY_MS:
        return False  # the sensor may see only the answers
    if message.time - holding["used"] <= MEMORY_MS or (rival ^ message.mac) >> 8 == 0:
        return False  # its own address, or that of a bond, whose ports have neighbouring MACs
    return bool(run["quick_rounds"] >= (SOME_ROUNDS if own or rival else MANY_ROUNDS))


@helper
def _accuse(station: Record, holding: Record, run: Record, message: Message) -> bool:
    """Add the run to the MAC's account, and say whether a finding is due."""
    if message.time - station["last"] > MEMORY_MS:
        station["first"], station["address"] = run["first"], message.address
        station["forged"] = station["addresses"] = 0
    is_new = holding["accused"] < station["first"]
    station["addresses"] += is_new
    station["forged"] += run["rounds"] - run["counted"]
    run["counted"] = run["rounds"]
    station["last"] = holding["accused"] = holding["pressed"] = message.time
    if message.time - station["reported"] < REPORT_MS and not (is_new and station["addresses"] == 2):
        return False
    station["reported"] = message.time
    return True
