"""A log's look-ups, as questions and as answers."""

import numpy as np

from oddflow.common.pointers import stack_bytes
from oddflow.common.tables import Table, with_bytes
from oddflow.signals.characters import lower
from oddflow.signals.dns.reader import MAX_NAME, QUESTION, describe
from oddflow.signals.dns_answers.reader import ANSWER, MOST_ADDRESSES, name_answer
from oddflow.signals.domains import DOT, domain_start, name_hashes, suffix_table
from oddflow.signals.logged import ADDRESS_SIZE, Fields, Message, keep_address, number_of, text_of, unescape
from oddflow_detectors.compiled import helper, lean_kernel

# A message holds the question if it `asks`, and the reply if it has a `code`.
LOOK_UP = Message(
    "dns", {"name": 4 * MAX_NAME, "type": 5, "asks": 1, "code": 5, "addresses": MOST_ADDRESSES * ADDRESS_SIZE}
)
NAME, TYPE, ASKS, CODE, ADDRESSES = range(5)
_QUESTION, _ANSWER = with_bytes(QUESTION), with_bytes(ANSWER)


def tables(fields: Fields) -> dict[str, Table]:
    most_answers = np.maximum(np.diff(fields.bounds)[:, ADDRESSES] // ADDRESS_SIZE, 1).sum()
    questions, answers = np.zeros(len(fields.places), QUESTION), np.zeros(most_answers, ANSWER)
    asked, answered = _fill(fields, suffix_table(), questions.view(_QUESTION), answers.view(_ANSWER))
    return {"dns": questions[:asked], "dns_answers": answers[:answered]}


@lean_kernel
def _fill(fields: Fields, suffixes: Table, questions: Table, answers: Table) -> tuple[int, int]:
    space, asked, answered = stack_bytes(MAX_NAME), 0, 0
    for at in range(len(fields.places)):
        length, longest = _spell(text_of(fields, at, NAME), space)
        if not length:
            continue
        name, kind, code = space[:length], max(number_of(fields, at, TYPE), 0), number_of(fields, at, CODE)
        domain = domain_start(name, suffixes)
        if number_of(fields, at, ASKS) > 0:
            question, asked = questions[asked], asked + 1
            question["row"], question["type"], question["longest_label"] = fields.places[at], kind, longest
            describe(question, name, domain)
        addresses, hashes = text_of(fields, at, ADDRESSES), name_hashes(name, domain)
        for place in range(max(len(addresses) // ADDRESS_SIZE, 1) if code >= 0 else 0):
            answer, answered = answers[answered], answered + 1
            answer["row"], answer["place"], answer["type"], answer["code"] = fields.places[at], place, kind, code
            name_answer(answer, name, domain, hashes)
            keep_address(answer, addresses[place * ADDRESS_SIZE :])
    return asked, answered


@helper
def _spell(text: Table, name: Table) -> tuple[int, int]:
    """In lower case. Gives its length and its longest label's."""
    length, label, longest = unescape(text, name), 0, 0
    length -= length > 0 and name[length - 1] == DOT
    for at in range(length):
        name[at], label = lower(name[at]), 0 if name[at] == DOT else label + 1
        longest = max(longest, label)
    return length, longest
