"""A toy kind, as docs/extending.md describes it: someone says the magic word."""

from oddflow.common.alerts import Technique
from oddflow.kinds.contract import Kind

KIND = Kind(__name__, Technique("T1205", "Traffic Signaling"), "Ask who taught the source that word.")
