# SPDX-License-Identifier: BSD-3-Clause
"""Measures Gyre beside perftest. The samples have the names that test/bench/cases gives them."""

import random
from collections import defaultdict
from contextlib import ExitStack
from typing import NamedTuple

import outputs
from perf import serve, switches_of
from rails import End, Rail
from samples import Samples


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


def latency(size: int, options: str = "") -> Perftest:
    return Perftest(f"ib_send_lat -s {size} {options}", 5, 2)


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
        f"windowless-{op}": f"{options} --no-windows",
        f"strict-{op}": f"{options} --strict-ordering",
        f"strict-verbs-{peer}": bandwidth(f"ib_{peer}_bw", "--disable_pcie_relaxed"),
    }


COMPARISONS: dict[str, Comparison] = {
    "64 B round trip": {"small": "--size 64", "verbs-small": latency(128)},
    "4 KiB round trip": {"page": "--size 4k", "verbs-page": latency(4160)},
    "4 KiB round trip, event": {"event": "--size 4k --mode event",
                                "verbs-event": latency(4160, "-e")},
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


def compare(comparison: Comparison, rails: list[Rail], rounds: int, seconds: float) -> Samples:
    """Each round reverses the order of the one before, as the benchmark's do."""
    samples: Samples = defaultdict(dict)
    names = list(comparison)

    with ExitStack() as stack:
        # A server sleeps while it has no client.
        kinds = {switches_of(probe) for probe in comparison.values() if isinstance(probe, str)}
        servers = {kind: stack.enter_context(serve(rails, kind)) for kind in kinds}
        for number in range(rounds):
            for name in reversed(names) if number % 2 else names:
                probe = comparison[name]
                if isinstance(probe, str):
                    client = servers[switches_of(probe)].call(
                        f"--mode poll --duration {seconds} {probe}")
                    figures = outputs.gyre_perf(name, client.check())
                else:
                    # perftest takes a number of messages: as many as Gyre makes calls in that time.
                    count = int(samples[f"{names[0]}.rate"][0] * seconds)
                    figures = probe.measure(name, rails[0], max(count, 40))
                for figure, value in figures:
                    if value is not None:
                        samples[figure][number] = value
    return samples
