import base64
import struct

import pytest
from scapy.layers import ntlm

from oddflow.signals.ntlm import SIGNAL
from oddflow.signals.windows_rpc.acts import Interface
from oddflow.simulate import smb
from oddflow.simulate.protocols import alternating
from tests.signals import dissected
from tests.signals.fuzzing import Sample, read_flow, records_of


def over_smb(dialect):
    return lambda account, is_refused: (445, dialect(account, smb.LOGON_FAILURE * is_refused).script)


def over_rpc(account, is_refused):
    request, reply = smb.call(0)
    denied = smb.rpc(3, struct.pack("<8xI4x", 5))
    proof = smb.rpc(16, bytes(12) + smb.ntlm(account))
    return 49667, alternating(*smb.bind(Interface.WMI), proof, b"", request, denied if is_refused else reply)


def over_ldap(account, is_refused):
    result = b"\x30\x84\0\0\0\x10\x02\x01\x02\x61\x84\0\0\0\x07\x0a\x01" + bytes([49 * is_refused]) + b"\4\0\4\0"
    return 389, alternating(b"\x30\x84" + bytes(30) + smb.ntlm(account), result)


def over_http(account, is_refused):
    request, challenge = b"POST /wsman HTTP/1.1\r\nAuthorization: Negotiate %b\r\n\r\n", b"HTTP/1.1 401 \r\n\r\n"
    first, last = (request % base64.b64encode(token) for token in (b"NTLMSSP\0\1" + bytes(40), smb.ntlm(account)))
    return 5985, alternating(first, challenge, last, challenge if is_refused else b"HTTP/1.1 200 \r\n\r\n")


def flow(port, script):
    return Sample(SIGNAL, [(say.side, say.what) for say in script], port)


CARRIERS = [over_smb(smb.Smb1), over_smb(smb.Smb2), over_rpc, over_ldap, over_http]
SAMPLES = [flow(*carrier("Ann", True)) for carrier in CARRIERS]


def with_names(result):
    challenge = ntlm.NTLM_CHALLENGE(
        Payload=[("TargetInfo", [ntlm.AV_PAIR(AvId=number, Value=name) for number, name in ((2, "SITE"), (1, "DC1"))])]
    )
    names = [("UserName", "Zoë 山田"), ("Workstation", "DESK-7")]
    proof = ntlm.NTLM_AUTHENTICATE_V2(NegotiateFlags="NEGOTIATE_UNICODE", Payload=names)
    return flow(389, alternating(bytes(9), bytes(challenge), bytes(proof), over_ldap("", result)[1][-1].what))


SAMPLES.append(with_names(False))


def test_both_hosts_are_named_and_an_account_only_if_it_was_accepted():
    names = ["account_name", "host_name", "server_name"]
    assert records_of(with_names(False))[names].tolist() == [("Zoë 山田".encode(), b"DESK-7", b"DC1")]
    assert records_of(with_names(True))[names].tolist() == [(b"", b"DESK-7", b"DC1")]


def test_names_against_tshark():
    capture = "data/captures/ad-lab-2.pcapng"
    logins = dissected.records(capture, SIGNAL)
    fields = ("ntlmssp.auth.username", "ntlmssp.auth.hostname", "ntlmssp.challenge.target_info.nb_computer_name")
    told = zip(*dissected.fields(capture, "ntlmssp", *fields), strict=True)
    found = [
        {name.decode() for name in logins[column] if name} for column in ("account_name", "host_name", "server_name")
    ]
    assert found == [set(names) - {"", "NULL"} for names in told] and all(found[1:])


@pytest.mark.parametrize("carrier", CARRIERS)
def test_the_account_and_the_verdict(carrier):
    def login(*arguments):
        return records_of(flow(*carrier(*arguments)))[["account", "is_refused"]].tolist()

    (ann,) = records_of(SAMPLES[0])["account"].tolist()
    assert login("ANN", True) == [(ann, True)] and login("ann", False) == [(ann, False)]
    assert login("bob", True)[0][0] not in (ann, 0)
    anonymous = records_of(flow(*carrier("", True)))
    assert len(anonymous) == 1 and not any(amount.any() for amount in SIGNAL.amounts(anonymous, None).values())


def test_a_session_that_has_gone_on_to_work_is_left():
    session = smb.Smb2()
    assert read_flow(flow(445, session.script))[1]
    for _ in range(4):
        session.fetch("Public", "a.txt")
    assert not read_flow(flow(445, session.script))[1]
