import pytest

from oddflow.simulate import protocols, smb
from oddflow.simulate.traffic import SERVER, Say
from tests.cluster.sites import cluster_alerts, named
from tests.replaying import alerts_of, batches_of, is_loud, new_site, text, written


def scanned_site():
    site, traffic = new_site()
    server, scanners = traffic.local(), [traffic.remote() for _ in range(6)]
    for number, scanner in enumerate(scanners):
        for probed in range(1, 100):
            traffic.knock(site.start + number * 20 + probed / 20, scanner, server, probed, "refuse")
    return site, traffic, server, scanners


@pytest.mark.parametrize(
    ("port", "fetched", "pages"),
    [(22, [200_000], True), (22, [10_000] * 20, True), (22, [100], False), (443, [200_000], False)],
)
def test_a_scanner_in_the_background_pages_once_it_gets_a_real_session(tmp_path, port, fetched, pages):
    site, traffic, server, scanners = scanned_site()
    script = [*protocols.ssh_handshake(site.dice), *(Say(SERVER, size, after=2) for size in fetched)]
    for client in (scanners[-1], traffic.remote()):
        traffic.connect(site.start + 300, client, server, port, script, name="")
    capture = written(site, tmp_path)
    loud = [alert for alert in alerts_of(capture) if is_loud(alert)]
    assert named(filter(is_loud, cluster_alerts({"east": batches_of(capture)}))) == named(loud)
    assert [alert.src for alert in loud] == list(map(text, scanners[:3] + scanners[-1:] * pages))
    assert (f"real session with {text(server)} on TCP port 22" in loud[-1].summary) == pages


def test_probes_around_its_guesses_do_not_put_a_guesser_in_the_background(tmp_path):
    site, traffic, server, _ = scanned_site()
    guesser = traffic.remote()
    for number in range(300):
        traffic.knock(site.start + 200 + number / 100, guesser, server, 445, "accept")
    for number in range(8):
        refused = smb.Smb2(f"person{number}", smb.LOGON_FAILURE).script
        traffic.connect(site.start + 203 + number / 10, guesser, server, 445, refused, name="")
    alerts = alerts_of(written(site, tmp_path))
    assert [(each.src, each.severity) for each in alerts if each.kind == "password_guessing"] == [
        (text(guesser), "medium")
    ]
