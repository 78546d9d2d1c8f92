# SPDX-License-Identifier: BSD-3-Clause
"""Exceptions, and what they say about a call."""

import enum

from . import _core


class Outcome(enum.Enum):
    RAN = 0           # the server has answered
    NOT_RUN = 1       # it never ran, and can safely be made again
    MAY_HAVE_RUN = 2  # it may have run, or may yet


class Code(enum.IntEnum):
    """gRPC's status codes."""
    OK = 0
    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


class Error(Exception):
    """The base of this package's exceptions. By itself, it says why a channel could not be opened.

    cause  a sentence
    errno  Gyre's error, such as errno.ETIMEDOUT; or 0 if it has none
    """

    def __init__(self, cause: str, errno: int = 0) -> None:
        super().__init__(cause)
        self.cause = cause
        self.errno = errno


class SchemaError(Error, ValueError):
    """A request does not fit its method, or the method's types are unknown. Nothing was sent."""


class CallError(Error):
    """A call has failed. If it is the server that has failed it, `errno` is 0.

    outcome  what became of the call
    status   what the server has failed it with, or 0
    code     gRPC's code for the errno or the status
    """

    def __init__(self, cause: str, outcome: Outcome, errno: int = 0, status: int = 0) -> None:
        super().__init__(cause, errno)
        self.args = cause, outcome, errno, status  # for pickle
        self.outcome = outcome
        self.status = status
        self.code = Code(_core.code_of(errno, status))

    def __str__(self) -> str:
        doubt = "; the call may have run" if self.outcome is Outcome.MAY_HAVE_RUN else ""
        return f"{self.code.name}: {self.cause or f'status {self.status}'}{doubt}"
