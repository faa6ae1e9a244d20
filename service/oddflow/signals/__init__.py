"""What the traffic says of itself, beyond its flows' sizes and times. A signal is one folder and one line here."""

from oddflow.signals import (
    announcements,
    arp,
    dhcp,
    dns,
    dns_answers,
    echo,
    http,
    kerberos,
    logins,
    names,
    ntlm,
    sessions,
    tls,
    windows_rpc,
)
from oddflow.signals.contract import Signal

SIGNALS: tuple[Signal, ...] = (
    logins.SIGNAL,
    sessions.SIGNAL,
    echo.SIGNAL,
    dns.SIGNAL,
    tls.SIGNAL,
    dns_answers.SIGNAL,
    http.SIGNAL,
    arp.SIGNAL,
    names.SIGNAL,
    windows_rpc.SIGNAL,
    kerberos.SIGNAL,
    ntlm.SIGNAL,
    dhcp.SIGNAL,
    announcements.SIGNAL,
)
