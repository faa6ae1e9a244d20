"""Counts the signs that a connection's server gives the orders. No text is kept."""

import numpy as np

from oddflow.common.flows import OPENED, TCP
from oddflow.common.ports import FIRST_EPHEMERAL_PORT
from oddflow.common.tables import Record, Table
from oddflow.kinds.reverse_shell import words
from oddflow.kinds.reverse_shell.words import BANNERS, OTHER_PROTOCOLS, OUTPUTS
from oddflow.signals.contract import Reader, Signal
from oddflow.signals.patterns import contains, matches
from oddflow.signals.reading import CLIENT, SERVER, is_repeat, note_of, payload_of, report_counts
from oddflow_detectors.compiled import helper, inlined

PAUSE_MS = 1000  # after this much silence, a message is no reply to the last
ANSWER_MS = 5000  # a command's output has begun by then, and pauses no longer
LONGEST_ORDER, LONGEST_KEYSTROKE = 300, 80  # bytes, with what encryption adds
OPENING_BYTES = 600  # a banner and a first prompt fit in these
SEARCHED_BYTES = 256  # of each message
FULL_PACKET = 1200  # one that large was cut by the network, so its end is not that of a message
MOST_STRAYS, STRAYS_AN_ANSWER = 24, 8  # beyond these, it is an ordinary conversation, and is read no further
LARGEST_STAGE = 1 << 24
UNSURE = -1

# The flow's counts so far. The victim is who opened it, and the operator the other.
COUNTS = np.dtype(
    [
        ("row", "i8"),
        # In the clear.
        ("commands", "i8"),  # a bit for each everyday command that was answered
        ("lines", "u4"),  # from the operator, that were answered
        ("prompts", "u4"),
        ("outputs", "u4"),  # messages like those of everyday commands
        # By shape. An order is a short message from the operator that ends a silence.
        ("answers", "u4"),  # to orders, and longer than they
        ("order_sizes", "i8"),  # a bit for each that was answered, modulo 63
        ("answer_sizes", "i8"),  # a bit for each power of two
        ("order_bytes", "i8"),
        ("answer_bytes", "i8"),
        ("echoes", "u4"),  # keystrokes that came back
        ("initiatives", "u4"),  # silences that the victim ended
        ("strays", "u4"),  # packets that are part of no order or answer
        ("replies", "u4"),  # times that the victim spoke after the operator
        ("stage_bytes", "u4"),  # from the operator before the victim's first word
        ("has_program", "?"),  # among those
        ("opens_as_shell", "?"),  # the victim began with a banner or a prompt
        ("is_turned", "?"),  # the victim is the row's server: the flow was met in its middle
    ],
    align=True,
)
NOTE = np.dtype(
    [
        ("counts", COUNTS),
        *[(name, "i8") for name in ("record", "last", "victim_bytes", "order_size", "answer_size", "command")],
        ("echoable", "i8"),  # a command that the client itself typed, and that a terminal's server sends back
        ("sequences", "u4", 2),
        *[(name, "?") for name in ("operator_spoke", "operator_spoke_last", "awaits_line")],
    ],
    align=True,
)


def read(packet: Record) -> bool:
    victim = _victim(packet)
    if victim == UNSURE:
        return False
    payload, note = payload_of(packet), note_of(packet, NOTE)
    if is_repeat(packet, note):
        return True
    counts, is_victim = note["counts"], packet["side"] == victim
    is_first = note["victim_bytes"] == 0 if is_victim else not note["operator_spoke"]
    if is_first and matches(payload, 0, OTHER_PROTOCOLS):
        return False
    if not is_victim and not counts["prompts"] and _has_prompt(payload, packet["size"]):
        return False  # an ordinary login
    silence, note["last"] = packet["time"] - note["last"], packet["time"]
    if is_victim:
        _read_answer(note, payload, packet["size"])
        _shape_answer(note, packet["size"], silence)
    else:
        _read_order(note, payload, packet["size"])
        _shape_order(note, packet["size"], silence)
    note["operator_spoke_last"] = not is_victim
    note["operator_spoke"] |= not is_victim
    has_words = counts["prompts"] or counts["commands"] or counts["opens_as_shell"] or counts["has_program"]
    if is_victim and (has_words or (counts["answers"] > 1 and packet["state"] & OPENED)):
        counts["is_turned"] = victim == SERVER
        report_counts(packet, note, COUNTS)
    if counts["stage_bytes"] > LARGEST_STAGE:
        return False
    is_at_work = (has_words and counts["replies"]) or counts["opens_as_shell"]
    return bool(
        is_at_work or counts["strays"] <= MOST_STRAYS + STRAYS_AN_ANSWER * (counts["answers"] + counts["echoes"])
    )


@inlined
def _victim(packet: Record) -> int:
    """Without the handshake, only the ports tell a reverse shell from a login that is seen from its middle."""
    client, server = packet["client_port"], packet["server_port"]
    if packet["state"] & OPENED or server < FIRST_EPHEMERAL_PORT <= client or server < 1024 <= client:
        return CLIENT
    return SERVER if 1024 <= client < FIRST_EPHEMERAL_PORT <= server else UNSURE


@inlined
def _has_prompt(payload: Table, size: int) -> bool:
    return (
        size == len(payload) and size < FULL_PACKET and words.is_readable(payload) and words.ends_with_prompt(payload)
    )


@helper
def _read_order(note: Record, payload: Table, size: int) -> None:
    counts = note["counts"]
    if note["victim_bytes"] == 0:
        if counts["stage_bytes"] < FULL_PACKET and words.starts_program(payload):
            counts["has_program"] = True
        counts["stage_bytes"] += size
    if size == len(payload) and words.is_line(payload):
        command = words.command_bit(payload) & ~note["echoable"]
        if command or words.ends_line(payload):
            note["command"], note["awaits_line"] = note["command"] | command, True


@helper
def _read_answer(note: Record, payload: Table, size: int) -> None:
    counts = note["counts"]
    counts["replies"] += note["operator_spoke_last"]
    counts["lines"] += note["awaits_line"]
    answered = note["command"]
    counts["commands"] |= answered
    note["awaits_line"], note["command"] = False, 0
    note["victim_bytes"] += size
    if not words.is_readable(payload):
        return
    note["echoable"] = words.command_bit(payload[:SEARCHED_BYTES]) & ~answered
    has_prompt = _has_prompt(payload, size)
    counts["prompts"] += has_prompt
    if note["victim_bytes"] <= OPENING_BYTES and has_prompt:
        counts["opens_as_shell"] = True
    if counts["commands"]:
        counts["outputs"] += contains(payload[:SEARCHED_BYTES], OUTPUTS)
    if note["victim_bytes"] <= OPENING_BYTES:
        counts["outputs"] += contains(payload, BANNERS)


@helper
def _shape_order(note: Record, size: int, silence: int) -> None:
    counts, order, answer = note["counts"], note["order_size"], note["answer_size"]
    is_echoed = 0 < order == answer == size <= LONGEST_KEYSTROKE
    if answer > order > 0:
        counts["answer_sizes"] |= 1 << int(np.log2(answer))
    if silence >= PAUSE_MS or is_echoed:
        counts["echoes"] += silence < PAUSE_MS
        order = size
    else:
        order = order + size if order and not answer else 0
    is_order = 0 < order <= LONGEST_ORDER
    note["order_size"], note["answer_size"] = order * is_order, 0
    counts["strays"] += not is_order and note["victim_bytes"] > 0


@helper
def _shape_answer(note: Record, size: int, silence: int) -> None:
    counts, order, before = note["counts"], note["order_size"], note["answer_size"]
    if silence >= ANSWER_MS or (silence >= PAUSE_MS and not order):
        counts["initiatives"] += 1
        note["order_size"] = 0
    elif not order:
        counts["strays"] += 1
    else:
        note["answer_size"] += size
        if before > order:
            counts["answer_bytes"] += size
        elif before + size > order:
            counts["answers"] += 1
            counts["order_sizes"] |= 1 << order % 63
            counts["order_bytes"] += order
            counts["answer_bytes"] += before + size


SIGNAL = Signal("shell", COUNTS, Reader(read, protocols=(TCP,), note=NOTE))
