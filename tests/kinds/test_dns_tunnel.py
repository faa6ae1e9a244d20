from oddflow.simulate.dns import MX, TXT
from tests.replaying import alerts_of, new_site, written


def tunnels(site, folder):
    return [alert.summary for alert in alerts_of(written(site, folder)) if alert.kind == "dns_tunnel"]


def test_a_mail_server_s_look_ups_are_no_tunnel(tmp_path):
    site, traffic = new_site()
    host = traffic.local()
    for number in range(400):
        domain = f"{site.dice.word(site.dice.randint(6, 14))}.example"
        traffic.look_up(site.start + number / 2, host, domain, MX)
        traffic.look_up(site.start + number / 2, host, f"_dmarc.{domain}", TXT)
    assert tunnels(site, tmp_path) == []


def test_a_tunnel_with_no_domain_has_its_data_counted(tmp_path):
    site, traffic = new_site()
    host, server = traffic.local(), traffic.remote()
    for second in range(200):
        traffic.look_up(site.start + second, host, f"t.{site.dice.word(40)}", TXT, server=server)
    [sentence] = tunnels(site, tmp_path)
    assert "40 characters of data" in sentence
