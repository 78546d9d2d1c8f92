# SPDX-License-Identifier: BSD-3-Clause
"""The report: what the steps have found, as one Markdown text."""

import re
import textwrap
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from hosts import Host
from rails import Rail
from rows import measured_cells, paired_samples, read_cases
from samples import Samples

PASSED, FAILED, NOT_RUN, LEFT_OUT = "passed", "**failed**", "**could not run**", "left out"

CASES = Path(__file__).resolve().parents[1] / "bench/cases"
OUTPUT_LINES = 60

CONTENTS = """\
This file holds the two hosts' names, the IP addresses and GIDs of their RDMA ports, their hardware
and software versions, and what failing programs printed, which may have paths and so a user's name.
It holds no key, password or environment variable, and not the ssh command."""

PATHS = """\
These come from the counters of both ends during the verified traffic. A cell with two parts has the
client's first. Relaxed ordering and thread domains count links; a device may ignore the request for
relaxed ordering, which only the figures can show."""


class Outcome(NamedTuple):
    step: str
    verdict: str
    remark: str = ""
    output: str = ""


def table(head: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    names = list(head)
    lines = [names, ["---"] * len(names), *rows]
    return "\n".join("| " + " | ".join(" ".join(cell.replace("|", "/").split()) or "-"
                                       for cell in line) + " |" for line in lines)


def side_by_side(columns: dict[str, dict[str, str]]) -> str:
    names = dict.fromkeys(name for facts in columns.values() for name in facts)
    return table(["Fact", *columns],
                 ([name, *(facts.get(name, "") for facts in columns.values())] for name in names))


def verbatim(text: str) -> str:
    return textwrap.indent(re.sub(r"[\x00-\x08\x0b-\x1f]", "?", text.strip("\n")), "    ")


def both_ends(text: str) -> str:
    """The start and the end of a long text."""
    lines, half = text.splitlines(), OUTPUT_LINES // 2
    if len(lines) > OUTPUT_LINES:
        lines[half:-half] = [f"[{len(lines) - OUTPUT_LINES} lines are left out]"]
    return "\n".join(lines)


class Report:
    def __init__(self, hosts: list[Host], rails: list[Rail], quick: bool) -> None:
        self.hosts, self.rails, self.quick = hosts, rails, quick
        self.began = time.gmtime()
        self.outcomes: list[Outcome] = []
        self.doctor: dict[str, str] = {}
        self.paths: dict[str, dict[str, str]] = {}
        self.samples: Samples = defaultdict(dict)
        self.skipped: set[tuple[str, str]] = set()  # tests, each with its reason

    def passed(self) -> bool:
        return all(outcome.verdict in (PASSED, LEFT_OUT) for outcome in self.outcomes)

    def summary(self) -> str:
        counts = Counter(outcome.verdict for outcome in self.outcomes)
        return "Steps: " + ", ".join(f"{counts[verdict]} {verdict.strip('*')}" for verdict in
                                     (PASSED, FAILED, NOT_RUN, LEFT_OUT) if counts[verdict]) + "."

    def hardware(self) -> Iterator[str]:
        yield "## Hosts"
        yield side_by_side({f"The {host.role}, {host.survey['name']}": host.survey["facts"]
                            for host in self.hosts})
        for host in self.hosts:
            yield f"### The {host.role}'s RDMA ports"
            ports = {f"{port['device']}/{port['number']}": port["facts"]
                     for port in host.survey["ports"]}
            yield side_by_side(ports) if ports else "It has none."
        yield "### Rails"
        yield table(["Client", "Server"], ([rail.client.address, rail.server.address]
                                           for rail in self.rails))
        yield "A step uses the first rail unless it names another."

    def figures(self) -> Iterator[str]:
        cases = read_cases(CASES, "rdma") + read_cases(CASES, "qualify")
        rows = [[case.title, *measured_cells(case, pairs)] for case in cases
                if (pairs := paired_samples(case, self.samples))]
        if rows:
            yield "## Figures"
            yield ("Medians of alternating rounds, with one core at each end, in poll mode unless "
                   "the case names another.\nA missed target fails no step.")
            yield table(
                ["Case", "Gyre", "Peer", "Ratio (range)", "Rounds", "Must reach", "Aim for"], rows)

    def paragraphs(self) -> Iterator[str]:
        yield f"# Gyre on two hosts, {time.strftime('%Y-%m-%d %H:%M UTC', self.began)}"
        yield self.summary() + (" This is the quick form." if self.quick else "")
        yield CONTENTS
        yield from self.hardware()
        yield "## Steps"
        yield table(["Step", "Result", "Remark"], (outcome[:3] for outcome in self.outcomes))
        if self.paths:
            yield "## Paths that were used"
            yield PATHS
            yield table(["Traffic", *next(iter(self.paths.values()))],
                        ([title, *cells.values()] for title, cells in self.paths.items()))
        yield from self.figures()
        if self.skipped:
            yield "## Tests that were skipped"
            yield table(["Test", "Reason"], sorted(self.skipped))
        for title, texts in [
                ("What failing programs printed",
                 {each.step: both_ends(each.output) for each in self.outcomes if each.output}),
                ("gyre-doctor", self.doctor)]:
            if texts:
                yield f"## {title}"
            for heading, text in texts.items():
                yield f"### {heading}"
                yield verbatim(text)

    def text(self) -> str:
        return "\n\n".join(self.paragraphs()) + "\n"
