"""The server's socket. It is opened before anything slow, so that a busy port is reported at once."""

import errno
import socket
from ipaddress import ip_address

from oddflow.common.errors import OddflowError
from oddflow.common.settings import AccessSettings


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def url_of(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def listen(settings: AccessSettings) -> socket.socket:
    host, port = settings.host, settings.port
    if not settings.secret() and not is_loopback(host):
        raise OddflowError(f"serving on {host} lets other machines in, so it needs --token-file or ODDFLOW_TOKEN")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise OddflowError(f"port {port} on {host} is in use; choose another with --port") from None
        raise OddflowError(f"cannot serve on {host}, port {port}: {error.strerror}") from None
    # Connections inherit this. Without it, each answer on a kept connection waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
