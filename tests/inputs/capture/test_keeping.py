"""The ring of recent packets, and the incidents' packets that are pinned from it."""

import os
from dataclasses import replace

import numpy as np
import pytest

from oddflow.common.batch import FlowBatch
from oddflow.common.errors import OddflowError
from oddflow.common.health import Health
from oddflow.common.pinned import pins_of
from oddflow.common.settings import load_settings
from oddflow.inputs.capture.frames import FRAME, Frames
from oddflow.inputs.capture.pins import Pins
from oddflow.inputs.capture.ring import FLOW_BYTES, Ring
from tests import stored
from tests.inputs.capture.forms import WRAPPINGS, ip, tcp
from tests.inputs.reading import read

SIZE = 4_000_000
CLIENT, SERVER = "10.0.0.5", "10.0.0.9"


def show(ring, packets, second=0, form="ethernet"):
    """All at one instant, in blocks as a capture gives them."""
    link, wrap = WRAPPINGS[form]
    for at in range(0, len(packets), 200):
        frames = [wrap(packet) for packet in packets[at : at + 200]]
        table = np.zeros(len(frames), FRAME)
        table["captured"] = table["length"] = [len(frame) for frame in frames]
        table["offset"], table["link"] = np.cumsum(table["captured"]) - table["captured"], link
        table["time"] = (stored.START + second * 1000) * 10**6
        ring.keep(Frames(np.frombuffer(bytearray(b"".join(frames)), np.uint8), table))


def talk(port, text=b"", count=1, client=CLIENT, server=SERVER):
    opening = [ip(client, server, 6, tcp(port, 80, 0x02)), ip(server, client, 6, tcp(80, port, 0x12))]
    return opening + [ip(client, server, 6, tcp(port, 80, 0x18, text, at), at) for at in range(count)]


def held(ring):
    return b"".join(chunk.data.tobytes() for chunks in ring.contents()[0] for chunk in chunks)


def pin(pins, *alerts):
    pins.take(FlowBatch(0), list(alerts))
    pins.pin_waiting(hurry=True)


def pinned_ports(state, alert_id):
    (path,) = pins_of(state, alert_id)
    return sorted((flow[1], flow[5] + flow[7]) for flow in read(path).flows)


@pytest.mark.parametrize("form", ["ethernet", "qinq 88a8", "vxlan", "cooked v2"])
@pytest.mark.parametrize("ends", [(CLIENT, SERVER), ("2001:db8::1", "2001:db8::2")])
def test_only_the_start_of_each_flow_is_kept(form, ends):
    ring = Ring(SIZE)
    for port, word in ((1, b"first"), (2, b"second"), (1, b"reopened")):
        show(ring, talk(port, word.ljust(1400), 100, *ends), form=form)
        assert 0.9 * FLOW_BYTES < held(ring).count(word) * 1400 < 1.1 * FLOW_BYTES


@pytest.mark.parametrize("sources", [1, 8000])
def test_a_flood_pushes_out_neither_what_came_before_nor_what_goes_on_beside_it(sources):
    ring = Ring(SIZE)
    show(ring, talk(1, b"before"))
    for turn in range(2):
        spoofed = (f"172.16.{at % sources // 250}.{at % sources % 250}" for at in range(8000))
        flood = [ip(source, SERVER, 6, tcp(at, 80, 0x02, bytes(600))) for at, source in enumerate(spoofed)]
        show(ring, flood, second=turn)
        show(ring, talk(2, b"beside", client="10.0.0.6") * (turn == 0))
    assert b"before" in held(ring) and b"beside" in held(ring) and len(held(ring)) < SIZE


def test_ordinary_traffic_turns_the_ring_over():
    ring = Ring(SIZE)
    for host in range(200):
        show(ring, talk(1, f"<{host}>".encode().ljust(1400), 20, client=f"10.1.0.{host}"), second=host)
    assert b"<0>" not in held(ring) and b"<199>" in held(ring) and SIZE / 2 < len(held(ring)) < SIZE


def test_a_pin_grows_with_its_incident_across_a_restart_and_holds_each_packet_once(tmp_path):
    ring = Ring(SIZE)
    pins = Pins(ring, tmp_path, SIZE, 90, Health())
    for second, port in ((0, 1), (95, 2), (100, 3), (140, 4)):
        show(ring, talk(port) + talk(port, client="10.0.0.6"), second)
    pin(pins, alert := stored.alert("a", 100))
    assert pinned_ports(tmp_path, "a") == [(2, 3), (3, 3)]
    pin(pins, alert := stored.alert("a", 100, 40))
    pin(pins, replace(alert, first_seen=stored.alert().first_seen))
    assert pinned_ports(tmp_path, "a") == [(1, 3), (2, 3), (3, 3), (4, 3)]

    show(ring := Ring(SIZE), talk(5), 200)
    pin(Pins(ring, tmp_path, SIZE, 90, Health()), stored.alert("a", 0, 200, severity="high"))
    assert pinned_ports(tmp_path, "a") == [(port, 3) for port in range(1, 6)]


def test_pins_are_bounded_and_floods_displace_only_floods_and_low_ones(tmp_path):
    ring, health = Ring(SIZE), Health()
    pins = Pins(ring, tmp_path, SIZE, 90, health)
    show(ring, talk(1))
    pin(pins, stored.alert("shell", kind="reverse_shell"), stored.alert("hunch", severity="low"))
    show(ring, [packet for port in range(12) for packet in talk(port, bytes(1400), 20)], 100)
    pin(pins, *(stored.alert(f"flood{at}", 100, kind="flood", severity="critical") for at in range(20)))
    sizes = [path.stat().st_size for path in (tmp_path / "packets").iterdir()]
    assert 0.9 * SIZE < sum(sizes) <= SIZE and max(sizes) < SIZE / 15
    assert [bool(pins_of(tmp_path, each)) for each in ("shell", "hunch", "flood19")] == [True, False, True]
    assert health.shed["pinned_incidents"] == 22 - len(sizes)

    os.utime(*pins_of(tmp_path, "shell"), (0, 0))
    pin(Pins(ring, tmp_path, SIZE, 90, health))
    assert not pins_of(tmp_path, "shell") and pins_of(tmp_path, "flood19")


def test_a_pin_that_cannot_be_written_is_tried_again(tmp_path):
    show(ring := Ring(SIZE), talk(1))
    pins = Pins(ring, tmp_path, SIZE, 90, Health())
    (tmp_path / "packets").rmdir()
    with pytest.raises(FileNotFoundError):
        pin(pins, stored.alert("a"))
    (tmp_path / "packets").mkdir()
    pin(pins)
    assert pinned_ports(tmp_path, "a") == [(1, 3)]


def test_the_size_is_off_by_default_and_checked():
    assert (load_settings().keep_packets, load_settings({"keep_packets": "1GiB"}).keep_packets) == (0, 2**30)
    for size in ("512", "lots", "-1GB"):
        with pytest.raises(OddflowError, match="--keep-packets"):
            load_settings({"keep_packets": size})
