import struct
from collections import Counter

import pytest

from oddflow.common.flows import ANSWERED, OPENED
from oddflow.kinds.lateral_movement.simulation import exploit
from oddflow.signals.windows_rpc import SIGNAL, smb1
from oddflow.signals.windows_rpc.acts import Abuse, Act, File, Interface, Share
from oddflow.simulate import smb
from oddflow.simulate.dice import Dice
from oddflow.simulate.protocols import alternating
from tests.signals import dissected
from tests.signals.fuzzing import Sample, read_flow, records_of


def flow(script, port=445, state=OPENED | ANSWERED):
    return Sample(SIGNAL, [(say.side, say.what) for say in script], port, fields={"state": state})


def busy(dialect, **options):
    session = dialect(**options)
    session.store("Public", "Reports\\Salaries.xlsx", b"PK\3\4 secret")
    session.store("Public", "Tools\\Run.BAT", b"echo secret")
    session.store("ADMIN$", "Temp\\notes.txt", smb.PROGRAM + b"secret")
    session.fetch("C$", "Windows\\NTDS\\ntds.dit")
    session.calls("svcctl", Interface.SERVICES, 15, 12)
    return session.script


BUSY = [
    (Act.CONNECT, Share.ORDINARY, File.OTHER, 0, 0, b"public"),
    (Act.CONNECT, Share.ORDINARY, File.OTHER, 0, 0, b"public"),
    (Act.CREATE, Share.ORDINARY, File.SCRIPT, 0, 0, b"run.bat"),
    (Act.CONNECT, Share.ADMINISTRATIVE, File.OTHER, 0, 0, b"admin$"),
    (Act.CREATE, Share.ADMINISTRATIVE, File.OTHER, 0, 0, b""),
    (Act.WRITE, Share.ADMINISTRATIVE, File.PROGRAM, 0, 0, b""),
    (Act.CONNECT, Share.ADMINISTRATIVE, File.OTHER, 0, 0, b"c$"),
    (Act.OPEN, Share.ADMINISTRATIVE, File.SECRETS, 0, 0, b"ntds.dit"),
    (Act.CONNECT, Share.PIPES, File.OTHER, 0, 0, b"ipc$"),
    (Act.OPEN, Share.PIPES, File.OTHER, 0, 0, b"svcctl"),
    *[(Act.CALL, 0, 0, Interface.SERVICES, operation, b"") for operation in (15, 12)],
]
CHALLENGES = [smb.call(4, bytes(60) + challenge) for challenge in (bytes(range(8)), b"aaaaa123")]
SAMPLES = [
    *(flow(busy(dialect)) for dialect in (smb.Smb1, smb.Smb2)),
    flow(busy(smb.Smb2, is_sealed=True)),
    *(flow(script) for _, script in exploit(Dice(1))[:2]),
    flow(alternating(smb.framed(b"\xfcSMB" + struct.pack("<IHHI", 0xFFFFFFFF, 1, 0, 16)))),
    flow(alternating(*smb.bind(Interface.NETLOGON), *CHALLENGES[0], *CHALLENGES[1]), 49667),
    flow(smb.winrm(2), 5985),
]


def acts(sample):
    return records_of(sample)[["act", "share", "file", "interface", "operation", "name"]].tolist()


@pytest.mark.parametrize("dialect", [smb.Smb1, smb.Smb2])
def test_shares_files_pipes_and_calls(dialect):
    script = busy(dialect)
    asked = [say for say in script if say.side == 0]
    stream = b"".join(say.what for say in asked)
    assert acts(flow(script)) == acts(flow(script, 8445)) == acts(flow(asked, state=OPENED)) == BUSY
    assert acts(Sample(SIGNAL, [(0, stream)], 445)) == BUSY
    assert (
        acts(Sample(SIGNAL, [(side, part) for side, data, _ in script for part in (data[:4], data[4:])], 139)) == BUSY
    )
    assert b"secret" not in records_of(flow(script)).tobytes()


def test_a_message_that_starts_where_a_long_write_ends():
    session = smb.Smb2()
    session.store("Public", "film.mp4", bytes(4000))
    session.connect("C$")
    stream = b"".join(say.what for say in session.script[-4:] if say.side == 0)
    segments = [(0, stream[at : at + 1448][:1400], min(1448, len(stream) - at)) for at in range(0, len(stream), 1448)]
    assert [act[-1] for act in acts(Sample(SIGNAL, segments, 445))] == [b"c$"]


def test_pipes_keep_their_own_interfaces():
    session = smb.Smb2()
    session.calls("svcctl", Interface.SERVICES)
    session.calls("samr", Interface.ACCOUNTS, 12)
    session.handle -= 1
    session.transact(*smb.call(19))
    calls = [act[3:5] for act in acts(flow(session.script)) if act[0] == Act.CALL]
    assert calls == [(Interface.ACCOUNTS, 12), (Interface.SERVICES, 19)]


def test_a_cut_name_is_no_other_name():
    session = smb.Smb2()
    session.connect("c$-archive")
    request = session.script[-2].what
    assert acts(Sample(SIGNAL, [(0, request[:-16], len(request))], 445)) == [(Act.CONNECT, Share.UNKNOWN, 0, 0, 0, b"")]


def test_messages_that_no_working_client_sends():
    abuses = [[act[4] for act in acts(sample) if act[0] == Act.ABUSE] for sample in SAMPLES[:7]]
    expected = (Abuse.PEEK_AT_NO_PIPE, Abuse.CROSSED_TRANSACTION, Abuse.COMPRESSION_OVERFLOW, Abuse.CONSTANT_CHALLENGE)
    assert abuses == [[], [], [], *([abuse] for abuse in expected)]


def test_a_sealed_session_shows_its_shape_only_if_the_client_chose_it():
    session = smb.Smb2(is_sealed=True)
    session.calls("svcctl", Interface.SERVICES, 12)
    session.store("ADMIN$", "a.exe", bytes(20_000))
    session.leave()
    assert [act[0] for act in acts(flow(session.script))] == [Act.SEALED_BIND, Act.SEALED_UPLOAD, Act.SEALED_LEAVE]
    granted = session.script[5].what
    session.script[5] = session.script[5]._replace(what=granted[:70] + b"\4" + granted[71:])
    assert [act[0] for act in acts(flow(session.script))] == [Act.SEALED_UPLOAD]


def test_winrm_is_not_event_forwarding_or_a_refused_request():
    refused = alternating(*[smb.winrm(1)[0].what, b"HTTP/1.1 401 \r\n\r\n"] * 3)
    scripts = (smb.winrm(2), smb.winrm(2, "/wsman/subscriptions/1"), refused)
    assert [len(acts(flow(script, 5985))) for script in scripts] == [2, 0, 0]
    assert len(acts(flow(smb.winrm(3)[::2], 80, OPENED))) == 2


def test_other_protocols_are_left_at_once():
    assert not read_flow(flow(alternating(b"GET / HTTP/1.1\r\n\r\n"), 80))[1]


@pytest.mark.parametrize("capture", ["ad-lab-1.pcapng", "beacon-empire-5s.pcapng"])
def test_against_tshark(capture):
    capture = f"data/captures/{capture}"
    read = dissected.records(capture, SIGNAL)
    trees = dissected.fields(capture, "smb2.cmd == 3 && smb2.flags.response == 0", "smb2.tree")
    shares = [name.decode() for name in read["name"][read["act"] == Act.CONNECT]]
    assert shares == [tree.rpartition("\\")[2].lower() for (tree,) in trees]
    requests = "dcerpc.pkt_type == 0 && dcerpc.cn_flags.first_frag == 1"
    calls = dissected.fields(capture, requests, "dcerpc.opnum", "_ws.col.Protocol", "_ws.col.Info")
    known = ("DRSUAPI", "RPC_NETLOGON", "LSARPC", "ISystemActivator")
    expected = Counter(int(number) for number, name, info in calls if name in known or "9556dc99" in info)
    assert Counter(read["operation"][read["act"] == Act.CALL].tolist()) == expected != Counter()


def test_an_endless_chain_of_commands_is_read_only_so_far():
    connects = (struct.pack("<BBBHHHH", 4, smb1.TREE_CONNECT, 0, 32 + 11 * n, 0, 0, 0) for n in range(1, 100))
    message = b"\xffSMB" + bytes([smb1.TREE_CONNECT]) + bytes(27) + b"".join(connects)
    assert len(records_of(flow(alternating(smb.framed(message))))) == smb1.MOST_CHAINED
