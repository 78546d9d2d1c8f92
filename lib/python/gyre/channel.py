# SPDX-License-Identifier: BSD-3-Clause
"""Typed calls. doc/protocol.md has the way in which a message and its attachment travel."""

import errno
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError, EncodeError, Message

from . import _core, schema
from .credentials import Credentials
from .errors import CallError, Code, Outcome, SchemaError
from .raw import Buffer, RawChannel, RawReply, Stream
from .schema import Method

Request: TypeAlias = Message | Mapping[str, object] | None

REFLECTION_METHOD = "gyre.describe"
LONG_MARK = struct.Struct("<II")  # 0, and the length of a message that follows the attachment


@dataclass(frozen=True)
class Reply:
    message: Any  # of the method's type, which only the server may know
    attachment: bytes


def pack(method: Method, request: Request) -> tuple[bytes, bytes]:
    """The arguments, and what follows the attachment."""
    expected = method.request.DESCRIPTOR
    if not isinstance(request, (Message, Mapping, type(None))):
        raise TypeError(f"a request is a message or a dict, and not a {type(request).__name__}")
    schema.check_fields(expected, request, is_json=False)
    try:
        message = (request if isinstance(request, Message) else
                   schema.message_of(expected, request or {}))
        packed = message.SerializeToString()
    except (TypeError, ValueError, EncodeError) as error:
        raise SchemaError(f"this is no {expected.full_name}: {error}") from None
    if message.DESCRIPTOR.full_name != expected.full_name:
        raise SchemaError(f"{method.name} takes a {expected.full_name}, "
                          f"and not a {message.DESCRIPTOR.full_name}")
    if len(packed) <= _core.ARGS_MAX:
        return packed, b""
    return LONG_MARK.pack(0, len(packed)), packed


def unpack(method: Method, reply: RawReply) -> Reply:
    if reply.status:
        raise CallError(reply.text, Outcome.RAN, status=reply.status)
    packed, attachment = reply.args, reply.payload
    if len(packed) == LONG_MARK.size:
        zero, length = LONG_MARK.unpack(packed)
        if zero == 0 and 0 < length <= len(attachment):
            packed, attachment = attachment[-length:], attachment[:-length]
    try:
        return Reply(method.reply.FromString(packed), attachment)
    except DecodeError as error:
        raise CallError(f"the reply is no {method.reply.DESCRIPTOR.full_name}: {error}",
                        Outcome.RAN, errno.EBADMSG) from None


class Channel(RawChannel):
    """A handle to one server. A method's name is "pkg.Service/Method".

    A request is a message of a generated module, or a dict of the fields' Python values. In the
    first case the module gives the method's types, if it has the service. Else the server does.
    """

    def __init__(self, addresses: str, *, timeout: float = 10, fail_fast: bool = False,
                 credentials: Credentials | None = None) -> None:
        super().__init__(addresses, timeout=timeout, fail_fast=fail_fast, credentials=credentials)
        self._methods: dict[tuple[DescriptorPool | None, str], Method] = {}

    def _reflect(self, name: str, timeout: float | None) -> Method:
        served = [method.name for method in self.methods(timeout=timeout)]
        if name not in served:
            hint = schema.nearest(name, (other for other in served if other != REFLECTION_METHOD))
            raise CallError(f"the server has no method {name}{hint}", Outcome.NOT_RUN, errno.ENOSYS)
        if REFLECTION_METHOD not in served:
            raise SchemaError(f"the server does not give the types of {name}: it is a raw method, "
                              "or reflection is turned off")
        reply = self.call_raw(REFLECTION_METHOD, name.partition("/")[0].encode(), timeout=timeout)
        # NOT_FOUND comes without files, for a name that is of no service.
        if reply.status not in (Code.OK, Code.NOT_FOUND):
            raise CallError(f"the server refuses to give the types of {name}: "
                            f"{reply.text or f'status {reply.status}'}",
                            Outcome.NOT_RUN, status=reply.status)
        pool = schema.pool_of(reply.payload)
        method = schema.find_method(pool, name)
        if method is None:
            raise SchemaError(f"{name} is a raw method")
        self._methods[pool, name] = method  # for requests of its own types
        return method

    def describe(self, name: str, request: Request = None, *,
                 timeout: float | None = None) -> Method:
        """A method's types. Those from the server are asked for once, and then remembered."""
        pool = request.DESCRIPTOR.file.pool if isinstance(request, Message) else None
        if (pool, name) not in self._methods:
            generated = schema.find_method(pool, name) if pool else None
            self._methods[pool, name] = generated or self._reflect(name, timeout)
        return self._methods[pool, name]

    def _start_typed(self, name: str, request: Request, attachment: Buffer, timeout: float | None,
                     trace_id: int, is_stream: bool) -> "tuple[Method, _core.CallHandle]":
        method = self.describe(name, request, timeout=timeout)
        if method.is_stream != is_stream:
            raise SchemaError(f"{name} returns a stream; use stream()" if method.is_stream else
                              f"{name} returns no stream; use call()")
        try:
            args, long_message = pack(method, request)
        except SchemaError:
            if isinstance(request, Message):
                raise
            self._methods.pop((None, name), None)  # the server may have been upgraded since
            method = self.describe(name, timeout=timeout)
            args, long_message = pack(method, request)
        return method, self._start(name, args, attachment, long_message, timeout=timeout,
                                   trace_id=trace_id, is_stream=is_stream)

    def call(self, name: str, request: Request = None, *, attachment: Buffer = b"",
             timeout: float | None = None, trace_id: int = 0) -> Reply:
        """Raises CallError if the call fails, or the server fails it with a code."""
        method, call = self._start_typed(name, request, attachment, timeout, trace_id, False)
        return unpack(method, self._await(call))

    def stream(self, name: str, request: Request = None, *, attachment: Buffer = b"",
               timeout: float | None = None, trace_id: int = 0) -> Stream[Reply]:
        """The timeout counts only until the server has accepted the stream."""
        method, call = self._start_typed(name, request, attachment, timeout, trace_id, True)
        return Stream(self, call, lambda reply: unpack(method, reply))
