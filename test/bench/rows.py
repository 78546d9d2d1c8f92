# SPDX-License-Identifier: BSD-3-Clause
"""Turns the lines of `cases` and the samples into the cells of the table's rows."""

import operator
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

from samples import Samples

COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}


class Case(NamedTuple):
    group: str
    title: str
    unit: str
    sample: str
    peer_sample: str
    peer: str
    must_reach: str
    aim_for: str


def read_cases(path: Path, group: str) -> list[Case]:
    lines = path.read_text().splitlines()
    return [Case(*map(str.strip, line.split("|"))) for line in lines
            if line.startswith(f"{group} ")]


def figure(value: float) -> str:
    if value >= 100 or value == 0:
        return f"{int(value + 0.5):,}"
    return f"{value:.{1 if value >= 10 else 2 if value >= 1 else 3}f}"


def verdict(value: float, limit: str, missed: str) -> str:
    """A limit is as in "<= 1.15", or empty."""
    if not limit:
        return ""
    comparison, bound = limit.split()
    return f"{limit}: {'yes' if COMPARISONS[comparison](value, float(bound)) else missed}"


def paired_samples(case: Case, samples: Samples) -> list[tuple[float, float]]:
    """Gyre's and the peer's of the same round, since the machine's speed drifts. No peer is 1."""
    ours = samples[case.sample]
    theirs = samples[case.peer_sample] if case.peer_sample else dict.fromkeys(ours, 1.0)
    return [(ours[each], theirs[each]) for each in ours if theirs.get(each, 0) > 0]


def measured_cells(case: Case, pairs: list[tuple[float, float]]) -> list[str]:
    ratios = [ours / theirs for ours, theirs in pairs]
    result = median(ratios)
    gyre = f"{figure(median(ours for ours, _ in pairs))} {case.unit}"
    peer = ratio = ""
    if case.peer_sample:
        peer = f"{figure(median(theirs for _, theirs in pairs))} ({case.peer})"
        ratio = f"{result:.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    if "+" in case.must_reach:
        result = median(ours - theirs for ours, theirs in pairs)
    return [gyre, peer, ratio, str(len(pairs)),
            verdict(result, case.must_reach, "**no**"), verdict(result, case.aim_for, "no")]
