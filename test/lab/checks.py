#!/usr/bin/python3 -BS
# SPDX-License-Identifier: BSD-3-Clause
"""What the pair cases expect of a client's gyre-perf --verify --json. Each check gets its runs."""

import json
import sys

sys.path.append(f"{sys.path[0]}/..")
from judge import Json, above, at_least, at_most, below, check, has, main


def verified_runs(document: Json) -> Json:
    """Prints each run. Whatever the fault, no byte may be wrong and no handler may run twice."""
    above("the number of runs", len(document["runs"]), 0)
    for run in document["runs"]:
        slowest_ms = (run["latency_us"]["max"] or 0) / 1000
        print("  {size} B: {calls} calls, {errors} failed, {wrong_bytes} wrong bytes, {repeats} run"
              " twice, {reconnects} reconnects,".format_map(run), f"slowest {slowest_ms:.0f} ms")
        above("calls", run["calls"], 0)
        has("a run", run, wrong_bytes=0, repeats=0)
    return document["runs"]


@check
def no_errors(runs: Json) -> None:
    for run in runs:
        has("a run", run, errors=0)


@check
def undisturbed(runs: Json) -> None:
    for run in runs:
        has("a run", run, errors=0, reconnects=0)


@check
def recovered(runs: Json, reconnects: int = 1) -> None:
    no_errors(runs)
    for run in runs:
        at_least("reconnects", run["reconnects"], reconnects)


@check
def used_all_rails(runs: Json) -> None:
    no_errors(runs)
    for run in runs:
        above("the number of rails", len(run["rails"]), 1)
        for rail in run["rails"]:
            print("    {calls} on {address}".format_map(rail))
            above("the calls of a rail", rail["calls"], 0)


@check
def recovered_within(runs: Json, seconds: float) -> None:
    recovered(runs)
    waited_less_than(runs, seconds)


@check
def waited_less_than(runs: Json, seconds: float) -> None:
    no_errors(runs)
    for run in runs:
        below("the longest latency in us", run["latency_us"]["max"], seconds * 1e6)


@check
def outrun_by(runs: Json, quick_client: str) -> None:
    """A quick client that had to take turns with several slow ones would make fewer calls."""
    undisturbed(runs)
    with open(quick_client, encoding="utf-8") as quick:
        below("calls", runs[0]["calls"], json.load(quick)["runs"][0]["calls"])


@check
def shed_little(runs: Json, carried: int) -> None:
    """Some calls failed, yet most of the bytes that the link carried were those of the others."""
    for run in runs:
        above("errors", run["errors"], 0)
        above(f"the useful bytes of {carried}", run["calls"] * run["size"], carried / 2)


@check
def ended_on(runs: Json, transport: str) -> None:
    for run in runs:
        has("a run", run, errors=0, transport=transport)


@check
def errors_between(runs: Json, least: int, most: int) -> None:
    for run in runs:
        at_least("errors", run["errors"], least)
        at_most("errors", run["errors"], most)


@check
def lost_only_calls_in_flight(runs: Json, depth: int) -> None:
    errors_between(runs, 1, depth)
    for run in runs:
        has("a run", run, reconnects=1)


@check
def logged_per_link(runs: Json, lines: int, depth: int, other_client: str) -> None:
    """The log's lines are far fewer than the calls that were on the links of both clients."""
    with open(other_client, encoding="utf-8") as other:
        links = sum(run["reconnects"] + 1 for run in runs + json.load(other)["runs"])
    below(f"the lines about {links} links", lines, links * depth // 4)


main(verified_runs)
