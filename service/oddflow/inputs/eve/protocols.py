"""Suricata's protocol events and alerts. A list within an event comes as its text."""

from collections.abc import Callable

import polars as pl

from oddflow.common.conversation import FIRST_UNPRIVILEGED_PORT
from oddflow.common.flows import TCP, UDP
from oddflow.common.ports import DNS_PORT
from oddflow.inputs.logs import telling
from oddflow.inputs.logs.cells import Cells
from oddflow.inputs.logs.telling import ADDRESS, Columns, Telling, filled, numbered
from oddflow.signals.dhcp.logged import GRANT
from oddflow.signals.dns.logged import LOOK_UP
from oddflow.signals.http.logged import TRANSACTION
from oddflow.signals.ids_alerts.logged import ALERT
from oddflow.signals.kerberos import KERBEROS_PORT
from oddflow.signals.kerberos.logged import CIPHERS, ERRORS, EXCHANGE, OTHER_ERROR
from oddflow.signals.kerberos.reader import LOGIN, SERVICE_TICKET
from oddflow.signals.logins.logged import TRY
from oddflow.signals.ntlm.logged import ATTEMPT
from oddflow.signals.ntlm.reader import SMB_REFUSALS
from oddflow.signals.tls.logged import SESSION
from oddflow.signals.windows_rpc.acts import UUIDS, Act
from oddflow.signals.windows_rpc.logged import BIND, DEED

EVENTS = ("dns", "http", "tls", "quic", "smb", "dcerpc", "krb5", "dhcp", "ftp", "sip", "fileinfo", "alert")
INNER_OBJECTS = ("smb_dcerpc_req", "smb_dcerpc", "smb_ntlmssp", "dcerpc_req", "tls_ja3", "quic_ja3")  # longest first
DNS_TYPES = {"A": 1, "NS": 2, "CNAME": 5, "SOA": 6, "NULL": 10, "PTR": 12, "MX": 15, "TXT": 16, "KEY": 25, "AAAA": 28}
DNS_TYPES |= {"SRV": 33, "DS": 43, "DNSKEY": 48, "SVCB": 64, "HTTPS": 65, "ANY": 255}
DNS_CODES = {"NOERROR": 0, "FORMERR": 1, "SERVFAIL": 2, "NXDOMAIN": 3, "NOTIMP": 4, "REFUSED": 5}
OTHER_DNS_CODE = 15
PROGRAMS = r"^application/(x-(msdownload|msdos-program|dosexec|executable)|vnd\.microsoft\.portable-executable)"
PROGRAMS_MAGIC = r"^(PE(32)?|ELF|Mach-O|MS-DOS executable)\b"
WRONG_PASSWORD = "0xc000006d"  # SMB's status


def _connection(cells: Cells, is_turned: pl.Series | None = None) -> Columns:
    """An event goes from client to server, unless it `is_turned`."""
    src, dst = cells.text("src_ip"), cells.text("dest_ip")
    src_port, dst_port = (cells.count(name, most=0xFFFF).fill_null(0) for name in ("src_port", "dest_port"))
    if is_turned is not None:
        kept = ~is_turned.fill_null(False)
        src, dst = src.zip_with(kept, dst), dst.zip_with(kept, src)
        src_port, dst_port = src_port.zip_with(kept, dst_port), dst_port.zip_with(kept, src_port)
    return {
        "time": cells.required(cells.time("timestamp")),
        **cells.endpoints(src, dst),
        "src_port": src_port,
        "dst_port": dst_port,
        "protocol": cells.protocol("proto"),
        "is_answered": pl.lit(True),
    }


def _is_from(cells: Cells, port: int) -> pl.Series:
    return (cells.count("src_port") == port) & (cells.count("dest_port") != port)


def _of(*events: str, having: tuple[str, ...] = ("event_type",)) -> Callable[[Cells], pl.Series]:
    return lambda cells: cells.text("event_type").is_in(events) & filled(cells, *having)


def _dns(cells: Cells) -> Columns:
    """Suricata 8 lists a message's questions. Before 4.1, each answer had an event of its own."""
    queries, asks = cells.text("dns_queries"), cells.text("dns_type").is_in(["query", "request"])
    kind = cells.verbatim("dns_rrtype").fill_null(queries.str.extract(r'"rrtype": "(\w+)"'))
    answers = cells.text("dns_answers", "dns_grouped").fill_null('"' + cells.text("dns_rdata") + '"')
    addresses = answers.str.extract_all(f'"(?:{ADDRESS})"').list.eval(pl.element().str.strip_chars('"'))
    code = numbered(cells.text("dns_rcode"), DNS_CODES.items(), OTHER_DNS_CODE).fill_null(0)
    return _connection(cells, _is_from(cells, DNS_PORT)) | {
        "is_answered": ~asks,
        "name": cells.text("dns_rrname").fill_null(queries.str.extract(r'"rrname": "(.*?)", "rrtype"')),
        "type": numbered(kind, DNS_TYPES.items()).fill_null(kind.cast(pl.UInt16, strict=False)),
        "asks": asks,
        "code": code.set(asks, None),
        "addresses": telling.in_hex(addresses),
    }


def _is_dns(cells: Cells) -> pl.Series:
    is_on_port = (cells.count("dest_port") == DNS_PORT) | (cells.count("src_port") == DNS_PORT)
    return _of("dns", having=("dns_rrname", "dns_queries"))(cells) & filled(cells, "dns_type") & is_on_port


def _http(cells: Cells, is_turned: pl.Series | None = None) -> Columns:
    status = cells.lenient().count("http_status")
    return _connection(cells, is_turned) | {
        "is_answered": filled(cells, "http_status", "http_http_content_type"),
        "method": cells.text("http_http_method"),
        "host": cells.text("http_hostname").str.replace(r"^([0-9a-fA-F]*:.*:.*)$", "[${1}]"),
        "target": telling.request_target(cells.text("http_http_method"), cells.text("http_url")),
        "agent": cells.text("http_http_user_agent"),
        "referrer": cells.text("http_http_refer"),
        "is_forwarded": filled(cells, "http_xff"),
        "status": status,
        "response_length": cells.count("http_length"),
        "is_program": cells.text("http_http_content_type").str.contains(PROGRAMS),
    }


def _is_http(cells: Cells) -> pl.Series:
    """Suricata makes a URL up for a response whose request it missed."""
    return _of("http")(cells) & ~cells.text("http_url").str.starts_with("/libhtp::")


def _is_untold_program(cells: Cells) -> pl.Series:
    """A download that only its first bytes show to be one. The event does not say who sent the file, but GET does."""
    is_told = cells.text("http_http_content_type").str.contains(PROGRAMS).fill_null(False)
    is_program = cells.text("fileinfo_magic").str.contains(PROGRAMS_MAGIC)
    return _of("fileinfo")(cells) & (cells.text("http_http_method") == "GET") & is_program & ~is_told


def _program(cells: Cells) -> Columns:
    return _http(cells, filled(cells, "event_type")) | {"is_program": pl.lit(True)}


def _is_winrm(cells: Cells) -> pl.Series:
    told = cells.text("http_http_method"), cells.text("http_url"), cells.count("http_status"), cells.count("dest_port")
    return _of("http")(cells) & telling.is_winrm(*told)


def _tls(cells: Cells) -> Columns:
    """Only the extended log has a version, and only there does a missing name mean that there was none."""
    return _connection(cells) | {
        "has_hello": filled(cells, "tls_sni", "quic_sni", "tls_version"),
        "server_name": cells.text("tls_sni", "quic_sni"),
        "fingerprint": cells.text("tls_ja4", "quic_ja4", "tls_ja3_hash", "quic_ja3_hash"),
        **telling.certificate(cells, "tls_subject", "tls_issuerdn", "tls_notbefore", "tls_notafter"),
    }


def _smb_act(cells: Cells) -> pl.Series:
    command, has_file = cells.text("smb_command"), filled(cells, "smb_filename")
    is_new = cells.text("smb_disposition").ne("FILE_OPEN").fill_null(False)
    return pl.select(
        pl.when(command.str.contains("TREE_CONNECT"))
        .then(Act.CONNECT.value)
        .when(command.str.contains("CREATE") & has_file)
        .then(pl.when(is_new).then(Act.CREATE.value).otherwise(Act.OPEN.value))
        .when(command.str.contains("WRITE") & has_file)
        .then(Act.WRITE.value)
    ).to_series()


def _smb(cells: Cells) -> Columns:
    return _connection(cells) | {
        "act": _smb_act(cells),
        "share": cells.text("smb_share", "smb_named_pipe"),
        "tree": cells.count("smb_tree_id"),
        "file": cells.text("smb_filename"),
    }


def _rpc(cells: Cells) -> Columns:
    """Outside SMB, a call does not say which interface it is of."""
    uuid = cells.text("smb_dcerpc_interfaces", "dcerpc_interfaces").str.extract(r'"uuid": "([0-9a-f-]{36})"')
    operation = cells.count("smb_dcerpc_opnum", "dcerpc_req_opnum", most=0xFFFF)
    return _connection(cells) | {
        "act": pl.when(operation.is_null()).then(BIND).otherwise(Act.CALL.value),
        "interface": numbered(uuid, UUIDS.items(), 0),
        "operation": operation,
        "size": cells.count("smb_dcerpc_req_stub_data_size", "dcerpc_req_stub_data_size"),
    }


def _ntlm(cells: Cells) -> Columns:
    verdicts = [("0x0", 0), *((hex(status), 1) for status in SMB_REFUSALS)]
    return _connection(cells) | {
        "account": cells.text("smb_ntlmssp_user"),
        "host_name": cells.text("smb_ntlmssp_host"),
        "is_refused": numbered(cells.text("smb_status_code"), verdicts),
    }


def _is_ftp_login(cells: Cells) -> pl.Series:
    return _of("ftp")(cells) & (cells.text("ftp_command") == "PASS")


def _ftp_login(cells: Cells) -> Columns:
    """POP3 logs in with the same commands, so Suricata takes it for FTP."""
    code, words = (cells.text(name).str.extract('"(.*?)"') for name in ("ftp_completion_code", "ftp_reply"))
    return _connection(cells) | {"is_offered": pl.lit(True), "reply": (code + " ").fill_null(words)}


def _is_sip_refusal(cells: Cells) -> pl.Series:
    return _of("sip")(cells) & (cells.text("sip_code") == str(telling.SIP_REFUSAL))


def _is_smb_refusal(cells: Cells) -> pl.Series:
    return _of("smb")(cells) & (cells.text("smb_status_code") == WRONG_PASSWORD)


def _kerberos(cells: Cells) -> Columns:
    kind = cells.text("krb5_failed_request", "krb5_msg_type")
    error = numbered(cells.text("krb5_error_code"), ERRORS.items(), OTHER_ERROR)
    error = error.set(kind.str.ends_with("_REP") & error.is_null(), 0)
    return _connection(cells, _is_from(cells, KERBEROS_PORT)) | {
        "is_answered": error.is_not_null(),
        "request": numbered(kind.str.extract("^KRB_(AS|TGS)_"), (("AS", LOGIN), ("TGS", SERVICE_TICKET))),
        "error": error,
        "account": cells.text("krb5_cname").replace("<empty>", None),
        "service": cells.text("krb5_sname"),
        "cipher": numbered(cells.text("krb5_ticket_encryption"), CIPHERS.items()),
    }


def _dhcp(cells: Cells) -> Columns:
    address = cells.text("dhcp_assigned_ip").set(cells.text("dhcp_dhcp_type").ne_missing("ack"), None)
    lease = telling.lease(address, cells.text("dhcp_client_mac"), cells.text("dhcp_hostname"))
    return _connection(cells) | lease | {"is_answered": pl.lit(None)}


def _alert(cells: Cells) -> Columns:
    """An alert has its packet's direction. Before version 7, only the ports tell which that was."""
    src_port, dst_port = cells.count("src_port"), cells.count("dest_port")
    from_service = (src_port < FIRST_UNPRIVILEGED_PORT) & (dst_port >= FIRST_UNPRIVILEGED_PORT)
    from_service &= cells.protocol("proto").is_in([TCP, UDP])
    return _connection(cells, (cells.text("direction") == "to_client").fill_null(from_service)) | {
        "is_answered": pl.lit(None),
        "rule": cells.count("alert_signature_id"),
        "priority": cells.count("alert_severity"),
        "signature": cells.text("alert_signature"),
    }


def _within(event: str, names: str) -> tuple[str, ...]:
    return tuple(f"{event}_{name}" for name in names.split())


_HTTP = _within("http", "hostname url http_method http_user_agent http_refer http_content_type xff status length")
_RPC = (*_within("smb_dcerpc", "opnum interfaces"), *_within("dcerpc", "req_opnum interfaces"))
_NTLM = _within("smb_ntlmssp", "user host")
TELLINGS = (
    Telling(LOOK_UP, _within("dns", "type rrname rrtype rcode rdata queries answers grouped"), _is_dns, _dns),
    Telling(TRANSACTION, _HTTP, _is_http, _http),
    Telling(TRANSACTION, (*_HTTP, "fileinfo_magic"), _is_untold_program, _program),
    Telling(DEED, _HTTP, _is_winrm, lambda cells: _connection(cells) | {"act": pl.lit(Act.WINRM.value)}),
    Telling(
        SESSION,
        (
            *_within("tls", "sni version ja4 ja3_hash subject issuerdn notbefore notafter"),
            *_within("quic", "sni ja4 ja3_hash"),
        ),
        _of("tls", "quic", having=("tls_sni", "quic_sni", "tls_version", "tls_subject")),
        _tls,
    ),
    Telling(
        DEED,
        _within("smb", "command disposition filename share named_pipe tree_id"),
        lambda cells: _of("smb")(cells) & _smb_act(cells).is_not_null(),
        _smb,
    ),
    Telling(
        DEED,
        (*_RPC, "smb_dcerpc_req_stub_data_size", "dcerpc_req_stub_data_size"),
        _of("smb", "dcerpc", having=_RPC),
        _rpc,
    ),
    Telling(ATTEMPT, (*_NTLM, "smb_status_code"), _of("smb", having=_NTLM), _ntlm),
    Telling(TRY, _within("ftp", "command completion_code reply"), _is_ftp_login, _ftp_login),
    Telling(
        TRY,
        ("sip_code",),
        _is_sip_refusal,
        lambda cells: _connection(cells, filled(cells, "sip_code")) | telling.REFUSED,  # an answer is the server's
    ),
    Telling(TRY, ("smb_status_code",), _is_smb_refusal, lambda cells: _connection(cells) | telling.REFUSED),
    Telling(
        EXCHANGE,
        _within("krb5", "msg_type failed_request error_code cname sname ticket_encryption"),
        _of("krb5", having=("krb5_msg_type",)),
        _kerberos,
    ),
    Telling(
        GRANT,
        _within("dhcp", "dhcp_type assigned_ip client_mac hostname"),
        _of("dhcp", having=("dhcp_client_mac",)),
        _dhcp,
    ),
    Telling(
        ALERT,
        (*_within("alert", "signature_id severity signature"), "direction", "oddflow_id"),
        lambda cells: _of("alert", having=("alert_signature_id",))(cells) & ~filled(cells, "oddflow_id"),  # not our own
        _alert,
    ),
)
