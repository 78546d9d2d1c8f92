#!/usr/bin/python3 -BS
# SPDX-License-Identifier: BSD-3-Clause
"""What the tests expect of SPDK's JSON-RPC responses."""

import json
import re
import sys

sys.path.append(f"{sys.path[0]}/..")
from judge import Json, above, at_least, check, column, equal, has, main, matches


@check
def succeeded(response: Json) -> None:
    has("the response", response, result=True)


@check
def created(response: Json, name: str) -> None:
    has("the response", response, result=name)


@check
def refused_with_code(response: Json, code: int) -> None:
    has("the error", response["error"], code=code)


@check
def refused_with_message(response: Json, pattern: str) -> None:
    matches("the error's message", response["error"]["message"], pattern)


@check
def read_only_bdev(response: Json, block_size: int, blocks: int) -> None:
    bdev = response["result"][0]
    has("the bdev", bdev, block_size=block_size, num_blocks=blocks)
    has("its I/O types", bdev["supported_io_types"], write=False)


def saved_params(response: Json) -> Json:
    saved = [step["params"] for step in response["result"] if step["method"] == "bdev_gyre_create"]
    equal("the number of Gyre bdevs in the configuration", len(saved), 1)
    return saved[0]


@check
def saved_with_depth(response: Json, queue_depth: int) -> None:
    """Prints the bdev's parameters, without the braces around them."""
    params = saved_params(response)
    has("the saved bdev", params, queue_depth=queue_depth)
    print(json.dumps(params)[1:-1])


@check
def saved_as(response: Json, params: str) -> None:
    equal("the saved bdev", json.dumps(saved_params(response))[1:-1], params)


def reactor_of(response: Json, thread_pattern: str) -> Json:
    return [each for each in response["result"] if re.search(thread_pattern, each["thread"])][0]


@check
def has_thread(response: Json, thread_pattern: str) -> None:
    """Prints its id."""
    print(reactor_of(response, thread_pattern)["thread_id"])


@check
def thread_is_on(response: Json, thread_pattern: str, core: int) -> None:
    has("the thread", reactor_of(response, thread_pattern), lcore=core)


@check
def copied_nothing(response: Json) -> None:
    above("the number of reactors", len(response["result"]), 0)
    for reactor in response["result"]:
        has("a reactor", reactor, copied_bytes=0)


@check
def moved_directly(response: Json, size: int) -> None:
    at_least("the bytes of RDMA READ and WRITE", response["result"][0]["direct_bytes"], size)


@check
def one_reactor_in(response: Json, mode: str) -> None:
    equal("the number of reactors", len(response["result"]), 1)
    reactor = response["result"][0]
    has("the reactor", reactor, mode=mode)
    if mode == "event":
        above("sleeps", reactor["sleeps"], 0)
    else:
        equal("sleeps", reactor["sleeps"], 0)


@check
def raid_members(response: Json, count: int) -> None:
    has("the array", response["result"][0], num_base_bdevs_operational=count)


# The checks from here on take what rpc.py prints: a result, without the response around it.


@check
def column_is(result: Json, key: str, values: str) -> None:
    """The values have spaces between, and may be in any order."""
    equal(f"each {key}", sorted(set(map(str, column(result, key)))), sorted(values.split()))


@check
def bdev_link_is(result: Json, state: str, cause_pattern: str) -> None:
    link = result[0]["driver_specific"]["gyre"]["link"]
    has("the link", link, state=state)
    matches("its cause", link.get("cause", ""), cause_pattern)


@check
def has_paths(result: Json, thread_pattern: str) -> None:
    has("the bdev", result[0], registered=True)
    above("the number of paths", len(result[0]["paths"]), 0)
    for path in result[0]["paths"]:
        matches("a path's thread", path["thread"], thread_pattern)
        has("a path's link", path["link"], state="up", address=result[0]["link"]["address"])


@check
def saves(config: Json, method: str, key: str, values: str) -> None:
    steps = [step for subsystem in config["subsystems"] for step in subsystem["config"] or []]
    column_is([step["params"] for step in steps if step["method"] == method], key, values)


main()
