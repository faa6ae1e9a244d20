"""What a request is after, as far as its form tells."""

import numpy as np

from oddflow.common.tables import Record, Table
from oddflow.signals.http.probes import BLATANT
from oddflow.signals.patterns import matches, patterns_of
from oddflow_detectors.compiled import helper, inlined

# A word is a short name as in a word list. A secret is what no site means to serve.
ORDINARY, WORD, SCRIPT, SECRET = range(4)
LONGEST_WORD = 20  # longer names are titles and keys

PLATFORMS = ("php php3 php4 php5 php7 phtml", "asp aspx ashx asmx axd", "jsp jspx do action", "cgi pl", "cfm", "nsf")
SECRETS = "bak backup old orig save swp sql db sqlite mdb env ini conf config cfg inc log pem key pwd passwd war"
PAGES = ("", "html", "htm", "txt")
# These ask each of their sources for each package by name, and most have few of them.
PACKAGE_MANAGERS = ("pip/", "uv/", "poetry/", "npm/", "yarn/", "pnpm/", "Debian APT", "Apache-Maven", "Gradle", "NuGet")


def _number(text: str) -> int:
    return int.from_bytes(text.encode(), "little")


_EXTENSIONS = np.array(  # each with its aim, and its platform's bit
    [
        *[(_number(each), WORD, 0) for each in PAGES],
        *[(_number(each), SCRIPT, 1 << bit) for bit, platform in enumerate(PLATFORMS) for each in platform.split()],
        *[(_number(each), SECRET, 0) for each in SECRETS.split()],
    ]
)
_GET, _HEAD, _POST = map(_number, ("GET", "HEAD", "POST"))
_MANAGERS = patterns_of(*[(0, name.encode()) for name in PACKAGE_MANAGERS])


@inlined
def _packed(text: Table) -> int:
    number = 0
    for at in range(len(text)):
        number |= int(np.int64(text[at])) << 8 * at
    return number


@helper
def aim_of(request: Record, last_folder: int) -> tuple[int, int]:
    """Also gives the bit of a script's platform. `last_folder` is that of the client's request before."""
    method, extension = _packed(request["method"][:]), _packed(request["extension"][:])
    if request["probes"] & BLATANT:
        return SECRET, 0
    if method != _GET and method != _HEAD and method != _POST:  # WebDAV clients look for hidden files by habit
        return ORDINARY, 0
    if request["is_hidden"]:
        return SECRET, 0
    for known in _EXTENSIONS:
        if known[0] == extension and (known[1] != WORD or (method != _POST and _is_guessed(request, last_folder))):
            return known[1], known[2]
    return ORDINARY, 0


@inlined
def _is_guessed(request: Record, last_folder: int) -> bool:
    """Neither a link that was followed nor a call of an API, and in the folder that is being searched."""
    if request["has_referrer"] or request["has_authorization"] or request["query_length"]:
        return False
    if matches(request["agent"][:], 0, _MANAGERS):
        return False
    is_in_place = request["folder_hash"] == 0 or request["folder_hash"] == last_folder
    return bool(is_in_place and 0 < request["leaf_length"] <= LONGEST_WORD)
