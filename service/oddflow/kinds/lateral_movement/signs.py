"""What one host can be seen to do to another, and how much each sign says."""

from enum import Enum
from typing import NamedTuple

# A target's different signs add up. One of 4 points notifies alone, and the weaker ones only in company.
LOW_POINTS, MEDIUM_POINTS, HIGH_POINTS = 3, 4, 6


class Facts(NamedTuple):
    points: int
    phrase: str  # is followed by "on" and the target; {} takes the name of a file, a share or a pipe
    least: int = 1  # times or bytes, within a minute
    is_plain: bool = False  # ordinary use of a server, so it counts only towards a new peer that is none
    is_exploit: bool = False  # never becomes a habit, and from outside the site is no lateral movement
    is_per_flow: bool = False  # `least` is for one flow, since many failed logins add up to as much as a session


class Sign(Facts, Enum):
    """Saved by name."""

    # Running code.
    PROGRAM_PLANTED = Facts(6, "wrote the program{} to an administrative share")
    SCRIPT_PLANTED = Facts(6, "wrote the script{} to an administrative share")
    FILE_PLANTED = Facts(4, "wrote a file to an administrative share")
    SERVICE_CREATED = Facts(6, "created a service")
    SERVICE_CHANGED = Facts(4, "changed a service's settings")
    TASK_SCHEDULED = Facts(6, "scheduled a task")
    TASK_RUN = Facts(4, "ran a scheduled task")
    WMI_METHOD = Facts(4, "ran a WMI method")
    WMI_STORED = Facts(4, "stored a WMI object")
    DCOM_INVOKED = Facts(4, "drove an application through DCOM")
    REGISTRY_CHANGED = Facts(4, "changed the registry")
    WINRM = Facts(4, "worked over WinRM", least=2)  # a single request can be a test of whether it listens
    DRIVER_ADDED = Facts(4, "installed a printer driver")

    # Taking secrets.
    HIVE_SAVED = Facts(6, "saved a hive of the registry")
    SECRETS_OPENED = Facts(4, "opened the store of secrets{}")
    SECRETS_ASKED = Facts(6, "asked for the system's stored secrets")
    REPLICATED = Facts(6, "asked, as only a domain controller should, to replicate the directory")
    REPLICA_ADDED = Facts(4, "enrolled as a source of replication")
    COERCED = Facts(4, "made a call that forces a login to another host")
    PRINTER_WATCHED = Facts(4, "had the print spooler call back without printing")

    # Breaking in.
    SMB_EXPLOIT = Facts(6, "ran an SMB exploit", is_exploit=True)
    IMPLANT_CALLED = Facts(6, "called for an SMB back door", is_exploit=True)
    FLAW_PROBED = Facts(4, "probed for a flaw in SMB 1", is_exploit=True)
    RPC_EXPLOIT = Facts(6, "overran a DCE/RPC argument", is_exploit=True)
    NETLOGON_FORGED = Facts(6, "forged a Netlogon challenge", is_exploit=True)
    # A machine whose password is stale tries a few times; a forged credential passes once in 256.
    NETLOGON_HAMMERED = Facts(6, "tried Netlogon again and again", least=30, is_exploit=True)
    SMB_STUFFED = Facts(4, "pushed data into SMB sessions that had hardly begun", 3, is_plain=True, is_exploit=True)
    MEMORY_GROOMED = Facts(4, "held many unfinished SMB messages open as exploits do", least=6, is_exploit=True)

    # Hints.
    ADMIN_SHARE = Facts(3, "connected to the administrative share{}")
    ADMIN_SHARE_POLLED = Facts(1, "polled an administrative share", least=10)  # for a command's output
    SERVICE_STARTED = Facts(2, "started a service")
    MANAGED = Facts(1, "used remote management")
    REGISTRY_READ = Facts(2, "read the registry", is_plain=True)
    PROGRAM_COPIED = Facts(2, "wrote the program or script{} to a share", is_plain=True)
    ODD_PIPE = Facts(2, "opened the unusual pipe{}", is_plain=True)

    # What encryption and flow logs leave.
    SEALED_RPC = Facts(2, "called DCE/RPC in an SMB session that it chose to encrypt")
    SEALED_POLLING = Facts(2, "let go of shares again and again", least=3)
    UPLOAD = Facts(2, "stored a file over SMB", least=30_000, is_plain=True, is_per_flow=True)  # a small program
    LARGE_UPLOAD = Facts(1, "wrote more than a megabyte", least=1_000_000, is_plain=True, is_per_flow=True)
    # A client keeps the answer. Forging Netlogon takes hundreds of tries, each begun anew.
    MAPPER_HAMMERED = Facts(4, "looked up DCE/RPC services hundreds of times a minute", least=200)
    MAPPER_ASKED = Facts(1, "looked up a DCE/RPC service", is_plain=True)
    # A session's bytes, both ways, are more than a failed login takes.
    WINRM_SESSION = Facts(3, "held a WinRM session", least=6000, is_plain=True, is_per_flow=True)
    SMB_SESSION = Facts(0, "SMB", least=2500, is_plain=True, is_per_flow=True)
    RDP_SESSION = Facts(0, "RDP", least=30_000, is_plain=True, is_per_flow=True)
    SSH_SESSION = Facts(0, "SSH", least=8000, is_plain=True, is_per_flow=True)

    # These only say what another sign means.
    WINRM_TRIED = Facts(0, "tried WinRM", is_plain=True)
    DIRECTORY_SEARCHED = Facts(0, "looked up names or controllers")
    PRINTED = Facts(0, "used a printer")


SIGNS = tuple(Sign)
