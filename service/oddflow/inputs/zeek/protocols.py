"""Zeek's protocol logs. Each is told by its fields, since JSON seldom says which log an entry is of."""

from collections.abc import Callable

import polars as pl

from oddflow.common.flows import TCP, UDP
from oddflow.common.ports import DNS_PORT
from oddflow.inputs.logs import telling
from oddflow.inputs.logs.cells import Cells
from oddflow.inputs.logs.telling import ADDRESS, Columns, Telling, filled, numbered
from oddflow.inputs.zeek.operations import INTERFACES, OPERATIONS, OTHER_OPERATION
from oddflow.signals.dhcp.logged import GRANT
from oddflow.signals.dhcp.reader import PORTS as DHCP_PORTS
from oddflow.signals.dns.logged import LOOK_UP
from oddflow.signals.http.logged import TRANSACTION
from oddflow.signals.kerberos.logged import CIPHERS, ERRORS, EXCHANGE, OTHER_ERROR
from oddflow.signals.kerberos.reader import LOGIN, SERVICE_TICKET
from oddflow.signals.logins.logged import TRY
from oddflow.signals.ntlm.logged import ATTEMPT
from oddflow.signals.tls.logged import SESSION
from oddflow.signals.windows_rpc.acts import Act
from oddflow.signals.windows_rpc.logged import DEED

CONNECTION = {"ts", "id_orig_h", "id_orig_p", "id_resp_h", "id_resp_p"}
CERTIFICATE = tuple(f"certificate_{part}" for part in ("subject", "issuer", "not_valid_before", "not_valid_after"))
CERTIFICATE_LEAD_MS = 60_000  # a certificate is dated after the hello whose record refers to it, and must come first
PROGRAMS = "application/x-(dosexec|executable|sharedlib|mach-o-executable)"
HTTP_CHALLENGES = (401, 407)
FILE_ACTS = {"FILE_OPEN": Act.OPEN, "PIPE_OPEN": Act.OPEN, "FILE_RENAME": Act.CREATE, "FILE_WRITE": Act.WRITE}


def _connection(cells: Cells) -> Columns:
    return {
        "time": cells.required(cells.time("ts")),
        **cells.endpoints(cells.text("id_orig_h"), cells.text("id_resp_h")),
        "src_port": cells.required(cells.count("id_orig_p", most=0xFFFF)),
        "dst_port": cells.required(cells.count("id_resp_p", most=0xFFFF)),
        "protocol": pl.lit(TCP),
        "is_answered": pl.lit(True),
    }


def _truth(cells: Cells, name: str) -> pl.Series:
    return cells.text(name).str.contains("^[Tt1]")


def _dns(cells: Cells) -> Columns:
    kind, code = cells.count("qtype", most=0xFFFF), cells.count("rcode", most=0xFFFF)
    answers = cells.text("answers").str.strip_chars('["]').str.replace_all('", "', ",", literal=True).str.split(",")
    return _connection(cells) | {
        "protocol": pl.when(cells.text("proto").str.to_lowercase() == "tcp").then(TCP).otherwise(UDP),
        "is_answered": code.is_not_null(),
        "name": cells.text("query"),
        "type": kind,
        "asks": kind.is_not_null(),
        "code": code,
        "addresses": telling.in_hex(
            answers.list.eval(pl.element().filter(pl.element().str.contains(f"^({ADDRESS})$")))
        ),
    }


def _is_dns(cells: Cells) -> pl.Series:
    """The log also holds mDNS, LLMNR and NBNS."""
    return (
        filled(cells, "query")
        & filled(cells, "qtype", "rcode")
        & (cells.count("id_resp_p") == DNS_PORT).fill_null(True)
    )


def _ssl(cells: Cells) -> Columns:
    name, history = cells.text("server_name"), cells.text("ssl_history")
    columns = _connection(cells) | telling.certificate(cells, "subject", "issuer", *CERTIFICATE[2:])
    return columns | {
        "is_answered": filled(cells, "cipher") | _truth(cells, "established"),
        "has_hello": name.is_not_null() | history.str.contains("C").fill_null(_truth(cells, "established")),
        "server_name": name,
        "fingerprint": cells.text("ja4").fill_null(cells.text("ja3")),
        "certificate": cells.text("cert_chain_fps").str.extract("([0-9a-f]{32,})"),
    }


def _x509(cells: Cells) -> Columns:
    return {
        "time": (cells.required(cells.time("ts")) - CERTIFICATE_LEAD_MS).clip(lower_bound=0),
        **dict.fromkeys(("src_high", "src_low", "dst_high", "dst_low", "src_port", "dst_port", "protocol"), pl.lit(0)),
        "is_answered": pl.lit(None),
        "certificate": cells.text("fingerprint"),
        **telling.certificate(cells, *CERTIFICATE),
    }


def _http(cells: Cells) -> Columns:
    status, url = cells.count("status_code"), cells.text("uri").str.replace_all("\\\\", "\\", literal=True)
    return _connection(cells) | {
        "is_answered": status.is_not_null(),
        "method": cells.text("method"),
        "host": cells.text("host"),
        "target": telling.request_target(cells.text("method"), url),
        "agent": cells.text("user_agent"),
        "referrer": cells.text("referrer"),
        "is_forwarded": filled(cells, "proxied"),
        "request_length": cells.count("request_body_len"),
        "status": status,
        "response_length": cells.count("response_body_len"),
        "is_program": cells.text("resp_mime_types").str.contains(PROGRAMS),
    }


def _is_http(cells: Cells) -> pl.Series:
    """The sip log is much like it."""
    return filled(cells, "method") & filled(cells, "uri") & ~filled(cells, "call_id")


def _is_refusal(cells: Cells) -> pl.Series:
    """In the sip log, or in the http log, which has the name of a Basic login."""
    status = cells.lenient().count("status_code")
    is_sip = filled(cells, "call_id") & (status == telling.SIP_REFUSAL)
    return is_sip | (_is_http(cells) & filled(cells, "username") & status.is_in(HTTP_CHALLENGES))


def _refusal(cells: Cells) -> Columns:
    protocol = pl.when(filled(cells, "call_id")).then(UDP).otherwise(TCP)  # Zeek reads SIP only in datagrams
    return _connection(cells) | telling.REFUSED | {"protocol": protocol}


def _is_winrm(cells: Cells) -> pl.Series:
    return telling.is_winrm(
        cells.text("method"), cells.text("uri"), cells.count("status_code"), cells.count("id_resp_p")
    )


def _deed(act: Act) -> Callable[[Cells], Columns]:
    return lambda cells: _connection(cells) | {"act": pl.lit(act.value), "share": cells.text("path")}


def _file_act(cells: Cells) -> pl.Series:
    return numbered(cells.text("action").str.strip_prefix("SMB::"), FILE_ACTS.items())


def _smb_file(cells: Cells) -> Columns:
    """By default Zeek logs no writes, and opening is not told from creating. But a new file is empty."""
    act = _file_act(cells)
    is_new = ((act == Act.OPEN.value) & (cells.count("size", most=1 << 62) == 0)).fill_null(False)
    told = {"act": act.set(is_new, Act.CREATE.value), "share": cells.text("path"), "file": cells.text("name")}
    return _connection(cells) | told


def _dce_rpc(cells: Cells) -> Columns:
    interface, name = numbered(cells.text("endpoint"), INTERFACES.items()), cells.text("operation")
    unnamed = name.str.extract(r"^unknown-(\d{1,5})$").cast(pl.Int64).fill_null(OTHER_OPERATION)
    operation = numbered(interface.cast(pl.String) + " " + name, OPERATIONS.items()).fill_null(unnamed)
    return _connection(cells) | {"act": pl.lit(Act.CALL.value), "interface": interface, "operation": operation}


def _kerberos(cells: Cells) -> Columns:
    error = numbered(cells.text("error_msg"), ERRORS.items()).fill_null(OTHER_ERROR)
    return _connection(cells) | {
        "request": numbered(cells.text("request_type"), (("AS", LOGIN), ("TGS", SERVICE_TICKET))),
        "error": error.set(_truth(cells, "success"), 0),
        "account": cells.text("client").str.replace("/[^/]*$", ""),  # without its realm
        "service": cells.text("service"),
        "cipher": numbered(cells.text("cipher"), CIPHERS.items()),
    }


def _ntlm(cells: Cells) -> Columns:
    return _connection(cells) | {
        "account": cells.text("username"),
        "host_name": cells.text("hostname"),
        "server_name": cells.text("server_nb_computer_name"),
        "is_refused": ~_truth(cells, "success"),
    }


def _dhcp(cells: Cells) -> Columns:
    """An exchange has several connections, and the log names none. An address that was only offered is not had."""
    is_granted = cells.text("msg_types").str.contains(r"\bACK\b|INFORM").fill_null(True)
    address = cells.text("assigned_addr").fill_null(cells.text("client_addr")).set(~is_granted, None)
    return {
        "time": cells.required(cells.time("ts")),
        **cells.endpoints(address.fill_null("0.0.0.0"), cells.text("server_addr").fill_null("255.255.255.255")),
        "src_port": pl.lit(max(DHCP_PORTS)),
        "dst_port": pl.lit(min(DHCP_PORTS)),
        "protocol": pl.lit(UDP),
        "is_answered": pl.lit(None),
        **telling.lease(address, cells.text("mac"), cells.text("host_name").fill_null(cells.text("client_fqdn"))),
    }


def _has(*marks: str, unless: str = "") -> Callable[[set[str]], bool]:
    return lambda names: names >= {*CONNECTION, *marks} and unless not in names


_HTTP = ("method", "uri", "host", "user_agent", "referrer", "proxied", "status_code", "resp_mime_types", "call_id")
_NTLM = ("hostname", "domainname", "server_nb_computer_name")
TELLINGS = (
    Telling(
        LOOK_UP,
        ("query", "qtype", "rcode", "answers"),
        _is_dns,
        _dns,
        lambda names: _has("query", "qtype")(names) or _has("query", "rcode")(names),
    ),
    Telling(
        SESSION,
        ("established", "server_name", "ssl_history", "cipher", "ja3", "ja4", "cert_chain_fps", "subject", "issuer"),
        lambda cells: filled(cells, "established"),
        _ssl,
        _has("established"),
    ),
    Telling(
        SESSION,
        ("fingerprint", *CERTIFICATE),
        lambda cells: filled(cells, "fingerprint") & filled(cells, *CERTIFICATE[:2]),
        _x509,
        lambda names: names >= {"ts", "fingerprint", "certificate_issuer"},
    ),
    Telling(
        TRANSACTION,
        (*_HTTP, "request_body_len", "response_body_len"),
        _is_http,
        _http,
        _has("method", "uri", unless="call_id"),
    ),
    Telling(TRY, (*_HTTP, "username"), _is_refusal, _refusal, _has("call_id", "status_code")),
    Telling(DEED, _HTTP, _is_winrm, _deed(Act.WINRM)),
    Telling(
        DEED,
        ("path", "share_type"),
        lambda cells: filled(cells, "share_type") & filled(cells, "path"),
        _deed(Act.CONNECT),
        _has("share_type"),
    ),
    Telling(
        DEED,
        ("action", "path", "name", "size"),
        lambda cells: _file_act(cells).is_not_null(),
        _smb_file,
        _has("action", "name", "size"),
    ),
    Telling(
        DEED,
        ("endpoint", "operation"),
        lambda cells: cells.text("endpoint").is_in(list(INTERFACES)),
        _dce_rpc,
        _has("endpoint", "operation"),
    ),
    Telling(
        EXCHANGE,
        ("request_type", "client", "success", "error_msg", "cipher"),
        lambda cells: filled(cells, "request_type", "error_msg") & filled(cells, "success"),
        _kerberos,
        _has("request_type", "service"),
    ),
    Telling(
        ATTEMPT,
        (*_NTLM, "username", "success"),
        lambda cells: filled(cells, *_NTLM),
        _ntlm,
        lambda names: any(_has(name)(names) for name in _NTLM[1:]) or _has("hostname", "username")(names),
    ),
    Telling(
        GRANT,
        ("mac", "msg_types", "client_addr", "server_addr", "assigned_addr", "host_name", "client_fqdn"),
        lambda cells: filled(cells, "mac") & filled(cells, "msg_types", "assigned_addr"),
        _dhcp,
        lambda names: names >= {"ts", "mac"} and bool(names & {"msg_types", "assigned_addr"}),
    ),
)
