# SPDX-License-Identifier: BSD-3-Clause
"""Takes figures from the output of the benchmark's programs.

Each reader gets a probe's name, the output and the probe's arguments, and yields names and values.
It raises ValueError, LookupError or TypeError if the output lacks them. Times are in us, and a MB
is 1,000,000 bytes.
"""

import json
import re
from collections.abc import Callable, Iterator

Figures = Iterator[tuple[str, float | None]]


def number(name: str, output: str) -> Figures:
    yield name, float(output)


def named_numbers(name: str, output: str) -> Figures:
    for line in output.splitlines():
        suffix, value = line.split()
        yield f"{name}-{suffix}", float(value)


def table(name: str, output: str, column: str, factor: str) -> Figures:
    """A peer's figure: a column, counted from 1, of the last line that starts with a number."""
    line = re.findall(r"(?m)^[ \t]*\d.*", output)[-1]
    value = float(line.split()[int(column) - 1])
    if not value > 0:
        raise ValueError(f"column {column} is {value}")
    yield name, value * float(factor)


def gyre_perf(name: str, output: str) -> Figures:
    """The word MODE in the name stands for each run's."""
    for run in json.loads(output)["runs"]:
        rate = run["calls_per_s"]
        figures = {
            **{percentile: run["latency_us"][percentile] for percentile in ("p50", "p99", "p999")},
            "mean": 1e6 / rate if rate else None,
            "rate": rate,
            "bandwidth": run["bytes_per_s"] / 1e6,
            "cpu": max(run["cpu_percent"][end] or 0 for end in ("client", "server")),
            "doorbells": run["doorbells_per_call"],
            "signalled": run["signalled_per_call"],
        }
        if mix := run.get("mix"):
            for kind in ("reads", "writes"):
                p50 = mix[kind]["latency_us"]["p50"]
                figures[f"{kind}-added"] = p50 and p50 - mix["delay_us"]
        for figure, value in figures.items():
            yield f"{name.replace('MODE', run['mode'])}.{figure}", value


def iostats(name: str, output: str) -> Figures:
    """The reads a second of an SPDK program's one bdev, between two answers to bdev_get_iostat."""
    before, after = (json.loads(line)["result"] for line in output.splitlines())
    reads = after["bdevs"][0]["num_read_ops"] - before["bdevs"][0]["num_read_ops"]
    if reads <= 0:
        raise ValueError("no read was done")
    yield name, reads * after["tick_rate"] / (after["ticks"] - before["ticks"])


def strace(name: str, output: str, calls: str) -> Figures:
    """The system calls of all threads but the first, between the two marks of call-path."""
    main_thread = output.split(maxsplit=1)[0]
    begin = output.index('"the calls begin"')
    traced = output[begin:output.index('"the calls end"', begin)].splitlines()[1:-1]
    syscalls = [words[1] for words in map(str.split, traced)
                if len(words) > 1 and words[0] != main_thread and words[1][0].islower()]
    # A write to the verbs device is how the Soft-RoCE provider rings a doorbell.
    doorbells = sum(bool(re.match(r"write\(\d+</dev/infiniband/uverbs", call)) for call in syscalls)
    yield f"{name}.syscalls", len(syscalls) - doorbells
    yield f"{name}.provider", doorbells / int(calls)


def instructions_outside_provider(profiles: str) -> Iterator[int]:
    """For each of callgrind's profiles, which must have no compressed strings or positions."""
    provider = re.compile(r"-rdmav\d+\.so")
    caller = callee = ""
    in_provider = 0
    lines = iter(profiles.splitlines())
    for line in lines:
        if line.startswith("ob="):
            caller = line
        elif line.startswith("cob="):
            callee = line
        elif line.startswith("calls="):
            # The next line has the cost of these calls, with all that they call in turn.
            cost_line = next(lines, "")
            if provider.search(callee) and not provider.search(caller):
                in_provider += int(cost_line.split()[1])
            callee = ""
        elif line.startswith("totals:"):
            total = int(line.split()[1])
            if total == 0:
                raise ValueError("no instruction was counted")
            yield total - in_provider
            in_provider = 0


def callgrind(name: str, output: str, calls: str) -> Figures:
    """What one call costs, from a profile of that many calls and then one of twice as many."""
    once, twice = instructions_outside_provider(output)
    yield name, (twice - once) // int(calls)


READERS: dict[str, Callable[..., Figures]] = {
    "number": number,
    "named-numbers": named_numbers,
    "table": table,
    "gyre-perf": gyre_perf,
    "iostats": iostats,
    "strace": strace,
    "callgrind": callgrind,
}
