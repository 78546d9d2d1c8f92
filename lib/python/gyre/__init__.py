# SPDX-License-Identifier: BSD-3-Clause
"""A blocking client for Gyre.

    with gyre.Channel("tcp://127.0.0.1:7000") as channel:
        channel.call("store.Store/Put", {"key": "a"}, attachment=b"some data")
        for entry in channel.stream("store.Store/List"):
            print(entry.message.key)

Threads may share a channel, and other threads run while one waits.
"""

from ._core import VERSION as __version__
from .channel import Channel, Reply
from .credentials import Credentials
from .errors import CallError, Code, Error, Outcome, SchemaError
from .raw import MethodInfo, RawReply, Stream

__all__ = ["CallError", "Channel", "Code", "Credentials", "Error", "MethodInfo", "Outcome",
           "RawReply", "Reply", "SchemaError", "Stream", "__version__"]
