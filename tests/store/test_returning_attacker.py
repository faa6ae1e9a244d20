"""From packets to the store: what an attacker does after a verdict."""

from oddflow.console.store import triage
from oddflow.engine.engine import Engine
from oddflow.simulate.traffic import CLIENT, SERVER, Say
from tests.replaying import batches_of, new_site, written
from tests.stored import ids, save

LOGIN = [
    Say(SERVER, b"220 ready\r\n"),
    Say(CLIENT, b"USER root\r\n"),
    Say(SERVER, b"331 password\r\n"),
    Say(CLIENT, b"PASS guess\r\n"),
    Say(SERVER, b"530 Login incorrect\r\n"),
]


def test_a_guesser_who_turns_to_another_server_after_resolved_pages_again(database, tmp_path):
    site, traffic = new_site(seconds=1200)
    guesser = traffic.local()
    for after, server in ((0, traffic.local()), (720, traffic.local())):
        for second in range(60):
            traffic.connect(site.start + after + second, guesser, server, 21, LOGIN, name="")
    traffic.look_up(site.start + 600, traffic.local(), "meanwhile.example")
    engine, told, resolved = Engine(), [], []
    for batch in batches_of(written(site, tmp_path), batch_rows=1):
        changed = engine.step(batch)
        told += [(alert.kind, len(resolved)) for alert in save(database, *changed)]
        for alert in changed:
            if alert.status == "closed":
                with database.writing() as connection:
                    resolved.append(triage.judge(connection, alert.id, "resolved", "blocked")["id"])
    assert set(told) == {("password_guessing", 0), ("password_guessing", 1)}
    assert ids(database, verdict=["none"]) == resolved
