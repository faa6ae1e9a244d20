"""Tells from an exporter's sequence numbers what was lost on the way."""

WRAP = 1 << 32
LONGEST_GAP = 1 << 24  # a longer step is a restart


def signed(difference: int) -> int:
    return (difference + WRAP // 2) % WRAP - WRAP // 2


class Sequence:
    """In records for v5 and IPFIX, and in datagrams for v9 and sFlow.

    A datagram's number should count what came before it. softflowd's IPFIX counts the datagram too, and no options.
    """

    def __init__(self) -> None:
        self._last: tuple[int, int, int] | None = None
        self._counts_itself = False
        self._unsettled = 0  # of the latest gap: what may only have been overtaken

    def forget(self) -> None:
        """After a datagram whose records could not be counted."""
        self._last = None

    def missed(self, number: int, count: int, options: int = 0) -> int:
        """Before this datagram; below 0 if it is one that was missed."""
        last, self._last = self._last, (number, count, options)
        if last is None:
            return 0
        step, last_count, last_options = signed(number - last[0]), last[1], last[2]
        if 0 < count <= self._unsettled and -LONGEST_GAP < step < 0 and number > 1:
            self._last, self._unsettled = last, self._unsettled - count
            return -count
        if step in (last_count, last_count + last_options):
            self._counts_itself &= step == count
            return 0
        if step == count and count < last_count + last_options:  # with a loss, the step would be longer
            self._counts_itself = True
        if step == count:
            return 0
        gap = step - (count if self._counts_itself else last_count + last_options)
        self._unsettled = gap if 0 < gap < LONGEST_GAP else 0
        return self._unsettled
