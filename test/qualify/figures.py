# SPDX-License-Identifier: BSD-3-Clause
"""Measures Gyre beside perftest. The samples have the names that test/bench/cases gives them."""

import random
from collections import defaultdict
from contextlib import ExitStack
from typing import NamedTuple

import outputs
from hosts import Crash, Failure
from perf import Server, serve, switches_of
from rails import End, Rail
from samples import Samples

CRASHES_MAX = 3  # of the peer in one comparison, after each of which it runs again


class Perftest(NamedTuple):
    """Its small messages are 64 bytes longer than Gyre's payloads, which allows for a header."""

    command: str
    column: int  # of its table
    factor: float  # from that column's unit to the sample's

    def command_at(self, end: End, *options: object) -> list[object]:
        return ["taskset", "-c", end.core(), *self.command.split(), "-R", "-F",
                "-d", end.port()["device"], "-i", end.port()["number"], *options]

    def measure(self, name: str, rail: Rail, count: int) -> outputs.Figures:
        server, client = rail
        program = self.command.split()[0]
        port = random.randrange(20000, 30000)  # below those that the kernel hands out
        options = ["-p", port, "-n", count]
        listens = (f'until rdma resource show cm_id | grep -q "LISTEN.*:{port} "; do '
                   'kill -0 "$0" || exit 0; sleep 0.02; done')

        with server.host.start(*self.command_at(server, *options), name=program) as far:
            server.host.wait(lambda: far.pid != 0, 30)
            server.host.start("sh", "-c", listens, far.pid, name=f"the wait for {program}").check()
            if far.status is not None:
                far.check()
            output = client.host.start(
                *self.command_at(client, *options, "--source_ip", client.address, server.address),
                name=program).check()
            far.check()
        return outputs.table(name, output, str(self.column), str(self.factor))


def latency(size: int) -> Perftest:
    return Perftest(f"ib_send_lat -s {size}", 5, 2)


def bandwidth(program: str, options: str = "") -> Perftest:
    return Perftest(f"{program} -s 1048576 -t 8 -N --perform_warm_up {options}", 4, 1.048576)


# The probes that take turns: options of gyre-perf, or a peer. Gyre's comes first.
Comparison = dict[str, str | Perftest]


def bulk(op: str, peer: str) -> Comparison:
    """The server moves the bytes, so Gyre's read is an RDMA WRITE, and its write a READ."""
    options = f"--op {op} --size 1m --depth 8"
    return {
        op: options,
        f"verbs-{peer}": bandwidth(f"ib_{peer}_bw"),
        f"no-windows-{op}": f"{options} --no-windows",
        f"strict-{op}": f"{options} --strict-ordering",
        f"strict-verbs-{peer}": bandwidth(f"ib_{peer}_bw", "--disable_pcie_relaxed"),
    }


COMPARISONS: dict[str, Comparison] = {
    "64 B round trip": {"small": "--size 64", "verbs-small": latency(128)},
    "4 KiB round trip": {"page": "--size 4k", "verbs-page": latency(4160)},
    "64 B at depth 32": {"deep": "--size 64 --depth 32",
                         "verbs-deep": Perftest("ib_send_bw -s 128 -t 32 -N", 5, 1e6)},
    "1 MiB reads": bulk("read", "write"),
    "1 MiB writes": bulk("write", "read"),
    "scattered pages": {"whole": "--op write --size 128k --depth 8",
                        "scattered": "--op write --size 128k --depth 8 --segments 32"},
    "disk mix": {"inline": "--op read --size 4k --depth 32",
                 "mix": "--op mix --delay-us 0 --size 4k --depth 32",
                 "disk": "--op mix --delay-us 100 --size 4k"},
}
ALL_RAILS: Comparison = {"one-rail": "--op read --size 1m --depth 16",
                         "all-rails": "--op read --size 1m --depth 16 --spread"}


class Match:
    """One comparison under way. A probe that fails does not keep the others from running."""

    def __init__(self, comparison: Comparison, rails: list[Rail], seconds: float) -> None:
        self.comparison, self.rails, self.seconds = comparison, rails, seconds
        self.servers: dict[tuple[str, ...], Server] = {}  # by their switches
        self.samples: Samples = defaultdict(dict)
        self.failures: dict[str, Failure] = {}  # by probe
        self.crashes = 0

    def run_gyre(self, name: str, options: str, servers: ExitStack) -> outputs.Figures:
        # A server sleeps while it has no client, so several can share a core.
        switches = switches_of(options)
        if switches not in self.servers:
            self.servers[switches] = servers.enter_context(serve(self.rails, switches))
        client = self.servers[switches].call(f"--mode poll --duration {self.seconds} {options}")
        return outputs.gyre_perf(name, client.check())

    def run_peer(self, name: str, peer: Perftest) -> outputs.Figures:
        """perftest takes a number of messages: as many as Gyre has made calls in a round."""
        rate = self.samples[f"{next(iter(self.comparison))}.rate"].get(0, 0)
        while True:
            try:
                return peer.measure(name, self.rails[0], max(int(rate * self.seconds), 40))
            except Crash:
                # With rdma_cm, perftest 6.06 sometimes dies of SIGSEGV on a busy host.
                self.crashes += 1
                if self.crashes > CRASHES_MAX:
                    raise

    def take_turn(self, name: str, number: int, servers: ExitStack) -> None:
        probe = self.comparison[name]
        try:
            for figure, value in (self.run_gyre(name, probe, servers) if isinstance(probe, str)
                                  else self.run_peer(name, probe)):
                if value is not None:
                    self.samples[figure][number] = value
        except Failure as failure:
            self.failures[name] = failure

    def play(self, rounds: int) -> None:
        """Each round reverses the order of the one before. Raises the first probe's failure."""
        with ExitStack() as servers:
            for number in range(rounds):
                for name in reversed(self.comparison) if number % 2 else self.comparison:
                    if name not in self.failures:
                        self.take_turn(name, number, servers)
            for name, failure in self.failures.items():
                raise type(failure)(f"{name}: {failure}", failure.output)
