#!/usr/bin/python3 -BS
# SPDX-License-Identifier: BSD-3-Clause
"""What the tests expect of gyre-perf --json. Each check gets its list of runs."""

import sys

sys.path.append(f"{sys.path[0]}/..")
from judge import (Json, above, ascending, at_least, at_most, below, check, column, equal, has,
                   main, rows)

MODES = ["poll", "event", "adaptive"]


def runs_of(document: Json) -> Json:
    equal("the keys of the output", list(document), ["runs"])
    above("the number of runs", len(document["runs"]), 0)
    return document["runs"]


@check
def sound(runs: Json) -> None:
    for run in runs:
        has("a run", run, errors=0, wrong_bytes=0, repeats=0, reconnects=0)
        above("calls", run["calls"], 0)
        above("calls_per_s", run["calls_per_s"], 0)
        latency = run["latency_us"]
        above("p50", latency["p50"], 0)
        ascending("p50, p99, p999 and max", [latency[key] for key in ("p50", "p99", "p999", "max")])
        for end in ("client", "server"):
            above(f"the CPU of the {end}", run["cpu_percent"][end], 0)
        at_most("the gap between bytes_per_s and size * calls_per_s",
                abs(run["bytes_per_s"] - run["size"] * run["calls_per_s"]),
                run["size"] / 1000 + run["bytes_per_s"] / 1e9)


@check
def sound_over(runs: Json, transport: str) -> None:
    sound(runs)
    for run in runs:
        has("a run", run, transport=transport)


@check
def defaults(runs: Json) -> None:
    equal("the sizes and modes", rows(runs, "size", "mode"),
          [[size, mode] for size in (64, 4096) for mode in MODES])
    sound(runs)
    for run in runs:
        has("a run", run, op="echo", depth=1, server_mode=run["mode"], mix=None)


@check
def four_sizes_at_depth_3(runs: Json, op: str, transport: str, checked: str) -> None:
    equal("the number of runs", len(runs), 4)
    sound_over(runs, transport)
    for run in runs:
        has("a run", run, op=op, depth=3, checked={"checked": True, "unchecked": False}[checked])


@check
def mixed(runs: Json, read_percent: int, delay_us: int) -> None:
    """Each call is a read or a write, in about the given share, and none is answered early."""
    sound(runs)
    for run in runs:
        mix, calls = run["mix"], run["calls"]
        has("the mix", mix, read_percent=read_percent, delay_us=delay_us)
        kinds = [mix["reads"], mix["writes"]]
        equal("reads + writes", sum(column(kinds, "calls")), calls)
        at_most("the gap between the kinds' rates and the run's",
                abs(sum(column(kinds, "calls_per_s")) - run["calls_per_s"]), 0.01)
        share = read_percent / 100
        at_most("the reads' distance from their share", abs(kinds[0]["calls"] - share * calls),
                5 * (calls * share * (1 - share)) ** 0.5)
        for kind in kinds:
            if kind["calls"]:
                at_least("p50, which may be 0.5% off", kind["latency_us"]["p50"], 0.995 * delay_us)


@check
def overlapped(runs: Json, delay_us: int) -> None:
    """A server that took its calls one after the other would answer one in each delay."""
    for run in runs:
        above("calls in one delay", run["calls_per_s"] * delay_us / 1e6, 1)


@check
def mostly_faster_than(runs: Json, us: int) -> None:
    for run in runs:
        below("p50", run["latency_us"]["p50"], us)


@check
def all_modes_over_rdma(runs: Json) -> None:
    equal("the number of runs", len(runs), 9)
    equal("the modes", sorted(set(column(runs, "mode"))), sorted(MODES))
    for run in runs:
        has("a run", run, transport="rdma", errors=0)
        above("calls", run["calls"], 0)


@check
def bulk_takes(runs: Json, path: str) -> None:
    """Both ends count each echo's bytes twice, and on that path alone."""
    for run in runs:
        has("a run", run, errors=0, wrong_bytes=0)
        above("calls", run["calls"], 0)
        expected = {"windows": 0, "conduit": 0, "frames": 0, path: 2 * run["calls"] * run["size"]}
        equal("the client's bulk bytes", run["bulk_bytes"]["client"], expected)
        equal("the server's bulk bytes", run["bulk_bytes"]["server"], expected)


@check
def kept_to_schedule(runs: Json, scheduled: int, rate: int) -> None:
    for run in runs:
        equal("calls + unsent", run["calls"] + run["unsent"], scheduled)
        at_most("calls_per_s", run["calls_per_s"], rate)


@check
def backlog_shows_as_latency(runs: Json) -> None:
    """The schedule has a call each nanosecond, so the last is late by nearly the whole run."""
    for run in runs:
        above("unsent", run["unsent"], 0)
        length_us = 1e6 * run["calls"] / run["calls_per_s"]
        above("the longest latency", run["latency_us"]["max"],
              0.9 * length_us - run["calls"] / 1000)


@check
def no_errors(runs: Json) -> None:
    for run in runs:
        has("a run", run, errors=0)


@check
def moved_to_successor(runs: Json) -> None:
    for run in runs:
        has("a run", run, errors=0, repeats=0, server_mode="event")
        above("reconnects", run["reconnects"], 0)


@check
def ended_with_its_server(runs: Json, planned: int) -> None:
    below("the number of runs", len(runs), planned)
    for run in runs:
        equal(f"whether a run with {run['errors']} errors lacks the server's CPU",
              run["cpu_percent"]["server"] is None, run["errors"] > 0)


@check
def three_modes_in_three_rounds(runs: Json, scheduled: int) -> None:
    """The last mode is poll."""
    equal("the number of runs", len(runs), 3)
    for run in runs:
        has("a run", run, rounds=3, server_mode=run["mode"])
        equal("calls + unsent", run["calls"] + run["unsent"], scheduled)
        for spread in ("round_p50_us", "vs_poll"):
            ascending(f"0 and the low, median and high of {spread}",
                      [0, *(run[spread][key] for key in ("low", "median", "high"))])
    has("poll against itself", runs[2]["vs_poll"], low=1, high=1)


@check
def one_round(runs: Json) -> None:
    for run in runs:
        has("a run", run, rounds=1, rounds_disagree=False)
        has("vs_poll", run["vs_poll"], median=None)
        has("round_p50_us", run["round_p50_us"], median=run["latency_us"]["p50"])


@check
def rounds_disagree(runs: Json, slow_round_us: int) -> None:
    for run in runs:
        has("a run", run, rounds_disagree=True)
        above("the highest p50 of a round", run["round_p50_us"]["high"], slow_round_us)


@check
def spread_and_recovered(runs: Json) -> None:
    """One of two rails has left and returned, and every call of the echo is counted on a rail."""
    for run in runs:
        has("a run", run, errors=0, wrong_bytes=0, repeats=0)
        at_least("reconnects", run["reconnects"], 2)
        equal("the rails' calls", sum(column(run["rails"], "calls")), run["calls"])
        for rail in run["rails"]:
            above(f"the calls of {rail['address']}", rail["calls"], 0)
            has("a rail", rail, bytes=2 * run["size"] * rail["calls"])


@check
def two_runs_count(runs: Json, counter: str, count: int) -> None:
    equal(counter, column(runs, counter), [count, count])


@check
def two_runs_saw(runs: Json, errors: int, wrong_bytes: int, repeats: int) -> None:
    equal("the number of runs", len(runs), 2)
    for run in runs:
        has("a run", run, errors=errors, wrong_bytes=wrong_bytes, repeats=repeats)


main(runs_of)
