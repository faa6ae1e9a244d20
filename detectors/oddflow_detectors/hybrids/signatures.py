"""Byte strings that mark an attack's payloads: the frequent words of each LDA topic that benign traffic lacks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from oddflow_detectors.numerics.rows import at_most
from oddflow_detectors.numerics.topics import Topics

# Payloads have no separators, so a word is any run of this many bytes.
WORD_BYTES = 5
LONGEST_STRING = 48  # bytes; keeps a rule short enough to read
_SAMPLED_PAYLOADS = 500  # that LDA learns from, which bounds its time
_LEADING_BYTES = 1024  # of each payload are read, since commands and headers come first
_VOCABULARY = 1500  # the commonest words are kept; a rare one cannot mark most of an attack
_STRINGS_TRIED = 12  # for each topic, since each is searched for in the benign payloads
# A string is extended, and a second one joins it, while this share of its payloads still match.
_AGREEMENT = 0.95

Signature = tuple[bytes, ...]


def signatures(attack: Sequence[bytes], benign: bytes, topics: int = 4, random_state: int = 0) -> list[Signature]:
    """At most one a topic. A payload matches if it holds all of a signature's strings."""
    from scipy.sparse import csr_array

    sample = at_most(_SAMPLED_PAYLOADS, np.arange(len(attack)), np.random.default_rng(random_state))
    payloads = [attack[place][:_LEADING_BYTES] for place in sample]
    documents = [
        dict.fromkeys(each[at : at + WORD_BYTES] for at in range(len(each) - WORD_BYTES + 1)) for each in payloads
    ]
    support = max(3, len(payloads) // 20)
    frequent = Counter(word for words in documents for word in words).most_common(_VOCABULARY)
    # Runs of padding mark nothing.
    vocabulary = [word for word, count in frequent if count >= support and len(set(word)) > 2]
    if not vocabulary:
        return []
    counts = csr_array(np.array([[word in words for word in vocabulary] for words in documents], float))
    model = Topics(counts, topics, random_state)
    main_topic = model.mixtures(counts).argmax(axis=1)
    found: list[Signature] = []
    for topic, weights in enumerate(model.words):
        members = [payload for payload, main in zip(payloads, main_topic, strict=True) if main == topic]
        ranked = [vocabulary[word] for word in np.argsort(-weights, kind="stable")]
        strings = [text for text in islice(_strings(ranked, members, support), _STRINGS_TRIED) if text not in benign]
        if strings:
            found.append(_combined(strings, payloads))
    return list(dict.fromkeys(found))


def _strings(words: list[bytes], payloads: list[bytes], support: int) -> Iterator[bytes]:
    seen: list[bytes] = []
    for word in words:
        if any(word in string for string in seen):
            continue
        if len(places := [(payload, at) for payload in payloads if (at := payload.find(word)) >= 0]) >= support:
            seen.append(_extended(word, places))
            yield seen[-1]


def _extended(word: bytes, places: list[tuple[bytes, int]]) -> bytes:
    """The word with the bytes after and before it on which nearly all of its payloads agree."""
    least, string, before = _AGREEMENT * len(places), word, 0
    for forwards in (True, False):
        while len(string) < LONGEST_STRING:
            offset = len(string) - before if forwards else -before - 1
            beside = [payload[at + offset : at + offset + 1] if at + offset >= 0 else b"" for payload, at in places]
            byte, count = Counter(beside).most_common(1)[0]
            if not byte or count < least:
                break
            places = [place for place, other in zip(places, beside, strict=True) if other == byte]
            string, before = (string + byte, before) if forwards else (byte + string, before + 1)
    return string


def _combined(strings: list[bytes], payloads: list[bytes]) -> Signature:
    """The commonest string, and a second one from elsewhere in the payloads if that costs few hits."""
    holders = {string: {place for place, payload in enumerate(payloads) if string in payload} for string in strings}
    first, *others = sorted(strings, key=lambda string: (-len(holders[string]), -len(string)))
    apart = (text for text in others if text[:WORD_BYTES] not in first and text[-WORD_BYTES:] not in first)
    second = (text for text in apart if len(holders[text] & holders[first]) >= _AGREEMENT * len(holders[first]))
    return (first, *islice(second, 1))
