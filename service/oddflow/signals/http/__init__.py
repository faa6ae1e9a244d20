"""HTTP/1 requests and responses, on any port."""

from oddflow.common.flows import TCP
from oddflow.signals.contract import Reader, Signal
from oddflow.signals.domains import suffix_table
from oddflow.signals.http.message import MESSAGE
from oddflow.signals.http.reader import NOTE, read

SIGNAL = Signal("http", MESSAGE, Reader(read, protocols=(TCP,), note=NOTE, lookup=suffix_table))
