# SPDX-License-Identifier: BSD-3-Clause
"""Channels, calls and streams, in bytes."""

import errno
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from mmap import mmap
from typing import Generic, TypeAlias, TypeVar

from . import _core
from .credentials import Credentials
from .errors import CallError, Error, Outcome

Buffer: TypeAlias = bytes | bytearray | memoryview | mmap
Item = TypeVar("Item")
Closable = TypeVar("Closable", bound="Closing")

RETRY_SECONDS = 0.001


@dataclass(frozen=True)
class RawReply:
    status: int
    args: bytes
    payload: bytes
    text: str  # of gyre_reply_error(), or empty


@dataclass(frozen=True)
class MethodInfo:
    name: str
    number: int
    is_idempotent: bool
    is_stream: bool


class Closing:
    """Is closed at the end of a with statement."""

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self: Closable) -> Closable:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def nanoseconds(seconds: float) -> int:
    if not 0 < seconds * 1e9 <= _core.TIMEOUT_MAX_NS:
        raise ValueError(f"a timeout of {seconds} s must be above 0, and at most an hour")
    return max(round(seconds * 1e9), 1)


def next_result(call: "_core.CallHandle") -> tuple[bool, RawReply]:
    is_last, number, outcome, status, args, payload, text = _core.next(call)
    if number:
        raise CallError(text, Outcome(outcome), number)
    return is_last, RawReply(status, args, payload, text)


class Stream(Closing, Generic[Item]):
    """Iterates over a stream's messages, and raises CallError behind them if the stream has failed.

    It reads a few MiB ahead. Any thread may close it, which ends the iteration.
    """

    def __init__(self, channel: "RawChannel", call: "_core.CallHandle",
                 convert: Callable[[RawReply], Item]) -> None:
        self._channel = channel  # it would be closed if it were collected
        self._call: _core.CallHandle | None = call
        self._convert = convert
        self._reading = threading.Lock()

    def __iter__(self) -> "Stream[Item]":
        return self

    def __next__(self) -> Item:
        with self._reading:
            call = self._call
            if call is None:
                raise StopIteration
            try:
                is_last, reply = next_result(call)
                if is_last and reply.status:
                    raise CallError(reply.text, Outcome.RAN, status=reply.status)
                if not is_last:
                    return self._convert(reply)
            except CallError:
                if self._call is not None:
                    self.close()
                    raise
            self.close()
            raise StopIteration

    def close(self) -> None:
        call, self._call = self._call, None
        if call is not None:
            _core.cancel(call)


class RawChannel(Closing):
    def __init__(self, addresses: str, *, timeout: float = 10, fail_fast: bool = False,
                 credentials: Credentials | None = None) -> None:
        """Connects in the background, to one server by one or more addresses with commas between.

        timeout      in seconds, for calls that give none
        fail_fast    a call fails at once while the channel is down, and does not wait for it
        credentials  with these, traffic on TCP and RDMA is encrypted
        """
        try:
            self._handle = _core.open(addresses, nanoseconds(timeout),
                                      credentials.handle if credentials else None,
                                      credentials is not None and credentials.unsealed)
        except OSError as error:
            raise Error(str(error.strerror), error.errno) from None
        self._timeout = timeout
        self._fail_fast = fail_fast
        self._close = weakref.finalize(self, _core.close, self._handle)

    def close(self) -> None:
        """Calls that are under way fail with errno.ESHUTDOWN."""
        self._close()

    def _when_there_is_room(self, timeout: float | None, attempt: Callable[[int], Item]) -> Item:
        """Repeats an attempt while the channel is full. It gets the nanoseconds that are left."""
        left = nanoseconds(self._timeout if timeout is None else timeout)
        deadline = time.monotonic_ns() + left
        while left > 0:
            try:
                return attempt(left)
            except BlockingIOError:
                time.sleep(RETRY_SECONDS)
                left = deadline - time.monotonic_ns()
            except OSError as error:
                raise CallError(str(error.strerror), Outcome.NOT_RUN, error.errno) from None
        raise CallError("the channel was full until the deadline", Outcome.NOT_RUN, errno.ETIMEDOUT)

    def _start(self, method: int | str, args: bytes, payload: Buffer, more_payload: bytes = b"", *,
               reply_size: int = 0, timeout: float | None, trace_id: int,
               is_stream: bool) -> "_core.CallHandle":
        if isinstance(method, int) and not 0 <= method <= _core.METHOD_PING:
            raise ValueError(f"a method's number is from 0 to {_core.METHOD_PING}, not {method}")
        if not 0 <= reply_size <= _core.PAYLOAD_MAX or not 0 <= trace_id < 1 << 64:
            raise ValueError("reply_size may be up to 1 GiB, and trace_id has 64 bits and no sign")
        number = method if isinstance(method, int) else _core.named(method)
        return self._when_there_is_room(timeout, lambda left: _core.start(
            self._handle, number, args, payload, more_payload, reply_size, left, trace_id,
            self._fail_fast, is_stream))

    @staticmethod
    def _await(call: "_core.CallHandle") -> RawReply:
        try:
            return next_result(call)[1]
        finally:
            # After an interrupt, the traceback would keep the call alive.
            _core.cancel(call)

    def call_raw(self, method: int | str, args: bytes = b"", payload: Buffer = b"", *,
                 reply_size: int = 0, timeout: float | None = None, trace_id: int = 0) -> RawReply:
        """Calls a method by its number or its name. A status is an answer, and raises nothing.

        A reply may have any size. Give reply_size if the handler expects room to be set aside.
        """
        return self._await(self._start(method, args, payload, reply_size=reply_size,
                                       timeout=timeout, trace_id=trace_id, is_stream=False))

    def stream_raw(self, method: int | str, args: bytes = b"", payload: Buffer = b"", *,
                   timeout: float | None = None, trace_id: int = 0) -> Stream[RawReply]:
        """The timeout counts only until the server has accepted the stream."""
        call = self._start(method, args, payload, timeout=timeout, trace_id=trace_id,
                           is_stream=True)
        return Stream(self, call, lambda reply: reply)

    def methods(self, *, timeout: float | None = None) -> list[MethodInfo]:
        """The server's methods that have a name, sorted by that."""
        # A listing can neither fail fast nor be interrupted, so a call waits for the server first.
        try:
            self.call_raw(_core.METHOD_PING, timeout=timeout)
        except CallError as error:
            if error.errno != errno.ENOSYS:
                raise
        entries = self._when_there_is_room(timeout, lambda left: _core.methods(self._handle, left))
        return [MethodInfo(*entry) for entry in entries]
