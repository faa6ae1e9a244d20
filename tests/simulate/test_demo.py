from oddflow.common.alerts import milliseconds
from oddflow.lab.scenes.demo import demo_scene
from oddflow.lab.scenes.scenario import START
from tests.replaying import alerts_of, is_loud, text, written


def test_the_demo_shows_one_whole_intrusion_in_order_and_nothing_false(tmp_path):
    scenario = demo_scene(START)
    alerts = sorted(filter(is_loud, alerts_of(written(scenario, tmp_path))), key=lambda alert: alert.raised_at)
    first, second = map(text, scenario.hosts[:2])
    stranger = text(scenario.incidents[0].attacker)
    assert [(alert.kind, alert.src) for alert in alerts] == [
        ("port_scan", stranger),
        ("password_guessing", stranger),
        ("command_and_control", first),
        ("host_sweep", first),
        ("lateral_movement", first),
        ("command_and_control", second),
        ("exfiltration", second),
        ("flood", None),
    ]
    assert (alerts[4].src_name, alerts[4].dst_name) == ("reception-pc1", "finance-pc1")
    assert "downloaded" in alerts[2].summary
    for calling in (alerts[2], alerts[5]):
        calls = (
            each for each in scenario.traffic.packets if (text(each.src), text(each.dst)) == (calling.src, calling.dst)
        )
        assert abs(milliseconds(calling.last_seen) / 1000 - max(each.time for each in calls)) < 1
    sweep = alerts[3]  # its host also uses a file server, before and after
    assert [round(milliseconds(time) / 1000 - START) for time in (sweep.first_seen, sweep.last_seen)] == [720, 745]
    assert "in 25 seconds" in sweep.summary
    theft = alerts[6]
    contact = min(packet.time for packet in scenario.traffic.packets if text(packet.dst) == theft.dst)
    assert abs(milliseconds(theft.first_seen) / 1000 - contact) < 1
