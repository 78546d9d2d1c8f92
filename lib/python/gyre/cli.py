# SPDX-License-Identifier: BSD-3-Clause
"""gyre-call: lists a server's methods, or calls one with a request in JSON."""

import argparse
import contextlib
import errno
import json
import os
import shutil
import signal
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NoReturn

from google.protobuf import json_format
from google.protobuf.message import Message

from . import __version__, _core, schema
from .channel import REFLECTION_METHOD, Channel, Reply
from .credentials import Credentials
from .errors import CallError, Error, SchemaError
from .raw import MethodInfo, RawReply, nanoseconds

EXIT_FAILED = 1
EXIT_USAGE = 2

KEY_OPTIONS = {
    "key_file": ("FILE", "32 bytes that both sides have; see gyre-keygen"),
    "identity": ("NAME", "that key's name, the same on both sides"),
    "certificate": ("FILE", "in PEM, in place of a key; with the next two"),
    "private_key": ("FILE", "of that certificate"),
    "authority": ("FILE", "whose signature the server's certificate needs"),
    "server_name": ("NAME", "in the server's certificate (default: its address's host)"),
}

# A line of JSON, and the bytes that came beside it.
Answer = tuple[str, bytes]


class UsageError(Exception):
    pass


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see --help")


def seconds(text: str) -> float:
    try:
        nanoseconds(float(text))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text} is not a number of seconds, up to 3600") from None
    return float(text)


def parse_command_line() -> argparse.Namespace:
    parser = Parser(
        prog="gyre-call", allow_abbrev=False,
        description="Lists a server's methods, or calls one and prints the reply as JSON.",
        epilog="The exit status is 0, 1 for a call that has failed, or 2 for bad usage.")
    add = parser.add_argument
    add("address", metavar="ADDRESS", help="such as tcp://127.0.0.1:7000")
    add("method", metavar="METHOD", nargs="?", help="pkg.Service/Method")
    add("request", metavar="REQUEST", nargs="?",
        help="JSON; or @FILE, with @- for standard input (default: {})")
    add("-a", "--attachment", metavar="FILE", help="send this file; - is standard input")
    add("-o", "--output", metavar="FILE",
        help="save the reply's attachment; with - it goes to standard output, and the JSON to "
             "standard error")
    add("-t", "--timeout", metavar="SECONDS", type=seconds, default=10,
        help="of a call, or until a stream has begun (default: 10)")
    add("-w", "--wait", action="store_true", help="wait that long for a server that is not up")
    add("-r", "--raw", action="store_true",
        help="METHOD is a raw method's name or number, and REQUEST its arguments as they are")
    add("-x", "--hex", action="store_true", help="with --raw: REQUEST is in hexadecimal")
    add("--reply-size", metavar="BYTES", type=int, default=0,
        help="with --raw: have the server set this much room aside")
    add("--version", action="version", version=f"gyre-call {__version__}")
    keys = parser.add_argument_group("keys, with which TCP and RDMA traffic is encrypted")
    for name, (metavar, text) in KEY_OPTIONS.items():
        keys.add_argument("--" + name.replace("_", "-"), metavar=metavar, help=text)
    keys.add_argument("--unsealed", action="store_true",
                      help="only authenticate, if both sides say so")
    options = parser.parse_intermixed_args()

    if options.method is None and (options.attachment or options.output or options.raw):
        parser.error("these options need a METHOD")
    if not options.raw and (options.hex or options.reply_size):
        parser.error("--hex and --reply-size go with --raw")
    if not 0 <= options.reply_size <= _core.PAYLOAD_MAX:
        parser.error("--reply-size may be up to 1 GiB")
    if options.attachment == "-" and options.request == "@-":
        parser.error("standard input can be the request or the attachment, but not both")
    return options


def read_file(path: str) -> bytes:
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            is_too_long = os.fstat(file.fileno()).st_size > _core.PAYLOAD_MAX
            data = b"" if is_too_long else file.read(_core.PAYLOAD_MAX + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if is_too_long or len(data) > _core.PAYLOAD_MAX:
        raise UsageError(f"{path} has more than 1 GiB, which no call can carry")
    return data


def request_bytes(argument: str) -> bytes:
    return read_file(argument[1:]) if argument.startswith("@") else os.fsencode(argument)


def parse_request(method: schema.Method, data: bytes) -> Message:
    try:
        text = data.decode("utf-8-sig")
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the request is not JSON in UTF-8: {error}") from None
    descriptor = method.request.DESCRIPTOR
    if not isinstance(fields, dict) and descriptor.file.package != "google.protobuf":
        raise UsageError(f"the request must be a JSON object with the fields of "
                         f"{descriptor.full_name}")
    schema.check_fields(descriptor, fields, is_json=True)
    try:
        return json_format.Parse(text, method.request(), descriptor_pool=method.pool)
    except (json_format.ParseError, TypeError, ValueError) as error:
        raise UsageError(f"the request is no {descriptor.full_name}: {error}") from None


def refuse_bytes(value: object) -> NoReturn:
    """Protobuf gives bytes for a proto2 string that it cannot decode."""
    raise ValueError(f"a string is not UTF-8: {value!r:.60}")


def typed_answers(channel: Channel, options: argparse.Namespace,
                  attachment: bytes) -> Iterator[Answer]:
    data = request_bytes("{}" if options.request is None else options.request)
    try:
        method = channel.describe(options.method)
    except CallError as error:
        if error.errno == errno.ENOSYS:
            raise UsageError(error.cause) from None
        raise
    request = parse_request(method, data)
    replies: Iterable[Reply]
    if method.is_stream:
        replies = channel.stream(method.name, request, attachment=attachment)
    else:
        replies = [channel.call(method.name, request, attachment=attachment)]
    for reply in replies:
        try:
            fields = json_format.MessageToDict(reply.message, preserving_proto_field_name=True,
                                               descriptor_pool=method.pool)
            line = json.dumps(fields, ensure_ascii=False, default=refuse_bytes)
        except (json_format.Error, TypeError, ValueError) as error:
            raise Error(f"the call has run, but its reply has no JSON form: {error}") from None
        yield line, reply.attachment


def raw_arguments(options: argparse.Namespace) -> bytes:
    args = request_bytes(options.request or "")
    try:
        args = bytes.fromhex(args.decode("utf-8-sig")) if options.hex else args
    except ValueError as error:
        raise UsageError(f"the arguments are not hexadecimal: {error}") from None
    if len(args) > _core.ARGS_MAX:
        raise UsageError(f"the arguments have {len(args)} bytes, and the limit is {_core.ARGS_MAX}")
    return args


def raw_method(channel: Channel, word: str) -> tuple[int | str, bool]:
    """A number or a name, and whether it is a stream."""
    if word.isascii() and word.isdigit():
        if int(word) > _core.METHOD_PING:
            raise UsageError(f"a method's number is at most {_core.METHOD_PING}")
        return int(word), False
    methods = {method.name: method for method in channel.methods()}
    if word not in methods:
        raise UsageError(f"the server has no method {word}{schema.nearest(word, methods)}")
    return word, methods[word].is_stream


def raw_answers(channel: Channel, options: argparse.Namespace, payload: bytes) -> Iterator[Answer]:
    args = raw_arguments(options)
    method, is_stream = raw_method(channel, options.method)
    replies: Iterable[RawReply] = []
    try:
        if not is_stream:
            replies = [channel.call_raw(method, args, payload, reply_size=options.reply_size)]
    except CallError as error:
        is_stream = error.errno == errno.EPROTOTYPE
        if not is_stream:
            raise
    for reply in channel.stream_raw(method, args, payload) if is_stream else replies:
        fields = {"status": reply.status, "args": reply.args.hex()}
        if options.output is None:
            yield json.dumps(fields | {"payload": reply.payload.hex()}), b""
        else:
            yield json.dumps(fields), reply.payload
        if reply.status and not is_stream:
            raise Error(f"the handler's status is {reply.status}"
                        + (f": {reply.text}" if reply.text else ""))


class Output:
    """Where attachments go. They take a regular file's place only once the call has succeeded."""

    def __init__(self, path: str, cleanup: contextlib.ExitStack) -> None:
        self._path = path
        self._draft: str | None = None
        try:
            if path != "-" and (os.path.isfile(path) or not os.path.exists(path)):
                self._draft = self._make_draft(cleanup)
            self._file = open(1 if path == "-" else self._draft or path, "wb", closefd=path != "-")
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None
        cleanup.callback(self._abandon)

    def _make_draft(self, cleanup: contextlib.ExitStack) -> str:
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(
            prefix=".gyre-call-", dir=os.path.dirname(os.path.realpath(self._path))))
        draft = Path(folder, "draft")
        draft.touch()
        with contextlib.suppress(FileNotFoundError):
            os.close(os.open(self._path, os.O_WRONLY))  # A rename would ignore write protection.
            shutil.copymode(self._path, draft)
        return str(draft)

    def _abandon(self) -> None:
        with contextlib.suppress(OSError):
            self._file.close()

    def write(self, data: bytes, is_last: bool = False) -> None:
        try:
            self._file.write(data)
            self._file.flush()
            if is_last and self._draft:
                os.fsync(self._file)
                os.replace(self._draft, os.path.realpath(self._path))
        except BrokenPipeError:
            raise
        except OSError as error:
            raise Error(f"the call has run, but {self._path} cannot be written: "
                        f"{error.strerror}") from None


def show(answers: Iterable[Answer], output: Output | None, lines: BinaryIO) -> None:
    unsaved = 0
    for line, attachment in answers:
        if output:
            output.write(attachment)
        else:
            unsaved += len(attachment)
        lines.write(line.encode() + b"\n")
        lines.flush()
    if output:
        output.write(b"", is_last=True)
    if unsaved:
        print(f"gyre-call: {unsaved} bytes were attached; --output saves them", file=sys.stderr)


def signature(channel: Channel, info: MethodInfo) -> str:
    stream = "stream " if info.is_stream else ""
    try:
        method = channel.describe(info.name)
    except SchemaError:
        return f"{info.name}: {stream or 'method '}number {info.number}"
    return (f"{info.name}({method.request.DESCRIPTOR.full_name}) "
            f"returns ({stream}{method.reply.DESCRIPTOR.full_name})")


def list_methods(channel: Channel) -> None:
    for info in channel.methods():
        if info.name != REFLECTION_METHOD:
            print(signature(channel, info) + (", idempotent" if info.is_idempotent else ""))
    sys.stdout.flush()


def load_credentials(options: argparse.Namespace) -> Credentials | None:
    given = {name: value for name in KEY_OPTIONS if (value := getattr(options, name)) is not None}
    if not given and not options.unsealed:
        return None
    try:
        with warnings.catch_warnings(record=True) as caught:
            credentials = Credentials(**given, unsealed=options.unsealed)
    except Error as error:
        raise UsageError(error.cause) from None
    for warning in caught:
        print(f"gyre-call: {warning.message}", file=sys.stderr)
    return credentials


def run(options: argparse.Namespace, cleanup: contextlib.ExitStack) -> None:
    attachment = b"" if options.attachment is None else read_file(options.attachment)
    try:
        channel = cleanup.enter_context(
            Channel(options.address, timeout=options.timeout, fail_fast=not options.wait,
                    credentials=load_credentials(options)))
    except Error as error:
        if error.errno == errno.EINVAL:
            raise UsageError(error.cause) from None
        raise
    if options.method is None:
        list_methods(channel)
        return
    output = None if options.output is None else Output(options.output, cleanup)
    answers = (raw_answers if options.raw else typed_answers)(channel, options, attachment)
    show(answers, output, sys.stderr.buffer if options.output == "-" else sys.stdout.buffer)


def main() -> int:
    # Each of these ends the program through `cleanup`, so that no draft of the output stays.
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    try:
        with contextlib.ExitStack() as cleanup:
            run(parse_command_line(), cleanup)
        return 0
    except BrokenPipeError:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.raise_signal(signal.SIGPIPE)
        return EXIT_FAILED
    except (UsageError, Error, OSError) as error:
        print(f"gyre-call: {error}", file=sys.stderr)
        return EXIT_USAGE if isinstance(error, (UsageError, SchemaError)) else EXIT_FAILED
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
