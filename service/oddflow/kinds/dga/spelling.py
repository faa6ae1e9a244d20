"""Whether a label is spelt as people spell."""

import string

import numpy as np

from oddflow.common.tables import Table
from oddflow_detectors.compiled import helper

VOWELS = "aeiou"
# What often follows each letter, in English and its neighbours and where two words meet. Any consonant but q may
# also be followed by any vowel.
FOLLOWERS = (
    "a:bcdfghiklmnprstuvwxyz b:blrsy c:chklrsty d:dlrsy e:abcdefgilmnoprstuvwxy f:flrt g:ghlnrsy h:nrty "
    "i:abcdefgklmnoprstvxz k:lnsy l:dfklmpstvy m:bmpsy n:cdfgklnstvyz o:abcdfgiklmnoprstuvwxy p:hlprsty q:u "
    "r:bcdfgklmnprstvy s:chklmnpstwy t:chlrstwy u:abcdegilmnprst w:hns x:pt y:clmnpst z:hyz"
)
SHORTEST = 5  # a shorter label is as likely to be an abbreviation
ODD_SHARE = 0.3  # of its pairs of neighbours; random letters have 0.53, and popular domains 0.13


def _odd_pairs() -> Table:
    letters, digits = (list(each.encode()) for each in (string.ascii_lowercase, string.digits))
    odd = np.zeros((256, 256), np.uint8)
    odd[np.ix_(letters + digits, letters)] = odd[np.ix_(letters, digits)] = 1
    odd[np.ix_([each for each in letters if chr(each) not in VOWELS + "q"], list(VOWELS.encode()))] = 0
    for entry in FOLLOWERS.encode().split():
        odd[entry[0], list(entry[2:])] = 0
    return odd


_ODD_PAIRS = _odd_pairs()


@helper
def is_random(label: Table) -> bool:
    if len(label) < SHORTEST or label[2] == label[3] == ord("-"):  # xn-- is another script, encoded
        return False
    odd = 0
    for at in range(1, len(label)):
        odd += _ODD_PAIRS[label[at - 1], label[at]]
    return odd >= 2 and odd >= ODD_SHARE * (len(label) - 1)
