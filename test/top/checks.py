#!/usr/bin/python3 -BS
# SPDX-License-Identifier: BSD-3-Clause
"""What the tests expect of gyre-top --json. patient.c makes the state that it shows."""

import sys
from collections import Counter

sys.path.append(f"{sys.path[0]}/..")
from judge import (Json, above, ascending, at_least, at_most, below, check, column, contains, equal,
                   has, main, matches, rows)


@check
def shows_process(view: Json, pid: int) -> None:
    has("the process", view, pid=pid)


@check
def lists_processes(listing: Json, *pids: int) -> None:
    equal("the processes", sorted(column(listing["processes"], "pid")), sorted(pids))


@check
def lists_foreigners(listing: Json, *commands: str) -> None:
    """Each is PID 1 of another namespace. Prints their ids, in the order of `commands`."""
    by_command = {each["command"].partition(" ")[2]: each for each in listing["processes"]}
    equal("the number of processes", len(listing["processes"]), len(commands))
    equal("their arguments", sorted(by_command), sorted(commands))
    for command in commands:
        has("a process", by_command[command], pid=1)
        matches("its id", by_command[command]["id"], "^1@[0-9a-f]{8}$")
        print(by_command[command]["id"])


@check
def shows_foreigner(view: Json, name: str, runtimes: int) -> None:
    has("the process", view, id=name, pid=1, name="patient")
    equal("the number of runtimes", len(view["runtimes"]), runtimes)
    equal("the number of servers", len(view["servers"]), 1)


@check
def is_throttled(view: Json) -> None:
    cpu = view["cpus"][0]
    has("the quota", cpu, quota_ns=20_000_000, period_ns=100_000_000)
    above("throttled_share", cpu.get("throttled_share"), 0)
    above("throttled_ns", cpu["throttled_ns"], 0)
    messages = {warning["code"]: warning["message"] for warning in view["warnings"]}
    matches("the warning", messages.get("cpu-throttled"), "quota of 0.2 .* the process has 1:")


@check
def is_not_throttled(view: Json) -> None:
    above("throttled_periods", view["cpus"][0]["throttled_periods"], 0)
    equal("a warning", "cpu-throttled" in column(view["warnings"], "code"), False)


def waits_of(records: Json) -> Counter[str]:
    return Counter(f"{each.get('name', each.get('method'))} for {each['waiting_for']}"
                   for each in records)


@check
def serves_fleet(view: Json, crowd: int) -> None:
    identities = sorted(rows(view["identities"], "identity", "sessions", "sessions_sealed",
                             "streams"))
    equal("the identities", [[name[:6], *rest] for name, *rest in identities],
          [["alice", 1, 1, 0], ["bob", crowd, crowd, crowd], ["spiffe", 1, 1, 1]])
    has("the busiest identity", view["identities"][0], identity="alice", in_flight=1)
    above("its oldest call", view["identities"][0]["oldest_call_ns"], 0)
    equal("the streams", waits_of(view["streams"]),
          {"list for reader": 1, "watch for sender": crowd})
    above("the first stream's unread bytes", view["streams"][0]["unread_bytes"], 64 << 10)
    above("its messages", view["streams"][0]["messages"], 64)
    for link in view["links"]:
        has("a link", link, sealed=True, checked=False)


@check
def calls_fleet(view: Json, crowd: int) -> None:
    equal("the groups", rows(view["groups"], "group", "members", "members_up"), [[0, 2, 2]])
    above("the group's calls_per_s", view["groups"][0]["calls_per_s"], 0)
    equal("the members", rows(view["members"], "member", "state"), [["1", "up"], ["2", "up"]])
    for member in view["members"]:
        contains("the links", rows(view["links"], "link", "peer"), [member["link"], member["peer"]])
    equal("the kept calls that wait for a handler", waits_of(view["calls"])["2 for handler"], 2)
    equal("the streams", waits_of(view["streams"]),
          {"list for reader": 1, "watch for sender": crowd})
    equal("the warnings", view["warnings"], [])


@check
def has_lost_member(view: Json, address: str) -> None:
    has("the first member", view["members"][0], member="2", state="down", peer=address)
    matches("its cause", view["members"][0]["cause"], "has not answered")
    equal("what the calls for it wait for",
          sorted({call["waiting_for"] for call in view["calls"] if call["peer"] == address}),
          ["link"])
    equal("the warnings", column(view["warnings"], "code"), ["link-down", "member-down"])


@check
def is_flooded(view: Json, count: int) -> None:
    has("the reactor", view["reactors"][0], complete=True)
    equal("the members", sorted(map(int, column(view["members"], "member"))),
          list(range(1, count + 1)))
    equal("the number of groups", len(view["groups"]), 1)
    equal("the readers", sum(column(view["links"], "readers")), count + 1)
    equal("the streams that are listed", waits_of(view["streams"]),
          {"list for reader": 1, "watch for sender": 511})


@check
def listens_on(view: Json, address: str) -> None:
    equal("the servers' addresses", sum(column(view["servers"], "addresses"), []), [address])


@check
def modes_are(view: Json, *modes: str) -> None:
    equal("the reactors' modes", column(view["reactors"], "mode"), list(modes))


@check
def link_is_down(view: Json) -> None:
    contains("the links' states", column(view["links"], "state"), "down")


@check
def link_has_errors(view: Json, least: int) -> None:
    at_least("the first link's errors", view["links"][0]["errors"], least)


def expect_reactors(reactors: Json) -> None:
    equal("the reactors", rows(reactors, "reactor", "mode", "state"),
          [[0, "event", "running"], [1, "event", "running"]])
    for reactor in reactors:
        above("sleeps", reactor["sleeps"], 0)
        above("busy_share", reactor["busy_share"], 0)
        below("busy_share", reactor["busy_share"], 1)


def expect_methods(methods: Json, totals: Json) -> None:
    equal("the methods' calls and errors", rows(totals, "method", "calls", "errors"),
          [[1, 5, 0], [2, 3, 0], [4, 1, 1], [5, 1, 0], [3, 0, 0]])
    equal("the calls in the histogram", sum(methods[0]["latency"]), 5)
    above("latency_sum_ns", methods[0]["latency_sum_ns"], 0)
    at_most("p50_ns", totals[0]["p50_ns"], totals[0]["p99_ns"])
    below("mean_ns", totals[0]["mean_ns"], totals[0]["p99_ns"])
    equal("the awkward name", methods[3]["name"], '"%s\\\n\x1b[2J\x9b\u200f\ufffd \u8aad')


def expect_links(links: Json) -> None:
    equal("the links", sorted(rows(links, "side", "transport", "state", "in_flight")),
          [["client", "shm", "down", 1], ["client", "tcp", "up", 3], ["server", "tcp", "up", 3]])
    down, one_end, other_end = links
    has("the link that is down", down, last_error=-111)
    matches("its last_cause", down["last_cause"], "refused")
    equal("the id at the other end of a link", other_end["link"], one_end["link"])
    equal("the readers", sum(link.get("readers", 0) for link in links), 1)
    equal("the number of link ids", len(set(column(links, "link"))), 2)


def expect_calls(calls: Json) -> None:
    waits = Counter(f"{call['side']} for {call['waiting_for']}" for call in calls)
    equal("what the calls wait for", waits,
          {"client for handler": 3, "client for link": 1, "server for handler": 3})
    ascending("the calls' ages, last to first", column(reversed(calls), "age_ns"))
    equal("the calls' names", sorted({call.get("name") for call in calls} - {None}), ["keep"])
    traced = sorted((call["side"], call.get("method"), call["name"], call["trace_id"])
                    for call in calls if "trace_id" in call)
    equal("the calls with a trace id", traced,
          [("client", None, "keep", "fedcba9876543211"), ("server", 2, "keep", "fedcba9876543211")])


@check
def whole_patient(view: Json, pid: int, address: str) -> None:
    has("the process", view, pid=pid, name="patient")
    equal("the number of runtimes", len(view["runtimes"]), 1)
    expect_reactors(view["reactors"])
    equal("the pools' bytes", sum(pool["total"] * pool["buffer_bytes"] for pool in view["pools"]),
          4 << 20)
    for pool in view["pools"]:
        has("the pool", pool, page_bytes=4096)
        equal("the pool's parts", rows(pool["nodes"], "bytes", "borrowed"), [[4 << 20, 0]])
    above("a reactor's node", view["reactors"][0]["node"], -1)
    equal("the servers", rows(view["servers"], "addresses", "sessions", "held", "streams"),
          [[[address], 1, 3, 1]])
    expect_methods(view["methods"], view["method_totals"])
    expect_links(view["links"])
    expect_calls(view["calls"])
    equal("the warnings", column(view["warnings"], "code"), ["link-down"])


@check
def no_recent_calls(view: Json) -> None:
    method = view["method_totals"][0]
    has("the first method", method, calls=5, calls_per_s=0)
    equal("its p50_ns", method.get("p50_ns"), None)


@check
def is_being_read(view: Json) -> None:
    rates = {each["name"]: each["calls_per_s"] for each in view["method_totals"]}
    above("the reads per second", rates["read"], 0)


@check
def ranks_methods_by_rate(view: Json) -> None:
    ascending("the rates, from the bottom", column(view["method_totals"], "calls_per_s")[::-1])


@check
def handler_is_stuck(view: Json) -> None:
    has("reactor 0", view["reactors"][0], handler="stick")
    has("reactor 1", view["reactors"][1], state="running")


@check
def reactor_is_held(view: Json) -> None:
    has("reactor 0", view["reactors"][0], state="held", complete=False)
    at_least("its delay_ns", view["reactors"][0]["delay_ns"], 1e8)
    matches("the warning", view["warnings"][0]["message"], 'Reactor 0 has been held for .*"stick"')
    equal("the links' sides", sorted(set(column(view["links"], "side"))), ["client"])


@check
def slow_handler_has_returned(view: Json) -> None:
    has("the server", view["servers"][0], slow_handlers=1)
    has("reactor 0", view["reactors"][0], state="running")


@check
def two_runtimes(view: Json) -> None:
    equal("the runtimes and reactors", rows(view["reactors"], "runtime", "reactor"),
          [[0, 0], [0, 1], [1, 0]])
    has("the unpinned reactor", view["reactors"][2], core=-2, mode="event", state="running")


@check
def both_ends_of_rdma_link(view: Json, host: str) -> None:
    links = [link for link in view["links"] if link["transport"] == "rdma"]
    equal("the number of RDMA links", len(links), 2)
    for link in links:
        has("a link", link, state="up", in_flight=3)
        above("credits", link["credits"], 0)
        equal("the peer without its port", link["peer"].rpartition(":")[0], f"rdma://{host}")
    for reactor in view["reactors"]:
        above("doorbells", reactor["doorbells"], 0)


main()
