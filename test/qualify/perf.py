# SPDX-License-Identifier: BSD-3-Clause
"""Starts the two ends of gyre-perf."""

import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from hosts import Failure, Job
from rails import Rail

# These options choose a path at both ends. All others are the client's alone.
SWITCHES = ("--strict-ordering",)


class Server(NamedTuple):
    job: Job
    rails: list[Rail]
    bound: list[str]  # an address with its port, for each rail

    def call(self, options: str) -> Job:
        """Starts a client, which uses the first rail unless it is to spread its calls."""
        addresses = [f"{address}@{rail.client.address}"
                     for address, rail in zip(self.bound, self.rails)]
        client = self.rails[0].client
        used = ",".join(addresses) if "--spread" in options else addresses[0]
        return client.host.start(client.host.tool("perf"), used, "--cores", client.core(),
                                 "--timeout", 30, "--json", *options.split())


def switches_of(options: str) -> tuple[str, ...]:
    return tuple(option for option in SWITCHES if option in options.split())


@contextmanager
def serve(rails: list[Rail], switches: tuple[str, ...]) -> Iterator[Server]:
    """Starts a server, whose counters therefore begin at 0, and stops it afterwards."""
    end = rails[0].server
    with end.host.start(end.host.tool("perf"), "serve", "--cores", end.core(), *switches,
                        *(f"rdma://{rail.server.address}:0" for rail in rails)) as job:
        job.await_output(rf"(listening on .*\n){{{len(rails)}}}")
        try:
            yield Server(job, rails, re.findall("listening on (.*)", job.out))
        except Failure as failure:
            if job.err and job.err not in failure.output:
                failure.output += f"\nThe server said:\n{job.err}"
            raise
        job.signal(signal.SIGTERM)
        job.check()
