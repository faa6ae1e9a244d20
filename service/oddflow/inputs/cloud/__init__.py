"""The flow logs of AWS, Google Cloud and Azure."""

from importlib import import_module

from oddflow.inputs.contract import Unseen
from oddflow.inputs.logs import NOT_IN_ANY_LOG, LogType


def _cloud(name: str, module: str, *unseen: Unseen) -> LogType:
    cannot_see = NOT_IN_ANY_LOG | {Unseen.FLAGS, Unseen.FIRST_SPEAKER, *unseen}
    return LogType(name, lambda: import_module(f"{__name__}.{module}").FORMAT, cannot_see)


AWS = _cloud("AWS VPC", "aws", Unseen.PAYLOAD_SIZE)
GCP = _cloud("Google Cloud VPC", "gcp")
AZURE = _cloud("Azure", "azure", Unseen.PAYLOAD_SIZE)
