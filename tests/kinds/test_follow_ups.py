import pytest

from oddflow.simulate import protocols
from oddflow.simulate.traffic import SERVER, Say
from tests.replaying import alerts_of, is_loud, new_site, text, written


@pytest.mark.parametrize(("port", "fetched", "pages"), [(22, 200_000, True), (22, 100, False), (443, 200_000, False)])
def test_a_scanner_in_the_background_pages_once_it_gets_a_real_session(tmp_path, port, fetched, pages):
    site, traffic = new_site()
    server, scanners = traffic.local(), [traffic.remote() for _ in range(6)]
    for number, scanner in enumerate(scanners):
        for probed in range(1, 100):
            traffic.knock(site.start + number * 20 + probed / 20, scanner, server, probed, "refuse")
    script = [*protocols.ssh_handshake(site.dice), Say(SERVER, fetched)]
    for client in (scanners[-1], traffic.remote()):
        traffic.connect(site.start + 300, client, server, port, script, name="")
    loud = [alert for alert in alerts_of(written(site, tmp_path)) if is_loud(alert)]
    assert [alert.src for alert in loud] == list(map(text, scanners[:3] + scanners[-1:] * pages))
    assert (f"real session with {text(server)} on TCP port 22" in loud[-1].summary) == pages
