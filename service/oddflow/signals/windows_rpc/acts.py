"""The signal's table: one record for each act of a client. The numbers are stored and sent, so never change one."""

from enum import IntEnum

import numpy as np

from oddflow.common.tables import Record, with_bytes
from oddflow.signals.reading import MOST_RECORDS_A_PACKET, note_of, row_record
from oddflow.signals.windows_rpc.note import NOTE
from oddflow_detectors.compiled import helper, inlined

NAME_SIZE = 44
GET_CHANGES = 3  # the operation that replicates the directory


class Act(IntEnum):
    CONNECT = 1  # to a share
    OPEN = 2  # a pipe, or a file of secrets
    CREATE = 3  # a program or a script anywhere, or any file on an administrative share
    WRITE = 4  # the first bytes of such a file
    CALL = 5  # of a known DCE/RPC interface
    WINRM = 6  # a request that the server accepted
    ABUSE = 7  # a message that no working client sends; `operation` is its Abuse
    # Encrypted SMB 3 still shows each message's size.
    SEALED_UPLOAD = 8  # a message that is too large to be anything but a write
    SEALED_BIND = 9  # the client chose to encrypt its whole session, and began with DCE/RPC
    SEALED_LEAVE = 10  # such a client let go of a share


class Share(IntEnum):
    UNKNOWN = 0  # it was connected before the capture began, or its name was cut off
    ORDINARY = 1
    PIPES = 2  # IPC$
    ADMINISTRATIVE = 3  # ADMIN$, or a whole drive such as C$


class File(IntEnum):
    OTHER = 0
    PROGRAM = 1
    SCRIPT = 2
    SECRETS = 3  # the directory's database, the local accounts' hive, or a dump of memory


class Abuse(IntEnum):
    CROSSED_TRANSACTION = 1  # SMB 1: a transaction is continued as one of another type, which overruns its buffer
    RESERVED_TRANSACTION = 2  # SMB 1: a subcommand that no server implements, and that only an implant answers
    PEEK_AT_NO_PIPE = 3  # SMB 1: the error that comes back tells whether the server is patched
    COMPRESSION_OVERFLOW = 4  # SMB 3: sizes whose sum wraps round
    CONSTANT_CHALLENGE = 5  # Netlogon: a challenge that is not random, and so lets a zero credential pass


class Interface(IntEnum):
    SERVICES = 1
    JOBS = 2
    TASKS = 3
    REGISTRY = 4
    WMI = 5
    DISPATCH = 6
    ACTIVATOR = 7
    OLD_ACTIVATOR = 8
    REPLICATION = 9
    NETLOGON = 10
    SECURITY_AUTHORITY = 11
    ACCOUNTS = 12
    SERVER = 13
    SPOOLER = 14
    ASYNC_SPOOLER = 15
    ENCRYPTED_FILES = 16
    DFS = 17
    SHADOW_COPIES = 18
    EVENT_LOG = 19
    DIRECTORY_SETUP = 20


UUIDS = {
    "367abb81-9844-35f1-ad32-98f038001003": Interface.SERVICES,  # svcctl
    "1ff70682-0a51-30e8-076d-740be8cee98b": Interface.JOBS,  # atsvc
    "86d35949-83c9-4044-b424-db363231fd0c": Interface.TASKS,  # ITaskSchedulerService
    "338cd001-2244-31f1-aaaa-900038001003": Interface.REGISTRY,  # winreg
    "9556dc99-828c-11cf-a37e-00aa003240c7": Interface.WMI,  # IWbemServices
    "00020400-0000-0000-c000-000000000046": Interface.DISPATCH,  # IDispatch
    "000001a0-0000-0000-c000-000000000046": Interface.ACTIVATOR,  # ISystemActivator
    "4d9f4ab8-7d1c-11cf-861e-0020af6e7c57": Interface.OLD_ACTIVATOR,  # IRemoteActivation
    "e3514235-4b06-11d1-ab04-00c04fc2dcd2": Interface.REPLICATION,  # drsuapi
    "12345678-1234-abcd-ef00-01234567cffb": Interface.NETLOGON,
    "12345778-1234-abcd-ef00-0123456789ab": Interface.SECURITY_AUTHORITY,  # lsarpc
    "12345778-1234-abcd-ef00-0123456789ac": Interface.ACCOUNTS,  # samr
    "4b324fc8-1670-01d3-1278-5a47bf6ee188": Interface.SERVER,  # srvsvc
    "12345678-1234-abcd-ef00-0123456789ab": Interface.SPOOLER,  # spoolss
    "76f03f96-cdfd-44fc-a22c-64950a001209": Interface.ASYNC_SPOOLER,  # IRemoteWinspool
    "c681d488-d850-11d0-8c52-00c04fd90f7e": Interface.ENCRYPTED_FILES,  # efsrpc, on the lsarpc pipe
    "df1941c5-fe89-4e79-bf10-463657acf44d": Interface.ENCRYPTED_FILES,  # and on its own
    "4fc742e0-4a10-11cf-8273-00aa004ae673": Interface.DFS,  # netdfs
    "a8e0653c-2744-4389-a61d-7373df8b2292": Interface.SHADOW_COPIES,  # FileServerVssAgent
    "82273fdc-e32a-18c3-3f78-827929dc23ea": Interface.EVENT_LOG,
    "3919286a-b10c-11d0-9ba8-00c04fd92ef5": Interface.DIRECTORY_SETUP,  # dssetup
}

ACT = np.dtype(
    [
        ("row", "i8"),
        ("size", "u4"),  # of a call's arguments, or of a sealed upload
        ("operation", "u2"),
        ("act", "u1"),
        ("share", "u1"),
        ("file", "u1"),
        ("interface", "u1"),
        ("name", f"S{NAME_SIZE}"),  # in lower case: of a share, a pipe, or a file whose class is not OTHER
    ],
    align=True,
)
_ACT = with_bytes(ACT)


@helper
def new_act(packet: Record, act: int) -> Record:
    """Once a packet has had all its records, each further act takes the place of the last."""
    note = note_of(packet, NOTE)
    if note["acts"] < MOST_RECORDS_A_PACKET:
        note["record"], note["acts"] = 0, note["acts"] + 1
    record = row_record(packet, note, _ACT)
    record["size"] = record["operation"] = record["share"] = record["file"] = record["interface"] = 0
    record["act"], record["name"][:] = act, 0
    return record


@inlined
def new_abuse(packet: Record, abuse: int) -> None:
    new_act(packet, Act.ABUSE.value)["operation"] = abuse
