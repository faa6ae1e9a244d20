"""DNS replies: the addresses that a name was given, or that it failed."""

from oddflow.common.flows import TCP, UDP
from oddflow.common.ports import DNS_PORT
from oddflow.signals.contract import Reader, Signal
from oddflow.signals.dns.reader import NOTE
from oddflow.signals.dns_answers.reader import ANSWER, read
from oddflow.signals.domains import suffix_table

NO_ERROR, SERVER_FAILURE, NO_SUCH_NAME = 0, 2, 3  # values of `code`

SIGNAL = Signal("dns_answers", ANSWER, Reader(read, (TCP, UDP), (DNS_PORT,), note=NOTE, lookup=suffix_table))
