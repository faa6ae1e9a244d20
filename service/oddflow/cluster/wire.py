"""What travels through Kafka and rests in checkpoints: a mark, a version, and JSON and arrays under Zstandard."""

import struct
import sys
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from oddflow.common.alerts import Finding
from oddflow.common.errors import OddflowError
from oddflow.common.identity import Sighting

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MARK, VERSION = b"oddflow", 2  # a new table, column or signal needs no new version
PREFIX = struct.Struct("<7sBQQ")  # then the sizes of the JSON and of the arrays
ZSTD: dict[int, int] = {zstd.CompressionParameter.compression_level: 1, zstd.CompressionParameter.checksum_flag: 1}
# Zstandard refers back to this text, so that a quiet sensor's messages do not consist of column names. It is part of
# the format: never edit it. Names that it lacks only take more bytes.
USUAL_TEXT = zstd.ZstdDict(
    b'{"sensor":"","started":1,"live":true,"partitions":8,"until":1000,"ended":false,"tables":{"rows":[1,"src_high:u'
    b"8 src_low:u8 dst_high:u8 dst_low:u8 start:i8 src_port:u2 dst_port:u2 protocol:u1 state:u2 events:u2 flow_id:i8"
    b" tick:i8 first:i8 last:i8 up_bytes:i8 down_bytes:i8 up_payload:i8 down_payload:i8 up_packets:i8 down_packets:i"
    b'8 up_messages:u4 down_messages:u4 turns:u4 stalls:u4"],"totals":[1,"row:i8 up_packets:i8 up_bytes:i8 up_payloa'
    b'd:i8 down_packets:i8 down_bytes:i8 down_payload:i8 turns:f4 handshake_ms:f4 statistics:f4:2:13"],"dns":[1,"row'
    b':i8 name_hash:u8 domain_hash:u8 domain:S64 prefix_length:u2 longest_label:u2 prefix_symbols:u2 type:u2"],"appl'
    b'ications":[1,"row:i8 application:S40 server_name:S80"],"logins":[1,"row:i8 logins:u4 denials:u4"],"echo":[1,"r'
    b'ow:i8 echoes:u4 odd_echoes:u4"],"shares":[1,"row:i8 sensors:u8 side:u4 weight:f4 peers:f4 ports:f4"]}}',
    is_raw=True,
)
LARGEST_MESSAGE = 900_000  # bytes, which is below Kafka's default limit
LARGEST_CONTENT = 32 << 20  # bytes of a message once unpacked, so that a forged one cannot fill the memory
LARGEST_CHECKPOINT = 1 << 32  # likewise; the caps of a partition's tables keep it well below
LATEST_TIME = 1 << 44  # in the year 2527, so that no sum of times overflows
SENSOR_NAME = r"^[A-Za-z0-9][A-Za-z0-9._:-]{0,63}$"
Time = Annotated[int, Field(ge=0, le=LATEST_TIME)]
Count = Annotated[int, Field(ge=0, lt=1 << 56)]
Columns = Annotated[str, Field(max_length=10_000)]  # as `columns.describe` writes them


class Unreadable(OddflowError):
    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason  # the label under which it is counted


class Header(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants", ser_json_bytes="hex", val_json_bytes="hex")


class FlowsHeader(Header):
    """From a sensor to one partition. A batch follows it."""

    sensor: str = Field(pattern=SENSOR_NAME)
    started: Time  # by the wall clock, which tells one run of the sensor from the next
    live: bool
    partitions: int = Field(ge=1, le=1024)
    until: Time = 0  # the sensor has sent all its ticks up to this one
    ended: bool = False
    # By name, the length and columns of each table that follows. An empty one is left out.
    tables: dict[str, tuple[Count, Columns]] = Field(default_factory=dict, max_length=256)


class PartitionReport(Header):
    """From a partition to the keeper of the incidents."""

    partition: int = Field(ge=0, lt=1024)
    partitions: int = Field(ge=1, le=1024)
    sequence: tuple[int, int, int]  # grows, and is the same when a partition reads its messages again
    newest_sensor_start: Time  # of those that it has heard; tells one replay from the next
    until: Time
    ended: bool
    findings: list[Finding]


class SensorNews(Header):
    """From a sensor to the keeper: its health, the traffic to add to the metrics and the timeline, and hosts' names."""

    sensor: str = Field(pattern=SENSOR_NAME)
    figures: dict[Annotated[str, Field(pattern="^[a-z_]{1,40}$")], Annotated[float, Field(allow_inf_nan=False)]]
    protocols: list[tuple[Literal["bytes", "packets", "flows"], Literal["tcp", "udp", "icmp", "other"], Count]]
    traffic: list[tuple[Annotated[bytes, Field(max_length=17)], int, Time, Count, Count, Count, Count]]
    sightings: list[Sighting] = Field(default_factory=list)


class ToKeeper(Header):
    content: PartitionReport | SensorNews


Model = TypeVar("Model", bound=Header)


def pack(header: Header, *arrays: bytes | memoryview) -> bytes:
    return enclose(header.model_dump_json().encode(), *arrays)


def unpack(model: type[Model], packed: bytes, largest: int = LARGEST_CONTENT) -> tuple[Model, memoryview]:
    text, arrays = contents(packed, VERSION, largest)
    try:
        return model.model_validate_json(text), arrays
    except ValidationError as error:
        raise Unreadable("malformed", "it is damaged") from error


def enclose(text: bytes, *arrays: bytes | memoryview) -> bytes:
    content = b"".join([text, *arrays])
    compressed = zstd.compress(content, options=ZSTD, zstd_dict=USUAL_TEXT.as_prefix)
    return PREFIX.pack(MARK, VERSION, len(text), len(content) - len(text)) + compressed


def contents(packed: bytes, expected_version: int, largest: int) -> tuple[bytes, memoryview]:
    """The JSON, and the arrays."""
    if len(packed) < PREFIX.size or not packed.startswith(MARK):
        raise Unreadable("malformed", "it is not from oddflow")
    _, version, text_size, array_size = PREFIX.unpack_from(packed)
    if version > VERSION:
        raise Unreadable("newer", f"its format {version} is newer than this release reads; upgrade oddflow")
    if version != expected_version:
        raise Unreadable("malformed", f"its format {version} is unknown")
    if text_size + array_size > largest:
        raise Unreadable("malformed", "it is too large")
    try:
        reader = zstd.ZstdDecompressor(USUAL_TEXT.as_prefix)
        content = reader.decompress(memoryview(packed)[PREFIX.size :], text_size + array_size + 1)
    except zstd.ZstdError as error:
        raise Unreadable("malformed", "it is damaged") from error
    if not reader.eof or len(content) != text_size + array_size:
        raise Unreadable("malformed", "it is cut short")
    return content[:text_size], memoryview(content)[text_size:]
