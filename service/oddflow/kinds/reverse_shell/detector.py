"""How many signs make a reverse shell, and what is said of one."""

from collections.abc import Iterator

import numpy as np

from oddflow.common import risks
from oddflow.common.alerts import Finding, Measure
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import OPENED
from oddflow.common.ports import HOUSEKEEPING, PORT_ROLES
from oddflow.common.tables import Record, Table
from oddflow.kinds.detecting import row_finding
from oddflow.kinds.marking import MarkingDetector, parties, to_report
from oddflow.kinds.reverse_shell import KIND
from oddflow.kinds.reverse_shell.reader import COUNTS, SIGNAL

SIGNALS = (SIGNAL,)

LEAST_STAGE = 20_000  # bytes: smaller greetings are common, and hold no implant
LEAST_ANSWERS, LEAST_ANSWERS_AFTER_STAGE = 5, 3  # by shape alone, fewer happen by chance
LEAST_ORDER_SIZES, LEAST_ANSWER_SIZES = 4, 3  # polls, pushes and their receipts come in one or two sizes
LEAST_ECHOES = 15  # in a terminal every order is one keystroke, so the echoes stand in for their sizes
LEAST_LONG_ANSWER = 512  # bytes of one at least: a listing, and no receipt
LEAST_OUTPUT_RATIO = 3  # of the answers' bytes to the orders'
HANDSHAKE_STRAYS = 12  # packets that setting up encryption may take
QUIET_MS = 900_000  # an operator thinks between commands


class ReverseShells(MarkingDetector):
    loss = "encrypted reverse shells"

    def examine(self, batch: FlowBatch) -> Iterator[Finding]:
        counts = batch.table(SIGNAL.name, COUNTS)
        is_nameless = self.marked(batch, _is_nameless(batch.applications), counts)
        if not len(counts):
            return
        rows = batch.rows.take(counts["row"])
        is_opened = rows["state"] & OPENED != 0
        is_nameless &= is_opened & (PORT_ROLES[rows["dst_port"]] & HOUSEKEEPING == 0)
        is_plain = _is_plain(counts)
        is_staged = is_opened & (counts["stage_bytes"] >= LEAST_STAGE)
        is_staged &= np.where(
            counts["has_program"],
            counts["replies"] >= 2,
            is_nameless & (counts["answers"] >= LEAST_ANSWERS_AFTER_STAGE),
        )
        for place in to_report(batch, counts, is_plain | is_staged | (is_nameless & _has_shape(counts))):
            yield _finding(batch, counts[place], is_plain[place], is_staged[place])


detector = ReverseShells


def _is_nameless(applications: Table) -> Table:
    """Remote support, VPNs, tunnels and devices' clouds take orders too, but by a known protocol or a server's name."""
    name = applications["application"]
    is_anonymous = (applications["server_name"] == b"") & (applications["ja4"] != b"")
    is_anonymous |= applications["risks"] & (risks.TLS_SELFSIGNED_CERTIFICATE | risks.NUMERIC_IP_HOST) != 0
    is_nameless: Table = (name == b"Unknown") | applications["is_guessed"] | ((name == b"TLS") & is_anonymous)
    return is_nameless


def _is_plain(counts: Table) -> Table:
    """One word could be chance, so it takes two signs, or a connection that begins with a prompt."""
    signs = np.bitwise_count(counts["commands"]) + np.minimum(counts["prompts"], 2) + (counts["outputs"] > 0)
    is_plain: Table = counts["opens_as_shell"] | ((signs >= 2) & (counts["lines"] > 0))
    return is_plain


def _has_shape(counts: Table) -> Table:
    answers = counts["answers"]
    has_shape: Table = (
        (answers >= LEAST_ANSWERS)
        & ((np.bitwise_count(counts["order_sizes"]) >= LEAST_ORDER_SIZES) | (counts["echoes"] >= LEAST_ECHOES))
        & (np.bitwise_count(counts["answer_sizes"]) >= LEAST_ANSWER_SIZES)
        & (counts["answer_sizes"] >= LEAST_LONG_ANSWER)
        & (counts["answer_bytes"] >= LEAST_OUTPUT_RATIO * counts["order_bytes"])
        & (counts["initiatives"] <= 1 + answers // 2)
        & (counts["strays"] <= HANDSHAKE_STRAYS + answers + counts["echoes"] // 4)
    )
    return has_shape


def _finding(batch: FlowBatch, counts: Record, is_plain: bool, is_staged: bool) -> Finding:
    seen = parties(batch.rows[counts["row"]], counts["is_turned"])
    victim, operator = seen["src"], f"{seen['dst']} on TCP port {seen['dst_port']}"
    commands = int(counts["lines" if is_plain else "replies" if is_staged else "answers"])
    answered = f"{commands:,} command{'s' * (commands != 1)}"
    measures = [Measure("commands_answered", "commands from the server that the client answered", commands, None)]
    if is_plain:
        use = f"answered {answered} in the clear" if commands else "showed its prompt; no command has been seen"
        sentence = f"{victim} gave a shell to {operator}, and {use}."
        measures.append(Measure("shell_prompts", "shell prompts that the client sent", int(counts["prompts"]), None))
    elif is_staged:
        size = int(counts["stage_bytes"])
        stage = f"{'a program of ' * bool(counts['has_program'])}{size / 1000:,.0f} kB"
        sentence = f"{victim} connected to {operator}, was sent {stage} unasked, and then answered {answered}."
        measures.append(Measure("stage_bytes", "bytes from the server before the client's first", size, None))
    else:
        size = int(counts["answer_bytes"])
        sentence = (
            f"{victim} connected to {operator} and behaves as a shell: it waits, and has answered "
            f"{commands:,} short messages with {size:,} bytes. What they say could not be read."
        )
        measures.append(Measure("answer_bytes", "bytes in the client's answers", size, None))
    is_sure = (is_plain and commands) or (is_staged and counts["has_program"])
    return row_finding(
        batch,
        counts["row"],
        kind=KIND.name,
        severity="high" if is_sure else "medium",
        scores={"rule": 1.0},
        measures=measures,
        summary=sentence,
        weight=commands,
        quiet_ms=QUIET_MS,
        **seen,
    )
