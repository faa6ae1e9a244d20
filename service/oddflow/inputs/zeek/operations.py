"""Zeek names a DCE/RPC call's interface and operation. These are the numbers of those that any detector reads."""

from oddflow.signals.windows_rpc.acts import Interface

OTHER_OPERATION = 255  # no interface has it, and it counts as any use of the interface does
INTERFACES = {
    "svcctl": Interface.SERVICES,
    "atsvc": Interface.JOBS,
    "ITaskSchedulerService": Interface.TASKS,
    "winreg": Interface.REGISTRY,
    "IWbemServices": Interface.WMI,
    "IDispatch": Interface.DISPATCH,
    "drsuapi": Interface.REPLICATION,
    "netlogon": Interface.NETLOGON,
    "lsarpc": Interface.SECURITY_AUTHORITY,
    "spoolss": Interface.SPOOLER,
    "IRemoteWinspool": Interface.ASYNC_SPOOLER,
    "efsrpc": Interface.ENCRYPTED_FILES,
    "efsrpc2": Interface.ENCRYPTED_FILES,
    "netdfs": Interface.DFS,
    "FileServerVssAgent": Interface.SHADOW_COPIES,
    "eventlog": Interface.EVENT_LOG,
}
_NAMES = {
    Interface.SERVICES: "ChangeServiceConfigW=11 CreateServiceW=12 StartServiceW=19 ChangeServiceConfigA=23"
    " CreateServiceA=24 StartServiceA=31 CreateServiceWOW64A=44 CreateServiceWOW64W=45",
    Interface.JOBS: "NetrJobAdd=0",
    Interface.TASKS: "SchRpcRegisterTask=1 SchRpcRun=12",
    Interface.REGISTRY: "BaseRegDeleteKey=7 BaseRegDeleteValue=8 BaseRegEnumValue=10 BaseRegLoadKey=13"
    " BaseRegQueryValue=17 BaseRegReplaceKey=18 BaseRegRestoreKey=19 BaseRegSaveKey=20 BaseRegSetValue=22"
    " BaseRegSaveKeyEx=31 BaseRegDeleteKeyEx=35",
    Interface.WMI: "PutClass=8 PutClassAsync=9 PutInstance=14 PutInstanceAsync=15 ExecMethod=24 ExecMethodAsync=25",
    Interface.DISPATCH: "Invoke=6",
    Interface.REPLICATION: "DRSGetNCChanges=3 DRSReplicaAdd=5 DRSCrackNames=12 DRSDomainControllerInfo=16"
    " DRSAddEntry=17",
    Interface.NETLOGON: "NetrServerAuthenticate=5 NetrServerAuthenticate2=15 NetrServerAuthenticate3=26",
    Interface.SECURITY_AUTHORITY: "LsarQuerySecret=30 LsarRetrievePrivateData=43",
    Interface.SPOOLER: "RpcOpenPrinter=1 RpcAddPrinterDriver=9 RpcClosePrinter=29 RpcSplOpenPrinter=69"
    " RpcFindClosePrinterChangeNotification=56 RpcRemoteFindFirstPrinterChangeNotification=62"
    " RpcRemoteFindFirstPrinterChangeNotificationEx=65 RpcOpenPrinterEx=69 RpcAddPrinterDriverEx=89",
    Interface.ASYNC_SPOOLER: "RpcAsyncAddPrinterDriver=39",
    Interface.ENCRYPTED_FILES: "EfsRpcOpenFileRaw=0 EfsRpcEncryptFileSrv=4 EfsDecryptFileSrv=5"
    " EfsRpcQueryUsersOnFile=6 EfsRpcQueryRecoveryAgents=7 EfsRpcRemoveUsersFromFile=8 EfsRpcAddUsersToFile=9"
    " EfsRpcFileKeyInfo=12 EfsRpcDuplicateEncryptionInfoFile=13 EfsRpcAddUsersToFileEx=15 EfsRpcFileKeyInfoEx=16"
    " EfsRpcGetEncryptedFileMetadata=18 EfsRpcEncryptFileExServ=21",
    Interface.DFS: "NetrDfsAddStdRoot=12 NetrDfsRemoveStdRoot=13",
    Interface.SHADOW_COPIES: "IsPathSupported=8 IsPathShadowCopied=9",
    Interface.EVENT_LOG: "ElfrOpenBELW=9",
}
# By the interface's number, a space, and the operation's name.
OPERATIONS = {
    f"{interface.value} {name}": int(number)
    for interface, names in _NAMES.items()
    for name, number in (each.split("=") for each in names.split())
}
