"""A host is in touch with a party on one of the user's lists."""

from oddflow.common.alerts import Technique
from oddflow.kinds.contract import Kind

KIND = Kind(
    __name__,
    Technique("T1071", "Application Layer Protocol"),
    "Ask the list why it names this party, and since when: addresses change hands. Then find the process behind it.",
    merges_by="call",
    longest_pause_ms=24 * 3_600_000,  # the same two parties tomorrow are no news
    as_second_sign="contact with a listed party",
    is_background=True,
    explains_amounts=False,  # an upload to a listed party is news of its own
)
