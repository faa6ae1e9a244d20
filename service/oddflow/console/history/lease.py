"""A writer's right to its stream: the file of its open flows, whose name says how far the stream is stored."""

import secrets

from oddflow.console.history.folder import OPEN, File, Folder

Position = tuple[int, int]  # in a cluster, the broker's time and the offset of a message
NOWHERE = (0, 0)


class Lease:
    """Taking it renames the file, so that the next change by an earlier holder fails."""

    def __init__(self, folder: Folder, stream: str) -> None:
        self._folder, self._stream, self._is_taken = folder, stream, False
        self.files: list[File] = []
        self.position = NOWHERE

    def take(self) -> None:
        if not self._is_taken:
            self._folder.prepare()
            self.files = self._folder.relabel(OPEN, f"{self._stream}.", lambda label: self.label(_position_of(label)))
            self.position = max((_position_of(file.label) for file in self.files), default=NOWHERE)
            self._is_taken = True

    def label(self, position: Position) -> str:
        return f"{self._stream}.{position[0]}.{position[1]}.{secrets.token_hex(4)}"

    def is_held(self) -> bool:
        return all(file.path.exists() for file in self.files)


def _position_of(label: str) -> Position:
    time, offset = label.split(".")[-3:-1]
    return int(time), int(offset)
