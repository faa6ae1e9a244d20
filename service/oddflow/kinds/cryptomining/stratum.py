"""Tells Stratum's messages, in its Bitcoin, Monero and Ethereum dialects, by the quoted words of their JSON."""

import numpy as np

from oddflow.common.raw import byte
from oddflow.common.tables import Table
from oddflow_detectors.compiled import helper, inlined

OTHER, LOGIN, JOB, SHARE, RESULT, HASHES = range(6)  # the last is a result that holds three, as Ethereum's jobs do
QUOTE, OPENING_BRACE, CLOSING_BRACE, SPACE = b'"{} '
SEARCHED_BYTES, LONGEST_WORD = 1500, 28
HASH_SIZE = 66  # 0x and 32 bytes
WORD_BITS = (1 << 55) - 1

# Each message is known by words that it has all of. A method's name counts only as the value of "method".
_MESSAGES = (
    (JOB, "=mining.notify"),
    (JOB, "=mining.set_difficulty"),
    (JOB, "=mining.set_target"),
    (JOB, "=job blob job_id target"),  # Monero
    (JOB, "result blob job_id target"),
    (JOB, "pre_pow job_id"),  # Grin
    (JOB, "=job input difficulty"),  # Beam
    (SHARE, "=mining.submit"),
    (SHARE, "=eth_submitWork"),
    (SHARE, "=submit job_id nonce"),
    (LOGIN, "=mining.subscribe"),
    (LOGIN, "=mining.authorize"),
    (LOGIN, "=mining.hello"),
    (LOGIN, "=eth_submitLogin"),
    (LOGIN, "=eth_getWork"),
    (LOGIN, "=eth_submitHashrate"),
    (LOGIN, "=login login pass agent"),  # other JSON-RPC has logins too, but not with these three
    (RESULT, "result"),
)


def _hash(word: str) -> int:
    digest = 0
    for character in word.removeprefix("=").encode():
        digest = (digest * 131 + character) & WORD_BITS
    return -digest if word.startswith("=") else digest


_WORDS = list(dict.fromkeys(word for _, words in _MESSAGES for word in words.split()))
WORDS, METHOD = np.array([_hash(word) for word in _WORDS]), _hash("method")
MESSAGES = np.array([(kind, sum(1 << _WORDS.index(word) for word in words.split())) for kind, words in _MESSAGES])


@inlined
def may_be_json(payload: Table) -> bool:
    """By either end, since HTTP or a WebSocket puts a header first."""
    last = len(payload) - 1 - (len(payload) > 1 and payload[-1] <= SPACE)
    return bool(payload[0] == OPENING_BRACE or payload[last] == CLOSING_BRACE)


@helper
def message_in(payload: Table) -> int:
    """The most telling of a packet's messages."""
    found = word = before = hashes = 0
    start = -1
    for at in range(min(len(payload), SEARCHED_BYTES)):
        if payload[at] != QUOTE:
            word = (word * 131 + byte(payload, at)) & WORD_BITS
        elif start < 0:
            start, word = at, 0
        else:
            if at - start <= LONGEST_WORD:
                for place in range(len(WORDS)):
                    found |= int(WORDS[place] == (-word if before == METHOD else word)) << place
            hashes += at - start - 1 == HASH_SIZE
            start, before = -1, word
    for place in range(len(MESSAGES)):
        if found & MESSAGES[place, 1] == MESSAGES[place, 1]:
            return HASHES if MESSAGES[place, 0] == RESULT and hashes == 3 else int(MESSAGES[place, 0])
    return OTHER
