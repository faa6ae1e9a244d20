"""What travels through Kafka and rests in checkpoints: a mark, a version, and JSON and arrays under Zstandard."""

import struct
import sys
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from oddflow.cluster import planes
from oddflow.cluster.batches import TABLES
from oddflow.common.alerts import Finding
from oddflow.common.errors import OddflowError
from oddflow.common.flows import FlowBatch, Table
from oddflow_detectors.compiled import helper, lean_kernel

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MARK, VERSION = b"oddflow", 1
PREFIX = struct.Struct("<7sBQQ")  # then the sizes of the JSON and of the arrays
ZSTD: dict[int, int] = {zstd.CompressionParameter.compression_level: 1, zstd.CompressionParameter.checksum_flag: 1}
LARGEST_MESSAGE = 900_000  # below Kafka's default limit
LARGEST_CONTENT = 32 << 20  # of a message, decompressed
LATEST_TIME = 1 << 44  # in the year 2527
SENSOR_NAME = r"^[A-Za-z0-9][A-Za-z0-9._:-]{0,63}$"
LAYOUT = {name: getattr(FlowBatch(0), name).dtype for name in TABLES}  # a change to these needs a new VERSION
Time = Annotated[int, Field(ge=0, le=LATEST_TIME)]
Count = Annotated[int, Field(ge=0, lt=1 << 56)]


class Unreadable(OddflowError):
    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason  # the label under which it is counted


class Header(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants", ser_json_bytes="hex", val_json_bytes="hex")


class Flows(Header):
    """From a sensor to one partition. A batch follows it."""

    sensor: str = Field(pattern=SENSOR_NAME)
    started: Time  # by the wall clock, which tells one run of the sensor from the next
    live: bool
    partitions: int = Field(ge=1, le=1024)
    until: Time = 0  # the sensor has sent all its ticks up to this one
    ended: bool = False
    lengths: tuple[Count, Count, Count, Count, Count] = (0, 0, 0, 0, 0)  # of the batch's tables


class Report(Header):
    """From a partition to the keeper of the incidents."""

    partition: int = Field(ge=0, lt=1024)
    partitions: int = Field(ge=1, le=1024)
    sequence: tuple[int, int, int]  # grows, and is the same when a partition reads its messages again
    era: Time  # when the newest sensor that it has heard of started
    until: Time
    ended: bool
    findings: list[Finding]


class SensorNews(Header):
    """From a sensor to the keeper: its health, and the traffic to add to the metrics and the timeline."""

    sensor: str = Field(pattern=SENSOR_NAME)
    figures: dict[Annotated[str, Field(pattern="^[a-z_]{1,40}$")], Annotated[float, Field(allow_inf_nan=False)]]
    protocols: list[tuple[Literal["bytes", "packets", "flows"], Literal["tcp", "udp", "icmp", "other"], Count]]
    traffic: list[tuple[Annotated[bytes, Field(max_length=17)], int, Time, Count, Count, Count, Count]]


class ToKeeper(Header):
    content: Report | SensorNews


Kind = TypeVar("Kind", bound=Header)


def pack(header: Header, *arrays: bytes | memoryview) -> bytes:
    text = header.model_dump_json().encode()
    content = b"".join([text, *arrays])
    return PREFIX.pack(MARK, VERSION, len(text), len(content) - len(text)) + zstd.compress(content, options=ZSTD)


def unpack(kind: type[Kind], packed: bytes, largest: int = LARGEST_CONTENT) -> tuple[Kind, memoryview]:
    if len(packed) < PREFIX.size or not packed.startswith(MARK):
        raise Unreadable("malformed", "it is not from oddflow")
    _, version, text_size, array_size = PREFIX.unpack_from(packed)
    if version > VERSION:
        raise Unreadable("newer", f"its format {version} is newer than this release reads; upgrade oddflow")
    if text_size + array_size > largest:
        raise Unreadable("malformed", "it is too large")
    try:
        reader = zstd.ZstdDecompressor()
        content = reader.decompress(memoryview(packed)[PREFIX.size :], text_size + array_size + 1)
        if not reader.eof or len(content) != text_size + array_size:
            raise Unreadable("malformed", "it is cut short")
        return kind.model_validate_json(content[:text_size]), memoryview(content)[text_size:]
    except (zstd.ZstdError, ValidationError) as error:
        raise Unreadable("malformed", "it is damaged") from error


def pack_flows(header: Flows, batch: FlowBatch) -> bytes:
    tables = [getattr(batch, name) for name in TABLES]
    return pack(header.model_copy(update={"lengths": tuple(map(len, tables))}), *map(planes.pack, tables))


def unpack_flows(packed: bytes) -> tuple[Flows, FlowBatch]:
    header, content = unpack(Flows, packed)
    shapes = list(zip(header.lengths, LAYOUT.values(), strict=True))
    if sum(length * dtype.itemsize for length, dtype in shapes) > LARGEST_CONTENT:
        raise Unreadable("malformed", "it is too large")
    try:
        tables = dict(zip(TABLES, planes.unpack(content, shapes), strict=True))
    except ValueError as error:
        raise Unreadable("malformed", "its tables do not have the stated lengths") from error
    batch = FlowBatch(header.until, **tables, labels=None, sensors=())
    if not _is_sound(batch.rows, batch.shares, batch.totals, batch.queries, len(batch.names)):
        raise Unreadable("malformed", "its rows are impossible")
    return header, batch


@lean_kernel
def _is_sound(rows: Table, shares: Table, totals: Table, queries: Table, names: int) -> bool:
    """The engine's compiled loops check no index, so nothing reaches them unchecked."""
    if len(shares) != len(rows):
        return False
    tick = 1
    for index in range(len(rows)):
        row, share = rows[index], shares[index]
        if not (tick <= row["tick"] <= LATEST_TIME and -1 <= row["name"] < names):
            return False
        tick = row["tick"]
        for time in (row["start"], row["first"], row["last"]):
            if not 0 <= time <= LATEST_TIME:
                return False
        for weight in (share["weight"], share["peers"], share["ports"]):
            if not 1 <= weight <= 1e6:
                return False
    return _points_into(totals, len(rows)) and _points_into(queries, len(rows))


@helper
def _points_into(table: Table, rows: int) -> bool:
    place = 0
    for record in table:
        if not place <= record["row"] < rows:
            return False
        place = record["row"]
    return True
