"""Templates (RFC 3954, RFC 7011) as steps through a record, and the one loop that follows them."""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from oddflow.common.raw import be16, byte, int64
from oddflow.common.tables import Table
from oddflow.inputs.capture.frames import Bytes
from oddflow.inputs.capture.layers import LINK_ETHERNET, LINK_RAW
from oddflow.inputs.netflow import elements, sflow
from oddflow.inputs.netflow.values import ABSENT, SRC, read_address, read_packet
from oddflow_detectors.compiled import helper, lean_kernel

V5, V9, IPFIX = 5, 9, 10
FIRST_DATA_SET = 256
VARIABLE = 0xFFFF  # in place of a length: each record gives its own
MOST_STEPS = 128  # fields of use or of variable length, and the runs between them; real templates have a few dozen
LARGEST_NUMBER = 1 << 48  # beyond any count or date, and far from overflowing in sums
NTP_TO_EPOCH = 2_208_988_800  # seconds
STEP = np.dtype([("row", "u1"), ("form", "u1"), ("length", "u2")])
Field = tuple[int, int, int]  # enterprise, number and length


class Malformed(ValueError):
    pass


class Template(NamedTuple):
    steps: bytes  # STEPs; none for sFlow, whose samples describe themselves
    least_size: int
    is_fixed: bool = True
    is_options: bool = False
    has_flows: bool = True

    def count(self, records: bytes) -> int:
        """What is too short to be one more record is padding."""
        if self.is_fixed:
            return len(records) // self.least_size
        data, steps = np.frombuffer(bytearray(records), np.uint8), np.frombuffer(self.steps, STEP)
        if (count := _count(data, steps, self.least_size)) < 0:
            raise Malformed("a field is longer than its set")
        return count


def template_of(fields: Iterable[Field], is_options: bool = False) -> Template:
    """Each step takes a byte at least, so no template makes a set cost more than its length."""
    steps: list[list[int]] = []
    seen, size = set(), 0
    for enterprise, number, length in fields:
        if not length:
            continue
        is_repeat = (enterprise, number) in seen  # the first is of the outermost header
        row, form = (None if is_repeat else elements.ELEMENTS.get((enterprise, number))) or (0, elements.UNUSED)
        seen.add((enterprise, number))
        size += 1 if length == VARIABLE else length
        if steps and form == steps[-1][1] == elements.UNUSED and steps[-1][2] + length < VARIABLE:
            steps[-1][2] += length
        else:
            steps.append([row, form, length])
    if not 0 < len(steps) <= MOST_STEPS:
        raise Malformed("a template is empty or too long")
    packed = b"".join(struct.pack("=BBH", *step) for step in steps)
    has_flows = not is_options and any(row == SRC and form != elements.UNUSED for row, form, _ in steps)
    return Template(packed, size, all(length != VARIABLE for *_, length in steps), is_options, has_flows)


# Version 5 has one layout, which is written here as a template would give it.
_V5_FIELDS = zip((8, 12, 0, 10, 0, 2, 1, 22, 21, 7, 11, 0, 6, 4, 0), b"\4\4\4\2\2\4\4\4\4\2\2\1\1\1\11", strict=True)
V5_TEMPLATE = template_of((0, number, length) for number, length in _V5_FIELDS)
SFLOW_TEMPLATE = Template(b"", 8)


def templates_in(body: bytes, version: int, is_options: bool) -> Iterator[tuple[int, Template]]:
    """By id. Raises struct.error where the set ends within one."""
    at = 0
    while at + 4 <= len(body):
        number, count = struct.unpack_from("!HH", body, at)
        at, scopes = at + 4, 0
        if not count and (version == IPFIX or not number or not is_options):
            continue  # padding, or a withdrawal, which UDP may not carry (RFC 7011, 8.4)
        if is_options:
            if version == V9:  # which gives the bytes of the scopes, and of the rest
                scopes, count = count // 4, (count + struct.unpack_from("!H", body, at)[0]) // 4
            at += 2
        fields: list[Field] = []
        for place in range(count):
            field, length = struct.unpack_from("!HH", body, at)
            at, enterprise = at + 4, elements.V9_SCOPE if place < scopes else 0
            if version == IPFIX and field & 0x8000:
                field, enterprise, at = field & 0x7FFF, struct.unpack_from("!I", body, at)[0], at + 4
            fields.append((enterprise, field, length))
        if number < FIRST_DATA_SET:
            raise Malformed(f"a template has the reserved id {number}")
        yield number, template_of(fields, is_options)


def read_sets(sets: list[tuple[Template, bytes, int]], values: Table) -> None:
    """Each set comes with its template's count of its records, on which the loop relies to stay within it."""
    places: dict[bytes, int] = {}
    table, at, all_steps = [], 0, 0
    for template, body, count in sets:
        steps = len(template.steps) // STEP.itemsize
        if template.steps not in places:
            places[template.steps], all_steps = all_steps, all_steps + steps
        table.append((at, at + len(body), count, places[template.steps], steps))
        at += len(body)
    data = np.frombuffer(bytearray().join(body for _, body, _ in sets), np.uint8)
    _read_sets(data, np.array(table, np.int64), np.frombuffer(b"".join(places), STEP), values)


@helper
def _field_at(data: Bytes, at: int, end: int, length: int) -> tuple[int, int]:
    """Where a field's value starts and ends. It may claim to end beyond the set."""
    if length != VARIABLE:
        return at, at + length
    if at < end and byte(data, at) < 255:
        return at + 1, at + 1 + byte(data, at)
    return at + 3, at + 3 + (be16(data, at + 1) if at + 3 <= end else 0)


@lean_kernel
def _count(data: Bytes, steps: Table, least_size: int) -> int:
    at, count = int64(0), 0
    while at + least_size <= len(data):
        for step in steps:
            at = _field_at(data, at, len(data), int64(step["length"]))[1]
        count += 1
    return count if at <= len(data) else -1


@lean_kernel
def _read_sets(data: Bytes, sets: Table, steps: Table, values: Table) -> None:
    record = 0
    for index in range(len(sets)):
        at, end, count, first_step, step_count = sets[index]
        for _ in range(count):
            column = values[:, record]
            record += 1
            if not step_count:
                at = sflow.read_sample(data, at, end, column)
            for place in range(first_step, first_step + step_count):
                step = steps[place]
                start, at = _field_at(data, at, end, int64(step["length"]))
                if step["form"] != elements.UNUSED:
                    _read_field(data, start, at, int64(step["form"]), column, int64(step["row"]))


@helper
def _read_field(data: Bytes, at: int, end: int, form: int, values: Table, row: int) -> None:
    if form == elements.ADDRESS:
        read_address(data, at, end - at, values, row)
    elif form in (elements.FRAME, elements.IP_PACKET):
        read_packet(data, at, end, int64(LINK_ETHERNET if form == elements.FRAME else LINK_RAW), values)
    elif 0 < end - at <= 8:  # a number may be sent in fewer bytes than its type has
        number = 0
        for place in range(at, end):
            number = number << 8 | byte(data, place)
        if form == elements.NTP_TIME and number:
            number = (((number >> 32) - NTP_TO_EPOCH) & 0xFFFFFFFF) * 1000 + ((number & 0xFFFFFFFF) * 1000 >> 32)
        if not 0 <= number <= LARGEST_NUMBER:
            return
        if form == elements.SECONDS:
            number = max(values[row], 0) or min(number * 1000, LARGEST_NUMBER)  # a finer time stands
        elif form == elements.MICROSECONDS:
            number //= 1000
        elif form == elements.TYPE_AND_CODE:
            number, values[row + 1] = number >> 8, max(values[row + 1], number & 0xFF)
        is_date = form in (elements.SECONDS, elements.MILLISECONDS, elements.NTP_TIME)
        if number or (values[row] == ABSENT and not is_date):  # of two fields for one thing, the unused one is 0
            values[row] = number
