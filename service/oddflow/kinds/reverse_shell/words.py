"""What shells and their users say in the clear."""

import numpy as np

from oddflow.common.raw import be32, byte
from oddflow.common.tables import Table
from oddflow.signals.patterns import matches, patterns_of
from oddflow_detectors.compiled import helper, inlined

LONGEST_LINE = 400
READABLE_START = 64  # random bytes pass once in 500 times
NEWLINE, RETURN, ESCAPE, SPACE, DOLLAR, HASH, PERCENT, ANGLE, AT, SLASH, TILDE, DOT, SEMICOLON = b"\n\r\x1b $#%>@/~.;"

# How other protocols begin, from either side. Their messages may quote a terminal.
OTHER_PROTOCOLS = patterns_of(
    *[(0, start) for start in (b"GET ", b"POST ", b"PUT ", b"HEAD ", b"PRI * ", b"HTTP/", b"SSH-", b"RFB ")],
    *[(0, start) for start in (b"220 ", b"220-", b"+OK", b"* OK", b"l\0\x0b\0", b"B\0\0\x0b")],  # mail, FTP and X11
    *[(0, bytes([255, verb])) for verb in range(251, 255)],  # Telnet
    (4, b"MQTT"),
    (4, b"MQIsdp"),
)
# What a shell says as it starts.
BANNERS = patterns_of(
    *[(0, text) for text in (b"job control", b"terminal process group", b"built-in shell (")],
    *[(0, text) for text in (b"Microsoft Windows [Version", b"Windows XP [Version", b"Windows 2000 [Version")],
    (0, b"Windows PowerShell"),
)
# What the commonest commands print.
OUTPUTS = patterns_of(
    *[(0, text) for text in (b") gid=", b"root:x:0:0", b"drwx", b"GNU/Linux", b": not found", b"command not found")],
    *[(0, text) for text in (b"nt authority\\", b" Directory of ", b"is not recognized as", b"Windows IP Conf")],
)
SHELL_PROMPTS = patterns_of((0, b"sh-"), (0, b"bash-"))
WINDOWS_PROMPTS = patterns_of((1, b":\\"), (0, b"PS "))

# Everyday commands, but for those that are also other protocols' words, such as ping, set and exit.
_COMMANDS = (
    "whoami id uname hostname pwd ls cd cat echo ps ifconfig ip netstat ss env find grep which sudo su chmod mkdir rm "
    "cp mv tar wget curl python python3 perl bash sh export crontab who head tail "
    "dir ipconfig net systeminfo tasklist powershell cmd reg sc schtasks wmic certutil arp nltest del more"
)
WORD_SIZE = 7  # letters that tell one from another
COMMANDS = np.array([int.from_bytes(word[:WORD_SIZE].encode()) for word in _COMMANDS.split()], np.int64)


@helper
def is_line(payload: Table) -> bool:
    """Short, and all text."""
    if len(payload) > LONGEST_LINE:
        return False
    for character in payload:  # noqa: SIM110 - numba has no generators
        if not (SPACE <= character < 127 or 9 <= character <= RETURN):
            return False
    return True


@inlined
def is_readable(payload: Table) -> bool:
    """Its start has none of the controls that binary data is full of."""
    for character in payload[:READABLE_START]:
        if character < SPACE and not (7 <= character <= RETURN or character == ESCAPE):
            return False
    return True


@inlined
def ends_line(payload: Table) -> bool:
    return bool(payload[-1] == NEWLINE or payload[-1] == RETURN)


@helper
def command_bit(line: Table) -> int:
    """A bit of its own for each everyday command that a line may start with, or 0."""
    word = letters = 0
    for at in range(len(line)):
        character = byte(line, at)
        if character == SLASH and line[0] == SLASH:  # /bin/ls
            word = letters = 0
        elif character <= SPACE or character in (DOT, SEMICOLON):  # whoami.exe, id;
            if letters:
                break
        elif letters < WORD_SIZE:
            word, letters = word << 8 | character, letters + 1
    for place in range(len(COMMANDS)):
        if COMMANDS[place] == word:
            return 1 << place
    return 0


@helper
def ends_with_prompt(payload: Table) -> bool:
    end = len(payload)
    for at in range(end - 1, max(end - 16, 0), -1):  # a terminal's controls may follow it
        if payload[at] == ESCAPE and end - at <= 8 and payload[end - 1] > AT:
            end = at
    start, has_place = end, False
    while start > 0 and payload[start - 1] != NEWLINE and payload[start - 1] != RETURN:
        start -= 1
        has_place |= payload[start] == AT or payload[start] == SLASH or payload[start] == TILDE
        if end - start > LONGEST_LINE or payload[start] == 0:
            return False
    line = payload[start:end]
    if len(line) < 2:
        return False
    has_space = line[-1] == SPACE
    sign = line[-2] if has_space else line[-1]
    if sign == ANGLE:
        return matches(line, 0, WINDOWS_PROMPTS)
    is_plain = sign != PERCENT and (len(line) == 2 or matches(line, 0, SHELL_PROMPTS))
    return bool(has_space and sign in (DOLLAR, HASH, PERCENT) and (has_place or is_plain))


@helper
def starts_program(payload: Table) -> bool:
    """For Windows, Linux or Java, perhaps after its length."""
    for at in range(0, min(5, len(payload) - 3), 4):
        if be32(payload, at) >> 16 == 0x4D5A or be32(payload, at) in (0x7F454C46, 0xCAFEBABE):
            return True
    return False
