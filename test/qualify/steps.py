# SPDX-License-Identifier: BSD-3-Clause
"""The steps of a run, in their order. Each adds to the report, and raises Failure if it fails."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import figures
import traffic
from document import Report
from hosts import CannotRun, Failure, Host
from rails import End, Rail, why_no_rail

# Returns a remark for the report's list of steps.
Step = Callable[[], str]

SUITE_SECONDS = 1800


class Effort(NamedTuple):
    rounds: int
    round_seconds: float
    traffic_seconds: float
    tests: list[str]  # of the conformance suite; none stands for all


WHOLE = Effort(rounds=5, round_seconds=0.5, traffic_seconds=5, tests=[])
QUICK = Effort(rounds=1, round_seconds=0.2, traffic_seconds=0.2, tests=["sizes"])


class Plan(NamedTuple):
    server: Host
    client: Host
    rails: list[Rail]
    effort: Effort
    report: Report

    def usable(self, rails: list[Rail]) -> list[Rail]:
        """Raises CannotRun unless there are rails, with an RDMA port at each end."""
        if not rails:
            raise CannotRun(why_no_rail(self.server, self.client))
        for rail in rails:
            rail.server.port()
            rail.client.port()
        return rails

    def versions(self, host: Host) -> str:
        commit = host.start("git", "-C", host.root, "rev-parse", "--short", "HEAD")
        perftest = host.start("ib_send_lat", "--version")
        facts = host.survey["facts"]
        facts["Gyre"] = host.run(host.tool("perf"), "--version").split()[-1]
        facts["Commit"] = commit.out if commit.await_end() == 0 else ""
        perftest.await_end()
        facts["perftest"] = "".join(re.findall(r"Version: (\S+)", perftest.out))
        return ""

    def doctor(self, host: Host, title: str) -> str:
        job = host.start(host.tool("doctor"))
        job.await_end()
        if job.status != 1:
            job.check()
        self.report.doctor[title] = job.out + job.err
        if job.status == 1:
            raise Failure("it found something that stops Gyre; see its words below")
        return ""

    def suite(self, end: End, program: str, tests: list[str], *environment: str) -> str:
        end.port()
        job = end.host.start("env", *environment, end.host.build / program,
                             f"rdma://{end.address}:0", *tests, name=program)
        job.await_end(SUITE_SECONDS)
        totals = "".join(re.findall(r"(?m)^(\d+ passed, .*);", job.out))
        self.report.skipped |= set(re.findall(r"(?m)^(\w+: \w+) \.\.\. skipped: (.*)", job.out))
        if job.status and totals:
            failed = re.sub(r"(?m)^.* \.\.\. (ok \(|skipped: ).*\n", "", job.out)
            raise Failure(totals, failed + job.err)
        job.check()
        return totals

    def verify(self, title: str, rails: list[Rail], options: str) -> str:
        seen = traffic.verify(self.usable(rails), options, self.effort.traffic_seconds)
        self.report.paths[title] = traffic.paths_of(seen)
        return f"{seen.run['calls']:,} calls"

    def measure(self, comparison: figures.Comparison, rails: list[Rail]) -> str:
        match = figures.Match(comparison, self.usable(rails), self.effort.round_seconds)
        try:
            match.play(self.effort.rounds)
        finally:
            self.report.samples |= match.samples
        return f"perftest was run again after {match.crashes} crashes" if match.crashes else ""

    def conformance_steps(self, end: End) -> Iterator[tuple[str, Step]]:
        place, conformance = f"{end.host.role} {end.address}", "test/unit/conformance"
        yield f"conformance: {place}", partial(self.suite, end, conformance, self.effort.tests)
        yield f"conformance: {place}, sealed", partial(
            self.suite, end, conformance, self.effort.tests or ["calls", "packs"],
            "GYRE_TEST_SEAL=0")
        yield f"conformance: {place}, memory keys", partial(
            self.suite, end, "test/verbs/verbs", ["keys"])

    def steps(self) -> Iterator[tuple[str, Step]]:
        hosts, first = (self.client, self.server), self.rails[:1]
        for host in hosts:
            yield f"versions: {host.role}", partial(self.versions, host)
            yield f"doctor: {host.role}", partial(self.doctor, host, f"The {host.role}")

        loads = [(title, first, options) for title, options in traffic.LOADS.items()]
        loads += [(f"bulk to {rail.server.address}", [rail], traffic.LOADS["bulk"])
                  for rail in self.rails[1:]]
        comparisons = [(title, each, first) for title, each in figures.COMPARISONS.items()]
        if len(self.rails) > 1:
            loads.append(("all rails", self.rails, traffic.SPREAD))
            comparisons.append(("all rails", figures.ALL_RAILS, self.rails))
        for title, rails, options in loads:
            yield f"traffic: {title}", partial(self.verify, title, rails, options)
        for title, comparison, rails in comparisons:
            yield f"figures: {title}", partial(self.measure, comparison, rails)
        # The ports' counters now show what that traffic has lost. The suites cut links on purpose.
        for host in hosts:
            yield f"doctor: {host.role}, after the traffic", partial(
                self.doctor, host, f"The {host.role}, after the traffic")

        for end in dict.fromkeys(end for rail in self.rails for end in reversed(rail)):
            yield from self.conformance_steps(end)
        if not self.rails:
            yield "conformance", lambda: str(self.usable([]))
