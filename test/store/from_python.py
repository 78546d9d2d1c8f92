# SPDX-License-Identifier: BSD-3-Clause
"""Calls each method of the store, also on stale copies. Usage: from_python.py ADDRESS..."""

import sys
import time
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

import gyre
from judge import equal, fail

nodes = [gyre.Channel(address, timeout=60) for address in sys.argv[1:]]
node = nodes[-1]
keys = [f"py/{number:04}" for number in range(60)]


def listing(channel: gyre.Channel, after: str = "", prefix: str = "py/") -> list[str]:
    wish = {"prefix": prefix, "after": after}
    return [entry.message.key for entry in channel.stream("store.Store/List", wish)]


def await_copies(wanted: list[str]) -> None:
    """The third copy may come after the reply."""
    deadline = time.monotonic() + 60
    while True:
        copies = Counter(key for channel in nodes for key in listing(channel))
        if copies == dict.fromkeys(wanted, 3) or time.monotonic() > deadline:
            return equal("the copies", dict(copies), dict.fromkeys(wanted, 3))


# The last node has found all the others up, but its channel to itself may have yet to connect.
while not listing(node, prefix="first/"):
    node.call("store.Store/Put", {"key": f"first/{time.monotonic_ns()}"})

with node.stream("store.Store/Watch", {"prefix": "py/"}) as changes:
    for key in reversed(keys):
        node.call("store.Store/Put", {"key": key}, attachment=key.encode() * 100)
    await_copies(keys)
    here = listing(node)
    equal("the order of a listing", here, sorted(here))
    equal("a listing that goes on", listing(node, here[9]), here[10:])
    equal("what was watched", sorted(next(changes).message.key for _ in here), here)

    for key in keys:
        equal(key, node.call("store.Store/Get", {"key": key}).attachment.decode(), key * 100)
    node.call("store.Store/Delete", {"key": here[0]})
    change = next(changes).message
    equal("the last change", [change.key, change.deleted], [here[0], True])
    await_copies([key for key in keys if key != here[0]])

# A version from a clock that is an hour ahead. Whichever node takes the next write must outdo it.
for number, channel in enumerate(nodes * 2):
    key = f"skewed/{number}"
    ahead = {"key": key, "version": (time.time_ns() // 1000 + (number + 1) * 3600 * 10**6) << 8}
    for other in nodes:
        if other is not channel:
            other.call("store.Replica/Write", ahead, attachment=b"old")
    if number < len(nodes):
        channel.call("store.Store/Put", {"key": key}, attachment=b"new")
        equal(key, node.call("store.Store/Get", {"key": key}).attachment.decode(), "new")
    else:
        channel.call("store.Store/Delete", {"key": key})
        try:
            fail(key, node.call("store.Store/Get", {"key": key}).attachment.decode(), "nothing")
        except gyre.CallError as error:
            equal(key, error.code.name, "NOT_FOUND")

# A write that reached one node alone, as when the node that took it has died, comes to all three.
node.call("store.Replica/Write", {"key": here[0], "version": change.version + 1})
await_copies(keys)
