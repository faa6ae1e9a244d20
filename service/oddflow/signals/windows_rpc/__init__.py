"""What Windows machines ask of each other: SMB's shares, pipes and files, DCE/RPC calls, and WinRM."""

from oddflow.common.flows import TCP
from oddflow.signals.contract import Reader, Signal
from oddflow.signals.windows_rpc.acts import ACT
from oddflow.signals.windows_rpc.note import NOTE
from oddflow.signals.windows_rpc.reader import read

SIGNAL = Signal("windows_rpc", ACT, Reader(read, protocols=(TCP,), note=NOTE))
