"""Captures and interfaces: any frames in, plain IP packets in time order through the meter."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from oddflow.inputs.contract import Input, InputType, Options
from oddflow.inputs.ledger import Ledger

if TYPE_CHECKING:
    from oddflow.inputs.files import File


class CaptureType(InputType):
    name = "capture"
    can_follow = True

    def recognises(self, head: bytes) -> bool:
        from oddflow.inputs.capture.pcap import is_capture

        return is_capture(head)

    @staticmethod
    def open(files: Sequence["File"], ledger: Ledger, options: Options) -> Input:
        from oddflow.inputs.capture.files import Captures

        return Captures(files, ledger, options)


CAPTURE = CaptureType()
