"""What the normalising step hands to the meter."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class PacketChunk:
    """Packets in time order, each in a form that nfstream's C code decodes."""

    image: NDArray[np.uint8]  # a whole classic, little-endian pcap file, valid until the next chunk
    until: int = 0  # live only: no later chunk has a packet before this time, in milliseconds
