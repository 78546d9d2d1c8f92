# SPDX-License-Identifier: BSD-3-Clause
"""The extension module. A failure raises OSError, with Gyre's error and its cause."""

from mmap import mmap

ARGS_MAX: int
PAYLOAD_MAX: int
METHOD_PING: int
TIMEOUT_MAX_NS: int
VERSION: str


class CredentialsHandle:
    """A channel has a hold of its own."""


class ChannelHandle:
    """Collecting it closes the channel."""


class CallHandle:
    """Collecting it cancels the call, and waits until its memory is free."""


def credentials(key_file: bytes | None, certificate: bytes | None, private_key: bytes | None,
                authority: bytes | None, identity: str | None, server_name: str | None,
                /) -> CredentialsHandle:
    ...


def open(addresses: str, timeout_ns: int, credentials: CredentialsHandle | None, unsealed: bool,
         /) -> ChannelHandle:
    """The first starts the process's runtime, which is never stopped."""


def close(channel: ChannelHandle, /) -> None:
    ...


def start(channel: ChannelHandle, method: int, args: bytes,
          payload: bytes | bytearray | memoryview | mmap, more_payload: bytes, reply_size: int,
          timeout_ns: int, trace_id: int, fail_fast: bool, is_stream: bool, /) -> CallHandle:
    """A reply_size of 0 takes any size. BlockingIOError: the channel is full."""


def next(call: CallHandle, /) -> tuple[bool, int, int, int, bytes, bytes, str]:
    """Waits for: is_last, errno, outcome, status, args, payload, text. One thread at a time."""


def cancel(call: CallHandle, /) -> None:
    ...


def methods(channel: ChannelHandle, timeout_ns: int, /) -> list[tuple[str, int, bool, bool]]:
    """Of each: name, number, is_idempotent, is_stream."""


def named(name: str, /) -> int:
    ...


def code_of(errno: int, status: int, /) -> int:
    ...
