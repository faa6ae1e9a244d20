from functools import partial

import pytest

from oddflow.kinds.reverse_shell import KIND
from oddflow.kinds.reverse_shell.simulation import SHELLS, STYLES, session
from oddflow.simulate import protocols
from oddflow.simulate.dice import Dice
from oddflow.simulate.handshakes import LIBRARY
from oddflow.simulate.protocols import WINDOWS_PROGRAM, alternating
from oddflow.simulate.traffic import CLIENT, SERVER, Say
from tests.kinds import sessions
from tests.kinds.sessions import from_the_middle, severities
from tests.kinds.tracked import findings_of
from tests.replaying import new_site, written

alerts_for = partial(sessions.alerts_for, "reverse_shell")
NAMELESS_TLS = protocols.tls(1500, LIBRARY, says_name=False)
TRANSCRIPT = b"root@web:~# id\nuid=0(root) gid=0(root)\nroot@web:~# "


def test_it_is_named_from_a_cold_start(tmp_path):
    assert all(sessions.named_from_a_cold_start("reverse_shell", tmp_path, range(6)))


@pytest.mark.parametrize(("port", "copies", "ipv6"), [(4444, 1, False), (443, 2, True)])
def test_each_style_is_one_alert(tmp_path, port, copies, ipv6):
    scripts = [session(Dice(port), style, 600) for style in STYLES]
    found = alerts_for(tmp_path, scripts, port, lambda packets: packets * copies, ipv6)
    assert severities(found) == ["medium" if "sealed" in style else "high" for style in STYLES]


def test_a_shell_in_the_clear_is_found_from_its_middle(tmp_path):
    scripts = [session(Dice(1), style, 600) for style in SHELLS]
    assert severities(alerts_for(tmp_path, scripts, change=from_the_middle)) == ["high"] * len(SHELLS)


def test_a_prompt_that_nobody_answers(tmp_path):
    prompts = [b"# ", b"sh-4.2$ ", b"/ # \x1b[6n", b"[me@db ~]$ ", b"\x1b[32mme@db\x1b[0m:~$ \x1b[?2004h", b"C:\\>"]
    assert severities(alerts_for(tmp_path, [[Say(CLIENT, each)] for each in prompts])) == ["medium"] * len(prompts)


def test_the_sentence_counts_the_commands_and_quotes_none(tmp_path):
    script = alternating(b"id\n", b"uid=0(root) gid=0(root)\n", b"cat secret\n", b"hunter2\n", first=SERVER)
    [[alert]] = alerts_for(tmp_path, [script])
    assert (
        alert.summary
        == f"{alert.src} gave a shell to {alert.dst} on TCP port 4444, and answered 2 commands in the clear."
    )


def turned(script):
    return [say._replace(side=1 - say.side) for say in script]


def rounds(make, count=40):
    return [say for _ in range(count) for say in make()]


def look_alikes(dice):
    def pause():
        return dice.uniform(2, 30)

    def size(least, most):
        return dice.randbytes(dice.count(least, most))

    def echoed():
        command = dice.choice([b"ls\r\n", b"pwd\r\n", b"whoami\r\n"])
        return [Say(CLIENT, command, pause()), Say(SERVER, command), Say(SERVER, b"output\r\nrouter>")]

    def remote_support():
        moves = rounds(lambda: [Say(SERVER, size(20, 60), 0.05), Say(CLIENT, size(100, 9000))], dice.randint(3, 20))
        return [Say(SERVER, size(20, 60), pause()), Say(CLIENT, size(100, 9000)), *moves]

    def chat():
        received = [Say(SERVER, size(60, 300), pause()), Say(CLIENT, size(40, 90))]
        return dice.choice([received, [Say(CLIENT, size(60, 2000), pause()), Say(SERVER, size(40, 60))]])

    def orders():
        return [Say(SERVER, size(30, 200), pause()), Say(CLIENT, size(100, 9000))]

    return {
        "a login": turned(session(dice, "bash", 600)),
        "a login with echo": rounds(echoed),
        "push": rounds(lambda: [Say(SERVER, size(60, 300), pause()), Say(CLIENT, bytes(30))]),
        "polling by the server": rounds(lambda: [Say(SERVER, b"status\n", 10), Say(CLIENT, size(100, 9000))]),
        "long polling": rounds(lambda: [Say(CLIENT, size(700, 760)), Say(SERVER, size(100, 300), pause())]),
        "slow commits": rounds(lambda: [Say(CLIENT, size(100, 9000)), Say(SERVER, size(11, 13), 2)]),
        "remote support": rounds(remote_support, 15),
        "chat": NAMELESS_TLS + rounds(chat),
        "MQTT": [Say(CLIENT, b"\x10\x0c\0\4MQTT\4\2\0\x3c\0\0"), *rounds(orders)],
        "X11": [Say(CLIENT, b"l\0\x0b\0" + bytes(8)), *rounds(orders)],
        "a forwarded port": protocols.ssh_handshake(dice) + rounds(orders),
        "a named cloud": protocols.tls(3000) + rounds(orders),
        "a program over FTP": [Say(SERVER, WINDOWS_PROGRAM), Say(SERVER, 300_000)],
        "a script over FTP": [Say(SERVER, line) for line in (b"cd /tmp\n", b"ls\n", b"echo done\n")],
        "a terminal's log over FTP": [Say(CLIENT, b"text\n" * 400), Say(CLIENT, TRANSCRIPT)],
        "a paste": alternating(b"POST / HTTP/1.1\r\n\r\n", b"HTTP/1.1 100 Continue\r\n\r\n", TRANSCRIPT),
        "shipped logs": rounds(lambda: alternating(b"<13>sh: x: command not found\n", b"OK\n")),
    }


@pytest.mark.parametrize("seed", range(3))
def test_look_alikes_raise_nothing(tmp_path, seed):
    scripts = look_alikes(Dice(seed))
    found = alerts_for(tmp_path, list(scripts.values()), 7100, name="agent.example")
    assert [name for name, alerts in zip(scripts, found, strict=True) if alerts] == []


@pytest.mark.parametrize("port", [23, 2001])
def test_ordinary_sessions_seen_from_their_middle_raise_nothing(tmp_path, port):
    scripts = [turned(session(Dice(1), style, 600)[4 * ("sealed" in style) :]) for style in STYLES]
    assert not any(alerts_for(tmp_path, scripts, port, from_the_middle))


def test_what_ndpi_said_outlasts_batches_and_a_restart(tmp_path):
    site, traffic = new_site()
    traffic.connect(site.start, traffic.local(), traffic.remote(), 443, session(site.dice, "sealed", 600))
    whole, early, late = sessions.with_restart("reverse_shell", written(site, tmp_path))
    assert whole == late != early == []


def test_a_local_victim_is_no_outsider_when_its_shell_is_met_in_the_middle(tmp_path):
    site, traffic = new_site()
    traffic.connect(site.start, traffic.local(), traffic.remote(), 4444, session(Dice(1), "bash", 600), name="")
    traffic.packets = from_the_middle(traffic.packets)
    assert {(each.from_outside, each.to_local) for each in findings_of(KIND, site, tmp_path)} == {(False, False)}
