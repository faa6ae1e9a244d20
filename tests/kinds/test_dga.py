from functools import partial

import pytest

from oddflow.kinds.dga import KIND, simulation
from oddflow.simulate.dns import MX, NO_SUCH_NAME, PTR
from tests import needs
from tests.kinds.tracked import findings_across_restarts, findings_of
from tests.replaying import alerts_of, new_site, text, written


def ask(site, host, names, pause=1.0, start=0, **how):
    for number, name in enumerate(names):
        site.traffic.look_up(site.start + start + number * pause, host, name, **{"code": NO_SUCH_NAME} | how)


def random_names(site, count, form="{}.com"):
    return [form.format(site.dice.word(site.dice.randint(7, 15))) for _ in range(count)]


def real_names(site, count, form="{}.com"):
    return [form.format(simulation.words(site.dice, 0)) for _ in range(count)]


@pytest.mark.parametrize(("seed", "family"), list(enumerate(simulation.FAMILIES)))
def test_each_family_is_one_incident_amid_its_hosts_work(tmp_path, seed, family):
    site, _ = new_site(seed, 3600, ipv6=seed % 3 == 0)
    site.add_office(1)
    host = site.add_attack("dga", site.start, variant=partial(simulation.dga, family=family)).attacker
    ask(site, host, real_names(site, 200, "www.{}.com"), 18, code=0)
    alerts = [alert for alert in alerts_of(written(site, tmp_path)) if alert.dst_port == 53]
    assert [(alert.kind, alert.src, alert.dst) for alert in alerts] == [("dga", text(host), None)]
    assert f"looked up {alerts[0].evidence.measures[0].observed:,} domains" in alerts[0].summary


@pytest.mark.parametrize(
    "how",
    [{"pause": 900}, {"answer": None}, {"code": 0, "addresses": [bytes([192, 0, 2, 1])]}, {"code": 2}],
    ids=["four an hour", "no replies", "a sinkhole", "server failures"],
)
def test_random_names_are_found_however_they_fail(tmp_path, how):
    site, traffic = new_site(1, 86400)
    ask(site, traffic.local(), random_names(site, 80), **how)
    assert findings_of(KIND, site, tmp_path)


def browser_probes(site, host):
    for form in ("{}", "{}.lan", "{}.corp.example.com", "{}.home.arpa"):
        ask(site, host, random_names(site, 100, form))


def probes_under_a_public_search_suffix(site, host):
    for hour in range(12):
        ask(site, host, random_names(site, 3, "{}.co.uk"), start=3600 * hour)


def blocklists_and_reverse_look_ups(site, host):
    ask(site, host, random_names(site, 200, "{}.com.blocklist.example.org"))
    ask(site, host, [f"1.2.3.{number}.in-addr.arpa" for number in range(250)], kind=PTR)


def a_list_of_real_names(site, host):
    names = real_names(site, 900) + random_names(site, 100)
    for number, name in enumerate(site.dice.sample(names, len(names))):
        ask(site, host, [name], start=number / 10, code=NO_SUCH_NAME * site.dice.chance(0.4))


def real_names_with_no_replies(site, host):
    ask(site, host, real_names(site, 300), answer=None)
    ask(site, site.traffic.local(), random_names(site, 100, "{}.cloudfront.net"), answer=None)


def blocked_trackers(site, host):
    names = real_names(site, 300, "ads.{}.com") + random_names(site, 40, "cdn.{}.net")
    ask(site, host, site.dice.sample(names, len(names)))


def trackers_that_a_filter_answers(site, host):
    ask(site, host, random_names(site, 60, "sync.{}.com"), code=0, addresses=[bytes(4)])


def a_mail_server(site, host):
    names = random_names(site, 100)
    ask(site, host, names, kind=MX)
    ask(site, host, names, start=0.1)


def one_name_under_every_suffix(site, host):
    ask(site, host, [f"xkcdq.{first}{second}" for first in "abcgmst" for second in "acdefghilmnorstuvz"])


def a_few_dead_names_again_and_again(site, host):
    ask(site, host, random_names(site, 8) * 50)


def outsiders_at_a_name_server(site, host):
    ask(site, site.traffic.remote(), random_names(site, 100), server=host)


@pytest.mark.parametrize(
    "behaviour",
    [
        *(browser_probes, probes_under_a_public_search_suffix, blocklists_and_reverse_look_ups, a_list_of_real_names),
        *(real_names_with_no_replies, blocked_trackers, a_mail_server, one_name_under_every_suffix),
        *(a_few_dead_names_again_and_again, outsiders_at_a_name_server, trackers_that_a_filter_answers),
    ],
)
def test_look_alikes_raise_nothing(tmp_path, behaviour):
    site, traffic = new_site(2, 86400)
    behaviour(site, traffic.local())
    assert not findings_of(KIND, site, tmp_path)


def test_a_resolver_is_not_blamed_for_its_client(tmp_path):
    site, traffic = new_site()
    host, names = traffic.local(), random_names(site, 100)
    ask(site, host, names)
    ask(site, traffic.resolver, names, start=0.0001, server=traffic.remote())
    assert {finding.src for finding in findings_of(KIND, site, tmp_path)} == {text(host)}


def test_batches_and_restarts_change_nothing(tmp_path):
    site, _ = new_site(3)
    site.add_attack("dga", site.start)
    assert findings_across_restarts(KIND, site, tmp_path) == findings_of(KIND, site, tmp_path) != []


def test_a_real_list_of_popular_names_raises_nothing():
    assert "dga" not in {alert.kind for alert in alerts_of(needs.shared("data/captures/dns-top1m-1.pcapng"))}
