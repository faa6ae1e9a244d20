"""What a port number says about the service behind it."""

import numpy as np

from oddflow.common.flows import TCP
from oddflow.common.tables import Table

DNS_PORT = 53
SMTP_PORT = 25
MAIL_PORTS = (SMTP_PORT, 465, 587)  # to which mail is sent
WEB_PORTS = (80, 81, 443, 3000, 3128, 5000, 8000, 8008, 8080, 8081, 8088, 8443, 8888, 9000)
SHELL_PORTS = (22, 23, 512, 513, 2222, 2323, 3389, 5900, 5901, 5902)
# Services whose first act is a login.
LOGIN_PORTS = (
    *SHELL_PORTS,
    *(21, 110, 139, 143, 445, 465, 587, 993, 995, 1433, 1521, 3306, 5432, 5985, 5986, 6379, 8291, 8728, 27017),
)
# Services that hosts call on a timer by design.
HOUSEKEEPING_PORTS = (
    *(53, 67, 68, 123, 137, 138, 546, 547, 853, 1900, 5351, 5353, 5355),  # names, addresses, time, discovery
    *(88, 135, 389, 161, 162, 514, 9100, 10050, 10051),  # directory, logs, monitoring
    *(1883, 8883, 5222, 5223, 5228, 500, 4500, 3478),  # push services, NAT keep-alives
    *(102, 502, 2404, 4840, 20000, 44818, 47808),  # industrial polling
)
OTHER_SERVICE_PORTS = (
    *(1080, 1194, 1434, 1723, 2049, 2375, 3283, 3702, 5060, 5061, 5555, 5683),
    *(6667, 7547, 9200, 10001, 11211, 37215, 52869),
)
# Their clients send from the service's own port, which a NAT turns into another port below 1024.
SYMMETRIC_PORTS = (123, 137, 500)

WEB, SHELL, LOGIN, HOUSEKEEPING, SERVICE, SYMMETRIC = 1, 2, 4, 8, 16, 32
PORT_ROLES = np.zeros(65536, np.uint8)
PORT_ROLES[[*range(1, 1024), *WEB_PORTS, *LOGIN_PORTS, *HOUSEKEEPING_PORTS, *OTHER_SERVICE_PORTS]] = SERVICE
PORT_ROLES[list(WEB_PORTS)] |= WEB
PORT_ROLES[list(SHELL_PORTS)] |= SHELL
PORT_ROLES[list(LOGIN_PORTS)] |= LOGIN
PORT_ROLES[list(HOUSEKEEPING_PORTS)] |= HOUSEKEEPING
PORT_ROLES[list(SYMMETRIC_PORTS)] |= SYMMETRIC

FIRST_EPHEMERAL_PORT = 32768
_IS_MAIL_PORT = np.isin(np.arange(65536), MAIL_PORTS)


def is_mail(rows: Table) -> Table:
    chosen: Table = _IS_MAIL_PORT[rows["dst_port"]] & (rows["protocol"] == TCP)
    return chosen
