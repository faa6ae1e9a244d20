"""Shells with a prompt and without, sealed ones, and implants that are sent first. All their words are made up."""

from oddflow.kinds.simulating import Simulation
from oddflow.simulate import protocols
from oddflow.simulate.dice import Dice
from oddflow.simulate.handshakes import LIBRARY, SMALLEST_RECORD
from oddflow.simulate.protocols import LINUX_PROGRAM, WINDOWS_PROGRAM, Script
from oddflow.simulate.traffic import CLIENT, SERVER, Say, Traffic
from oddflow.simulate.wire import Address

UNIX_COMMANDS = (
    b"id",
    b"uname -a",
    b"ls -la /home",
    b"cat /etc/hosts",
    b"ps aux",
    b"ip address show",
    b"./report --all",
)
WINDOWS_COMMANDS = (b"whoami", b"dir C:\\Users", b"ipconfig /all", b"net user", b"tasklist /v", b"Get-Process")
# A banner, a prompt and commands.
SHELLS = {
    "bash": (b"bash: no job control in this shell\n", b"www-data@web:/var/www$ ", UNIX_COMMANDS),
    "sh": (b"sh: 0: can't access tty; job control turned off\n", b"$ ", UNIX_COMMANDS),
    "cmd": (b"Microsoft Windows [Version 10.0]\r\n\r\n", b"C:\\Windows\\system32>", WINDOWS_COMMANDS),
    "powershell": (b"", b"PS C:\\Users\\Public> ", WINDOWS_COMMANDS),
    "silent": (b"", b"", UNIX_COMMANDS),
}
STYLES = (*SHELLS, "sealed", "sealed_terminal", "staged")


def session(dice: Dice, style: str, seconds: float) -> Script:
    banner, prompt, commands = SHELLS.get(style, SHELLS["bash"])
    count = dice.randint(10, 25)
    script = [Say(CLIENT, words) for words in (banner, prompt) if words and banner]
    for _ in range(count):
        command, pause = dice.choice(commands) + b"\n", dice.uniform(0.1, 1) * min(seconds / count, 40)
        if style == "sealed_terminal":
            for number in range(len(command) - 1):
                script += [Say(SERVER, b"x", dice.uniform(0.08, 0.4) if number else pause), Say(CLIENT, b"x")]
            command, pause = b"\r", 0.3
        script += [Say(SERVER, command, pause), Say(CLIENT, b"some output\n" * dice.count(1, 400), 0.01)]
        script += [Say(CLIENT, prompt)] * bool(prompt)
    if style in SHELLS:
        return script
    sizes = [(say, len(say.what) + SMALLEST_RECORD - 1) for say in script if isinstance(say.what, bytes)]
    if style != "staged":
        return [*protocols.tls(1500, LIBRARY, says_name=False), *(say._replace(what=size) for say, size in sizes)]
    size, program = dice.count(150_000, 1_000_000), dice.choice([WINDOWS_PROGRAM, LINUX_PROGRAM])
    stage = [Say(SERVER, size.to_bytes(4, "little")), Say(SERVER, program), Say(SERVER, size - len(program))]
    return [*stage, *(say._replace(what=dice.randbytes(size + 90)) for say, size in sizes)]


def reverse_shell(traffic: Traffic, host: Address, operator: Address, start: float, end: float) -> None:
    dice = traffic.dice
    script = session(dice, dice.choice(STYLES), end - start)
    port = dice.choice([4444, 443, 80, 9001, dice.any_port()])
    traffic.connect(start, host, operator, port, script, dice.choice([0, None]), name="")


SIMULATION = Simulation(reverse_shell, is_outbound=True)
