"""Inputs turn captures, interfaces and flow logs into FlowBatches. Each type is a folder, and a line in INPUTS.

A folder's `__init__.py` only declares its type. Its readers are imported when a file needs them, since polars and the
meter are slow to load.
"""

from oddflow.inputs.argus import ARGUS
from oddflow.inputs.capture import CAPTURE
from oddflow.inputs.cloud import AWS, AZURE, GCP
from oddflow.inputs.contract import InputType
from oddflow.inputs.eve import EVE
from oddflow.inputs.nfdump import NFDUMP
from oddflow.inputs.own import EXPORT, HISTORY
from oddflow.inputs.unsw import UNSW
from oddflow.inputs.zeek import ZEEK

# A file is of the first type that recognises it. Captures come first, so that they never wait for polars.
INPUTS: tuple[InputType, ...] = (
    CAPTURE,
    HISTORY,
    ZEEK,
    EVE,
    ARGUS,
    NFDUMP,
    UNSW,
    AWS,
    GCP,
    AZURE,
    EXPORT,
)
