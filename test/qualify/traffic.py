# SPDX-License-Identifier: BSD-3-Clause
"""Verified calls between the hosts, and the paths that both ends' counters say they took."""

import json
import re
import signal
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from hosts import JOB_SECONDS, Failure, Job
from perf import Server, serve, switches_of
from rails import Rail

Json = Any

# Each kind of traffic, and the options of gyre-perf that make it.
LOADS = {
    "disk mix": "--op mix --size 4k --depth 32 --mode event",
    "bulk": "--size 1m --depth 4",
    "bulk without windows": "--size 1m --depth 4 --no-windows",
    "bulk with strict ordering": "--size 1m --depth 4 --strict-ordering",
    "32 scattered pages": "--size 128k --segments 32 --depth 4",
    "256 scattered pages": "--size 1m --segments 256 --depth 2",
}
SPREAD = "--size 256k --depth 8 --spread"

# Enough that the calls in flight at the moment of a look are few among them.
CALLS_MIN = 16


class Look(NamedTuple):
    """What gyre-top saw in one end."""

    top: Json

    def count(self, counter: str) -> int:
        return sum(reactor[counter] for reactor in self.top["reactors"])

    def links(self, counter: str) -> str:
        return f"{self.count(counter)} of {self.count('rdma_links')}"

    def pages(self) -> str:
        sizes = sorted({pool["page_bytes"] for pool in self.top["pools"]})
        return ", ".join(f"{size >> 10:,} KiB" for size in sizes)

    def nodes(self) -> str:
        def named(records: list[Json]) -> str:
            return ",".join(sorted({str(each["node"]).replace("-1", "any") for each in records}))

        memory = [node for pool in self.top["pools"] for node in pool["nodes"]]
        return f"reactor {named(self.top['reactors'])}, pool {named(memory)}"


class Traffic(NamedTuple):
    run: Json  # of gyre-perf's output
    client: Look
    server: Look


def look_into(job: Job) -> Look:
    return Look(json.loads(job.host.run(job.host.tool("top"), "--json", "--interval", 0,
                                        "--timeout", 10, job.pid)))


def await_calls(server: Server, client: Job, seconds: float) -> Look:
    """Returns the server's state once the client has made calls for that long, and enough."""
    deadline = time.monotonic() + JOB_SECONDS
    seen_calls = False
    while time.monotonic() < deadline:
        client.host.wait(lambda: client.status is not None, seconds if seen_calls else 0.5)
        if client.status is not None:
            client.check()
            raise client.failure("ended early")
        look = look_into(server.job)
        methods = {method["name"]: method["calls"] for method in look.top["method_totals"]}
        if seen_calls and methods["verify"] + methods["disk-verify"] >= CALLS_MIN:
            return look
        # The client asks for the server's status when its warm-up is over.
        seen_calls = methods["status"] > 0
    raise client.failure(f"has made next to no calls in {JOB_SECONDS} s")


def verify(rails: list[Rail], options: str, seconds: float) -> Traffic:
    with (serve(rails, switches_of(options)) as server,
          server.call(f"--verify --mode poll --duration 3600 {options}") as client):
        server_look = await_calls(server, client, seconds)
        client_look = look_into(client)
        client.signal(signal.SIGTERM)
        run, = json.loads(client.check(128 + signal.SIGTERM))["runs"]
        faults = [f"{run[key]:,} {key.replace('_', ' ')}"
                  for key in ("errors", "wrong_bytes", "repeats", "reconnects") if run[key]]
        if faults:
            raise Failure(", ".join(faults), client.err)
        if not run["calls"] or any(not rail["calls"] for rail in run["rails"] or []):
            raise Failure("a rail has carried no call", client.out + client.err)
    return Traffic(run, client_look, server_look)


def shares(parts: dict[str, float]) -> str:
    """As in "75% this, 25% that"."""
    total = sum(parts.values())
    return ", ".join(f"{part / total:.0%} {name}" for name, part in parts.items() if part)


def paths_of(traffic: Traffic) -> dict[str, str]:
    """The cells of the report's row. Where a cell has two parts, the client's comes first."""
    client, server = traffic.client, traffic.server

    def each_end(describe: Callable[[Look], str]) -> str:
        return f"{describe(client)}; {describe(server)}"

    return {
        "Bulk bytes": shares({
            "through windows": server.count("direct_bytes"),
            "in place without windows": server.count("conduit_bytes"),
            "copied": server.count("framed_bytes"),
        }),
        "Windows closed": shares({
            "by the reply": client.count("remote_invalidations"),
            "by the client": client.count("local_invalidations"),
        }),
        "Relaxed ordering": each_end(lambda end: end.links("relaxed_links")),
        "Thread domain": each_end(lambda end: end.links("thread_domain_links")),
        "Pages": each_end(Look.pages),
        "NUMA nodes": each_end(Look.nodes),
        "Calls by rail": shares({re.sub(r"^rdma://|:\d+", "", rail["address"]): rail["calls"]
                                 for rail in traffic.run["rails"] or []}),
    }
