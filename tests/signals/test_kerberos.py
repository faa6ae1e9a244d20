from oddflow.common.flows import UDP
from oddflow.signals.kerberos import SIGNAL
from oddflow.signals.kerberos.reader import LOGIN, SERVICE_TICKET
from oddflow.simulate.smb import framed
from tests.directory import error, login_request, ticket
from tests.signals import dissected
from tests.signals.fuzzing import Sample, records_of

LOGINS = [
    *[(0, login_request("Ann")), (1, error(25)), (0, login_request("ann")), (1, error(24))],
    *[(0, login_request("bob")), (1, error(6)), (0, login_request("ANN")), (1, ticket("ann"))],
]
TICKETS = [(1, ticket("ann", service, 23)) for service in ("MSSQLSvc/db", "CIFS/files", "FILES$", "backup")]
SAMPLES = [
    Sample(SIGNAL, LOGINS, 88, UDP),
    Sample(SIGNAL, [(side, framed(message)) for side, message in LOGINS], 88),
    Sample(SIGNAL, [(side, framed(message)[:200]) for side, message in TICKETS], 88),
    Sample(SIGNAL, [(0, login_request("ann", "DESK-7")), (1, ticket("host/desk-7.site.test"))], 88, UDP),
]


def test_an_error_has_the_account_of_its_request():
    answers = records_of(SAMPLES[0])
    ann, bob = answers["account"][[0, 2]].tolist()
    assert answers[["account", "error"]].tolist() == [(ann, 25), (ann, 24), (bob, 6), (ann, 0)]
    assert len({ann, bob, 0}) == 3 and set(answers["request"]) == {LOGIN}
    assert records_of(SAMPLES[1]).tolist() == answers.tolist()


def test_service_tickets_are_read_from_their_first_bytes():
    answers = records_of(SAMPLES[2])
    assert set(answers[["request", "cipher"]].tolist()) == {(SERVICE_TICKET, 23)}
    assert answers["is_machine"].tolist() == [False, True, True, False] and len(set(answers["service"])) == 4


def test_only_an_account_that_got_a_ticket_is_spelt_out():
    assert records_of(SAMPLES[0])["account_name"].tolist() == [b"", b"", b"", b"ann"]
    (answer,) = records_of(SAMPLES[3])
    assert (answer["host_name"], answer["account_name"]) == (b"DESK-7", b"host/desk-7.site.test")


def test_against_tshark():
    capture = "data/captures/ad-lab-1.pcapng"
    answers = dissected.records(capture, SIGNAL)
    told = dissected.fields(capture, "tcp.srcport == 88 && kerberos.msg_type == 30", "kerberos.error_code")
    assert answers["error"][answers["error"] > 0].tolist() == [int(code) for (code,) in told] != []
    assert answers["account"][answers["request"] == LOGIN].all()
    told = dissected.fields(capture, "kerberos.msg_type in {10, 11}", "kerberos.addr_nb", "kerberos.CNameString")
    logins = answers[answers["request"] == LOGIN]
    assert {name.decode() for name in logins["host_name"]} == {host for host, _ in told if host} != set()
    assert [name.decode() for name in logins["account_name"] if name] == [name for host, name in told if not host]
