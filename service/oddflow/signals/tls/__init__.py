"""What TLS says in the clear: each connection's ClientHello, and the certificate that answers it before TLS 1.3."""

from oddflow.common.flows import TCP
from oddflow.signals.contract import Reader, Signal
from oddflow.signals.tls.message import HANDSHAKE, NOTE
from oddflow.signals.tls.reader import read

SIGNAL = Signal("tls", HANDSHAKE, Reader(read, protocols=(TCP,), note=NOTE))
