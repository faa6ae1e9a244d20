"""The fields that are of use, by IANA's numbers for IPFIX. NetFlow v9 shares them."""

from oddflow.inputs.netflow import values as v

# How a field is written.
UNUSED, NUMBER, ADDRESS, TYPE_AND_CODE, SECONDS, MILLISECONDS, MICROSECONDS, NTP_TIME, FRAME, IP_PACKET = range(10)
REVERSE = 29305  # the enterprise whose fields are IANA's, for a biflow's other direction (RFC 5103)
V9_SCOPE = -1  # in place of an enterprise, since v9 numbers the scopes of options apart from its fields

_BY_FORM: dict[int, dict[int, tuple[int, ...]]] = {
    ADDRESS: {v.SRC: (8, 27), v.DST: (12, 28), v.TRANSLATED_DST: (226, 282, 40002)},  # from 40000, an older ASA's
    NUMBER: {
        v.SRC_PORT: (7, 180, 182),
        v.DST_PORT: (11, 181, 183),
        v.TRANSLATED_PORT: (228, 40004),
        v.PROTOCOL: (4,),
        v.FLAGS: (6,),
        v.ICMP_TYPE: (176, 178),
        v.ICMP_CODE: (177, 179),
        v.PACKETS: (2, 298),
        v.PACKETS_BACK: (299,),
        v.BYTES: (1,),
        v.PAYLOAD: (231,),
        v.PAYLOAD_BACK: (232,),
        v.TOTAL_PACKETS: (86,),
        v.TOTAL_BYTES: (85,),
        v.OUT_PACKETS: (24,),
        v.OUT_BYTES: (23,),
        v.START_UPTIME: (22,),
        v.END_UPTIME: (21,),
        v.DURATION: (161,),
        v.RATE: (34, 50),
        v.PICKED: (305, 309),
        v.SKIPPED: (306,),
        v.POPULATION: (310,),
        v.SAMPLER: (48, 302),
        v.INTERFACE: (10,),
        v.DIRECTION: (61,),
        v.INITIATOR: (239,),
        v.EVENT: (233, 40005),
    },
    TYPE_AND_CODE: {v.ICMP_TYPE: (32, 139)},
    SECONDS: {v.START: (150,), v.END: (151,), v.EVENT_TIME: (322,)},
    MILLISECONDS: {v.START: (152,), v.END: (153,), v.EVENT_TIME: (323,), v.BOOT: (160,)},
    MICROSECONDS: {v.START_AGE: (158,), v.END_AGE: (159,), v.DURATION: (162,)},
    NTP_TIME: {v.START: (154, 156), v.END: (155, 157), v.EVENT_TIME: (324, 325)},
    FRAME: {v.SRC: (315,)},
    IP_PACKET: {v.SRC: (313,)},
}
_BACK = {
    v.FLAGS: v.FLAGS_BACK,
    v.ICMP_TYPE: v.ICMP_TYPE_BACK,
    v.PACKETS: v.PACKETS_BACK,
    v.BYTES: v.BYTES_BACK,
    v.TOTAL_PACKETS: v.TOTAL_PACKETS_BACK,
    v.TOTAL_BYTES: v.TOTAL_BYTES_BACK,
}
# By enterprise and number: the row that a field fills, and its form.
ELEMENTS = {(0, number): (row, form) for form, rows in _BY_FORM.items() for row in rows for number in rows[row]}
ELEMENTS |= {(REVERSE, number): (_BACK[row], form) for (_, number), (row, form) in ELEMENTS.items() if row in _BACK}
ELEMENTS[V9_SCOPE, 2] = v.INTERFACE, NUMBER
