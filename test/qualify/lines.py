# SPDX-License-Identifier: BSD-3-Clause
"""The lines of JSON that pass between `qualify` and an agent."""

import json
import os
from typing import Any

HEARTBEAT_SECONDS = 5
# After this long without a line, each end takes the other for gone.
SILENCE_SECONDS = 60


def send(descriptor: int, message: dict[str, Any]) -> None:
    data = json.dumps(message).encode() + b"\n"
    while data:
        data = data[os.write(descriptor, data):]


class Lines:
    """Reads a pipe that select() has found ready, and holds back an unfinished line."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.rest = b""
        self.ended = False

    def fileno(self) -> int:
        return self.descriptor

    def read(self) -> list[bytes]:
        data = os.read(self.descriptor, 65536)
        self.ended = not data
        *lines, self.rest = (self.rest + data).split(b"\n")
        return lines
