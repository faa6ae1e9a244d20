import gzip
import lzma
import random
import struct

import pytest

from oddflow.common.errors import OddflowError
from oddflow.common.pcap import FILE_HEADER_BYTES
from oddflow.inputs.capture.clock import steadied
from oddflow.inputs.capture.normalise import Normaliser
from oddflow.inputs.capture.pcap import read_frames
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.streams import Stream, zstd
from tests.inputs.capture.forms import FORMS, START, block, conversations, ip, pcapng, udp, wrapped
from tests.inputs.reading import read_bytes


def many_packets(count):
    noise = random.Random(1)
    return [
        (START + n * 1000, ip("10.0.0.1", "10.0.0.2", 17, udp(40000, 9, noise.randbytes(200)), n)) for n in range(count)
    ]


@pytest.mark.parametrize("write", [wrapped, pcapng])
def test_a_cut_file_yields_what_came_before_and_names_the_place(write, tmp_path):
    content = write(conversations())[:-10]
    stats = read_bytes(tmp_path, content).stats
    assert stats.used == 17
    assert stats.problems == [f"{tmp_path / 'input'}: cut short at byte {len(content):,}, in packet 18"]


@pytest.mark.parametrize("write", [wrapped, pcapng])
@pytest.mark.parametrize("filler", [b"\xff", b"\0"])
def test_damage_ends_the_file_and_names_the_place(write, filler, tmp_path):
    sound = write(conversations()[:5])
    stats = read_bytes(tmp_path, sound + filler * 64 + write(conversations())[len(sound) + 64 :]).stats
    assert stats.used == 5
    assert f"damaged at byte {len(sound):,}, after packet 5" in stats.problems[0]


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress, lzma.compress])
def test_cut_compressed_data_yields_what_came_before(compress, tmp_path):
    packed = compress(wrapped(many_packets(4000)))
    stats = read_bytes(tmp_path, packed[: len(packed) * 3 // 4]).stats
    assert 2500 < stats.used < 3100  # zstd loses its last block of 128 kB
    assert len(stats.problems) == 1 and "compressed data is cut short" in stats.problems[0]


def test_a_wrong_checksum_is_reported(tmp_path):
    packed = gzip.compress(wrapped(many_packets(1000)))
    stats = read_bytes(tmp_path, packed[:-8] + bytes(8)).stats
    assert stats.used > 950 and "compressed data is damaged" in stats.problems[0]


def test_an_oversized_record_is_refused_without_being_read(tmp_path):
    with pytest.raises(OddflowError, match="damaged at byte 24"):
        read_bytes(tmp_path, wrapped([]) + struct.pack("<4I", 1, 0, 1 << 30, 1 << 30))


def test_a_block_larger_than_the_buffer_is_stepped_over(tmp_path):
    content = pcapng(conversations()[:9]) + block(10, bytes(5 << 20)) + pcapng(conversations()[9:])
    assert read_bytes(tmp_path, content).stats.used == 18


@pytest.mark.parametrize("form", ["each packet twice", "pcapng sections", "joined with cat", "fragmented tunnel"])
def test_the_result_does_not_depend_on_the_block_size(form, tmp_path):
    noise = random.Random(2)
    jumps = [0] * 20 + [-(10**9), 5 * 10**6, 10**14]
    packets = [(time + noise.choice(jumps), packet) for time, packet in (conversations() + many_packets(300))]
    (tmp_path / "input").write_bytes(FORMS[form](packets))

    def normalised(block_bytes):
        normaliser, ledger = Normaliser(), Ledger()
        with Stream(tmp_path / "input", ledger) as stream:
            blocks = steadied(read_frames(stream, ledger, block_bytes), is_pipe=False)
            return b"".join(
                image[FILE_HEADER_BYTES:].tobytes() for each in blocks for image, _ in normaliser.images(each)
            )

    assert len(normalised(1 << 20)) > 70_000
    assert normalised(1 << 20) == normalised(64) == normalised(1001)


def test_a_record_of_no_length_is_no_damage(tmp_path):
    sound = wrapped(conversations()[:5])
    empty = struct.pack("<4I", START // 10**6, 450_000, 0, 0)
    stats = read_bytes(tmp_path, sound + empty + wrapped(conversations())[len(sound) :]).stats
    assert (stats.read, stats.used, stats.problems) == (19, 18, [])
