"""Mutated datagrams of every format, through to batches. Run it with bounds checks on."""

import random

from tests.inputs.netflow import wire
from tests.inputs.netflow.test_collection import FRAME, REPLY
from tests.inputs.netflow.wire import data, flow, message, template, told, without

OPTIONS = {10: 1, 48: 2, 305: 1, 306: 9, 160: wire.NOW - 9000}
SEEDS = [
    wire.v5(flow(), REPLY, sampling=10),
    told(*[{82: b"x" * 260, (9, 8): b"", (29305, 1): 90, (29305, 2): 1, 239: 2} | flow(more={154: 1 << 63})] * 2),
    told({315: FRAME}, {315: FRAME[:40]}),
    told(without(flow(), 152, 153, 1) | {4: 1, 32: 0x800, 22: 5, 21: 9, 85: 99, 48: 2, 226: "10.0.0.9"}, version=9),
    told(without(flow(), 1, 2) | {233: 2, 231: 9, 232: 9, 323: wire.NOW, 27: "::1"}, version=9),
    *(message(template(OPTIONS, version, 300, 1), data(OPTIONS, number=300), version=version) for version in (9, 10)),
    message(data(flow(), REPLY)),
    wire.sflow(wire.sample(wire.sampled_header(FRAME)), wire.sample(wire.item(4, bytes(56)), expanded=True)),
    wire.sflow(wire.item(2, bytes(12)), wire.sample(wire.item(3, bytes(32)), wire.sampled_header(FRAME))),
]


def rounds(noise, case=None):
    from tests.benchmarks.fuzz import WORDS, mutated

    while True:
        feed = wire.Feed(is_first_run=noise.random() < 0.5)
        made = [mutated(noise, seed, WORDS) for seed in noise.choices(SEEDS, k=4000)]
        if case:
            case.write_text("\n".join(datagram.hex() for datagram in made))
        for place, datagram in enumerate(made, 1):
            feed.send(datagram, sender=f"10.0.0.{noise.randrange(3)}", port=noise.randrange(3))
            if place % 1000 == 0:
                feed.wait(noise.choice([1, 40]))
        result = feed.finish()
        rows = result.rows
        assert len(rows) and result.stats.ignored["malformed"]
        assert all((rows[count] >= 0).all() for count in ("start", "up_bytes", "down_packets", "up_payload"))
        assert (rows["first"] <= rows["last"]).all() and result.batches[-1].until < feed.now + 700_000
        yield len(made)


if __name__ == "__main__":
    cases = rounds(random.Random(1))
    print(next(cases) + next(cases), "mutants, and no fault")
